//! `POST /embedding` and `/v1/rerank`.

use serde::Serialize;
use serde_json::{Value, json};

use crate::api::compat::Incoming;
use crate::api::compat::embedding::{Inputs, divide, norm};
use crate::error::ApiError;
use crate::http::{Outcome, large_json};
use crate::service::blocking;

/// With `embd_normalize: 0`, the largest number becomes this.
const WIDEST_SHORT: f64 = 32760.0;

/// Higher powers would overflow.
const HIGHEST_NORM: i32 = 16;

#[derive(Serialize)]
struct Embedding {
    index: usize,
    /// It would have a vector for each token if nothing were pooled.
    embedding: [Vec<f32>; 1],
}

pub(super) async fn embed(incoming: Incoming) -> Outcome {
    let fields = &incoming.fields;
    let field = if fields.raw("input").is_some() { "input" } else { "content" };
    let order = fields.any(&["embd_normalize"], 2)?;
    if !(-1..=HIGHEST_NORM).contains(&order) {
        return Err(fields.refuse("embd_normalize", format!("it is not from -1 to {HIGHEST_NORM}")));
    }
    let read = move || Inputs::read(&incoming, incoming.model()?, field, None, false);
    let length = |vector: &[f32]| match order {
        -1 => 1.0,
        0 => f64::from(vector.iter().fold(0.0, |most, x| x.abs().max(most))) / WIDEST_SHORT,
        _ => norm(vector, order),
    };
    let entry = |(index, mut vector): (usize, Vec<f32>)| {
        divide(&mut vector, length);
        Embedding { index, embedding: [vector] }
    };
    let vectors = blocking(read).await?.pooled().await?;
    large_json(Vec::from_iter(vectors.into_iter().enumerate().map(entry))).await
}

/// With `texts` in place of `documents`, the reply is that of Text Embeddings Inference.
pub(super) async fn rerank(incoming: Incoming) -> Outcome {
    let fields = &incoming.fields;
    let is_tei = fields.raw("texts").is_some();
    let (field, label) = if is_tei { ("texts", "score") } else { ("documents", "relevance_score") };
    let most = fields.get("top_n")?.unwrap_or(usize::MAX);
    let shows_text = is_tei && fields.is_on("return_text")?;
    let texts = fields.raw(field).filter(|_| shows_text).cloned();
    let pairs = blocking(move || read_pairs(&incoming, field)).await?;

    let mut ranked = Vec::from_iter(pairs.pooled().await?.concat().into_iter().enumerate());
    ranked.sort_by(|(_, one), (_, other)| other.total_cmp(one));
    let result = |&(index, score): &(usize, f32)| {
        let mut result = json!({"index": index, label: score});
        if let Some(texts) = &texts {
            result["text"] = texts.get(index).unwrap_or(texts).clone();
        }
        result
    };
    let results: Value = ranked.iter().take(most).map(result).collect();
    let usage = json!({"prompt_tokens": pairs.tokens(), "total_tokens": pairs.tokens()});
    let model = pairs.model.chosen_name();
    large_json(match is_tei {
        true => results,
        false => json!({"model": model, "object": "list", "usage": usage, "results": results}),
    })
    .await
}

fn read_pairs(incoming: &Incoming, field: &str) -> Result<Inputs, ApiError> {
    let (fields, model) = (&incoming.fields, incoming.model()?);
    let (engine, cut) = (model.engine(), fields.is_on("truncate")?);
    if !engine.ranks() {
        return Err(fields.refuse("model", format!("{:?} is not a cross-encoder", model.name())));
    }
    let query = engine.passage(&fields.required::<String>("query")?, false);
    let query = query.map_err(|why| fields.refuse("query", why))?;
    engine.check_length(&query.tokens).map_err(|error| ApiError::from(error).about("query"))?;
    Inputs::of(incoming, model.clone(), field, 1, |entry, name| {
        // Cohere's and Jina's clients can wrap each text in an object.
        let document = entry.as_str().or(entry["text"].as_str());
        let document = document.ok_or_else(|| ApiError::invalid(name, "expected text"))?;
        engine.pair(&query, document, cut).map_err(|why| ApiError::invalid(name, why))
    })
}
