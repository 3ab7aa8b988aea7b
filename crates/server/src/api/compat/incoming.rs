//! One request to a route of another server's dialect.

use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use logitbox_models::Card;
use serde::{Deserialize, Serialize};
use serde_json::Map;

use super::fields::Fields;
use crate::api::delivery::{Format, deliver};
use crate::api::dialect::Dialect;
use crate::error::{ApiError, Code};
use crate::http::{JsonBytes, Outcome, large_json};
use crate::service::{Caller, Job, Lease, Offered, blocking};

pub struct Incoming {
    pub caller: Caller,
    pub fields: Fields,
    pub names_model_in_url: bool,
    dialect: &'static Dialect,
    _body: JsonBytes,
}

/// It comes before a `model` in the body.
#[derive(Deserialize)]
struct InUrl {
    model: Option<String>,
}

impl FromRequest<()> for Incoming {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &()) -> Result<Self, ApiError> {
        let stray = || ApiError::new(Code::Internal, "the route belongs to no dialect");
        let dialect = *request.extensions().get().ok_or_else(stray)?;
        let (mut head, body) = request.into_parts();
        let malformed = |why: String| ApiError::new(Code::InvalidRequest, why);
        let query =
            Query::<InUrl>::try_from_uri(&head.uri).map_err(|e| malformed(e.body_text()))?;
        let path = Path::<InUrl>::from_request_parts(&mut head, &()).await;
        let in_url = path.map_err(|why| malformed(why.body_text()))?.0.model.or(query.0.model);
        let body = JsonBytes::from_request(Request::from_parts(head, body), &()).await?;
        let mut given = match (body.is_blank(), body.is_large()) {
            (true, _) => Map::new(),
            (false, true) => tokio::task::block_in_place(|| body.parse())?,
            (false, false) => body.parse()?,
        };
        let names_model_in_url = in_url.is_some();
        given.extend(in_url.map(|name| ("model".into(), name.into())));
        let (caller, fields) = (body.caller.clone(), Fields::new(given));
        Ok(Self { caller, fields, names_model_in_url, dialect, _body: body })
    }
}

impl Incoming {
    /// `None` is the default model.
    pub fn model_name(&self) -> Result<Option<String>, ApiError> {
        let offer = &self.caller.rules.offer;
        let takes_any = self.dialect.takes_any_model_name && offer.has_lone_model();
        let name: Option<String> = self.fields.get("model")?;
        Ok(name.filter(|name| !name.is_empty() && (!takes_any || offer.find(Some(name)).is_some())))
    }

    /// The name for a reply to show.
    pub fn shown_model(&self, model: &Lease) -> Result<String, ApiError> {
        Ok(self.model_name()?.unwrap_or_else(|| model.chosen_name().to_owned()))
    }

    /// What the request's name stands for.
    pub fn chosen(&self) -> Result<Offered, ApiError> {
        self.caller.choose(self.model_name()?.as_deref())
    }

    /// This blocks.
    pub fn model(&self) -> Result<Lease, ApiError> {
        self.caller.model(self.model_name()?.as_deref())
    }

    /// This can block, but loads nothing.
    pub fn describe(&self) -> Result<(Offered, Arc<Card>), ApiError> {
        self.caller.describe(self.model_name()?.as_deref())
    }

    /// Replies with what `answer` gives, which may block.
    pub async fn answer<T: Serialize + Send + 'static>(
        self,
        answer: impl FnOnce(&Self) -> Result<T, ApiError> + Send + 'static,
    ) -> Outcome {
        large_json(blocking(move || answer(&self)).await?).await
    }

    /// Replies with the output of the job that `prepare` gives, which may block.
    pub async fn generate<F: Format>(
        self,
        prepare: impl FnOnce(&Self) -> Result<(Job, F), ApiError> + Send + 'static,
    ) -> Outcome {
        let dialect = self.dialect;
        let (job, format) = blocking(move || prepare(&self)).await?;
        deliver(dialect, job, format).await
    }
}
