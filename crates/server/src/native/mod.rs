//! The native API's wire format, and its routes.

pub mod request;
pub mod response;
pub mod routes;
