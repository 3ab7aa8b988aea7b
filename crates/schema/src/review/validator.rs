//! The judge of what the mask can't decide: the `jsonschema` crate, on the nodes as they were read.

use jsonschema::PatternOptions;
use logitbox_sdk::prelude::*;

use crate::document::*;

/// One validator for all nodes: the property `"7"` of an instance is held against node 7.
pub struct Validator(jsonschema::Validator);

impl Validator {
    pub fn new(document: &Document) -> Result<Self> {
        let ids = || 0..document.nodes.len();
        let nodes = Value::from_iter(ids().map(|id| (id.to_string(), schema(id, document))));
        let entries = Value::from_iter(ids().map(|id| (id.to_string(), reference(&id))));
        let built = jsonschema::draft202012::options()
            .offline()
            .should_validate_formats(true)
            .with_pattern_options(PatternOptions::fancy_regex().size_limit(64 << 20))
            .build(&json!({"$defs": nodes, "properties": entries}));
        built.map(Self).map_err(|error| {
            let node =
                error.instance_path().as_str().split('/').nth(2).and_then(|id| id.parse().ok());
            let place = node.and_then(|node| document.place(node)).map(|(place, _)| place);
            format!(
                "{} can't be checked: {:.200}",
                place.as_deref().unwrap_or("#"),
                error.to_string()
            )
            .into()
        })
    }

    pub fn fits(&self, value: &Value, terms: &[Term]) -> bool {
        terms.iter().all(|term| self.0.is_valid(&instance(value, term)) == term.fits)
    }

    /// Why a value doesn't fit.
    pub fn objection(&self, value: &Value, terms: &[Term]) -> String {
        let mut fitting = terms.iter().filter(|term| term.fits);
        let error = fitting.find_map(|term| {
            Some(self.0.validate(&instance(value, term)).err()?.masked_with("it").to_string())
        });
        // A subschema would be quoted as a reference to a node, which tells a client nothing.
        let error = error.filter(|error| !error.contains("#/$defs/"));
        error.unwrap_or_else(|| "it fits a schema that it must not".into())
    }
}

fn instance(value: &Value, term: &Term) -> Value {
    Value::from_iter([(term.node.to_string(), value.clone())])
}

fn reference(node: &NodeId) -> Value {
    match *node {
        ANYTHING => true.into(),
        NOTHING => false.into(),
        _ => json!({"$ref": format!("#/$defs/{node}")}),
    }
}

/// Keywords that meet under one name go into an `allOf`.
fn schema(node: NodeId, document: &Document) -> Value {
    let (mut schema, mut others) = (logitbox_sdk::serde_json::Map::new(), Vec::new());
    for keyword in document.nodes[node].keywords.iter() {
        match (keyword, written(keyword, document)) {
            (Keyword::AllOf(nodes), _) => others.extend(nodes.iter().map(reference)),
            (_, Value::Object(members))
                if members.keys().all(|name| !schema.contains_key(name)) =>
            {
                schema.extend(members);
            }
            (_, written) => others.push(written),
        }
    }
    schema.extend((!others.is_empty()).then(|| ("allOf".into(), others.into())));
    schema.into()
}

fn written(keyword: &Keyword, document: &Document) -> Value {
    let list = |nodes: &[NodeId]| Value::from_iter(nodes.iter().map(reference));
    let size = |kind: &Kind| match kind {
        Kind::String => "Length",
        Kind::Array => "Items",
        _ => "Properties",
    };
    let with = |mut members: Value, name: &str, value: Option<Value>| {
        value.into_iter().for_each(|value| members[name] = value);
        members
    };
    match keyword {
        Keyword::Type { kinds, whole } => {
            let listed = Kind::NAMES.iter().filter(|(kind, _)| kinds.contains(kind));
            let names = listed
                .map(|&(kind, name)| if kind == Kind::Number && *whole { "integer" } else { name });
            if kinds.is_empty() { false.into() } else { json!({"type": Vec::from_iter(names)}) }
        }
        Keyword::Values { values, .. } => json!({"enum": values}),
        Keyword::AnyOf(nodes) | Keyword::OneOf(nodes) if nodes.is_empty() => false.into(),
        Keyword::AllOf(nodes) => json!({"allOf": list(nodes)}),
        Keyword::AnyOf(nodes) => json!({"anyOf": list(nodes)}),
        Keyword::OneOf(nodes) => json!({"oneOf": list(nodes)}),
        Keyword::Not(node) => json!({"not": reference(node)}),
        Keyword::If { test, then, otherwise } => {
            json!({"if": reference(test), "then": reference(then), "else": reference(otherwise)})
        }
        Keyword::Minimum(bound) => {
            json!({if bound.is_open { "exclusiveMinimum" } else { "minimum" }: bound.number})
        }
        Keyword::Maximum(bound) => {
            json!({if bound.is_open { "exclusiveMaximum" } else { "maximum" }: bound.number})
        }
        Keyword::MultipleOf(step) => json!({"multipleOf": step}),
        Keyword::MinSize(kind, count) => json!({format!("min{}", size(kind)): count}),
        Keyword::MaxSize(kind, count) => json!({format!("max{}", size(kind)): count}),
        &Keyword::Pattern(id) => document.patterns[id].source.clone(),
        Keyword::Items { prefix, rest } => {
            let items = with(json!({}), "items", rest.as_ref().map(reference));
            with(items, "prefixItems", (!prefix.is_empty()).then(|| list(prefix)))
        }
        Keyword::UniqueItems => json!({"uniqueItems": true}),
        Keyword::Contains(Contains { term, least, most }) => {
            let contains = json!({"contains": reference(&term.node), "minContains": least});
            with(contains, "maxContains", most.map(Value::from))
        }
        &Keyword::Members(id) => {
            let Members { listed, patterns, additional } = &document.members[id];
            let listed =
                Value::from_iter(listed.iter().map(|(name, node)| (&**name, reference(node))));
            let source = |id: PatternId| {
                document.patterns[id].source["pattern"].as_str().unwrap_or_default()
            };
            let patterns =
                Value::from_iter(patterns.iter().map(|(id, node)| (source(*id), reference(node))));
            let members = json!({"properties": listed, "patternProperties": patterns});
            with(members, "additionalProperties", additional.as_ref().map(reference))
        }
        Keyword::Required(names) => {
            json!({"required": std::collections::BTreeSet::from_iter(names.iter().map(|name| &**name))})
        }
        Keyword::PropertyNames(node) => json!({"propertyNames": reference(node)}),
        Keyword::Dependent(name, node) => json!({"dependentSchemas": {&**name: reference(node)}}),
        Keyword::Unevaluated(kind, node) => {
            json!({format!("unevaluated{}", size(kind)): reference(node)})
        }
    }
}
