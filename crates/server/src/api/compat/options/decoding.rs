//! The options that stand for a search, or for guidance.

use serde_json::json;

use super::Implied;
use crate::api::compat::fields::Fields;
use crate::error::ApiError;

/// Clients turn these off with a 0 too.
fn unless_neutral(fields: &Fields, name: &str) -> Result<Option<f64>, ApiError> {
    Ok(fields.get(name)?.filter(|&value: &f64| value != 1.0 && value != 0.0))
}

pub(super) fn guidance(fields: &Fields) -> Result<Option<Implied>, ApiError> {
    let Some(scale) = unless_neutral(fields, "guidance_scale")? else {
        return Ok(None);
    };
    let negative_prompt: String = fields.get("negative_prompt")?.unwrap_or_default();
    let params = json!({"scale": scale, "negative_prompt": negative_prompt});
    Ok(Some(Implied { plugin: "guidance", params, field: fields.path_of(&["guidance_scale"]) }))
}

/// For a request of this many `samples`.
pub(super) fn search(fields: &Fields, samples: usize) -> Result<Option<Implied>, ApiError> {
    let above = |name, least| Ok(fields.get(name)?.filter(|&count: &usize| count > least));
    let implied = |plugin, name, params| Implied { plugin, params, field: fields.path_of(&[name]) };
    let best_of: Result<_, ApiError> = above("best_of", samples);
    let (name, width) = match (above("num_beams", 1)?, best_of?) {
        (Some(width), Some(best_of)) if best_of != width => {
            return Err(fields.refuse("best_of", "it contradicts `num_beams`"));
        }
        (Some(width), _) => ("num_beams", width),
        // vLLM's width is `n`, and was `best_of` before that.
        (None, best_of) if fields.is_on("use_beam_search")? => {
            ("use_beam_search", best_of.unwrap_or(samples))
        }
        _ if unless_neutral(fields, "length_penalty")?.is_some() => {
            return Err(
                fields.refuse("length_penalty", "it needs `num_beams` or `use_beam_search`")
            );
        }
        (None, best_of) => {
            return Ok(best_of.map(|n| implied("best-of", "best_of", json!({"n": n}))));
        }
    };
    let params = json!({
        "width": width,
        "length_penalty": fields.get("length_penalty")?.unwrap_or(1.0),
        "early_stopping": fields.is_on("early_stopping")?,
    });
    Ok(Some(implied("beam-search", name, params)))
}
