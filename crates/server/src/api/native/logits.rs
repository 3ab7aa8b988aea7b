//! `POST /v1/logits`: the next token's distribution, before any sampling.

use logitbox_engine::Distribution;
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::binary::Floats;
use super::prompt::request_with_prompt;
use super::usage::Usage;
use super::{Queued, queued};
use crate::api::tokens::{Ids, ShownToken};
use crate::error::ApiError;
use crate::limits::SHOWN_TOKENS;
use crate::service::Caller;

const DEFAULT_LIMIT: usize = 100;

request_with_prompt! {
    pub struct LogitsRequest {
        /// How many of the most probable tokens. Default 100; `null` is all.
        #[serde(default, deserialize_with = "null_or_value")]
        #[schema(value_type = Option<usize>)]
        pub limit: Option<Option<usize>>,
        /// Only these, in this order.
        pub ids: Option<Ids>,
        /// The logits that the model's final norm and head make of this block's output. 0 is the
        /// first block, and -1 the last.
        pub layer: Option<i64>,
    }
}

/// Tells `null` from a field that is absent.
fn null_or_value<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Option<usize>>, D::Error> {
    Option::deserialize(field).map(Some)
}

#[derive(Serialize, ToSchema)]
pub struct LogitsResponse {
    pub candidates: Vec<Candidate>,
    usage: Usage,
}

#[derive(Serialize, ToSchema)]
pub struct Candidate {
    #[serde(flatten)]
    pub token: ShownToken,
    pub logit: f32,
    pub logprob: f32,
    /// Among the whole vocabulary.
    pub probability: f64,
}

impl LogitsRequest {
    pub fn ask(mut self, caller: &Caller) -> Queued<LogitsResponse> {
        if self.ids.is_some() && self.limit.flatten().is_some() {
            return Err(ApiError::invalid("limit", "give either `limit` or `ids`"));
        }
        let (model, query) = self.take_prompt().query(caller)?;
        let vocabulary = model.vocabulary();
        let ids = self.ids.map(|ids| ids.tokens("ids", vocabulary)).transpose()?;
        let limit = self.limit.unwrap_or(Some(DEFAULT_LIMIT)).unwrap_or(usize::MAX);
        let count = ids.as_ref().map_or(limit.min(vocabulary.size()), Vec::len);
        SHOWN_TOKENS.check(&[count], "ask for fewer, or for binary")?;
        let pending = model.engine().logits(&query, self.layer)?;
        queued(async move {
            let reading = pending.await?;
            let distribution = Distribution::new(&reading.value);
            let candidates = match ids {
                Some(ids) => ids.iter().map(|&id| distribution.candidate(id)).collect(),
                None => distribution.top(count),
            };
            let candidates = candidates.iter().map(|candidate| Candidate {
                token: ShownToken::new(model.vocabulary(), candidate.token),
                logit: candidate.logit,
                logprob: candidate.logprob,
                probability: candidate.probability,
            });
            Ok(LogitsResponse { candidates: candidates.collect(), usage: reading.usage.into() })
        })
    }

    /// Like `ask`, for every logit in id order.
    pub fn ask_binary(mut self, caller: &Caller) -> Queued<Floats> {
        let selections = [("ids", self.ids.is_some()), ("limit", self.limit.flatten().is_some())];
        if let Some((field, _)) = selections.iter().find(|(_, given)| *given) {
            return Err(ApiError::invalid(field, "a binary reply always has every logit"));
        }
        let (model, query) = self.take_prompt().query(caller)?;
        let pending = model.engine().logits(&query, self.layer)?;
        queued(async move {
            let reading = pending.await?;
            drop(model);
            Ok(Floats::new([&reading.value], &[reading.value.len()], &reading.usage))
        })
    }
}
