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
    let shared =
        Arc::new(Mutex::new(Rest { body, is_withheld: head.headers.contains_key(EXPECT) }));
    let request = Request::from_parts(head, Body::new(Lent(Arc::clone(&shared))));
    let mut response = next.run(request).await;

    let Rest { mut body, is_withheld } = std::mem::take(&mut *shared.lock());
    if body.is_end_stream() {
        return response;
    }
    // Else a client would send its next request into a connection that is about to close.
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    // Most clients read nothing until they have sent all.
    if !is_withheld {
        let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
        tokio::spawn(timeout(DISCARD_TIME, discard));
    }
    response
}

#[derive(Default)]
struct Rest {
    body: Body,
    /// The client waits for `100 Continue`, which the first read sends.
    is_withheld: bool,
}

/// A body whose rest stays with the lender.
struct Lent(Arc<Mutex<Rest>>);

impl http_body::Body for Lent {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let mut rest = self.0.lock();
        rest.is_withheld = false;
        let frame = ready!(Pin::new(&mut rest.body).poll_frame(context));
        if frame.is_none() {
            // A chunked body never says that it has ended.
            rest.body = Body::empty();
        }
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        self.0.lock().body.size_hint()
    }
}
