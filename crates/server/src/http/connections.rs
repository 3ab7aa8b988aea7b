//! Accepts connections, drops silent and stalled ones, and drains at the end.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::middleware::{from_fn, from_fn_with_state};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutStream;

use super::{observe, unread};
use crate::error::{ApiError, Code, ErrorBody};
use crate::limits::{Limits, MAX_HEAD_BYTES};
use crate::metrics::UNKNOWN_ROUTE;
use crate::service::Service;

/// After a failed accept, which mostly means that no file handle is free.
const PAUSE: Duration = Duration::from_millis(100);

/// How long a refused connection stays, so that closing it doesn't wipe the refusal out.
const LINGER: Duration = Duration::from_millis(200);

/// For the requests that a drain cuts to tell their clients.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// Serves until `stop`, and then until the running requests have ended or had their time.
pub async fn serve(
    listener: TcpListener,
    routes: Router,
    service: Arc<Service>,
    stop: impl Future<Output = ()>,
) {
    // A request meets the layers from the last to the first.
    let router = routes.layer(from_fn(unread::settle));
    let router = router.layer(from_fn_with_state(Arc::clone(&service), observe::observe));
    let (open, mut stop) = (GracefulShutdown::new(), pin!(stop));
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = &mut stop => break,
        };
        let limits = service.rules().limits.clone();
        match accepted {
            Ok((stream, _)) if open.count() >= limits.connections.get() as usize => {
                tracing::info!(limit = limits.connections, "refused a connection");
                service.metrics.ended(UNKNOWN_ROUTE, Code::Busy.status().as_u16());
                tokio::spawn(timeout(LINGER, refuse(stream, limits)));
            }
            Ok((stream, _)) => attend(stream, &router, &limits, &open),
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(PAUSE).await;
            }
        }
    }
    drop(listener);
    tracing::info!(connections = open.count(), "draining");
    let limit = service.rules().limits.drain_s;
    let mut drained = pin!(open.shutdown());
    if timeout(limit.duration(), &mut drained).await.is_ok() {
        return tracing::info!("drained");
    }
    tracing::warn!("ending the requests that still run after drain_s = {}", limit.0);
    service.close();
    _ = timeout(LAST_WORDS, drained).await;
}

fn attend(stream: TcpStream, router: &Router, limits: &Limits, open: &GracefulShutdown) {
    // Each token is a small write that must not wait for the next.
    let _ = stream.set_nodelay(true);
    let mut stream = TimeoutStream::new(stream);
    stream.set_write_timeout(Some(limits.write_s.duration()));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(limits.read_s.duration())
        .max_header_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(Box::pin(stream)), TowerToHyperService::new(router.clone()));
    tokio::spawn(open.watch(connection));
}

/// Without waiting for a request, which would take the room that there isn't.
async fn refuse(mut stream: TcpStream, limits: Limits) -> std::io::Result<u64> {
    let message = format!("the server is at its limit of connections = {}", limits.connections);
    let body = serde_json::to_string(&ErrorBody { error: ApiError::new(Code::Busy, message) })?;
    let head = "HTTP/1.1 429 Too Many Requests\r\nconnection: close\r\nretry-after: 1";
    let about_body = format!("content-type: application/json\r\ncontent-length: {}", body.len());
    stream.write_all(format!("{head}\r\n{about_body}\r\n\r\n{body}").as_bytes()).await?;
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
}
