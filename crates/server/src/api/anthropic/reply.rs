//! A message, whole or as events.

use logitbox_engine::{Emitted, FinishReason};
use serde::Serialize;
use serde_json::{Value, json};

use crate::api::compat::blocks::{Block, Blocks, Change, Kind};
use crate::api::compat::output::{new_id, with_emissions};
use crate::api::delivery::{Events, Format};
use crate::error::ApiError;
use crate::service::Update;

pub(super) struct Replies {
    /// As it is before any output.
    message: Value,
    blocks: Blocks,
    emitted: Vec<Emitted>,
}

impl Replies {
    pub fn new(model: String, prompt_tokens: usize) -> Self {
        let message = json!({
            "id": new_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [],
            "stop_reason": null,
            "stop_sequence": null,
            "usage": {"input_tokens": prompt_tokens, "output_tokens": 0},
        });
        Self { message, blocks: Blocks::default(), emitted: Vec::new() }
    }

    /// At the end, returns why the message ended, and its usage.
    fn add(&mut self, update: Update, tell: impl FnMut(&Block, Change)) -> Option<(Value, Value)> {
        self.emitted.extend(update.piece.emitted);
        self.blocks.add(update.parts, update.summary.is_some(), tell);
        let summary = update.summary?;
        let reason = match summary.reason {
            FinishReason::Length => "max_tokens",
            _ if update.made_calls => "tool_use",
            FinishReason::StopString => "stop_sequence",
            _ => "end_turn",
        };
        let stop = json!({"stop_reason": reason, "stop_sequence": summary.stop_string.filter(|_| reason == "stop_sequence")});
        let usage = json!({
            "input_tokens": summary.usage.prompt_tokens - summary.usage.cached_tokens,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": summary.usage.cached_tokens,
            "output_tokens": summary.usage.generated_tokens,
        });
        Some((stop, usage))
    }
}

fn content(block: &Block) -> Value {
    match &block.kind {
        Kind::Reasoning => json!({"type": "thinking", "thinking": block.text, "signature": ""}),
        Kind::Answer => json!({"type": "text", "text": block.text}),
        Kind::Call { id, name, whole } => {
            json!({"type": "tool_use", "id": id, "name": name, "input": whole.as_ref().unwrap_or(&json!({}))})
        }
    }
}

fn event(block: &Block, change: Change) -> Value {
    let delta = match (change, &block.kind) {
        (Change::Opened, _) => {
            return json!({"type": "content_block_start", "index": block.index, "content_block": content(block)});
        }
        (Change::Closed, _) => return json!({"type": "content_block_stop", "index": block.index}),
        (Change::Grew(more), Kind::Reasoning) => {
            json!({"type": "thinking_delta", "thinking": more})
        }
        (Change::Grew(more), Kind::Answer) => json!({"type": "text_delta", "text": more}),
        (Change::Grew(more), Kind::Call { .. }) => {
            json!({"type": "input_json_delta", "partial_json": more})
        }
    };
    json!({"type": "content_block_delta", "index": block.index, "delta": delta})
}

impl Format for Replies {
    fn whole(mut self, mut samples: Vec<Update>) -> impl Serialize {
        let (stop, usage) =
            samples.pop().and_then(|sample| self.add(sample, |_, _| {})).unwrap_or_default();
        for field in ["stop_reason", "stop_sequence"] {
            self.message[field] = stop[field].clone();
        }
        (self.message["content"], self.message["usage"]) =
            (self.blocks.list.iter().map(content).collect(), usage);
        with_emissions(self.message, self.emitted)
    }

    fn open(&mut self, events: &mut Events) {
        events.send_typed(&json!({"type": "message_start", "message": self.message}));
    }

    fn stream(&mut self, update: Update, events: &mut Events) {
        if let Some((stop, usage)) =
            self.add(update, |block, change| events.send_typed(&event(block, change)))
        {
            let last = json!({"type": "message_delta", "delta": stop, "usage": usage});
            events.send_typed(&with_emissions(last, std::mem::take(&mut self.emitted)));
            events.send_typed(&json!({"type": "message_stop"}));
        }
    }

    fn fail(&mut self, _: &ApiError, body: Value, events: &mut Events) {
        events.send_typed(&body);
    }
}
