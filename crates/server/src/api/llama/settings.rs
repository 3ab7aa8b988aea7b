//! Settings as llama-server shows them: a request's, and the defaults in `GET /props`.

use serde_json::{Value, json};

use crate::api::compat::Incoming;
use crate::api::compat::options::{self, Conventions, Options, Samplers, llama_names};
use crate::error::ApiError;
use crate::service::UNLIMITED;

pub(super) fn of_request(options: &Options, is_streamed: bool) -> Value {
    let (mut settings, asked) = (shown(&options.samplers, &options.chain), &options.settings);
    let max_tokens =
        if asked.max_tokens == UNLIMITED { json!(-1) } else { asked.max_tokens.into() };
    (settings["max_tokens"], settings["n_predict"]) = (max_tokens.clone(), max_tokens);
    let biases = asked.sampling.logit_bias.iter();
    settings["logit_bias"] = biases.map(|(id, bias)| json!({"token": id, "bias": bias})).collect();
    let grammar = asked.plugins.iter().find_map(|plugin| plugin.params.get("gbnf"));
    settings["grammar"] = grammar.cloned().unwrap_or(json!(""));
    settings["stop"] = json!(asked.stop);
    settings["ignore_eos"] = options.ignores_end.into();
    settings["stream"] = is_streamed.into();
    settings["n_probs"] = asked.logprobs.unwrap_or(0).into();
    settings
}

pub(super) fn props(incoming: &Incoming) -> Result<Value, ApiError> {
    let (chosen, card) = incoming.describe()?;
    let listing = &chosen.listing;
    let params = shown(&Samplers::defaults(&Conventions::LLAMA_CPP), &options::llama_chain());
    Ok(json!({
        "default_generation_settings": {"params": params, "n_ctx": listing.window(&card)},
        "total_slots": listing.options.parallel,
        "model_alias": chosen.name(),
        // The server's folders are no client's business.
        "model_path": chosen.name(),
        "modalities": {"vision": false, "audio": false},
        "endpoint_slots": false,
        "endpoint_props": false,
        "endpoint_metrics": false,
        "chat_template": listing.template(&card).unwrap_or_default(),
        "bos_token": card.bos_token.as_deref().unwrap_or_default(),
        "eos_token": card.eos_token.as_deref().unwrap_or_default(),
        "build_info": concat!("logitbox-", env!("CARGO_PKG_VERSION")),
        "is_sleeping": listing.time_left().is_none(),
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
