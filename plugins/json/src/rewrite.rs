//! Says in keywords that llguidance has what a schema says in others. Each rewrite keeps the very
//! same values valid, and where there is none the keyword stays, to be refused.

use logitbox_sdk::prelude::*;
use logitbox_sdk::serde_json::Map;

use crate::logic::Logic;
use crate::schema::subschemas;

/// Each branch of a `oneOf` is joined with the negation of the others, which multiplies.
const MOST_NEGATED_BRANCHES: usize = 6;

const BASE64: &str = "^(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$";

pub fn rewritten(schema: &Value) -> Value {
    let mut copy = schema.clone();
    rewrite(&mut copy, &Logic::new(schema));
    copy
}

fn rewrite(schema: &mut Value, logic: &Logic) {
    if let Value::Object(members) = schema {
        let mut conditions = Vec::new();
        for keyword in Vec::from_iter(members.keys().cloned()) {
            let Some(condition) = equivalent(&keyword, members, logic) else {
                continue;
            };
            let place = members.keys().position(|name| *name == keyword).unwrap_or(0);
            members.shift_remove(&keyword);
            match condition.get("anyOf") {
                // Properties come in the order that they are met, so the branches keep their place.
                Some(branches) if keyword == "oneOf" && !members.contains_key("anyOf") => {
                    members.shift_insert(place, "anyOf".into(), branches.clone());
                }
                _ => conditions.push(condition),
            }
        }
        if !members.contains_key("if") {
            members.retain(|keyword, _| keyword != "then" && keyword != "else");
        }
        if !conditions.is_empty() {
            // An `allOf` that is no list is refused anyway.
            let all = members.entry("allOf").or_insert(json!([]));
            all.as_array_mut().into_iter().for_each(|all| all.append(&mut conditions));
        }
    }
    subschemas(schema).into_iter().for_each(|inner| rewrite(inner, logic));
}

fn equivalent(keyword: &str, schema: &Map<String, Value>, logic: &Logic) -> Option<Value> {
    let value = &schema[keyword];
    match keyword {
        "not" => logic.negation(value),
        "oneOf" => Some(json!({"anyOf": exclusive(value.as_array()?, schema, logic)?})),
        "if" => {
            let [then, otherwise] =
                ["then", "else"].map(|name| schema.get(name).unwrap_or(&Value::Bool(true)));
            Some(
                json!({"anyOf": [{"allOf": [value, then]}, {"allOf": [logic.negation(value)?, otherwise]}]}),
            )
        }
        "dependencies" | "dependentRequired" | "dependentSchemas" => {
            let each = value.as_object()?.iter().map(|(name, needs)| {
                let needs =
                    if needs.is_array() { json!({"required": needs}) } else { needs.clone() };
                let present = json!({"allOf": [{"type": "object", "required": [name]}, needs]});
                json!({"anyOf": [{"properties": {name: false}}, present]})
            });
            Some(json!({"allOf": Vec::from_iter(each.chain([json!(true)]))}))
        }
        "uniqueItems" if *value == false => Some(json!(true)),
        // OpenAPI's name for it.
        "format" if *value == "byte" => Some(json!({"pattern": BASE64})),
        _ => None,
    }
}

/// The branches, changed so that no value fits two.
fn exclusive(branches: &[Value], parent: &Map<String, Value>, logic: &Logic) -> Option<Vec<Value>> {
    let known =
        ["type", "required"].into_iter().filter_map(|name| Some((name, parent.get(name)?.clone())));
    let known = Value::from_iter(known);
    let alone = |(index, branch): (usize, &Value)| {
        let mut parts = vec![branch.clone()];
        for (_, other) in branches.iter().enumerate().filter(|&(other, _)| other != index) {
            if !logic.are_disjoint(&[branch, &known], &[other]) {
                parts.push(
                    logic.negation(other).filter(|_| branches.len() <= MOST_NEGATED_BRANCHES)?,
                );
            }
        }
        Some(if parts.len() == 1 { parts.remove(0) } else { json!({"allOf": parts}) })
    };
    branches.iter().enumerate().map(alone).collect()
}
