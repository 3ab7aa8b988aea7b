//! Completes the OpenAPI document that the routes' and types' own attributes make.

use serde_json::{Value, json};
use utoipa::OpenApi;

use super::generate::INSPECT_ONLY;
use crate::error::ErrorBody;

#[derive(OpenApi)]
#[openapi(info(title = "logitbox"), components(schemas(ErrorBody)))]
pub struct Base;

pub fn complete(derived: &utoipa::openapi::OpenApi) -> Value {
    let mut document = json!(derived);
    allow_overlap(&mut document);
    split_off_inspect(&mut document);
    let error = json!({
        "description": "`error.code` says what went wrong.",
        "content": {"application/json": {"schema": reference("ErrorBody")}},
    });
    let paths = document["paths"].as_object_mut().into_iter().flatten();
    for (_, operation) in paths.filter_map(|(_, path)| path.as_object_mut()).flatten() {
        operation["responses"]["4XX"] = error.clone();
        operation["responses"]["5XX"] = error.clone();
    }
    document["components"]["securitySchemes"] =
        json!({"key": {"type": "http", "scheme": "bearer"}});
    // Whether a key is needed is the operator's choice.
    document["security"] = json!([{"key": []}, {}]);
    document
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

/// An untagged enum is derived as `oneOf`, though a value may fit several of its variants.
fn allow_overlap(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(allow_overlap),
        Value::Object(members) => {
            if let Some(variants) = members.shift_remove("oneOf") {
                members.insert("anyOf".into(), variants);
            }
            members.values_mut().for_each(allow_overlap);
        }
        _ => {}
    }
}

/// One type reads the bodies of both routes.
fn split_off_inspect(document: &mut Value) {
    let schemas = &mut document["components"]["schemas"];
    schemas["InspectRequest"] = schemas["GenerateRequest"].clone();
    if let Some(fields) = schemas["GenerateRequest"]["properties"].as_object_mut() {
        fields.retain(|name, _| !INSPECT_ONLY.contains(&name.as_str()));
    }
    let body = &mut document["paths"]["/v1/inspect"]["post"]["requestBody"];
    body["content"]["application/json"]["schema"] = reference("InspectRequest");
}
