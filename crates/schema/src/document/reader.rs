//! Reads the keywords of every draft. One that no draft knows is an annotation.

use std::collections::{HashMap, HashSet};

use logitbox_sdk::prelude::*;
use logitbox_sdk::serde_json::Map;
use referencing::Draft;

use super::references::{Needs, Scope};
use super::*;

/// Dynamic references can make a subschema mean something else on each way to it.
const MOST_NODES: usize = 200_000;

pub fn read(root: &Value, document: &mut Document, is_lenient: bool) -> Result<NodeId> {
    let needs = Needs::of(root);
    let registry = needs.registry(root);
    let mut reader = Reader {
        document,
        is_lenient,
        is_dynamic: needs.dynamic_scope,
        known: HashMap::new(),
        patterns: HashMap::new(),
        unread: Vec::new(),
    };
    let first = reader.node(root, Scope::of_root(root, registry.as_ref()));
    let first = first.map_err(|why| format!("the schema {why}"))?;
    while let Some((node, members, scope)) = reader.unread.pop() {
        match reader.keywords(members, &scope) {
            Ok(keywords) => reader.document.nodes[node].keywords = keywords.into(),
            Err((keyword, why)) => {
                let place = reader.document.place(node).map(|(place, _)| place).unwrap_or_default();
                return Err(format!("{place}{} {why}", pointer_step(keyword)).into());
            }
        }
    }
    Ok(first)
}

type Schema = Map<String, Value>;

/// The error says what is wrong with a keyword, as the rest of a sentence that begins with its place.
type Read<T> = Result<T, String>;

struct Reader<'a, 'd> {
    document: &'d mut Document,
    is_lenient: bool,
    is_dynamic: bool,
    known: HashMap<(usize, Vec<String>), NodeId>,
    /// By keyword and text.
    patterns: HashMap<(&'static str, &'a str), Option<PatternId>>,
    unread: Vec<(NodeId, &'a Schema, Scope<'a>)>,
}

