//! `POST /api/embed`, and the older `/api/embeddings`.

use serde::Serialize;
use serde_json::json;

use super::{Clock, keep_alive, load, shown_name};
use crate::dialects::call::Call;
use crate::dialects::embedding::Batch;
use crate::error::ApiError;
use crate::http::{Outcome, blocking, large_json};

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

pub(super) async fn embed(call: Call) -> Outcome {
    let model = shown_name(&call)?;
    let (batch, clock) = read(call, "input").await?;
    let (embeddings, prompt_eval_count) = match batch {
        Some(batch) => (batch.embed_normalised().await?, batch.tokens()),
        None => (Vec::new(), 0),
    };
    let (total_duration, load_duration) =
        (clock.began.elapsed().as_nanos(), clock.loading.as_nanos());
    large_json(Embeddings { model, embeddings, total_duration, load_duration, prompt_eval_count })
        .await
}

/// Unlike the newer route, it doesn't normalise.
pub(super) async fn embed_one(call: Call) -> Outcome {
    call.fields.get::<String>("prompt")?;
    let embedding = match read(call, "prompt").await?.0 {
        Some(batch) => batch.embed().await?.concat(),
        None => Vec::new(),
    };
    large_json(Embedding { embedding }).await
}

/// An empty input only loads the model.
async fn read(call: Call, field: &'static str) -> Result<(Option<Batch>, Clock), ApiError> {
    blocking(move || {
        let is_empty =
            call.fields.raw(field).is_none_or(|input| input == "" || *input == json!([]));
        let (cut, (model, clock)) = (call.fields.is_on("truncate")?, load(&call)?);
        let batch =
            (!is_empty).then(|| Batch::read(&call, model.clone(), field, cut)).transpose()?;
        keep_alive(&call, &model)?;
        Ok((batch, clock))
    })
    .await
}
