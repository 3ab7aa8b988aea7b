//! A reply can come before its request's body has been read, as most refusals do.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::HeaderValue;
use axum::http::header::{CONNECTION, EXPECT};
use axum::middleware::Next;
use axum::response::Response;
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::time::timeout;

use crate::limits::DISCARD_TIME;

/// Makes such a reply the connection's last, and lets the client finish sending.
pub async fn settle(request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let asks_first = head.headers.contains_key(EXPECT);
    let shared = Arc::new(Mutex::new(body));
    let request = Request::from_parts(head, Body::new(Lent(Arc::clone(&shared))));
    let mut response = next.run(request).await;

    let mut rest = std::mem::take(&mut *shared.lock());
    if rest.is_end_stream() {
        return response;
    }
    // Else a client would send its next request into a connection that is about to close.
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    // Most clients read nothing until they have sent all. One that asks would take a read for a yes.
    if !asks_first {
        let discard = async move { while let Some(Ok(_)) = rest.frame().await {} };
        tokio::spawn(timeout(DISCARD_TIME, discard));
    }
    response
}

/// A body whose rest stays with the lender.
struct Lent(Arc<Mutex<Body>>);

impl http_body::Body for Lent {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let mut body = self.0.lock();
        let frame = ready!(Pin::new(&mut *body).poll_frame(context));
        if frame.is_none() {
            // A chunked body never says that it has ended.
            *body = Body::empty();
        }
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        self.0.lock().size_hint()
    }
}
