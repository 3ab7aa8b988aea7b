//! Biases and bans of single tokens.

use std::collections::HashSet;

use logitbox_engine::{Sampling, Token};
use serde_json::Value;

use crate::api::compat::fields::Fields;
use crate::api::tokens::{Ids, not_an_id};
use crate::error::ApiError;
use crate::service::LoadedModel;

const BIAS: &str = "logit_bias";
const BANS: &str = "custom_token_bans";

pub(super) fn read(
    fields: &Fields,
    model: &LoadedModel,
    sampling: &mut Sampling,
) -> Result<(), ApiError> {
    for (key, bias) in entries(fields)? {
        let tokens = tokens(&key, model, sampling.room_for_biases(model.vocabulary())?)?;
        match (bias, bias.as_f64()) {
            (Value::Bool(false), _) => sampling.banned.extend(tokens),
            (_, Some(bias)) => {
                sampling.logit_bias.extend(tokens.iter().map(|&id| (id, bias as f32)))
            }
            _ => return Err(fields.refuse(BIAS, "a bias is a number, or false for a ban")),
        }
    }
    let bans = match fields.raw(BANS) {
        Some(Value::String(list)) => {
            let ids = list.split(',').map(str::trim).filter(|id| !id.is_empty());
            let id = |id: &str| id.parse::<i64>().map(Value::from).map_err(|_| not_an_id(BANS, id));
            Ids(ids.map(id).collect::<Result<_, _>>()?)
        }
        _ => Ids(fields.get(BANS)?.unwrap_or_default()),
    };
    sampling.banned.extend(bans.tokens(BANS, model.vocabulary())?);
    let allowed: HashSet<_> = ids(fields, "allowed_token_ids", model)?.into_iter().collect();
    if !allowed.is_empty() {
        sampling
            .banned
            .extend(model.vocabulary().tokens().filter(|token| !allowed.contains(token)));
    }
    sampling.room_for_biases(model.vocabulary())?;
    Ok(())
}

/// Empty if the field is absent.
pub(super) fn ids(
    fields: &Fields,
    name: &'static str,
    model: &LoadedModel,
) -> Result<Vec<Token>, ApiError> {
    Ids(fields.get(name)?.unwrap_or_default()).tokens(name, model.vocabulary())
}

/// From an object, or from a list of pairs.
fn entries(fields: &Fields) -> Result<Vec<(Value, &Value)>, ApiError> {
    let malformed = || fields.refuse(BIAS, "expected an object, or a list of [token, bias]");
    match fields.raw(BIAS) {
        None => Ok(Vec::new()),
        Some(Value::Object(map)) => {
            let key = |key: &str| match key.parse::<serde_json::Number>() {
                Ok(id) => id.into(),
                Err(_) => key.into(),
            };
            Ok(map.iter().map(|(name, bias)| (key(name), bias)).collect())
        }
        Some(Value::Array(pairs)) => (pairs.iter())
            .map(|pair| match pair.as_array().map(Vec::as_slice) {
                Some([key, bias]) => Ok((key.clone(), bias)),
                _ => Err(malformed()),
            })
            .collect(),
        Some(_) => Err(malformed()),
    }
}

/// A text stands for each of its tokens. Of one with more than `room`, the rest aren't looked for.
fn tokens(key: &Value, model: &LoadedModel, room: usize) -> Result<Vec<Token>, ApiError> {
    match key {
        Value::String(text) => {
            let spelled = model.engine().tokenizer().spell_until(text, room);
            spelled.map_err(|why| ApiError::invalid(BIAS, why))
        }
        id => Ids(vec![id.clone()]).tokens(BIAS, model.vocabulary()),
    }
}
