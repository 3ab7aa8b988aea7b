//! A batch of embeddings, for any dialect.

use futures_util::{StreamExt, TryStreamExt, stream};
use logitbox_engine::{Query, Token};
use serde_json::Value;

use super::{Incoming, input};
use crate::api::tokens::Ids;
use crate::error::ApiError;
use crate::limits::JSON_NUMBERS;
use crate::service::{Caller, Lease};

pub struct Inputs {
    pub model: Lease,
    inputs: Vec<Vec<Token>>,
    dimensions: usize,
    caller: Caller,
}

impl Inputs {
    /// Of the texts or token ids in `field`. With `cut`, a text loses what the window has no room for.
    pub fn read(
        incoming: &Incoming,
        model: Lease,
        field: &'static str,
        dimensions: Option<usize>,
        cut: bool,
    ) -> Result<Self, ApiError> {
        let (fields, engine) = (&incoming.fields, model.engine());
        let width = engine.embedding_width();
        let dimensions = dimensions.unwrap_or(width);
        if !(1..=width).contains(&dimensions) {
            return Err(
                fields.refuse("dimensions", format!("{dimensions} is not from 1 to {width}"))
            );
        }
        let entries = input::batch(fields, field)?;
        JSON_NUMBERS.check(&[entries.len(), dimensions], "send fewer texts at a time")?;
        let tokenize = |entry: &Value| {
            let tokens = match entry {
                Value::String(text) => engine
                    .tokenize_for_embedding(text, cut)
                    .map_err(|why| fields.refuse(field, why))?,
                Value::Array(ids) => Ids(ids.clone()).tokens(field, model.vocabulary())?,
                _ => return Err(fields.refuse(field, "expected text or a list of token ids")),
            };
            engine.check_length(&tokens).map_err(|error| ApiError::blaming(field, error))?;
            Ok(tokens)
        };
        let inputs = entries.iter().map(tokenize).collect::<Result<_, _>>()?;
        Ok(Self { model, inputs, dimensions, caller: incoming.caller.clone() })
    }

    pub fn tokens(&self) -> usize {
        self.inputs.iter().map(Vec::len).sum()
    }

    /// As the model gives them, cut to the dimensions that were asked for.
    pub async fn embed(&self) -> Result<Vec<Vec<f32>>, ApiError> {
        let embed = |index: usize| async move {
            let mut query = Query::new(self.inputs[index].clone());
            query.owner = self.caller.owner();
            let mut vector = self.model.engine().embed(&query)?.await?.value;
            vector.truncate(self.dimensions);
            Ok(vector)
        };
        stream::iter(0..self.inputs.len())
            .map(embed)
            .buffered(self.model.parallel().min(self.caller.most_sequences()))
            .try_collect()
            .await
    }

    /// Each of length 1.
    pub async fn embed_normalised(&self) -> Result<Vec<Vec<f32>>, ApiError> {
        let mut vectors = self.embed().await?;
        for vector in &mut vectors {
            let length = vector.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt();
            let scale = if length > 0.0 { length.recip() } else { 0.0 };
            vector.iter_mut().for_each(|x| *x = (f64::from(*x) * scale) as f32);
        }
        Ok(vectors)
    }
}
