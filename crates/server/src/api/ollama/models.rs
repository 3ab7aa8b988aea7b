//! The routes that list and describe models.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use logitbox_models::Card;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{reasons, timestamp};
use crate::api::compat::Incoming;
use crate::error::ApiError;
use crate::service::{Listing, Offered};

/// `ollama ps` shows anything this far off as "Forever".
const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

pub(super) fn list(incoming: &Incoming) -> Result<Value, ApiError> {
    let entry = |offered: &Offered| {
        let card = offered.listing.card()?;
        let mut entry = entry(offered.name(), &card);
        entry["modified_at"] = timestamp(card.modified).into();
        Some(entry)
    };
    Ok(json!({"models": Vec::from_iter(incoming.caller.offered().iter().filter_map(entry))}))
}

/// Without presets, which take no memory of their own.
pub(super) fn loaded(incoming: &Incoming) -> Result<Value, ApiError> {
    let entry = |listing: &Arc<Listing>| {
        let (time_left, card) = (listing.time_left()?, listing.card()?);
        let has_gpu = cfg!(any(feature = "cuda", feature = "metal", feature = "vulkan"));
        let layers = card.setting("block_count").and_then(Value::as_u64).unwrap_or(0) + 1;
        let on_gpu = listing.options.gpu_layers.map_or(layers, u64::from).min(layers);
        let mut entry = entry(listing.name(), &card);
        entry["expires_at"] = timestamp(SystemTime::now() + time_left.min(CENTURY)).into();
        entry["size_vram"] = (if has_gpu { card.bytes * on_gpu / layers } else { 0 }).into();
        entry["context_length"] = listing.window(&card).into();
        Some(entry)
    };
    let models = incoming.caller.rules.offer.models();
    Ok(json!({"models": Vec::from_iter(models.iter().filter_map(entry))}))
}

pub(super) fn show(incoming: &Incoming) -> Result<Value, ApiError> {
    let (offered, card) = named(incoming)?;
    let (listing, window) = (&offered.listing, offered.listing.window(&card));
    // Some converters record the folder that they read.
    let is_shown = |key: &str| !key.starts_with("quantize.") && key != "tokenizer.chat_template";
    let mut facts = card.metadata.clone();
    facts.retain(|key, _| is_shown(key));
    facts.insert("general.parameter_count".into(), card.parameters.into());
    // Clients size their prompts by it.
    facts.insert(format!("{}.context_length", card.architecture()), window.into());
    let capabilities: &[_] = match (card.is_for_embeddings(), reasons(listing, &card)) {
        _ if card.is_reranker() => &["rerank"],
        (true, _) => &["embedding"],
        (false, true) => &["completion", "tools", "thinking"],
        (false, false) if listing.template(&card).is_some() => &["completion", "tools"],
        (false, false) => &["completion"],
    };
    Ok(json!({
        "modelfile": format!("FROM {}\nPARAMETER num_ctx {window}\n", tagged_name(offered.name())),
        "parameters": format!("num_ctx {window}"),
        "template": listing.template(&card).unwrap_or("{{ .Prompt }}"),
        "system": offered.preset.as_ref().and_then(|preset| preset.system.as_deref()).unwrap_or_default(),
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
fn named(incoming: &Incoming) -> Result<(Offered, Arc<Card>), ApiError> {
    let name = incoming.fields.any(&["model", "name"], String::new())?;
    incoming.caller.describe(Some(name.as_str()).filter(|name| !name.is_empty()))
}

fn tagged_name(name: &str) -> String {
    if name.contains(':') { name.to_owned() } else { format!("{name}:latest") }
}

fn entry(name: &str, card: &Card) -> Value {
    let name = tagged_name(name);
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
    json!({
        "parent_model": "",
        "format": "gguf",
        "family": card.architecture(),
        "families": [card.architecture()],
        "parameter_size": card.parameter_size(),
        "quantization_level": card.quantisation,
    })
}
