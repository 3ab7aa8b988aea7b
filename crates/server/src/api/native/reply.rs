//! What a generation sends back, whole or streamed.

use std::sync::Arc;

use logitbox_chat::CallText;
use logitbox_engine::{FinishReason, Summary, Token, Vocabulary};
use serde::Serialize;
use utoipa::ToSchema;

use super::inspect::{Step, TreeNode};
use super::usage::{Timings, Usage};
use crate::api::delivery::{Events, Format};
use crate::api::plugins::PluginEvent;
use crate::api::tokens::Logprob;
use crate::service::Update;

/// What it takes to show a job's updates.
pub struct Outputs {
    pub vocabulary: Arc<Vocabulary>,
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
    /// All that the model wrote, but for control tokens.
    pub text: String,
    /// With `messages`, or a model that reasons: what it wrote between its tags.
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<String>,
    /// With `reasoning`: what it wrote after that.
    #[serde(skip_serializing_if = "Option::is_none")]
    answer: Option<String>,
    /// With `tools`. In a stream, the `arguments` of those with the same `index` join.
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_calls: Option<Vec<ToolCall>>,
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
struct ToolCall {
    index: usize,
    id: String,
    name: String,
    /// The JSON of an object.
    arguments: String,
}

#[derive(Serialize, ToSchema)]
struct TokenLogprobs {
    #[serde(flatten)]
    own: Logprob,
    top: Vec<Logprob>,
}

#[derive(Serialize, ToSchema)]
pub struct Totals {
    pub finish_reason: Finish,
    pub seed: u64,
    usage: Usage,
    timings: Timings,
    /// With `tree` and a search.
    #[serde(skip_serializing_if = "Option::is_none")]
    tree: Option<Vec<TreeNode>>,
}

#[derive(Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    End,
    Length,
    Stop,
    Plugin,
    ToolCalls,
}

impl Outputs {
    pub fn response(&self, samples: Vec<Update>) -> GenerateResponse {
        let whole = |sample| match self.output(sample) {
            (output, Some(totals)) => Some(Sample { output, totals }),
            (_, None) => None,
        };
        let mut results: Vec<_> = samples.into_iter().filter_map(whole).collect();
        match self.is_indexed {
            true => GenerateResponse::Several { results },
            false => GenerateResponse::One(Box::new(results.remove(0))),
        }
    }

    fn output(
        &self,
        Update { seed, prompt, piece, parts, summary, made_calls, .. }: Update,
    ) -> (Output, Option<Totals>) {
        let show = |pair| Logprob::new(&self.vocabulary, pair);
        let logprobs = piece.logprobs.into_iter().map(|entry| TokenLogprobs {
            own: show((entry.token, entry.logprob)),
            top: entry.top.into_iter().map(show).collect(),
        });
        let steps = piece.steps.into_iter().map(|step| Step::new(step, Some(&self.vocabulary)));
        let call =
            |CallText { index, id, name, arguments, .. }| ToolCall { index, id, name, arguments };
        let output = Output {
            index: None,
            text: piece.text,
            reasoning: prompt.reply.has_parts().then_some(parts.reasoning),
            answer: prompt.reply.has_parts().then_some(parts.answer),
            tool_calls: prompt
                .reply
                .tool_setup()
                .map(|_| parts.calls.into_iter().map(call).collect()),
            tokens: piece.tokens,
            logprobs: self.has_logprobs.then(|| logprobs.collect()),
            events: Some(piece.emitted.into_iter().map(PluginEvent::from).collect()),
            steps: self.has_steps.then(|| steps.collect()),
        };
        (output, summary.map(|summary| Totals::new(summary, seed, made_calls, &self.vocabulary)))
    }
}

impl Format for Outputs {
    fn whole(self, samples: Vec<Update>) -> impl Serialize {
        self.response(samples)
    }

    fn stream(&mut self, update: Update, events: &mut Events) {
        let index = self.is_indexed.then_some(update.index);
        let (mut output, totals) = self.output(update);
        (output.index, output.events) = (index, output.events.filter(|events| !events.is_empty()));
        events.send(&match totals {
            Some(totals) => Streamed::Last(Sample { output, totals }),
            None => Streamed::Piece(output),
        });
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
                tree: None,
            },
        }
    }
}

impl Totals {
    fn new(
        Summary { reason, usage, timings, tree, .. }: Summary,
        seed: u64,
        made_calls: bool,
        vocabulary: &Vocabulary,
    ) -> Self {
        let finish_reason = match reason {
            FinishReason::Length => Finish::Length,
            _ if made_calls => Finish::ToolCalls,
            FinishReason::EndToken => Finish::End,
            FinishReason::StopString => Finish::Stop,
            FinishReason::Stage => Finish::Plugin,
        };
        let show = |node| TreeNode::new(node, vocabulary);
        let tree = tree.map(|nodes| nodes.into_iter().map(show).collect());
        Self { finish_reason, seed, usage: usage.into(), timings: timings.into(), tree }
    }
}
