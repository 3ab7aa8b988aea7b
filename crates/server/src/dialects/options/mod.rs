//! Sampling options, as stages and plugins. Clients send one server's options to another's routes,
//! so every dialect takes every name, and has only its own defaults and order.

mod bias;
mod constraints;
mod order;
mod samplers;
mod vllm;

use logitbox_engine::limits::MAX_LOGPROBS;
use logitbox_engine::{Context, Prompt, Request, Sampling, Token};
use serde_json::Value;

pub(super) use constraints::format;
pub(super) use order::{llama_chain, llama_names};
pub(super) use samplers::Samplers;

use super::Dialect;
use super::fields::{Fields, Texts};
use super::unsupported;
use crate::error::ApiError;
use crate::limits::MAX_SAMPLES;
use crate::native::generate::PluginEntry;
use crate::service::{Model, PluginCall, Purpose};

const MAX_TOKENS: &[&str] = &[
    "max_completion_tokens",
    "max_tokens",
    "n_predict",
    "num_predict",
    "max_length",
    "max_new_tokens",
];
const IGNORE_END: &[&str] = &["ignore_eos", "ban_eos_token", "use_default_badwordsids"];
const STOP: &[&str] = &["stop", "stop_sequence", "stopping_strings"];

/// Until the window is full.
pub(super) const UNLIMITED: usize = usize::MAX;

/// llama.cpp's way to ask for a random seed, beside -1.
const RANDOM_SEED: u32 = u32::MAX;

pub(super) struct Options {
    pub samplers: Samplers,
    /// The stages that the dialect runs, in use or not.
    pub chain: Vec<&'static str>,
    pub sampling: Sampling,
    pub plugins: Vec<PluginCall>,
    pub seed: u64,
    pub samples: usize,
    pub max_tokens: Option<usize>,
    pub stop: Vec<String>,
    stop_tokens: Vec<Token>,
    pub logprobs: Option<usize>,
    pub cache: bool,
    pub ignores_end: bool,
    /// The client's field behind a stage, or behind a setting of the engine.
    fields: Vec<(String, String)>,
}

/// A plugin that an option stands for.
struct Implied {
    plugin: &'static str,
    params: Value,
    field: String,
}

impl Options {
    pub fn read(dialect: Dialect, fields: &Fields, model: &Model) -> Result<Self, ApiError> {
        unsupported::refuse(fields)?;
        let mut samplers = Samplers::read(dialect, fields)?;
        let chain = order::chain(dialect, fields, samplers.mirostat != 0)?;
        samplers.keep_only(&chain);
        let mut sampling = samplers.native(dialect, model.engine().window());
        bias::read(fields, model, &mut sampling)?;
        let ignores_end = fields.any(IGNORE_END, false)?;
        if ignores_end {
            sampling.banned.extend(model.vocabulary().end_tokens());
        }
        let mut read = Self {
            ignores_end,
            samplers,
            chain,
            sampling,
            plugins: Vec::new(),
            seed: seed(fields)?,
            samples: samples(dialect, fields)?,
            max_tokens: max_tokens(dialect, fields)?,
            stop: fields.any(STOP, Texts::default())?.0,
            stop_tokens: bias::ids(fields, "stop_token_ids", model)?,
            logprobs: None,
            cache: fields.any(&["cache_prompt"], true)?,
            fields: samplers::native_fields(fields),
        };
        read.fields.push(("stop".into(), fields.path_of(STOP)));
        read.arrange(dialect, fields, model.engine().window())?;
        Ok(read)
    }

    /// Constraints and the client's plugins go before the first cut, so that they have every token
    /// to choose from.
    fn arrange(
        &mut self,
        dialect: Dialect,
        fields: &Fields,
        window: usize,
    ) -> Result<(), ApiError> {
        let listed: Vec<PluginEntry> = fields.get("plugins")?.unwrap_or_default();
        self.plugins = PluginCall::in_running_order(listed);
        let listed_names: Vec<_> =
            self.plugins.iter().map(|call| call.stage_name().into()).collect();

        let is_penalty = |stage: &&&str| order::PENALTIES.contains(stage);
        let penalties = self.chain.iter().take_while(is_penalty).count();
        let mut order = vec!["logit_bias".to_owned()];
        let (chain, mut late) = (self.chain.clone(), Vec::new());
        for (place, stage) in chain.into_iter().enumerate() {
            let name = match self.samplers.plugin(stage, dialect, fields, window) {
                Some(implied) => self.add(implied),
                None if logitbox_engine::NATIVE_STAGES.contains(&stage) => stage.to_owned(),
                None => continue,
            };
            if place < penalties { &mut order } else { &mut late }.push(name);
        }
        for implied in constraints::read(fields, &self.stop_tokens)? {
            order.push(self.add(implied));
        }
        order.extend(listed_names);
        // Last of these, so that it sees what the others allow.
        for implied in
            [constraints::phrases(fields)?, vllm::bad_words(fields)?].into_iter().flatten()
        {
            order.push(self.add(implied));
        }
        order.extend(late);
        self.sampling.order = Some(fields.get("order")?.unwrap_or(order));
        Ok(())
    }

