//! What `POST /v1/generate` and `GET /v1/plugins` send back.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use logitbox_engine::{
    Event, FinishReason, Generation, NATIVE_STAGES, Piece, Summary, Token, Vocabulary,
};
use logitbox_sandbox::Plugin;
use serde::Serialize;
use serde_json::Value;

use crate::error::ApiError;

/// A request's running samples, and what it takes to show their events.
pub struct Reply {
    /// Each unfinished sample with its index.
    pub running: VecDeque<(usize, Generation)>,
    pub vocabulary: Arc<Vocabulary>,
    pub first_seed: u64,
    pub has_logprobs: bool,
    /// Whether the request had `n`.
    pub is_indexed: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Whole {
    One(Box<Output>),
    Several { results: Vec<Output> },
}

/// A whole sample, or one event of a stream.
#[derive(Serialize)]
pub struct Output {
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<usize>,
    pub text: String,
    tokens: Vec<Token>,
    #[serde(skip_serializing_if = "Option::is_none")]
    logprobs: Option<Vec<Scored>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub events: Option<Vec<PluginEvent>>,
    #[serde(flatten)]
    pub totals: Option<Totals>,
}

#[derive(Serialize)]
struct Scored {
    id: Token,
    token: String,
    bytes: Vec<u8>,
    logprob: f32,
    #[serde(skip_serializing_if = "Option::is_none")]
    top: Option<Vec<Scored>>,
}

#[derive(Serialize)]
pub struct PluginEvent {
    plugin: String,
    pos: usize,
    data: Value,
}

#[derive(Serialize)]
pub struct Totals {
    pub finish_reason: &'static str,
    seed: u64,
    usage: Usage,
    timings: Timings,
}

#[derive(Serialize)]
struct Usage {
    prompt_tokens: usize,
    cached_tokens: usize,
    generated_tokens: usize,
    forward_passes: usize,
}

#[derive(Serialize)]
struct Timings {
    queue_ms: f64,
    prompt_ms: f64,
    generate_ms: f64,
    plugins_ms: f64,
}

#[derive(Serialize)]
pub struct ErrorBody<'a> {
    pub error: &'a ApiError,
}

impl Reply {
    pub fn is_finished(&self) -> bool {
        self.running.is_empty()
    }

    /// The next event of a stream, unless it `is_finished`. Each sample's last has totals.
    pub async fn next(&mut self) -> Result<Output, ApiError> {
        let (index, piece, summary) = self.next_event().await?;
        let mut output = self.output(index, piece, summary);
        output.index = self.is_indexed.then_some(index);
        output.events.take_if(|events| events.is_empty());
        Ok(output)
    }

    /// Waits for the end, and joins each sample's pieces.
    pub async fn whole(mut self) -> Result<Whole, ApiError> {
        let mut samples = vec![(Piece::default(), None); self.running.len()];
        while !self.is_finished() {
            let (index, piece, summary) = self.next_event().await?;
            samples[index].0.append(piece);
            samples[index].1 = summary;
        }
        let samples = samples.into_iter().enumerate();
        let mut results: Vec<_> =
            samples.map(|(i, (piece, end))| self.output(i, piece, end)).collect();
        Ok(match self.is_indexed {
            true => Whole::Several { results },
            false => Whole::One(Box::new(results.remove(0))),
        })
    }

    /// From whichever sample has one, in turns. A failure cancels the other samples.
    async fn next_event(&mut self) -> Result<(usize, Piece, Option<Summary>), ApiError> {
        let (place, event) = poll_fn(|context| {
            let polls = self.running.iter_mut().map(|(_, sample)| sample.poll_next(context));
            let ready = polls.enumerate().find(|(_, poll)| poll.is_ready());
            ready.map_or(Poll::Pending, |(place, poll)| poll.map(|event| (place, event)))
        })
        .await;
        let index = self.running[place].0;
        self.running.rotate_left(place + 1);
        match event {
            Event::Piece(piece) => Ok((index, piece, None)),
            Event::Finished(summary) => {
                self.running.pop_back();
                Ok((index, Piece::default(), Some(summary)))
            }
            Event::Failed(error) => {
                self.running.clear();
                Err(error.into())
            }
        }
    }

    fn output(&self, index: usize, piece: Piece, summary: Option<Summary>) -> Output {
        let logprobs = piece.logprobs.iter().map(|entry| {
            let top = entry.top.iter().map(|&(id, logprob)| self.scored(id, logprob, None));
            self.scored(entry.token, entry.logprob, Some(top.collect()))
        });
        let events = piece.emitted.into_iter().map(|emitted| PluginEvent {
            plugin: emitted.stage,
            pos: emitted.position,
            data: emitted.data,
        });
        Output {
            index: None,
            logprobs: self.has_logprobs.then(|| logprobs.collect()),
            events: Some(events.collect()),
            text: piece.text,
            tokens: piece.tokens,
            totals: summary.map(|summary| Totals::new(summary, self.first_seed + index as u64)),
        }
    }

    fn scored(&self, id: Token, logprob: f32, top: Option<Vec<Scored>>) -> Scored {
        let bytes = self.vocabulary.bytes(id);
        Scored {
            id,
            token: String::from_utf8_lossy(bytes).into_owned(),
            bytes: bytes.to_vec(),
            logprob,
            top,
        }
    }
}

impl Totals {
    fn new(summary: Summary, seed: u64) -> Self {
        let Summary { usage, timings, .. } = &summary;
        let finish_reason = match summary.reason {
            FinishReason::EndToken => "end",
            FinishReason::Length => "length",
            FinishReason::StopString => "stop",
            FinishReason::Stage => "plugin",
        };
        tracing::info!(finish_reason, usage.prompt_tokens, usage.generated_tokens, "generated");
        let plugins = timings.stages.iter().filter(|(name, _)| !NATIVE_STAGES.contains(&&**name));
        let milliseconds = |time: Duration| time.as_micros() as f64 / 1000.0;
        Self {
            finish_reason,
            seed,
            usage: Usage {
                prompt_tokens: usage.prompt_tokens,
                cached_tokens: usage.cached_tokens,
                generated_tokens: usage.generated_tokens,
                forward_passes: usage.forward_passes,
            },
            timings: Timings {
                queue_ms: milliseconds(timings.queue),
                prompt_ms: milliseconds(timings.prompt),
                generate_ms: milliseconds(timings.generate),
                plugins_ms: milliseconds(plugins.map(|(_, time)| time).sum()),
            },
        }
    }
}

#[derive(Serialize)]
pub struct PluginList<'a> {
    plugins: Vec<PluginInfo<'a>>,
}

#[derive(Serialize)]
struct PluginInfo<'a> {
    name: &'a str,
    version: &'a str,
    description: &'a str,
    params_schema: &'a Value,
    sha256: String,
}

impl<'a> PluginList<'a> {
    pub fn new(plugins: impl Iterator<Item = (&'a String, &'a Plugin)>) -> Self {
        let plugins = plugins.map(|(name, plugin)| PluginInfo {
            name,
            version: &plugin.manifest().version,
            description: &plugin.manifest().description,
            params_schema: &plugin.manifest().params_schema,
            sha256: plugin.sha256(),
        });
        Self { plugins: plugins.collect() }
    }
}
