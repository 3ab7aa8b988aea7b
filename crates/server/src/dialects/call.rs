//! One request to a dialect's route.

use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use logitbox_models::Card;
use serde::{Deserialize, Serialize};
use serde_json::Map;

use super::Dialect;
use super::fields::Fields;
use crate::error::{ApiError, Code};
use crate::http::{JsonBytes, Outcome, blocking, large_json};
use crate::service::{Caller, Lease, Listing, Service};

pub(super) struct Call {
    pub service: Arc<Service>,
    pub caller: Caller,
    pub dialect: Dialect,
    pub fields: Fields,
    _body: JsonBytes,
}

/// It comes before a `model` in the body.
#[derive(Deserialize)]
struct InUrl {
    model: Option<String>,
}

impl FromRequest<Arc<Service>> for Call {
    type Rejection = ApiError;

    async fn from_request(request: Request, service: &Arc<Service>) -> Result<Self, ApiError> {
        let known = request.extensions().get().cloned().zip(Dialect::of(request.uri().path()));
        let stray = || ApiError::new(Code::Internal, "the route belongs to no dialect");
        let (caller, dialect) = known.ok_or_else(stray)?;
        let (mut head, body) = request.into_parts();
        let malformed = |why: String| ApiError::new(Code::InvalidRequest, why);
        let query =
            Query::<InUrl>::try_from_uri(&head.uri).map_err(|e| malformed(e.body_text()))?;
        let path = Path::<InUrl>::from_request_parts(&mut head, service).await;
        let in_url = path.map_err(|why| malformed(why.body_text()))?.0.model.or(query.0.model);
        let body = JsonBytes::from_request(Request::from_parts(head, body), service).await?;
        let mut given = match (body.is_blank(), body.is_large()) {
            (true, _) => Map::new(),
            (false, true) => tokio::task::block_in_place(|| body.parse())?,
            (false, false) => body.parse()?,
        };
        given.extend(in_url.map(|name| ("model".into(), name.into())));
        Ok(Self {
            service: Arc::clone(service),
            caller,
            dialect,
            fields: Fields::new(given),
            _body: body,
        })
    }
}

impl Call {
    /// `None` is the default model.
    pub fn model_name(&self) -> Result<Option<String>, ApiError> {
        // These two serve one model whatever its name, so their clients send any.
        let takes_any = matches!(self.dialect, Dialect::Llama | Dialect::Kobold)
            && self.service.listings().count() == 1;
        let name: Option<String> = self.fields.get("model")?;
        Ok(name.filter(|name| !name.is_empty() && !takes_any))
    }

    /// This blocks.
    pub fn model(&self) -> Result<Lease, ApiError> {
        self.service.model(&self.caller, self.model_name()?.as_deref())
    }

    /// This can block, but loads nothing.
    pub fn describe(&self) -> Result<(&Listing, Arc<Card>), ApiError> {
        self.service.describe(self.model_name()?.as_deref())
    }

    /// Replies with what `answer` gives, which may block.
    pub async fn answer<T: Serialize + Send + 'static>(
        self,
        answer: impl FnOnce(&Self) -> Result<T, ApiError> + Send + 'static,
    ) -> Outcome {
        large_json(blocking(move || answer(&self)).await?).await
    }
}
