//! What a generation sends back, whole or streamed.

use std::collections::BTreeMap;

use logitbox_engine::{Emitted, FinishReason, Piece, Summary, Token};
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::inspect::Step;
use super::token::ShownToken;
use super::usage::{Timings, Usage};
use crate::error::ApiError;
use crate::limits::WholeReply;
use crate::service::{Samples, Update};

/// A request's running samples, and what it takes to show their events.
pub struct Reply {
    pub samples: Samples,
    pub first_seed: u64,
    pub has_logprobs: bool,
    pub has_steps: bool,
    /// Whether the request had `n`.
    pub is_indexed: bool,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum GenerateResponse {
    One(Box<Sample>),
    /// With `n`.
    Several {
        results: Vec<Sample>,
    },
}

#[derive(Serialize, ToSchema)]
pub struct Sample {
    #[serde(flatten)]
    pub output: Output,
    #[serde(flatten)]
    pub totals: Totals,
}

/// One event of a stream.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum Streamed {
    /// A sample's last.
    Last(Sample),
    Piece(Output),
}

#[derive(Default, Serialize, ToSchema)]
pub struct Output {
    /// In a stream with `n`: which sample.
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<usize>,
    pub text: String,
    #[schema(value_type = Vec<u32>)]
    tokens: Vec<Token>,
    #[serde(skip_serializing_if = "Option::is_none")]
    logprobs: Option<Vec<TokenLogprobs>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub events: Option<Vec<PluginEvent>>,
    /// From `/v1/inspect`: one for each token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steps: Option<Vec<Step>>,
}

#[derive(Serialize, ToSchema)]
struct TokenLogprobs {
    #[serde(flatten)]
    own: Logprob,
    top: Vec<Logprob>,
}

#[derive(Serialize, ToSchema)]
struct Logprob {
    #[serde(flatten)]
    token: ShownToken,
    logprob: f32,
}

/// A value that a plugin emitted.
#[derive(Serialize, ToSchema)]
pub struct PluginEvent {
    plugin: String,
    /// The generated token that it belongs to, from 1. 0 is before the first.
    pos: usize,
    #[schema(value_type = Value)]
    data: Box<RawValue>,
}

#[derive(Serialize, ToSchema)]
pub struct Totals {
    pub finish_reason: Finish,
    pub seed: u64,
    usage: Usage,
    timings: Timings,
}

#[derive(Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    End,
    Length,
    Stop,
    Plugin,
}

impl Reply {
    pub fn is_finished(&self) -> bool {
        self.samples.unfinished() == 0
    }

    /// The next event of a stream, unless it `is_finished`.
    pub async fn next(&mut self) -> Result<Streamed, ApiError> {
        let (index, piece, totals) = self.next_event().await?;
        let mut output = self.output(piece);
        output.index = self.is_indexed.then_some(index);
        output.events.take_if(|events| events.is_empty());
        Ok(match totals {
            Some(totals) => Streamed::Last(Sample { output, totals }),
            None => Streamed::Piece(output),
        })
    }

    /// Waits for the end, and joins each sample's pieces.
    pub async fn whole(mut self) -> Result<GenerateResponse, ApiError> {
        let mut pieces = vec![Piece::default(); self.samples.unfinished()];
        let (mut finished, mut size) = (BTreeMap::new(), WholeReply::default());
        while !self.is_finished() {
            let (index, piece, totals) = self.next_event().await?;
            size.add_events(&piece)?;
            pieces[index].append(piece);
            if let Some(totals) = totals {
                let output = self.output(std::mem::take(&mut pieces[index]));
                finished.insert(index, Sample { output, totals });
            }
        }
        let mut results: Vec<_> = finished.into_values().collect();
        Ok(match self.is_indexed {
            true => GenerateResponse::Several { results },
            false => GenerateResponse::One(Box::new(results.remove(0))),
        })
    }

    async fn next_event(&mut self) -> Result<(usize, Piece, Option<Totals>), ApiError> {
        let Update { index, piece, summary } = self.samples.next().await?;
        let seed = self.first_seed + index as u64;
        Ok((index, piece, summary.map(|summary| Totals::new(summary, seed))))
    }

    fn output(&self, piece: Piece) -> Output {
        let vocabulary = self.samples.model.vocabulary();
        let show = |(id, logprob)| Logprob { token: ShownToken::new(vocabulary, id), logprob };
        let logprobs = piece.logprobs.into_iter().map(|entry| TokenLogprobs {
            own: show((entry.token, entry.logprob)),
            top: entry.top.into_iter().map(show).collect(),
        });
        let events = piece.emitted.into_iter().map(PluginEvent::from);
        let steps = piece.steps.into_iter().map(|step| Step::new(step, Some(vocabulary)));
        Output {
            index: None,
            text: piece.text,
            tokens: piece.tokens,
            logprobs: self.has_logprobs.then(|| logprobs.collect()),
            events: Some(events.collect()),
            steps: self.has_steps.then(|| steps.collect()),
        }
    }
}

impl From<Emitted> for PluginEvent {
    fn from(Emitted { stage, position, data }: Emitted) -> Self {
        Self { plugin: stage, pos: position, data }
    }
}

impl Sample {
    /// For a step that no model took part in.
    pub fn of_one_step(step: Step, seed: u64) -> Self {
        let (tokens, events) = (vec![step.chosen.id()], Some(Vec::new()));
        let usage = Usage { generated_tokens: 1, ..Usage::default() };
        Self {
            output: Output { tokens, events, steps: Some(vec![step]), ..Output::default() },
            totals: Totals {
                finish_reason: Finish::Length,
                seed,
                usage,
                timings: Timings::default(),
            },
        }
    }
}

impl Totals {
    fn new(Summary { reason, usage, timings, .. }: Summary, seed: u64) -> Self {
        let finish_reason = match reason {
            FinishReason::EndToken => Finish::End,
            FinishReason::Length => Finish::Length,
            FinishReason::StopString => Finish::Stop,
            FinishReason::Stage => Finish::Plugin,
        };
        Self { finish_reason, seed, usage: usage.into(), timings: timings.into() }
    }
}
