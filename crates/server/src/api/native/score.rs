//! `POST /v1/score`: how probable a given text is, token by token.

use logitbox_engine::limits::MAX_LOGPROBS;
use logitbox_engine::{Query, Reading, Token, Vocabulary};
use serde::Serialize;
use utoipa::ToSchema;

use super::prompt::request_with_prompt;
use super::usage::{Timings, Usage};
use super::{Queued, queued};
use crate::api::tokens::{ShownToken, TextOrIds};
use crate::error::{ApiError, Code};
use crate::limits::{MAX_CONTINUATIONS, SHOWN_TOKENS};
use crate::service::{Caller, LoadedModel};

const DEFAULT_TOP_N: usize = 5;

request_with_prompt! {
    pub struct ScoreRequest {
        /// Token ids, or text that is tokenized on its own and appended.
        pub continuation: Option<TextOrIds>,
        /// Several, which share one evaluation of the context.
        #[schema(min_items = 1, max_items = 64)]
        pub continuations: Option<Vec<TextOrIds>>,
        /// The most probable tokens to show at each position. Default 5.
        #[schema(maximum = 100)]
        pub top_n: Option<usize>,
    }
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum ScoreResponse {
    One(Box<Score>),
    /// With `continuations`.
    Several {
        results: Vec<Score>,
    },
}

#[derive(Serialize, ToSchema)]
pub struct Score {
    pub tokens: Vec<ScoredToken>,
    pub total_logprob: f64,
    pub mean_logprob: f64,
    provenance: Provenance,
    usage: Usage,
    /// `prompt_ms` lasts until the first logits, and `generate_ms` is the rest.
    timings: Timings,
}

#[derive(Serialize, ToSchema)]
pub struct ScoredToken {
    /// In the continuation, from 1.
    pub pos: usize,
    #[serde(flatten)]
    pub own: Probable,
    /// Its place in `top`, from 1.
    #[schema(required)]
    rank: Option<usize>,
    /// Its place in the whole vocabulary, from 1.
    pub vocab_rank: usize,
    pub top: Vec<Probable>,
}

#[derive(Serialize, ToSchema)]
pub struct Probable {
    #[serde(flatten)]
    pub token: ShownToken,
    pub logprob: f32,
    pub prob: f64,
}

/// What it takes to get these numbers again.
#[derive(Clone, Serialize, ToSchema)]
struct Provenance {
    model: String,
    /// Of the GGUF file.
    model_sha256: String,
    /// The server's.
    version: String,
    /// The token ids that the continuation followed.
    #[schema(value_type = Vec<u32>)]
    context: Vec<Token>,
    cache: bool,
    exact: bool,
}

impl ScoreRequest {
    pub fn ask(mut self, caller: &Caller) -> Queued<ScoreResponse> {
        let (model, query) = self.take_prompt().query(caller)?;
        model.engine().check_length(&query.tokens)?;
        let (continuations, is_several) =
            (self.continuations(&model, &query.tokens)?, self.continuations.is_some());
        let top_n = self.top_n.unwrap_or(DEFAULT_TOP_N);
        let length = continuations.iter().map(Vec::len).sum();
        let remedy = "lower `top_n`, or send fewer continuations at a time";
        SHOWN_TOKENS.check(&[length, 1 + top_n.min(MAX_LOGPROBS)], remedy)?;
        let pending = model.engine().score(&query, continuations, top_n)?;
        let provenance = Provenance::new(&model, query)?;
        queued(async move {
            let mut results = Vec::new();
            for reading in pending {
                results.push(Score::new(reading.await?, provenance.clone(), model.vocabulary()));
            }
            Ok(match is_several {
                true => ScoreResponse::Several { results },
                false => ScoreResponse::One(Box::new(results.remove(0))),
            })
        })
    }

    /// One that is too long is refused before the next is tokenized.
    fn continuations(
        &self,
        model: &LoadedModel,
        prompt: &[Token],
    ) -> Result<Vec<Vec<Token>>, ApiError> {
        let (param, given) = match (&self.continuation, &self.continuations) {
            (Some(one), None) => ("continuation", std::slice::from_ref(one)),
            (None, Some(several)) => ("continuations", several.as_slice()),
            _ => {
                let message = "give either `continuation` or `continuations`";
                return Err(ApiError::invalid("continuation", message));
            }
        };
        if !(1..=MAX_CONTINUATIONS).contains(&given.len()) {
            let message = format!("give 1 to {MAX_CONTINUATIONS}, not {}", given.len());
            return Err(ApiError::invalid(param, message));
        }
        let engine = model.engine();
        let tokenize = |(index, continuation): (usize, &TextOrIds)| {
            let refuse = |why: &str| match self.continuation {
                Some(_) => ApiError::invalid(param, why),
                None => ApiError::invalid(&format!("{param}[{index}]"), why),
            };
            let tokens = match continuation {
                TextOrIds::Ids(ids) => ids.tokens(param, model.vocabulary())?,
                TextOrIds::Text(text) => {
                    let spelled = engine.tokenizer().spell_until(text, engine.most_counted());
                    spelled.map_err(|why| refuse(&why.to_string()))?
                }
            };
            if tokens.is_empty() {
                return Err(refuse("it is empty, so it has no score"));
            }
            engine.check_room(prompt, &tokens)?;
            Ok(tokens)
        };
        given.iter().enumerate().map(tokenize).collect()
    }
}

impl Provenance {
    fn new(model: &LoadedModel, query: Query) -> Result<Self, ApiError> {
        let unreadable =
            |error| ApiError::new(Code::Internal, format!("cannot hash the model: {error}"));
        Ok(Self {
            model: model.name().to_owned(),
            model_sha256: model.sha256().map_err(unreadable)?,
            version: env!("CARGO_PKG_VERSION").into(),
            context: query.tokens,
            cache: query.cache,
            exact: model.engine().is_exact(),
        })
    }
}

impl Score {
    fn new(
        reading: Reading<Vec<logitbox_engine::ScoredToken>>,
        provenance: Provenance,
        vocabulary: &Vocabulary,
    ) -> Self {
        let show = |(id, logprob): (Token, f32)| Probable {
            token: ShownToken::new(vocabulary, id),
            logprob,
            prob: f64::from(logprob).exp(),
        };
        let tokens = (1..).zip(reading.value).map(|(pos, scored)| ScoredToken {
            pos,
            own: show((scored.logprobs.token, scored.logprobs.logprob)),
            rank: Some(scored.rank).filter(|&rank| rank <= scored.logprobs.top.len()),
            vocab_rank: scored.rank,
            top: scored.logprobs.top.into_iter().map(show).collect(),
        });
        let tokens: Vec<_> = tokens.collect();
        let total_logprob: f64 = tokens.iter().map(|token| f64::from(token.own.logprob)).sum();
        let mean_logprob = total_logprob / tokens.len() as f64;
        let (usage, timings) = (reading.usage.into(), reading.timings.into());
        Self { tokens, total_logprob, mean_logprob, provenance, usage, timings }
    }
}
