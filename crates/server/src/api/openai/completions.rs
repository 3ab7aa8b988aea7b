//! `POST /v1/completions`.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use logitbox_engine::{Error, Token, TokenLogprobs, Tokenizer, Vocabulary};
use serde::{Serialize, Serializer};

use super::CONVENTIONS;
use super::envelope::{Choices, Envelope};
use crate::api::compat::Incoming;
use crate::api::compat::input;
use crate::api::compat::options::{Conventions, Options, alternatives};
use crate::api::compat::output::{Emissions, finish_reason};
use crate::error::ApiError;
use crate::service::{Echo, Job, Prompted, Update};

const DEFAULT_MAX_TOKENS: usize = 16;

/// lm-eval tokenizes with the default model, whichever it then sends the ids to.
fn check_whose_ids(incoming: &Incoming) -> Result<(), ApiError> {
    let may_be_defaults =
        incoming.caller.service.has_lent_default_tokenizer.load(Ordering::Relaxed)
            && !incoming.names_model_in_url
            && input::batch(&incoming.fields, "prompt")?.iter().any(|prompt| prompt.is_array());
    if may_be_defaults && incoming.chosen()?.listing.config.is_from_store() {
        let why = "these ids may be the default model's, so name this one in the URL, as in \
                   /models/NAME/v1/completions";
        return Err(incoming.fields.refuse("prompt", why));
    }
    Ok(())
}

pub(super) fn prepare(incoming: &Incoming) -> Result<(Job, Envelope<Completions>), ApiError> {
    check_whose_ids(incoming)?;
    let (fields, model) = (&incoming.fields, incoming.model()?);
    let conventions = Conventions { max_tokens: DEFAULT_MAX_TOKENS, ..CONVENTIONS };
    let mut settings = Options::read(&conventions, fields, &model)?.settings;
    settings.logprobs = match fields.raw("logprobs").and_then(|value| value.as_bool()) {
        Some(is_on) => is_on.then_some(0),
        None => alternatives(fields, "logprobs")?,
    };
    let completions = Completions {
        tokenizer: Arc::clone(model.engine().tokenizer()),
        echoes: fields.is_on("echo")?,
        has_logprobs: settings.logprobs.is_some(),
        offsets: HashMap::new(),
    };
    let (prompts, window) =
        (input::prompts(fields, &model, settings.purpose())?, model.engine().window());
    let mut job = Job::new(&incoming.caller, model, settings, prompts, fields.is_on("stream")?)?;
    job.echo = match (completions.echoes, completions.has_logprobs) {
        (false, _) => Echo::Nothing,
        (true, false) => Echo::Text,
        (true, true) => incoming.caller.check_inside().map(|()| Echo::Scores)?,
    };
    // lm-eval drops the last entry as the generated one, so it would lose a token of the prompt.
    let is_full = job.prompts.iter().any(|prompt| prompt.tokens.len() == window);
    if job.echo == Echo::Scores && job.settings.max_tokens > 0 && is_full {
        return Err(Error::ContextOverflow { prompt: window + 1, window }.into());
    }
    Envelope::new(incoming, &job, completions).map(|envelope| (job, envelope))
}

pub(super) struct Completions {
    tokenizer: Arc<Tokenizer>,
    echoes: bool,
    has_logprobs: bool,
    /// For each sample, the characters of its prompt and its text so far.
    offsets: HashMap<usize, usize>,
}

#[derive(Serialize)]
struct Choice {
    index: usize,
    text: String,
    logprobs: Option<Lists>,
    finish_reason: Option<&'static str>,
    #[serde(flatten)]
    emissions: Emissions,
}

#[derive(Default, Serialize)]
struct Lists {
    tokens: Vec<String>,
    token_logprobs: Vec<Option<f32>>,
    top_logprobs: Vec<Option<ByToken>>,
    text_offset: Vec<usize>,
}

