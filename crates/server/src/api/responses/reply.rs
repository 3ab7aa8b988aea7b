//! A response, whole or as events.

use std::time::SystemTime;

use logitbox_chat::{Tool, Tools};
use logitbox_engine::{Emitted, FinishReason};
use serde::Serialize;
use serde_json::{Value, json};

use crate::api::compat::blocks::{Block, Blocks, Change, Kind};
use crate::api::compat::fields::Fields;
use crate::api::compat::output::{new_id, unix_seconds, with_emissions};
use crate::api::delivery::{Events, Format};
use crate::error::ApiError;
use crate::service::Update;

/// The request's fields that a response repeats.
const REPEATED: [&str; 9] = [
    "instructions",
    "max_output_tokens",
    "metadata",
    "parallel_tool_calls",
    "reasoning",
    "temperature",
    "text",
    "tool_choice",
    "top_p",
];

pub(super) struct Replies {
    response: Value,
    blocks: Blocks,
    emitted: Vec<Emitted>,
    reasoning_tokens: usize,
    items: Items,
}

/// Names the items and numbers the events.
struct Items {
    id: String,
    sent: usize,
    is_cut: bool,
}

impl Replies {
    pub fn new(model: String, fields: &Fields, tools: &Tools) -> Self {
        let (id, tool) = (
            new_id(""),
            |Tool { name, description, parameters, is_strict }: &Tool| json!({"type": "function", "name": name, "description": description, "parameters": parameters, "strict": is_strict}),
        );
        let mut response = json!({
            "id": format!("resp_{id}"),
            "object": "response",
            "created_at": unix_seconds(SystemTime::now()),
            "status": "in_progress",
            "model": model,
            "output": [],
            "error": null,
            "incomplete_details": null,
            "usage": null,
            "store": false,
            "tools": Value::from_iter(tools.listed.iter().map(tool)),
            "tool_choice": "auto",
            "parallel_tool_calls": true,
        });
        for name in REPEATED {
            response[name] = fields.raw(name).unwrap_or(&response[name]).clone();
        }
        let items = Items { id, sent: 0, is_cut: false };
        Self {
            response,
            blocks: Blocks::default(),
            emitted: Vec::new(),
            reasoning_tokens: 0,
            items,
        }
    }

    /// Returns whether the response has ended.
    fn add(&mut self, update: Update, mut events: Option<&mut Events>) -> bool {
        let Self { response, blocks, items, .. } = self;
        let is_cut =
            update.summary.as_ref().is_some_and(|summary| summary.reason == FinishReason::Length);
        self.emitted.extend(update.piece.emitted);
        self.reasoning_tokens += update.parts.reasoning_tokens;
        let mut tell = |items: &mut Items, block: &Block, change: Change| {
            events.iter_mut().for_each(|events| items.tell(block, &change, events));
        };
        blocks.add(update.parts, false, |block, change| tell(items, block, change));
        let Some(summary) = update.summary else {
            return false;
        };
        let mut output = Vec::from_iter(blocks.list.iter().map(|block| items.item(block, true)));
        items.is_cut = is_cut;
        blocks.add(<_>::default(), true, |block, change| {
            output[block.index] = items.item(block, true);
            tell(items, block, change);
        });
        response["output"] = output.into();
        response["status"] = if is_cut { "incomplete" } else { "completed" }.into();
        response["incomplete_details"] =
            is_cut.then(|| json!({"reason": "max_output_tokens"})).into();
        response["usage"] = json!({
            "input_tokens": summary.usage.prompt_tokens,
            "input_tokens_details": {"cached_tokens": summary.usage.cached_tokens, "cache_write_tokens": 0},
            "output_tokens": summary.usage.generated_tokens,
            "output_tokens_details": {"reasoning_tokens": self.reasoning_tokens},
            "total_tokens": summary.usage.prompt_tokens + summary.usage.generated_tokens,
        });
        *response = with_emissions(response.take(), std::mem::take(&mut self.emitted));
        true
    }

    fn send_response(&mut self, kind: &str, events: &mut Events) {
        self.items.send(kind, json!({"response": self.response}), events);
    }
}

