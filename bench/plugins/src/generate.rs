//! Lets the model write JSON for real schemas, and counts how often the retries run out.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use logitbox_chat::{Body, Chat, Conversation, Message, Role};
use logitbox_engine::{Engine, Event, FinishReason, NamedStage, Request};
use logitbox_sandbox::PreparedPlugin;
use serde_json::{Value, json};

const MAX_TOKENS: usize = 400;

/// The model sees this much of each schema.
const SHOWN_CHARACTERS: usize = 1200;

/// On `count` of the named schemas, evenly spread.
pub fn run(
    schemas: &[(String, Value)],
    count: usize,
    plugin: &PreparedPlugin,
    engine: &Engine,
    chat: &Chat,
) -> Result<()> {
    ensure!(count <= schemas.len(), "only {} schemas are newly taken", schemas.len());
    let (mut endings, mut retried) = (BTreeMap::<_, usize>::new(), 0);
    for seed in 0..count {
        let (name, schema) = &schemas[seed * schemas.len() / count];
        let question = format!(
            "Write a short example, as JSON, for this schema:\n{:.SHOWN_CHARACTERS$}",
            schema.to_string()
        );
        let body = Body::Conversation(Conversation::new(vec![Message::new(Role::User, question)]));
        let mut request = Request::new(chat.prompt(&body.into(), usize::MAX)?.tokens, seed as u64);
        (request.sampling.temperature, request.max_tokens) = (0.7, MAX_TOKENS);
        let stage = plugin.stage(&json!({"schema": schema}))?;
        request.stages.push(NamedStage { name: "json".into(), stage });
        let (mut generation, mut text) = (engine.generate(request)?, String::new());
        let ending = loop {
            match generation.blocking_next() {
                Event::Piece(piece) => text += &piece.text,
                Event::Finished(summary) => {
                    let usage = &summary.usage;
                    retried += usize::from(
                        usage.forward_passes + usage.kept_draft_tokens > usage.generated_tokens + 2,
                    );
                    break if summary.reason == FinishReason::Length {
                        "Cut short by the length"
                    } else {
                        "Complete"
                    };
                }
                Event::Failed(error) => {
                    eprintln!("{name}\t{error}\t{text}");
                    break if error.to_string().contains("too long to hold") {
                        "Too long to hold, and invalid"
                    } else {
                        "Retries ran out, or another error"
                    };
                }
            }
        };
        *endings.entry(ending).or_default() += 1;
    }
    println!(
        "\n| Of {count} newly taken schemas, in {MAX_TOKENS} tokens at most | Generations |\n|---|---|"
    );
    endings.iter().for_each(|(ending, count)| println!("| {ending} | {count} |"));
    println!("| Of those without an error, with tokens taken back | {retried} |");
    Ok(())
}
