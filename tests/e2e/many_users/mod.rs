//! One server under many callers, none of whom can hurt another.

mod caching;
mod memory;
mod model_files;
mod turns;

use logitbox_engine::Token;

use crate::support::server::Response;
use crate::support::*;

/// Ids that the tiny models and the real one all have. Each `number` below 200 begins differently.
fn ids(number: usize, length: usize) -> Vec<Token> {
    (0..length).map(|index| (10 + (number + index * index * (number + 3)) % 251) as Token).collect()
}

fn post_as(server: &Server, key: &str, path: &str, request: &Value) -> Response {
    server.send("POST", path, Some(key), request.to_string().as_bytes())
}

/// The end tokens of the tiny models and of the real one never come.
fn unending(request: Value) -> Value {
    with(json!({"logit_bias": {"0": -100, "2": -100, "3": -100, "4": -100, "5": -100}}), request)
}

fn tokens(response: &Value) -> Vec<Token> {
    serde_json::from_value(response["tokens"].clone()).unwrap()
}

fn usage(response: &Value, name: &str) -> usize {
    response["usage"][name].as_u64().unwrap() as usize
}
