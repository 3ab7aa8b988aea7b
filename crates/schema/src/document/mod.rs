//! A schema of any draft, as numbered nodes whose references are resolved.

mod reader;
mod references;

use std::rc::Rc;

use indexmap::IndexMap;
use logitbox_sdk::prelude::*;
use logitbox_sdk::serde_json::Number;

use crate::number::Bound;
use crate::text::Pattern;

pub type NodeId = usize;
pub type PatternId = usize;
pub type MembersId = usize;
pub type Name = Rc<str>;

/// The schemas `true` and `false`.
pub const ANYTHING: NodeId = 0;
pub const NOTHING: NodeId = 1;

pub struct Document {
    source: Rc<Value>,
    pub root: NodeId,
    pub nodes: Vec<Node>,
    pub patterns: Vec<Pattern>,
    pub members: Vec<Members>,
    pub has_unevaluated: bool,
}

#[derive(Clone, Default)]
pub struct Node {
    pub keywords: Rc<[Keyword]>,
    /// Where the subschema lies in memory, by which an error finds its place in the source.
    address: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

pub enum Keyword {
    /// With `whole`, a number must be an integer.
    Type {
        kinds: Vec<Kind>,
        whole: bool,
    },
    /// `enum` or `const`. Each array or object among the values is also written out as a node.
    Values {
        values: Vec<Value>,
        compounds: Vec<NodeId>,
    },
    /// `allOf`, or a reference.
    AllOf(Vec<NodeId>),
    AnyOf(Vec<NodeId>),
    OneOf(Vec<NodeId>),
    Not(NodeId),
    If {
        test: NodeId,
        then: NodeId,
        otherwise: NodeId,
    },
    Minimum(Bound),
    Maximum(Bound),
    MultipleOf(Number),
    /// In characters, items or properties.
    MinSize(Kind, u64),
    MaxSize(Kind, u64),
    /// `pattern` or `format`.
    Pattern(PatternId),
    Items {
        prefix: Vec<NodeId>,
        rest: Option<NodeId>,
    },
    UniqueItems,
    Contains(Contains),
    Members(MembersId),
    Required(Rc<[Name]>),
    PropertyNames(NodeId),
    /// An object that has the property must fit the node.
    Dependent(Name, NodeId),
    Unevaluated(Kind, NodeId),
}

/// `properties`, `patternProperties` and `additionalProperties`, which only make sense together.
#[derive(Default)]
pub struct Members {
    pub listed: IndexMap<Name, NodeId>,
    pub patterns: Vec<(PatternId, NodeId)>,
    pub additional: Option<NodeId>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Contains {
    pub term: Term,
    pub least: u64,
    pub most: Option<u64>,
}

/// A node that a value must fit, or must not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Term {
    pub node: NodeId,
    pub fits: bool,
}

/// All that is asked of one value.
pub type Terms = Vec<Term>;

impl Term {
    pub fn fitting(node: NodeId) -> Self {
        Self { node, fits: true }
    }

    pub fn failing(node: NodeId) -> Self {
        Self { node, fits: false }
    }

    pub fn negated(self) -> Self {
        Self { fits: !self.fits, ..self }
    }
}

impl Kind {
    pub const NAMES: [(Self, &str); 6] = [
        (Self::Null, "null"),
        (Self::Boolean, "boolean"),
        (Self::Number, "number"),
        (Self::String, "string"),
        (Self::Array, "array"),
        (Self::Object, "object"),
    ];
}

impl Document {
    /// With `is_lenient`, a keyword that can't be read is left out.
    pub fn read(schema: Value, is_lenient: bool) -> Result<Self> {
        let mut document = Self {
            source: Rc::new(schema),
            root: ANYTHING,
            nodes: vec![Node::default()],
            patterns: Vec::new(),
            members: Vec::new(),
            has_unevaluated: false,
        };
        document.add(vec![Keyword::Not(ANYTHING)]);
        let source = Rc::clone(&document.source);
        document.root = reader::read(&source, &mut document, is_lenient)?;
        Ok(document)
    }

    pub fn add(&mut self, keywords: Vec<Keyword>) -> NodeId {
        self.nodes.push(Node { keywords: keywords.into(), address: 0 });
        self.nodes.len() - 1
    }

    /// The keyword that only these values fit.
    pub fn values(&mut self, values: Vec<Value>) -> Keyword {
        let compounds = values.iter().filter_map(|value| self.compound(value)).collect();
        Keyword::Values { values, compounds }
    }

    fn compound(&mut self, value: &Value) -> Option<NodeId> {
        let mut constant = |part: &Value| {
            let keyword = self.values(vec![part.clone()]);
            self.add(vec![keyword])
        };
        let only = |kind| Keyword::Type { kinds: vec![kind], whole: false };
        let keywords = match value {
            Value::Array(items) => vec![
                only(Kind::Array),
                Keyword::MinSize(Kind::Array, items.len() as u64),
                Keyword::MaxSize(Kind::Array, items.len() as u64),
                Keyword::Items { prefix: items.iter().map(constant).collect(), rest: None },
            ],
            Value::Object(members) => {
                let listed =
                    members.iter().map(|(name, part)| (Name::from(&**name), constant(part)));
                let listed: IndexMap<_, _> = listed.collect();
                let required = Keyword::Required(listed.keys().cloned().collect());
                self.members.push(Members { listed, additional: Some(NOTHING), ..<_>::default() });
                vec![only(Kind::Object), Keyword::Members(self.members.len() - 1), required]
            }
            _ => return None,
        };
        Some(self.add(keywords))
    }

    /// Without mere references, repeats and terms that ask nothing, so that equal demands look alike.
    pub fn simplified(&self, terms: &[Term]) -> Terms {
        // References may form a cycle.
        const LONGEST_CHAIN: usize = 16;
        let mut simple = Terms::new();
        for &(mut term) in terms {
            for _ in 0..LONGEST_CHAIN {
                match &*self.nodes[term.node].keywords {
                    [Keyword::AllOf(only)] if only.len() == 1 => term.node = only[0],
                    _ => break,
                }
            }
            let is_empty = self.nodes[term.node].keywords.is_empty();
            match (is_empty || term.node == NOTHING).then_some(is_empty == term.fits) {
                Some(false) => return vec![Term::fitting(NOTHING)],
                None if !simple.contains(&term) => simple.push(term),
                _ => {}
            }
        }
        simple
    }

    /// The node's JSON pointer and its source, unless it was made up or is a meta-schema's.
    pub fn place(&self, node: NodeId) -> Option<(String, &Value)> {
        find(&self.source, self.nodes[node].address)
            .map(|(path, found)| (format!("#{path}"), found))
    }
}

fn address(value: &Value) -> usize {
    std::ptr::from_ref(value).addr()
}

fn find(value: &Value, wanted: usize) -> Option<(String, &Value)> {
    let (step, (rest, found)) = match value {
        _ if address(value) == wanted => return Some((String::new(), value)),
        Value::Array(items) => (items.iter().enumerate())
            .find_map(|(index, item)| find(item, wanted).map(|found| (index.to_string(), found)))?,
        Value::Object(members) => (members.iter())
            .find_map(|(name, member)| find(member, wanted).map(|found| (name.clone(), found)))?,
        _ => return None,
    };
    Some((pointer_step(&step) + &rest, found))
}

pub fn pointer_step(name: &str) -> String {
    format!("/{}", name.replace('~', "~0").replace('/', "~1"))
}
