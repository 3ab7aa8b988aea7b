//! Settings as llama-server shows them: a request's, and the defaults in `GET /props`.

use serde_json::{Value, json};

use crate::dialects::Dialect;
use crate::dialects::call::Call;
use crate::dialects::job::Job;
use crate::dialects::options::{self, Samplers, UNLIMITED, llama_names};
use crate::error::ApiError;

pub(super) fn of_job(job: &Job) -> Value {
    let options = &job.options;
    let mut settings = shown(&options.samplers, &options.chain);
    let max_tokens =
        options.max_tokens.filter(|&most| most != UNLIMITED).map_or(json!(-1), Value::from);
    (settings["max_tokens"], settings["n_predict"]) = (max_tokens.clone(), max_tokens);
    let biases = options.sampling.logit_bias.iter();
    settings["logit_bias"] = biases.map(|(id, bias)| json!({"token": id, "bias": bias})).collect();
    let grammar = options.plugins.iter().find_map(|plugin| plugin.params.get("gbnf"));
    settings["grammar"] = grammar.cloned().unwrap_or(json!(""));
    settings["stop"] = json!(options.stop);
    settings["ignore_eos"] = options.ignores_end.into();
    settings["stream"] = job.is_streamed.into();
    settings["n_probs"] = options.logprobs.unwrap_or(0).into();
    settings
}

pub(super) fn props(call: &Call) -> Result<Value, ApiError> {
    let (listing, card) = call.describe()?;
    let params = shown(&Samplers::defaults(Dialect::Llama), &options::llama_chain());
    let is_loaded =
        |(other, time_left): (&_, Option<_>)| std::ptr::eq(other, listing) && time_left.is_some();
    Ok(json!({
        "default_generation_settings": {"params": params, "n_ctx": listing.window(&card)},
        "total_slots": listing.options.parallel,
        "model_alias": listing.name(),
        // The server's folders are no client's business.
        "model_path": listing.name(),
        "modalities": {"vision": false, "audio": false},
        "endpoint_slots": false,
        "endpoint_props": false,
        "endpoint_metrics": false,
        "chat_template": card.chat_template().unwrap_or_default(),
        "bos_token": card.bos_token.as_deref().unwrap_or_default(),
        "eos_token": card.eos_token.as_deref().unwrap_or_default(),
        "build_info": concat!("logitbox-", env!("CARGO_PKG_VERSION")),
        "is_sleeping": !call.service.listings().any(is_loaded),
    }))
}

fn shown(samplers: &Samplers, chain: &[&str]) -> Value {
    let mut settings = json!({
        "seed": u32::MAX,
        "max_tokens": -1,
        "n_predict": -1,
        "ignore_eos": false,
        "stream": false,
        "n_probs": 0,
        "n_keep": 0,
        "n_discard": 0,
        "grammar_lazy": false,
        "grammar_triggers": [],
        "preserved_tokens": [],
        "lora": [],
        "timings_per_token": false,
        "backend_sampling": false,
        "post_sampling_probs": false,
        "samplers": llama_names(chain),
    });
    if let (Some(settings), Value::Object(numbers)) = (settings.as_object_mut(), json!(samplers)) {
        settings.extend(numbers);
    }
    settings
}