impl<'a> Reader<'a, '_> {
    /// Its keywords are read later, so that a long chain of references takes no stack.
    fn node(&mut self, schema: &'a Value, scope: Scope<'a>) -> Read<NodeId> {
        let members = match schema {
            Value::Bool(all) => return Ok(if *all { ANYTHING } else { NOTHING }),
            Value::Object(members) => members,
            _ if self.is_lenient => return Ok(ANYTHING),
            _ => return Err(format!("has {:.60} where a schema belongs", schema.to_string())),
        };
        if self.document.nodes.len() > MOST_NODES {
            return Err(format!("is past the limit of {MOST_NODES} subschemas"));
        }
        let resources = if self.is_dynamic { scope.resources() } else { Vec::new() };
        Ok(*self.known.entry((address(schema), resources)).or_insert_with(|| {
            self.document.nodes.push(Node { address: address(schema), ..Node::default() });
            self.unread.push((self.document.nodes.len() - 1, members, scope));
            self.document.nodes.len() - 1
        }))
    }

    fn child(&mut self, schema: &'a Value, scope: &Scope<'a>) -> Read<NodeId> {
        self.node(schema, scope.inside(schema))
    }

    fn optional(&mut self, schema: Option<&'a Value>, scope: &Scope<'a>) -> Read<Option<NodeId>> {
        schema.map(|schema| self.child(schema, scope)).transpose()
    }

    fn children(&mut self, list: &'a Value, scope: &Scope<'a>) -> Read<Vec<NodeId>> {
        let list = list.as_array().ok_or("must be a list of schemas")?;
        list.iter().map(|schema| self.child(schema, scope)).collect()
    }

    /// Properties are written in the order in which they are met, so keywords keep theirs.
    fn keywords(
        &mut self,
        schema: &'a Schema,
        scope: &Scope<'a>,
    ) -> Result<Vec<Keyword>, (&'a str, String)> {
        let is_reference_alone = scope.draft <= Draft::Draft7 && schema.contains_key("$ref");
        let (mut keywords, mut members) = (Vec::new(), None);
        let types = schema.get("type").filter(|_| !is_reference_alone).map(types).transpose();
        let types = if self.is_lenient {
            types.unwrap_or(None)
        } else {
            types.map_err(|why| ("type", why))?
        };
        for (name, value) in schema {
            let is_idle = |kind| types.as_ref().is_some_and(|(kinds, _)| !kinds.contains(&kind));
            if (is_reference_alone && name != "$ref") || subject(name).is_some_and(is_idle) {
                continue;
            }
            let read = match name.as_str() {
                "properties" | "patternProperties" | "additionalProperties" => {
                    if name == "properties"
                        || (members.is_none() && !schema.contains_key("properties"))
                    {
                        keywords.push(Keyword::Members(self.document.members.len()));
                        keywords.extend(marked_as_required(value).filter(|_| name == "properties"));
                    }
                    self.add_members(members.get_or_insert_default(), name, value, scope)
                }
                "dependencies" | "dependentRequired" | "dependentSchemas" => {
                    self.dependents(value, scope).map(|read| keywords.extend(read))
                }
                _ => self.keyword(name, value, schema, scope).map(|read| keywords.extend(read)),
            };
            if !self.is_lenient {
                read.map_err(|why| (name.as_str(), why))?;
            }
        }
        for keyword in &mut keywords {
            if let Keyword::Members(id) = keyword {
                *id = self.document.members.len();
                self.document.members.extend(members.take());
            }
        }
        keywords.extend(types.map(|(kinds, whole)| Keyword::Type { kinds, whole }));
        keywords.sort_by_key(|keyword| match keyword {
            Keyword::Type { .. } => 0,
            Keyword::If { .. } | Keyword::Dependent(..) => 2,
            Keyword::Unevaluated(..) => 3,
            _ => 1,
        });
        Ok(keywords)
    }

    fn keyword(
        &mut self,
        name: &str,
        value: &'a Value,
        schema: &'a Schema,
        scope: &Scope<'a>,
    ) -> Read<Option<Keyword>> {
        let number = || value.as_number().cloned().ok_or("must be a number");
        let text = || value.as_str().ok_or("must be a string");
        // In draft 4, `exclusiveMinimum` is a switch beside `minimum`.
        let bound = |switch| {
            number().map(|limit| Bound::new(limit, schema.get(switch) == Some(&Value::Bool(true))))
        };
        let kind = subject(name).unwrap_or(Kind::Null);
        Ok(Some(match name {
            "$ref" | "$dynamicRef" | "$recursiveRef" => {
                let missing =
                    || format!("is {value}, which is not in the schema; nothing is fetched");
                let (target, scope) = scope.follow(name, text()?).ok_or_else(missing)?;
                Keyword::AllOf(vec![self.node(target, scope)?])
            }
            "const" => self.document.values(vec![value.clone()]),
            "enum" => self.document.values(value.as_array().ok_or("must be a list")?.clone()),
            "allOf" => Keyword::AllOf(self.children(value, scope)?),
            "oneOf" if !lists_distinct_texts(value) => Keyword::OneOf(self.children(value, scope)?),
            "anyOf" | "oneOf" => Keyword::AnyOf(self.children(value, scope)?),
            "not" => Keyword::Not(self.child(value, scope)?),
            "if" => Keyword::If {
                test: self.child(value, scope)?,
                then: self.optional(schema.get("then"), scope)?.unwrap_or(ANYTHING),
                otherwise: self.optional(schema.get("else"), scope)?.unwrap_or(ANYTHING),
            },
            "minimum" => Keyword::Minimum(bound("exclusiveMinimum")?),
            "maximum" => Keyword::Maximum(bound("exclusiveMaximum")?),
            "exclusiveMinimum" | "exclusiveMaximum" | "required" if value.is_boolean() => {
                return Ok(None);
            }
            "exclusiveMinimum" => Keyword::Minimum(Bound::new(number()?, true)),
            "exclusiveMaximum" => Keyword::Maximum(Bound::new(number()?, true)),
            "multipleOf" if value.as_f64().is_some_and(|step| step > 0.0) => {
                Keyword::MultipleOf(number()?)
            }
            "multipleOf" => return Err("must be a number above 0".into()),
            "minLength" | "minItems" | "minProperties" => Keyword::MinSize(kind, count(value)?),
            "maxLength" | "maxItems" | "maxProperties" => Keyword::MaxSize(kind, count(value)?),
            "pattern" => return Ok(self.pattern("pattern", text()?)?.map(Keyword::Pattern)),
            "format" => return Ok(self.pattern("format", text()?)?.map(Keyword::Pattern)),
            "prefixItems" | "items" if name == "prefixItems" || value.is_array() => {
                let rest = schema.get(if name == "items" { "additionalItems" } else { "items" });
                let rest = self.optional(rest.filter(|rest| !rest.is_array()), scope)?;
                Keyword::Items { prefix: self.children(value, scope)?, rest }
            }
            "items" if !schema.contains_key("prefixItems") => {
                Keyword::Items { prefix: Vec::new(), rest: Some(self.child(value, scope)?) }
            }
            "uniqueItems" => {
                let is_on = value.as_bool().ok_or("must be true or false")?;
                return Ok(is_on.then_some(Keyword::UniqueItems));
            }
            "contains" => {
                let limit = |name| {
                    schema
                        .get(name)
                        .map(count)
                        .transpose()
                        .map_err(|why| format!("has a `{name}`, which {why}"))
                };
                let (least, most) = (limit("minContains")?.unwrap_or(1), limit("maxContains")?);
                Keyword::Contains(Contains {
                    term: Term::fitting(self.child(value, scope)?),
                    least,
                    most,
                })
            }
            "required" => required(value)?,
            "propertyNames" => Keyword::PropertyNames(self.child(value, scope)?),
            "unevaluatedItems" | "unevaluatedProperties" => {
                self.document.has_unevaluated = true;
                Keyword::Unevaluated(kind, self.child(value, scope)?)
            }
            _ => return Ok(None),
        }))
    }

    fn add_members(
        &mut self,
        members: &mut Members,
        keyword: &str,
        value: &'a Value,
        scope: &Scope<'a>,
    ) -> Read<()> {
        if keyword == "additionalProperties" {
            members.additional = Some(self.child(value, scope)?);
            return Ok(());
        }
        for (name, schema) in value.as_object().ok_or("must be an object")? {
            let node = self.child(schema, scope).map_err(|why| format!("{why}, at {name:?}"))?;
            if keyword == "properties" {
                members.listed.insert(name.as_str().into(), node);
            } else {
                members.patterns.extend(self.pattern("pattern", name)?.map(|id| (id, node)));
            }
        }
        Ok(())
    }

    fn dependents(&mut self, value: &'a Value, scope: &Scope<'a>) -> Read<Vec<Keyword>> {
        let each = value.as_object().ok_or("must be an object")?.iter().map(|(name, needs)| {
            let node = match needs {
                Value::Array(_) => self.document.add(vec![required(needs)?]),
                _ => self.child(needs, scope)?,
            };
            Ok(Keyword::Dependent(name.as_str().into(), node))
        });
        each.collect()
    }

    /// `None` for a format that no standard defines.
    fn pattern(&mut self, keyword: &'static str, text: &'a str) -> Read<Option<PatternId>> {
        if let Some(&known) = self.patterns.get(&(keyword, text)) {
            return Ok(known);
        }
        let pattern = if keyword == "format" {
            Pattern::of_format(text)
        } else {
            Some(Pattern::of_regex(text)?)
        };
        let id = pattern.is_some().then_some(self.document.patterns.len());
        self.document.patterns.extend(pattern);
        self.patterns.insert((keyword, text), id);
        Ok(id)
    }
}

