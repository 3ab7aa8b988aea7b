//! `POST /v1/states`: what the model's blocks put out.

use logitbox_engine::{LayerStates, Reading};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::binary::Floats;
use super::prompt::request_with_prompt;
use super::usage::Usage;
use super::{Queued, queued};
use crate::error::ApiError;
use crate::limits::{BINARY_NUMBERS, JSON_NUMBERS, ReplyLimit};
use crate::service::Caller;

type Answer = Result<Reading<Vec<LayerStates>>, logitbox_engine::Error>;

request_with_prompt! {
    pub struct StatesRequest {
        /// From 0, or negative from the end. Default `[-1]`.
        pub layers: Option<Vec<i64>>,
        /// Default `last`.
        pub positions: Option<Positions>,
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Positions {
    Last,
    All,
}

#[derive(Serialize, ToSchema)]
pub struct StatesResponse {
    layers: Vec<Layer>,
    usage: Usage,
}

#[derive(Serialize, ToSchema)]
struct Layer {
    /// From 0, however it was asked for.
    layer: usize,
    /// The block's output at each position, before any final norm.
    states: Vec<Vec<f32>>,
}

impl StatesRequest {
    pub fn ask(self, caller: &Caller) -> Queued<StatesResponse> {
        let (pending, _) = self.queue(&JSON_NUMBERS, caller)?;
        queued(async move {
            let reading = pending.await?;
            let layers =
                reading.value.into_iter().map(|LayerStates { layer, width, values, .. }| Layer {
                    layer,
                    states: values.chunks(width).map(Vec::from).collect(),
                });
            Ok(StatesResponse { layers: layers.collect(), usage: reading.usage.into() })
        })
    }

    /// Like `ask`, as an array of layers × positions × width.
    pub fn ask_binary(self, caller: &Caller) -> Queued<Floats> {
        let (pending, shape) = self.queue(&BINARY_NUMBERS, caller)?;
        queued(async move {
            let reading = pending.await?;
            Ok(Floats::new(reading.value.iter().map(|layer| &layer.values), &shape, &reading.usage))
        })
    }

    /// Also returns the answer's shape.
    fn queue(
        mut self,
        limit: &ReplyLimit,
        caller: &Caller,
    ) -> Result<(impl Future<Output = Answer> + use<>, [usize; 3]), ApiError> {
        let (model, query) = self.take_prompt().query(caller)?;
        let layers = self.layers.unwrap_or(vec![-1]);
        let (positions, count) = match self.positions.unwrap_or(Positions::Last) {
            Positions::Last => (logitbox_engine::Positions::Last, 1),
            Positions::All => (logitbox_engine::Positions::All, query.tokens.len()),
        };
        let shape = [layers.len(), count, model.engine().shape().width];
        limit.check(&shape, "ask for fewer `layers` at a time")?;
        let pending = model.engine().states(&query, &layers, positions)?;
        let answer = async move {
            let _kept_loaded = model;
            pending.await
        };
        Ok((answer, shape))
    }
}