    /// Returns the stage's name: the plugin's, or the field's if that is taken.
    fn add(&mut self, Implied { plugin, params, field }: Implied) -> String {
        let is_taken = self.plugins.iter().any(|call| call.stage_name() == plugin);
        let id = is_taken.then(|| format!("{plugin}:{field}"));
        let name = id.clone().unwrap_or_else(|| plugin.to_owned());
        self.plugins.push(PluginCall { name: plugin.to_owned(), id, params, is_option: true });
        self.fields.push((name.clone(), field));
        name
    }

    pub fn purpose(&self) -> Purpose {
        Purpose::of_generation(self.max_tokens, !self.plugins.is_empty())
    }

    pub fn requests(&self, prompt: &[Token]) -> impl ExactSizeIterator<Item = Request> {
        let request = |sample: usize| {
            let context = Context::new(Prompt::Tokens(prompt.to_vec()));
            let mut request = Request::new(context, self.seed.wrapping_add(sample as u64));
            request.sampling = self.sampling.clone();
            request.max_tokens = self.max_tokens.unwrap_or(UNLIMITED);
            (request.stop, request.stop_tokens) = (self.stop.clone(), self.stop_tokens.clone());
            (request.logprobs, request.cache) = (self.logprobs, self.cache);
            request
        };
        (0..self.samples).map(request)
    }

    /// Names the client's own field in an error about what was made of it.
    pub fn blame(&self, error: ApiError) -> ApiError {
        let culprit = error.plugin.as_ref().or(error.param.as_ref());
        match self.fields.iter().find(|(made, _)| Some(made) == culprit) {
            Some((_, field)) if error.plugin.is_some() => {
                let message = format!("{field}: {}", error.message);
                ApiError { message, ..error }.with_param(field)
            }
            Some((setting, field)) => error.renamed(setting, field),
            None => error,
        }
    }
}

/// How many of the most probable tokens the field `name` asks for at each step.
pub(super) fn alternatives(fields: &Fields, name: &str) -> Result<Option<usize>, ApiError> {
    match fields.get(name)? {
        Some(count) if count > MAX_LOGPROBS => {
            Err(fields.refuse(name, format!("{count} is over the limit of {MAX_LOGPROBS}")))
        }
        count => Ok(count),
    }
}

/// From a switch `logprobs` and a count `top_logprobs`.
pub(super) fn switched_logprobs(fields: &Fields) -> Result<Option<usize>, ApiError> {
    match (fields.is_on("logprobs")?, alternatives(fields, "top_logprobs")?.unwrap_or(0)) {
        (true, count) => Ok(Some(count)),
        (false, 0) => Ok(None),
        (false, _) => Err(fields.refuse("top_logprobs", "it needs `logprobs: true`")),
    }
}

fn seed(fields: &Fields) -> Result<u64, ApiError> {
    match fields.any::<i128>(&["seed", "sampler_seed"], -1)? {
        seed if seed == -1 || seed == RANDOM_SEED.into() => {
            Ok(rand::random_range(0..RANDOM_SEED).into())
        }
        seed => Ok(seed as u64),
    }
}

fn samples(dialect: Dialect, fields: &Fields) -> Result<usize, ApiError> {
    let count = fields.any(&["n", "n_cmpl"], 1)?;
    let most = if matches!(dialect, Dialect::OpenAi | Dialect::Llama) { MAX_SAMPLES } else { 1 };
    if !(1..=most).contains(&count) {
        let field = fields.path_of(&["n", "n_cmpl"]);
        return Err(ApiError::invalid(&field, format!("{count} is not from 1 to {most}")));
    }
    match fields.get("best_of")?.is_some_and(|best_of: u64| best_of > count) {
        true => Err(fields.refuse("best_of", "it is not supported; ask for `n` with `logprobs`")),
        false => Ok(count as usize),
    }
}

/// `None` if it isn't given.
fn max_tokens(dialect: Dialect, fields: &Fields) -> Result<Option<usize>, ApiError> {
    if MAX_TOKENS.iter().all(|name| fields.raw(name).is_none()) {
        return Ok((dialect == Dialect::Kobold).then_some(180));
    }
    match (fields.any(MAX_TOKENS, -1_i64)?, dialect) {
        (-2 | -1, _) | (0, Dialect::Ollama) => Ok(Some(UNLIMITED)),
        (count @ 0.., _) => Ok(Some(count as usize)),
        _ => Err(ApiError::invalid(&fields.path_of(MAX_TOKENS), "it is negative, and not -1")),
    }
}
