//! `GET /v1/models`, with llama-server's `meta`.

use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::{Extension, Json};
use logitbox_models::Card;
use serde_json::{Value, json};

use crate::api::compat::output::unix_seconds;
use crate::error::ApiError;
use crate::service::{Caller, Listing, Offered, blocking};

/// In the order of llama.cpp's numbers for them.
const VOCABULARY_KINDS: [&str; 6] = ["none", "llama", "gpt2", "bert", "t5", "rwkv"];

pub(super) async fn list(Extension(caller): Extension<Caller>) -> Result<Json<Value>, ApiError> {
    let data = blocking(move || Ok(Vec::from_iter(caller.offered().iter().map(describe)))).await?;
    Ok(Json(json!({"object": "list", "data": data})))
}

pub(super) async fn one(
    Extension(caller): Extension<Caller>,
    name: Result<Path<String>, PathRejection>,
) -> Result<Json<Value>, ApiError> {
    let Path(name) = name.map_err(|why| ApiError::invalid("model", why.body_text()))?;
    blocking(move || Ok(Json(describe(&caller.choose(Some(&name))?)))).await
}

fn describe(offered @ Offered { listing, preset }: &Offered) -> Value {
    let card = listing.card();
    json!({
        "id": offered.name(),
        "object": "model",
        "created": card.as_ref().map_or(0, |card| unix_seconds(card.modified)),
        "owned_by": "logitbox",
        "aliases": if preset.is_some() { &[] } else { &listing.config.aliases[..] },
        "preset_of": preset.as_ref().map(|_| listing.name()),
        "meta": card.map(|card| meta(listing, &card)),
    })
}

fn meta(listing: &Listing, card: &Card) -> Value {
    let kind = card.metadata.get("tokenizer.ggml.model").and_then(Value::as_str);
    json!({
        "vocab_type": VOCABULARY_KINDS.iter().position(|known| Some(*known) == kind),
        "n_vocab": card.vocabulary_size,
        "n_ctx": listing.window(card),
        "n_ctx_train": card.trained_context(),
        "n_embd": card.setting("embedding_length"),
        "n_layer": card.setting("block_count"),
        "n_params": card.parameters,
        "size": card.bytes,
    })
}
