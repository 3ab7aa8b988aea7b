//! `POST /api/embed`, and the older `/api/embeddings`.

use serde::Serialize;
use serde_json::json;

use super::{Timing, keep_alive, load, shown_name};
use crate::api::compat::Incoming;
use crate::api::compat::embedding::Inputs;
use crate::error::ApiError;
use crate::http::{Outcome, large_json};
use crate::service::blocking;

#[derive(Serialize)]
struct Embeddings {
    model: String,
    embeddings: Vec<Vec<f32>>,
    total_duration: u128,
    load_duration: u128,
    prompt_eval_count: usize,
}

#[derive(Serialize)]
struct Embedding {
    embedding: Vec<f32>,
}

pub(super) async fn embed(incoming: Incoming) -> Outcome {
    let model = shown_name(&incoming)?;
    let (batch, clock) = read(incoming, "input", true).await?;
    let (embeddings, prompt_eval_count) = match batch {
        Some(batch) => (batch.normalised().await?, batch.tokens()),
        None => (Vec::new(), 0),
    };
    let (total_duration, load_duration) =
        (clock.began.elapsed().as_nanos(), clock.loading.as_nanos());
    large_json(Embeddings { model, embeddings, total_duration, load_duration, prompt_eval_count })
        .await
}

/// Unlike the newer route, it doesn't normalise, and cuts a text only when asked.
pub(super) async fn embed_one(incoming: Incoming) -> Outcome {
    incoming.fields.get::<String>("prompt")?;
    let embedding = match read(incoming, "prompt", false).await?.0 {
        Some(batch) => batch.pooled().await?.concat(),
        None => Vec::new(),
    };
    large_json(Embedding { embedding }).await
}

/// An empty input only loads the model.
async fn read(
    incoming: Incoming,
    field: &'static str,
    cuts_unasked: bool,
) -> Result<(Option<Inputs>, Timing), ApiError> {
    blocking(move || {
        let is_empty =
            incoming.fields.raw(field).is_none_or(|input| input == "" || *input == json!([]));
        let cut = incoming.fields.any(&["truncate"], cuts_unasked)?;
        let (model, clock) = load(&incoming)?;
        let dimensions = incoming.fields.get("dimensions")?.filter(|&count| count > 0);
        let batch = (!is_empty)
            .then(|| Inputs::read(&incoming, model.clone(), field, dimensions, cut))
            .transpose()?;
        keep_alive(&incoming, &model)?;
        Ok((batch, clock))
    })
    .await
}