/// The only kind of value that a keyword says anything about.
fn subject(keyword: &str) -> Option<Kind> {
    Some(match keyword {
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => {
            Kind::Number
        }
        "minLength" | "maxLength" | "pattern" | "format" => Kind::String,
        "minItems" | "maxItems" | "items" | "prefixItems" | "uniqueItems" | "contains"
        | "unevaluatedItems" => Kind::Array,
        "minProperties"
        | "maxProperties"
        | "properties"
        | "patternProperties"
        | "additionalProperties"
        | "required"
        | "propertyNames"
        | "unevaluatedProperties"
        | "dependencies"
        | "dependentRequired"
        | "dependentSchemas" => Kind::Object,
        _ => return None,
    })
}

/// The kinds, and whether a number must be an integer.
fn types(value: &Value) -> Read<(Vec<Kind>, bool)> {
    let names = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let kind = |name: &Value| match Kind::NAMES.iter().find(|(_, known)| name == known) {
        Some(&(kind, _)) => Ok(kind),
        None if name == "integer" => Ok(Kind::Number),
        None => Err(format!("has {:.60}, which is not a type of JSON Schema", name.to_string())),
    };
    let kinds = names.iter().map(kind).collect::<Read<_>>()?;
    Ok((kinds, !names.iter().any(|name| name == "number")))
}

fn count(value: &Value) -> Read<u64> {
    let count = value.as_f64().filter(|count| *count >= 0.0 && count.fract() == 0.0);
    Ok(count.ok_or("must be a whole number, 0 or more")? as u64)
}

fn required(value: &Value) -> Read<Keyword> {
    let names = value.as_array().and_then(|names| {
        names.iter().map(|name| name.as_str().map(Name::from)).collect::<Option<_>>()
    });
    Ok(Keyword::Required(names.ok_or("must be a list of names")?))
}

/// In draft 3, and in many schemas written by hand, a property says `"required": true` itself.
fn marked_as_required(properties: &Value) -> Option<Keyword> {
    let marked = properties.as_object()?.iter().filter(|(_, schema)| schema["required"] == true);
    let names: Rc<[Name]> = marked.map(|(name, _)| name.as_str().into()).collect();
    (!names.is_empty()).then_some(Keyword::Required(names))
}

/// An `enum` with titles. It can have thousands of branches, too many to compare in pairs.
fn lists_distinct_texts(branches: &Value) -> bool {
    let mut seen = HashSet::new();
    let mut is_new = |branch: &Value| {
        let text = branch["const"].as_str().filter(|_| branch.get("$ref").is_none());
        text.is_some_and(|text| seen.insert(text.to_owned()))
    };
    branches.as_array().is_some_and(|branches| branches.iter().all(&mut is_new))
}
