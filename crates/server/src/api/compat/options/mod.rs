//! Sampling options, as stages and plugins. Clients send one server's options to another's routes,
//! so every dialect takes every name, and has only its own defaults and order.

mod bias;
mod constraints;
mod conventions;
mod decoding;
mod order;
mod samplers;
mod vllm;

use logitbox_engine::Argument;
use logitbox_engine::limits::MAX_LOGPROBS;
use serde_json::{Value, json};

pub use conventions::{Conventions, DefaultOrder};
pub use order::{llama_chain, llama_names};
pub use samplers::Samplers;

use super::fields::{Fields, Texts};
use super::unsupported;
use crate::error::ApiError;
use crate::service::{Lease, PluginCall, Settings, UNLIMITED};

const MAX_TOKENS: &[&str] = &[
    "max_completion_tokens",
    "max_tokens",
    "n_predict",
    "num_predict",
    "max_length",
    "max_new_tokens",
    "max_output_tokens",
];
const IGNORE_END: &[&str] = &["ignore_eos", "ban_eos_token", "use_default_badwordsids"];
const STOP: &[&str] = &["stop", "stop_sequence", "stop_sequences", "stopping_strings"];
const SEED: &[&str] = &["seed", "sampler_seed"];

/// llama.cpp's way to ask for a random seed, beside -1.
const RANDOM_SEED: u32 = u32::MAX;

pub struct Options {
    pub samplers: Samplers,
    /// The stages that the dialect runs, in use or not.
    pub chain: Vec<&'static str>,
    pub ignores_end: bool,
    pub settings: Settings,
}

/// A plugin that an option stands for.
struct Implied {
    plugin: &'static str,
    params: Value,
    field: String,
}

impl Options {
    pub fn read(
        conventions: &Conventions,
        fields: &Fields,
        model: &Lease,
    ) -> Result<Self, ApiError> {
        let completed = model.preset.as_deref().map(|preset| fields.or(json!(preset), other_names));
        let fields = completed.as_ref().unwrap_or(fields);
        unsupported::refuse(fields)?;
        let mut samplers = Samplers::read(conventions, fields)?;
        let chain = order::chain(conventions.order, fields, samplers.mirostat != 0)?;
        samplers.keep_only(&chain);
        let mut sampling = samplers.native(conventions, model.engine().window());
        bias::read(fields, model, &mut sampling)?;
        let ignores_end = fields.any(IGNORE_END, false)?;
        if ignores_end {
            sampling.banned.extend(model.vocabulary().end_tokens());
        }
        let settings = Settings {
            sampling,
            reasoning_temperature: fields.get("reasoning_temperature")?,
            seed: seed(fields)?,
            samples: samples(conventions.most_samples, fields)?,
            max_tokens: max_tokens(conventions, fields)?,
            stop: fields.any(STOP, Texts::default())?.0,
            stop_tokens: bias::ids(fields, "stop_token_ids", model)?,
            cache: fields.any(&["cache_prompt"], true)?,
            draft: true,
            fields: [(Argument::Stop, fields.path_of(STOP))]
                .into_iter()
                .chain(samplers::native_fields(fields))
                .collect(),
            ..Settings::default()
        };
        let mut options = Self { samplers, chain, ignores_end, settings };
        let listed = fields.get("plugins")?.unwrap_or_default();
        options.settings.plugins = PluginCall::listed(model.preset.as_deref(), listed);
        options.arrange(conventions, fields, model.engine().window())?;
        Ok(options)
    }