impl Items {
    fn id(&self, block: &Block) -> String {
        let prefix = match block.kind {
            Kind::Reasoning => "rs",
            Kind::Answer => "msg",
            Kind::Call { .. } => "fc",
        };
        format!("{prefix}_{}{:02x}", self.id, block.index)
    }

    fn item(&self, block: &Block, is_closed: bool) -> Value {
        let status = match block.kind {
            _ if !is_closed => "in_progress",
            Kind::Call { whole: Some(_), .. } => "completed",
            _ if self.is_cut => "incomplete",
            _ => "completed",
        };
        let (id, content) = (self.id(block), Vec::from_iter(part(block).filter(|_| is_closed)));
        match &block.kind {
            Kind::Reasoning => {
                json!({"id": id, "type": "reasoning", "status": status, "summary": [], "content": content})
            }
            Kind::Answer => {
                json!({"id": id, "type": "message", "status": status, "role": "assistant", "content": content})
            }
            Kind::Call { id: call_id, name, .. } => {
                json!({"id": id, "type": "function_call", "status": status, "call_id": call_id, "name": name, "arguments": block.text})
            }
        }
    }

    fn tell(&mut self, block: &Block, change: &Change, events: &mut Events) {
        let (stream, field) = match block.kind {
            Kind::Reasoning => ("reasoning_text", "text"),
            Kind::Answer => ("output_text", "text"),
            Kind::Call { .. } => ("function_call_arguments", "arguments"),
        };
        let (item_id, part) = (self.id(block), || part(block));
        let inside = |name: &str, value: Value| {
            let mut event = json!({"item_id": item_id, "output_index": block.index, name: value});
            if field == "text" {
                event["content_index"] = 0.into();
            }
            if block.kind == Kind::Answer && name != "part" {
                event["logprobs"] = json!([]);
            }
            event
        };
        let item = |items: &Self, is_closed| json!({"output_index": block.index, "item": items.item(block, is_closed)});
        match change {
            Change::Opened => {
                self.send("output_item.added", item(self, false), events);
                part()
                    .into_iter()
                    .for_each(|part| self.send("content_part.added", inside("part", part), events));
            }
            Change::Grew(more) => {
                self.send(&format!("{stream}.delta"), inside("delta", json!(more)), events)
            }
            // Clients run a call once they see that it is done.
            Change::Closed if matches!(block.kind, Kind::Call { whole: None, .. }) => {}
            Change::Closed => {
                self.send(&format!("{stream}.done"), inside(field, json!(block.text)), events);
                part()
                    .into_iter()
                    .for_each(|part| self.send("content_part.done", inside("part", part), events));
                self.send("output_item.done", item(self, true), events);
            }
        }
    }

    fn send(&mut self, kind: &str, mut event: Value, events: &mut Events) {
        (event["type"], event["sequence_number"]) =
            (format!("response.{kind}").into(), self.sent.into());
        self.sent += 1;
        events.send_typed(&event);
    }
}

/// A call has none.
fn part(block: &Block) -> Option<Value> {
    match block.kind {
        Kind::Reasoning => Some(json!({"type": "reasoning_text", "text": block.text})),
        Kind::Answer => Some(
            json!({"type": "output_text", "text": block.text, "annotations": [], "logprobs": []}),
        ),
        Kind::Call { .. } => None,
    }
}

impl Format for Replies {
    fn whole(mut self, samples: Vec<Update>) -> impl Serialize {
        samples.into_iter().for_each(|sample| _ = self.add(sample, None));
        self.response
    }

    fn open(&mut self, events: &mut Events) {
        self.send_response("created", events);
        self.send_response("in_progress", events);
    }

    fn stream(&mut self, update: Update, events: &mut Events) {
        if self.add(update, Some(events)) {
            self.send_response(if self.items.is_cut { "incomplete" } else { "completed" }, events);
        }
    }

    fn fail(&mut self, error: &ApiError, _: Value, events: &mut Events) {
        self.response["status"] = "failed".into();
        self.response["error"] = json!({"code": "server_error", "message": error.message});
        self.send_response("failed", events);
    }
}
