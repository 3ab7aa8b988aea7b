//! A checked request to generate, and the stream of its output.

use std::sync::Arc;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use logitbox_engine::{Piece, Query, Summary, Token, TokenLogprobs};

use super::Dialect;
use super::call::Call;
use super::options::{Options, UNLIMITED};
use crate::error::ApiError;
use crate::http::blocking;
use crate::limits::{SHOWN_TOKENS, WholeReply};
use crate::service::{Caller, Lease, Samples, Service, Update};

pub(super) struct Job {
    service: Arc<Service>,
    caller: Caller,
    pub dialect: Dialect,
    pub model: Lease,
    pub options: Options,
    pub prompts: Vec<Prompted>,
    /// Whether each prompt's own tokens get logprobs too.
    pub scores_prompts: bool,
    /// Whether each sample's output repeats its prompt.
    pub shows_prompts: bool,
    /// What else each sample's output repeats, counted as tokens.
    pub padding: usize,
    pub is_streamed: bool,
}

pub(super) struct Prompted {
    pub tokens: Vec<Token>,
    /// As the client wrote it, if it was text.
    pub text: Option<String>,
    /// For each token but the first, with `scores_prompts`.
    pub scores: Vec<TokenLogprobs>,
}

impl Prompted {
    pub fn new(tokens: Vec<Token>) -> Self {
        Self { tokens, text: None, scores: Vec::new() }
    }
}

/// More of one sample of one prompt.
pub(super) struct Part {
    /// Counts through each prompt's samples in turn.
    pub index: usize,
    pub prompt: Arc<Prompted>,
    pub is_first: bool,
    pub piece: Piece,
    /// In its last part.
    pub summary: Option<Summary>,
}

/// Dropping it cancels the job.
pub(super) type Parts = BoxStream<'static, Result<Part, ApiError>>;

impl Job {
    /// No prompt starts unless all of them fit.
    pub fn new(
        call: &Call,
        model: Lease,
        options: Options,
        prompts: Vec<Prompted>,
    ) -> Result<Self, ApiError> {
        model.engine().check_generates()?;
        for prompt in &prompts {
            options.purpose().check_length(&model, &prompt.tokens)?;
        }
        Ok(Self {
            service: Arc::clone(&call.service),
            caller: call.caller.clone(),
            dialect: call.dialect,
            model,
            options,
            prompts,
            scores_prompts: false,
            shows_prompts: false,
            padding: 0,
            is_streamed: call.fields.any(&["stream"], call.dialect == Dialect::Ollama)?,
        })
    }

    /// Refuses a whole reply that would be too large. Plain text, and output without a limit on its
    /// length, mostly end early, so they are counted as they come.
    pub fn check_reply(&self) -> Result<(), ApiError> {
        if self.is_streamed {
            return Ok(());
        }
        let Options { logprobs, max_tokens, samples, .. } = self.options;
        let remedy =
            "each sample repeats the settings, so send fewer prompts or a shorter logit_bias";
        SHOWN_TOKENS.check(&[self.padding, self.prompts.len(), samples], remedy)?;
        let per_token = 1 + logprobs.unwrap_or(0);
        let steps = max_tokens.filter(|&most| most != UNLIMITED && logprobs.is_some()).unwrap_or(0);
        let per_echoed = if self.scores_prompts { per_token } else { self.shows_prompts.into() };
        let shown = self.prompts.iter().map(|Prompted { tokens, .. }| {
            let generated = steps.min(self.model.engine().window().saturating_sub(tokens.len()));
            generated * per_token + tokens.len() * per_echoed + self.padding
        });
        WholeReply::default().add_tokens(shown.sum::<usize>() * samples)
    }

    /// A batch takes only as many places as there are slots, so that it can't fill the queue.
    pub fn run(mut self) -> Parts {
        let at_once =
            (self.model.parallel().min(self.caller.most_sequences()) / self.options.samples).max(1);
        let prompts = std::mem::take(&mut self.prompts);
        let job = Arc::new(self);
        let each = stream::iter(prompts).enumerate().map(move |(number, prompt)| {
            stream::once(Arc::clone(&job).start(number, prompt)).try_flatten().boxed()
        });
        each.flatten_unordered(at_once).boxed()
    }

    async fn start(
        self: Arc<Self>,
        number: usize,
        mut prompt: Prompted,
    ) -> Result<Parts, ApiError> {
        if self.scores_prompts {
            prompt.scores = self.score(&prompt.tokens).await?;
        }
        let prompt = Arc::new(prompt);
        let (job, asked) = (Arc::clone(&self), Arc::clone(&prompt));
        let generate = move || {
            let Self { service, caller, model, options, .. } = &*job;
            let requests = options.requests(&asked.tokens);
            service
                .generate(caller, model, &options.plugins, requests)
                .map_err(|e| options.blame(e))
        };
        // Only starting a plugin takes long enough to be worth another thread.
        let is_quick = self.options.plugins.is_empty() && self.caller.rules.policy.is_empty();
        let samples = if is_quick { generate()? } else { blocking(generate).await? };
        let updates =
            stream::try_unfold(samples, async |mut samples: Samples| match samples.unfinished() {
                0 => Ok(None),
                _ => Ok(Some((samples.next().await?, samples))),
            });
        let mut has_begun = vec![false; self.options.samples];
        let parts = updates.map(move |update| {
            let Update { index, piece, summary } = update.map_err(|e| self.options.blame(e))?;
            let is_first = !std::mem::replace(&mut has_begun[index], true);
            let index = number * has_begun.len() + index;
            Ok(Part { index, prompt: Arc::clone(&prompt), is_first, piece, summary })
        });
        Ok(parts.boxed())
    }

    async fn score(&self, tokens: &[Token]) -> Result<Vec<TokenLogprobs>, ApiError> {
        self.model.engine().check_length(tokens)?;
        let Some((first, rest @ [_, ..])) = tokens.split_first() else {
            return Ok(Vec::new());
        };
        let mut query = Query::new(vec![*first]);
        (query.cache, query.owner) = (self.options.cache, self.caller.owner());
        let alternatives = self.options.logprobs.unwrap_or(0);
        let pending =
            self.model.engine().score(&query, vec![rest.to_vec()], alternatives)?.remove(0);
        Ok(pending.await?.value.into_iter().map(|scored| scored.logprobs).collect())
    }
}
