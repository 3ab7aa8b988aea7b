//! A reply outlives its handler, so what lasts as long as a request is held by the reply's body.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use axum::body::{Body, Bytes};
use axum::response::Response;
use http_body::{Frame, SizeHint};
use tracing::Span;

/// The connection would buffer a whole reply at once, and it would count as sent.
const PART_BYTES: usize = 256 << 10;

/// Drops `held` when the body has been sent, or the client has left. The body keeps the current span.
/// A large reply that is still being read at `deadline` breaks off.
pub fn until_sent(
    response: Response,
    held: impl Send + Unpin + 'static,
    deadline: Instant,
) -> Response {
    let (unsent, span) = (Bytes::new(), Span::current());
    response.map(|body| Body::new(Holding { body, unsent, deadline, span, _held: held }))
}

struct Holding<T> {
    body: Body,
    /// The rest of its last frame.
    unsent: Bytes,
    deadline: Instant,
    span: Span,
    _held: T,
}

impl<T: Unpin> http_body::Body for Holding<T> {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let Self { body, unsent, deadline, span, .. } = self.get_mut();
        if unsent.is_empty() {
            match ready!(span.in_scope(|| Pin::new(body).poll_frame(context))) {
                Some(Ok(frame)) if frame.is_data() => {
                    *unsent = frame.into_data().unwrap_or_default()
                }
                other => return Poll::Ready(other),
            }
        } else if Instant::now() > *deadline {
            return Poll::Ready(Some(Err(axum::Error::new("it ran past request_s"))));
        }
        Poll::Ready(Some(Ok(Frame::data(unsent.split_to(unsent.len().min(PART_BYTES))))))
    }

    fn is_end_stream(&self) -> bool {
        self.unsent.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let exact = self.body.size_hint().exact();
        exact.map(|size| SizeHint::with_exact(size + self.unsent.len() as u64)).unwrap_or_default()
    }
}