    /// Constraints and the client's plugins go before the first cut, so that they have every token
    /// to choose from.
    fn arrange(
        &mut self,
        conventions: &Conventions,
        fields: &Fields,
        window: usize,
    ) -> Result<(), ApiError> {
        let listed_names: Vec<_> =
            self.settings.plugins.iter().map(|call| call.stage_name().into()).collect();

        let is_penalty = |stage: &&&str| order::PENALTIES.contains(stage);
        let penalties = self.chain.iter().take_while(is_penalty).count();
        // First, as in Transformers, so that it doesn't scale the biases and penalties.
        let mut order =
            Vec::from_iter(decoding::guidance(fields)?.map(|implied| self.add(implied)));
        order.push("logit_bias".to_owned());
        if let Some(implied) = decoding::search(fields, self.settings.samples)? {
            self.add(implied);
        }
        let (chain, mut late) = (self.chain.clone(), Vec::new());
        for (place, stage) in chain.into_iter().enumerate() {
            let name = match self.samplers.plugin(stage, conventions, fields, window) {
                Some(implied) => self.add(implied),
                None if logitbox_engine::NATIVE_STAGES.contains(&stage) => stage.to_owned(),
                None => continue,
            };
            if place < penalties { &mut order } else { &mut late }.push(name);
        }
        for implied in constraints::read(conventions, fields, &self.settings.stop_tokens)? {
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
        if self.settings.reasoning_temperature.is_some()
            && !order.iter().any(|name| name == "temperature")
        {
            return Err(fields.refuse(
                "reasoning_temperature",
                "it needs the plain `temperature` among the samplers",
            ));
        }
        self.settings.sampling.order = Some(fields.get("order")?.unwrap_or(order));
        Ok(())
    }

    /// Returns the stage's name: the plugin's, or the field's if that is taken.
    fn add(&mut self, Implied { plugin, params, field }: Implied) -> String {
        let is_taken = self.settings.plugins.iter().any(|call| call.stage_name() == plugin);
        let id = is_taken.then(|| format!("{plugin}:{field}"));
        let name = id.clone().unwrap_or_else(|| plugin.to_owned());
        let (plugin, option) = (plugin.to_owned(), Some(field));
        self.settings.plugins.push(PluginCall {
            name: plugin,
            id,
            params,
            option,
            ..Default::default()
        });
        name
    }
}

/// Under which a request can set one of a preset's options.
fn other_names(option: &str) -> &'static [&'static str] {
    let groups = [MAX_TOKENS, STOP, SEED, samplers::REPEAT_PENALTY, samplers::REPEAT_LAST_N];
    groups.into_iter().find(|names| names.contains(&option)).unwrap_or_default()
}

/// How many of the most probable tokens the field `name` asks for at each step.
pub fn alternatives(fields: &Fields, name: &str) -> Result<Option<usize>, ApiError> {
    match fields.get(name)? {
        Some(count) if count > MAX_LOGPROBS => {
            Err(fields.refuse(name, format!("{count} is over the limit of {MAX_LOGPROBS}")))
        }
        count => Ok(count),
    }
}

/// From a switch `logprobs` and a count `top_logprobs`.
pub fn switched_logprobs(fields: &Fields) -> Result<Option<usize>, ApiError> {
    match (fields.is_on("logprobs")?, alternatives(fields, "top_logprobs")?.unwrap_or(0)) {
        (true, count) => Ok(Some(count)),
        (false, 0) => Ok(None),
        (false, _) => Err(fields.refuse("top_logprobs", "it needs `logprobs: true`")),
    }
}

fn seed(fields: &Fields) -> Result<u64, ApiError> {
    match fields.any::<i128>(SEED, -1)? {
        seed if seed == -1 || seed == RANDOM_SEED.into() => Ok(Settings::random_seed()),
        seed => Ok(seed as u64),
    }
}

fn samples(most: usize, fields: &Fields) -> Result<usize, ApiError> {
    let count = fields.any(&["n", "n_cmpl"], 1)?;
    if !(1..=most).contains(&count) {
        let field = fields.path_of(&["n", "n_cmpl"]);
        let allowed = if most == 1 {
            "1, as this route gives one text".into()
        } else {
            format!("from 1 to {most}")
        };
        return Err(ApiError::invalid(&field, format!("{count} is not {allowed}")));
    }
    Ok(count)
}

fn max_tokens(conventions: &Conventions, fields: &Fields) -> Result<usize, ApiError> {
    if MAX_TOKENS.iter().all(|name| fields.raw(name).is_none()) {
        return Ok(conventions.max_tokens);
    }
    match fields.any(MAX_TOKENS, -1_i64)? {
        -2 | -1 => Ok(UNLIMITED),
        0 if conventions.zero_tokens_is_unlimited => Ok(UNLIMITED),
        count @ 0.. => Ok(count as usize),
        _ => Err(ApiError::invalid(&fields.path_of(MAX_TOKENS), "it is negative, and not -1")),
    }
}
