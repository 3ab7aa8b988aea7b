//! The routes that list and describe models.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::{Extension, Json};
use logitbox_models::Card;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{reasons, timestamp};
use crate::api::compat::Incoming;
use crate::error::ApiError;
use crate::service::{Caller, Listing};

/// `ollama ps` shows anything this far off as "Forever".
const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

pub(super) async fn list(Extension(Caller { service, .. }): Extension<Caller>) -> Json<Value> {
    let entry = |(listing, _): (&Listing, _)| {
        let card = listing.card()?;
        let mut entry = entry(listing, &card);
        entry["modified_at"] = timestamp(card.modified).into();
        Some(entry)
    };
    Json(json!({"models": service.listings().filter_map(entry).collect::<Vec<_>>()}))
}

pub(super) async fn loaded(Extension(Caller { service, .. }): Extension<Caller>) -> Json<Value> {
    let entry = |(listing, time_left): (&Listing, Option<Duration>)| {
        let (card, time_left) = listing.card().zip(time_left)?;
        let has_gpu = cfg!(any(feature = "cuda", feature = "metal", feature = "vulkan"));
        let layers = card.setting("block_count").and_then(Value::as_u64).unwrap_or(0) + 1;
        let on_gpu = listing.options.gpu_layers.map_or(layers, u64::from).min(layers);
        let mut entry = entry(listing, &card);
        entry["expires_at"] = timestamp(SystemTime::now() + time_left.min(CENTURY)).into();
        entry["size_vram"] = (if has_gpu { card.bytes * on_gpu / layers } else { 0 }).into();
        entry["context_length"] = listing.window(&card).into();
        Some(entry)
    };
    Json(json!({"models": service.listings().filter_map(entry).collect::<Vec<_>>()}))
}

pub(super) fn show(incoming: &Incoming) -> Result<Value, ApiError> {
    let (listing, card) = named(incoming)?;
    // Some converters record the folder that they read.
    let is_shown = |key: &str| !key.starts_with("quantize.") && key != "tokenizer.chat_template";
    let mut facts = card.metadata.clone();
    facts.retain(|key, _| is_shown(key));
    facts.insert("general.parameter_count".into(), card.parameters.into());
    let capabilities: &[_] = match (card.is_for_embeddings(), reasons(listing, &card)) {
        (true, _) => &["embedding"],
        (false, true) => &["completion", "thinking"],
        (false, false) => &["completion"],
    };
    let window = listing.window(&card);
    Ok(json!({
        "modelfile": format!("FROM {}\nPARAMETER num_ctx {window}\n", tagged_name(listing)),
        "parameters": format!("num_ctx {window}"),
        "template": listing.template(&card).unwrap_or("{{ .Prompt }}"),
        "details": details(&card),
        "model_info": facts,
        "capabilities": capabilities,
        "modified_at": timestamp(card.modified),
    }))
}

/// Programs pull a model before they use it. Only the operator can add one.
pub(super) fn pull(incoming: &Incoming) -> Result<Value, ApiError> {
    named(incoming).map(|_| json!({"status": "success"}))
}

/// These routes also take the older field `name`.
fn named(incoming: &Incoming) -> Result<(&Listing, Arc<Card>), ApiError> {
    let name = incoming.fields.any(&["model", "name"], String::new())?;
    incoming.caller.service.describe(Some(name.as_str()).filter(|name| !name.is_empty()))
}

fn tagged_name(listing: &Listing) -> String {
    let name = listing.name();
    if name.contains(':') { name.to_owned() } else { format!("{name}:latest") }
}

fn entry(listing: &Listing, card: &Card) -> Value {
    let name = tagged_name(listing);
    // It changes with the file, and doesn't take reading all of it.
    let identity = json!([name, card.bytes, timestamp(card.modified)]).to_string();
    json!({
        "name": name,
        "model": name,
        "size": card.bytes,
        "digest": hex::encode(Sha256::digest(identity)),
        "details": details(card),
    })
}

fn details(card: &Card) -> Value {
    let size = match card.parameters as f64 {
        count @ 1e9.. => format!("{:.1}B", count / 1e9),
        count @ 1e6.. => format!("{:.2}M", count / 1e6),
        count => format!("{:.0}K", count / 1e3),
    };
    json!({
        "parent_model": "",
        "format": "gguf",
        "family": card.architecture(),
        "families": [card.architecture()],
        "parameter_size": size,
        "quantization_level": card.quantisation,
    })
}
