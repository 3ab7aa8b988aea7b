//! A batch of embeddings or of a reranker's scores, for any dialect.

use futures_util::{StreamExt, TryStreamExt, stream};
use logitbox_engine::Passage;
use serde_json::Value;

use super::{Incoming, input};
use crate::api::tokens::Ids;
use crate::error::ApiError;
use crate::limits::JSON_NUMBERS;
use crate::service::{Caller, Lease};

pub struct Inputs {
    pub model: Lease,
    passages: Vec<Passage>,
    /// Of each vector.
    kept: usize,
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
        engine.check_embeds()?;
        let width = engine.embedding_width();
        let dimensions = dimensions.unwrap_or(width);
        if !(1..=width).contains(&dimensions) {
            return Err(
                fields.refuse("dimensions", format!("{dimensions} is not from 1 to {width}"))
            );
        }
        let count = input::batch(fields, field)?.len();
        JSON_NUMBERS.check(&[count, dimensions], "send fewer texts at a time")?;
        Self::of(incoming, model.clone(), field, dimensions, |entry, name| match entry {
            Value::String(text) => {
                engine.passage(text, cut).map_err(|why| ApiError::invalid(name, why))
            }
            Value::Array(ids) => Ok(Ids(ids.clone()).tokens(field, model.vocabulary())?.into()),
            _ => Err(ApiError::invalid(name, "expected text or a list of token ids")),
        })
    }

    /// `passage` gets each entry of `field`, with the name that an error gives it.
    pub fn of(
        incoming: &Incoming,
        model: Lease,
        field: &str,
        kept: usize,
        passage: impl Fn(&Value, &str) -> Result<Passage, ApiError>,
    ) -> Result<Self, ApiError> {
        let entries = input::batch(&incoming.fields, field)?;
        let is_list = incoming.fields.raw(field) != entries.first();
        let checked = |(index, entry)| {
            let name = if is_list { format!("{field}[{index}]") } else { field.to_owned() };
            let passage = passage(entry, &name)?;
            let fits = model.engine().check_length(&passage.tokens);
            fits.map(|()| passage).map_err(|error| ApiError::blaming(&name, error).about(&name))
        };
        let passages = entries.iter().enumerate().map(checked).collect::<Result<_, _>>()?;
        Ok(Self { model, passages, kept, caller: incoming.caller.clone() })
    }

    pub fn tokens(&self) -> usize {
        self.passages.iter().map(|passage| passage.tokens.len()).sum()
    }

    /// As the model gives them, cut to the dimensions that were asked for.
    pub async fn pooled(&self) -> Result<Vec<Vec<f32>>, ApiError> {
        let (engine, owner) = (self.model.engine(), &self.caller.owner());
        let groups = &engine.groups(&self.passages);
        let pool = |index: usize| async move {
            Ok::<_, ApiError>(engine.pool(groups[index], owner.as_deref())?.await?.value)
        };
        let at_once = self.model.parallel().min(self.caller.most_sequences());
        let all = stream::iter(0..groups.len()).map(pool).buffered(at_once).try_concat();
        let mut vectors: Vec<_> = self.caller.in_time(all).await??;
        vectors.iter_mut().for_each(|vector| vector.truncate(self.kept));
        Ok(vectors)
    }

    /// Each of length 1.
    pub async fn normalised(&self) -> Result<Vec<Vec<f32>>, ApiError> {
        let mut vectors = self.pooled().await?;
        vectors.iter_mut().for_each(|vector| divide(vector, |vector| norm(vector, 2)));
        Ok(vectors)
    }
}

pub fn norm(vector: &[f32], order: i32) -> f64 {
    let powers = vector.iter().map(|&x| f64::from(x).abs().powi(order));
    powers.sum::<f64>().powf(f64::from(order).recip())
}

/// By its own `length`, unless that is 0.
pub fn divide(vector: &mut [f32], length: impl Fn(&[f32]) -> f64) {
    let length = length(vector);
    let scale = if length > 0.0 { length.recip() } else { 0.0 };
    vector.iter_mut().for_each(|x| *x = (f64::from(*x) * scale) as f32);
}
