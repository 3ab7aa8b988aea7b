//! `POST /v1/embeddings`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::compat::embedding::Inputs;
use crate::api::compat::{Incoming, input};
use crate::http::{Outcome, large_json};
use crate::service::blocking;

/// Clients send the ids of OpenAI's tokenizer, which stand for other text here.
const FOREIGN_IDS: &str = "send text, not token ids. In LangChain, set \
    `check_embedding_ctx_length=False`. For this model's own ids, use /embedding";

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Encoding {
    Float,
    Base64,
}

#[derive(Serialize)]
struct Reply {
    object: &'static str,
    data: Vec<Entry>,
    model: String,
    usage: Value,
}

#[derive(Serialize)]
struct Entry {
    object: &'static str,
    index: usize,
    embedding: Vector,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Vector {
    Numbers(Vec<f32>),
    Encoded(String),
}

pub(super) async fn embed(incoming: Incoming) -> Outcome {
    let encoding = incoming.fields.get("encoding_format")?.unwrap_or(Encoding::Float);
    if input::batch(&incoming.fields, "input")?.iter().any(Value::is_array) {
        return Err(incoming.fields.refuse("input", FOREIGN_IDS));
    }
    let (name, dimensions) = (incoming.model_name()?, incoming.fields.get("dimensions")?);
    let batch =
        blocking(move || Inputs::read(&incoming, incoming.model()?, "input", dimensions, false))
            .await?;
    let entry = |(index, vector): (usize, Vec<f32>)| Entry {
        object: "embedding",
        index,
        embedding: match encoding {
            Encoding::Float => Vector::Numbers(vector),
            Encoding::Base64 => {
                let bytes: Vec<_> = vector.into_iter().flat_map(f32::to_le_bytes).collect();
                Vector::Encoded(BASE64_STANDARD.encode(bytes))
            }
        },
    };
    let data = batch.normalised().await?.into_iter().enumerate().map(entry).collect();
    let usage = json!({"prompt_tokens": batch.tokens(), "total_tokens": batch.tokens()});
    let model = name.unwrap_or_else(|| batch.model.name().to_owned());
    large_json(Reply { object: "list", data, model, usage }).await
}
