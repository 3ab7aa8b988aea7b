//! One request to a dialect's route.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{FromRequest, Query, Request};
use logitbox_models::Card;
use serde::Serialize;

use super::Dialect;
use super::fields::Fields;
use crate::error::{ApiError, Code};
use crate::http::{JsonBytes, blocking, large_json};
use crate::native::routes::Outcome;
use crate::service::{Caller, Lease, Listing, Service};

pub(super) struct Call {
    pub service: Arc<Service>,
    pub caller: Caller,
    pub dialect: Dialect,
    /// Of the body, or of the query if there is none.
    pub fields: Fields,
}

impl FromRequest<Arc<Service>> for Call {
    type Rejection = ApiError;

    async fn from_request(request: Request, service: &Arc<Service>) -> Result<Self, ApiError> {
        let known = request.extensions().get().cloned().zip(Dialect::of(request.uri().path()));
        let stray = || ApiError::new(Code::Internal, "the route belongs to no dialect");
        let (caller, dialect) = known.ok_or_else(stray)?;
        let uri = request.uri().clone();
        let body = JsonBytes::from_request(request, service).await?;
        let given = if body.is_blank() {
            let Query(query) = Query::<BTreeMap<String, String>>::try_from_uri(&uri)
                .map_err(|why| ApiError::new(Code::InvalidRequest, why.body_text()))?;
            query.into_iter().map(|(name, value)| (name, value.into())).collect()
        } else {
            blocking(move || body.parse()).await?
        };
        Ok(Self { service: Arc::clone(service), caller, dialect, fields: Fields::new(given) })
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