/// An object, the most probable first.
struct ByToken(Vec<(String, f32)>);

impl Serialize for ByToken {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(token, logprob)| (token, logprob)))
    }
}

impl Choices for Completions {
    const ID_PREFIX: &str = "cmpl";
    const WHOLE: &str = "text_completion";
    const CHUNK: &str = "text_completion";

    fn choice(&mut self, update: Update, _is_streamed: bool) -> impl Serialize + use<> {
        let vocabulary = self.tokenizer.vocabulary();
        let (mut text, mut lists) = (String::new(), Lists::default());
        if update.is_first && (self.echoes || self.has_logprobs) {
            let spelled = || self.tokenizer.detokenize(&update.prompt.tokens).unwrap_or_default();
            let prompt = update.prompt.text.clone().unwrap_or_else(spelled);
            let again = update.prompt.kept_and_taken_back().1.iter();
            let again: usize = again.map(|&token| characters_begun(vocabulary.text(token))).sum();
            self.offsets.insert(update.index, prompt.chars().count().saturating_sub(again));
            if self.echoes {
                lists.echo(&update.prompt, &prompt, vocabulary);
                text = prompt;
            }
        }
        text.push_str(&update.piece.text);
        for entry in &update.piece.logprobs {
            let offset = self.offsets.entry(update.index).or_default();
            lists.push(entry.token, Some(entry), *offset, vocabulary);
            *offset += characters_begun(vocabulary.text(entry.token));
        }
        Choice {
            index: update.index,
            text,
            logprobs: self.has_logprobs.then_some(lists),
            finish_reason: update.summary.as_ref().map(finish_reason),
            emissions: update.piece.emitted.into(),
        }
    }
}

impl Lists {
    fn echo(&mut self, prompt: &Prompted, text: &str, vocabulary: &Vocabulary) {
        let (mut rest, mut offset) = (text.as_bytes(), 0);
        let scores = std::iter::once(None).chain(prompt.scores.iter().map(Some));
        for (&token, entry) in prompt.kept_and_taken_back().0.iter().zip(scores) {
            self.push(token, entry, offset, vocabulary);
            // The text has neither the BOS nor the space that a tokenizer adds.
            let bytes = vocabulary.bytes(token);
            let spellings = [bytes, bytes.strip_prefix(b" ").unwrap_or(bytes)];
            if let Some(spelling) = spellings.into_iter().find(|bytes| rest.starts_with(bytes)) {
                (rest, offset) = (&rest[spelling.len()..], offset + characters_begun(spelling));
            }
        }
    }

    fn push(
        &mut self,
        token: Token,
        entry: Option<&TokenLogprobs>,
        offset: usize,
        vocabulary: &Vocabulary,
    ) {
        self.tokens.push(name(token, vocabulary));
        self.token_logprobs.push(entry.map(|entry| entry.logprob));
        self.text_offset.push(offset);
        self.top_logprobs.push(entry.map(|entry| {
            let mut top: Vec<(String, f32)> = Vec::new();
            // The token itself is always listed. Of two with one spelling, the likelier is.
            for &(id, logprob) in entry.top.iter().chain([&(token, entry.logprob)]) {
                let name = name(id, vocabulary);
                if top.iter().all(|(listed, _)| *listed != name) {
                    top.push((name, logprob));
                }
            }
            ByToken(top)
        }));
    }
}

/// A part of a character is written as `bytes:\xf0\x9f`.
fn name(token: Token, vocabulary: &Vocabulary) -> String {
    let bytes = vocabulary.bytes(token);
    let escaped =
        || bytes.iter().fold("bytes:".into(), |name: String, b| format!("{name}\\x{b:02x}"));
    str::from_utf8(bytes).map_or_else(|_| escaped(), str::to_owned)
}

fn characters_begun(bytes: &[u8]) -> usize {
    bytes.iter().filter(|&byte| byte & 0xC0 != 0x80).count()
}
