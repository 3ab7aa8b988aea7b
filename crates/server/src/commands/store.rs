//! `logitbox pull`, `list`, `show` and `rm`.

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::Result;
use indicatif::DecimalBytes;
use logitbox_engine::ModelOptions;
use logitbox_models::{Card, StoredModel};
use serde_json::{Value, json};

use crate::config::ModelConfig;
use crate::home;
use crate::terminal::{Table, print_json, printable};
use crate::vetting::vet;

pub fn pull(model: &str) -> Result<()> {
    let path = home::checked_model_file(&ModelConfig::from_source(model).source()?)?;
    // Success should mean that the model will run, and loading it is the only proof.
    vet(&path, &ModelOptions::default())?;
    Ok(writeln!(stdout(), "{}", path.display())?)
}

/// A damaged model is listed too, so that it can be removed.
pub fn list(json: bool) -> Result<()> {
    let mut table = Table::new(["name", "use", ">parameters", "type", ">size", "modified"]);
    let mut entries = Vec::new();
    for StoredModel { name, file, bytes, modified, .. } in home::store()?.list()? {
        let card = Card::read(&file).ok();
        let modified = humantime::format_rfc3339_seconds(modified.max(std::time::UNIX_EPOCH));
        let (purpose, modified) = (card.as_ref().map_or("damaged", purpose), modified.to_string());
        table.push([
            printable(&name),
            purpose.into(),
            card.as_ref().map(Card::parameter_size).unwrap_or_default(),
            card.as_ref().map(|card| card.quantisation.clone()).unwrap_or_default(),
            DecimalBytes(bytes).to_string(),
            format!("{modified:.10}"),
        ]);
        let about = json!({"name": name, "use": purpose, "bytes": bytes, "modified": modified});
        entries.push(about);
    }
    match json {
        true => print_json(&json!({"models": entries})),
        false => Ok(write!(stdout(), "{table}")?),
    }
}

/// It fetches nothing.
pub fn show(model: &str, json: bool) -> Result<()> {
    let file = match Path::new(model).is_file() {
        true => PathBuf::from(model),
        false => home::store()?.find(model)?.file,
    };
    let card = Card::read(&file)?;
    let mut facts = json!({
        "architecture": card.architecture(),
        "use": purpose(&card),
        "parameters": card.parameters,
        "type": card.quantisation,
        "trained_context": card.trained_context(),
        "layers": card.setting("block_count"),
        "width": card.setting("embedding_length"),
        "vocabulary": card.vocabulary_size,
        "reasons": card.chat_template().is_some_and(logitbox_chat::reasons),
        "file": file.display().to_string(),
    });
    if json {
        facts["metadata"] = card.metadata.into();
        return print_json(&facts);
    }
    facts["parameters"] = card.parameter_size().into();
    for (name, value) in facts.as_object().into_iter().flatten() {
        let shown = match value {
            Value::String(text) => printable(text),
            Value::Bool(is_so) => if *is_so { "yes" } else { "no" }.into(),
            other => other.to_string(),
        };
        writeln!(stdout(), "{:17}{shown}", name.replace('_', " "))?;
    }
    Ok(())
}

pub fn remove(models: &[String]) -> Result<()> {
    home::store()?.remove(models)?;
    Ok(models.iter().try_for_each(|name| writeln!(stdout(), "removed {}", printable(name)))?)
}

fn purpose(card: &Card) -> &'static str {
    match card.chat_template() {
        _ if card.is_reranker() => "reranking",
        _ if card.is_for_embeddings() => "embeddings",
        Some(_) => "chat",
        None => "text",
    }
}
