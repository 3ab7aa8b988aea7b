//! A small Hugging Face hub on loopback, with one repository, `test/model`. It was once `old/name`,
//! and its git tag `v1.0` has only its first file.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Json, Router};
use futures_lite::{StreamExt, stream};
use sha2::Digest;

use super::checkpoint::Files;
use super::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    /// In a download of weights.
    StallsHalfway,
    FlipsAByte,
    /// As a mirror that has kept an old description of the repository.
    NamesALostCommit,
    /// It needs `TOKEN`, and its files are on another host, which refuses that.
    IsGated,
    /// Refuses requests for this many seconds from the first, and says so in this header.
    LimitsRate(u64, &'static str),
    ListsOneFileAPage,
}

pub const TOKEN: &str = "hf_secret";

pub struct LocalHub {
    pub endpoint: String,
    state: Arc<HubState>,
    _runtime: tokio::runtime::Runtime,
}

struct HubState {
    files: Files,
    fault: Mutex<Fault>,
    downloads: Mutex<Vec<(String, usize)>>,
    refusals: Mutex<Vec<Instant>>,
}

impl LocalHub {
    pub fn start(files: Files) -> Self {
        let state = Arc::new(HubState {
            files,
            fault: Mutex::new(Fault::None),
            downloads: Mutex::default(),
            refusals: Mutex::default(),
        });
        let router = Router::new()
            .route("/api/models/test/model", get(description))
            .route("/api/models/test/model/tree/abc123", get(tree))
            .route("/test/model/resolve/abc123/{*path}", get(download))
            .route("/api/models/test/model/tree/main", get(tree))
            .route("/test/model/resolve/main/{*path}", get(download))
            .route("/api/models/test/model/revision/v1.0", get(Json(json!({"sha": "01d"}))))
            .route("/api/models/test/model/tree/01d", get(tree))
            .route("/test/model/resolve/01d/{*path}", get(download))
            .route("/storage/{*path}", get(download))
            .fallback(async || StatusCode::NOT_FOUND)
            .layer(from_fn_with_state(Arc::clone(&state), guard))
            .with_state(Arc::clone(&state));
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(axum::serve(listener, router).into_future());
        Self { endpoint, state, _runtime: runtime }
    }

    pub fn set_fault(&self, fault: Fault) {
        *self.state.fault.lock().unwrap() = fault;
    }

    /// How many requests came too soon.
    pub fn refusals(&self) -> usize {
        self.state.refusals.lock().unwrap().len()
    }

    /// Each download of weights so far, and the byte that it began at.
    pub fn downloads(&self) -> Vec<(String, usize)> {
        self.state.downloads.lock().unwrap().clone()
    }
}

fn is_weights(path: &str) -> bool {
    path.ends_with(".gguf") || path.ends_with(".safetensors")
}

async fn guard(State(state): State<Arc<HubState>>, request: Request, next: Next) -> Response {
    let (fault, uri) = (*state.fault.lock().unwrap(), request.uri().to_string());
    let [token, host] = ["authorization", "host"]
        .map(|name| request.headers().get(name).map(|value| value.to_str().unwrap().to_owned()));
    if uri.contains("old/name") {
        return Redirect::temporary(&uri.replace("old/name", "test/model")).into_response();
    }
    match (fault, uri.split_once("/resolve/abc123/")) {
        (Fault::IsGated, _) if uri.starts_with("/storage/") && token.is_none() => {}
        (Fault::IsGated, _)
            if uri.starts_with("/storage/") || token != Some(format!("Bearer {TOKEN}")) =>
        {
            return StatusCode::UNAUTHORIZED.into_response();
        }
        (Fault::IsGated, Some((_, file))) => {
            let storage = host.unwrap().replace("127.0.0.1", "localhost");
            return Redirect::temporary(&format!("http://{storage}/storage/{file}"))
                .into_response();
        }
        (Fault::LimitsRate(seconds, name), _) => {
            let mut refusals = state.refusals.lock().unwrap();
            if refusals.first().is_none_or(|first| first.elapsed() < Duration::from_secs(seconds)) {
                refusals.push(Instant::now());
                let prefix = if name == "ratelimit" { "\"api\";r=0;t=" } else { "" };
                let header = [(name, format!("{prefix}{seconds}"))];
                return (StatusCode::TOO_MANY_REQUESTS, header).into_response();
            }
        }
        _ => {}
    }
    next.run(request).await
}

async fn description(State(state): State<Arc<HubState>>) -> Json<Value> {
    let is_old = *state.fault.lock().unwrap() == Fault::NamesALostCommit;
    Json(json!({"sha": if is_old { "def456" } else { "abc123" }}))
}

async fn tree(State(state): State<Arc<HubState>>, uri: Uri) -> Response {
    let entry = |(path, bytes): (&String, &Vec<u8>)| {
        let blob =
            sha1::Sha1::new_with_prefix(format!("blob {}\0", bytes.len())).chain_update(bytes);
        let lfs =
            is_weights(path).then(|| json!({"oid": hex::encode(sha2::Sha256::digest(bytes))}));
        json!({"type": "file", "path": path, "size": bytes.len(), "oid": hex::encode(blob.finalize()), "lfs": lfs})
    };
    let entries = Vec::from_iter(state.files.iter().map(entry));
    if uri.path().ends_with("/01d") {
        return Json(&entries[..1]).into_response();
    } else if *state.fault.lock().unwrap() != Fault::ListsOneFileAPage {
        return Json(entries).into_response();
    }
    let page = uri.query().unwrap().strip_prefix("cursor=").map_or(0, |page| page.parse().unwrap());
    let next = format!("<{}?cursor={}>; rel=\"next\"", uri.path(), page + 1);
    ((page + 1 < entries.len()).then_some([("link", next)]), Json(&entries[page..=page]))
        .into_response()
}

async fn download(
    State(state): State<Arc<HubState>>,
    Path(path): Path<String>,
    headers: HeaderMap,
) -> (StatusCode, Body) {
    let range = headers.get("range").map(|range| range.to_str().unwrap());
    let start = range.map_or(0, |range| range["bytes=".len()..range.len() - 1].parse().unwrap());
    let mut bytes = state.files[&path][start..].to_vec();
    let status = if start > 0 { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    if is_weights(&path) {
        state.downloads.lock().unwrap().push((path, start));
        match *state.fault.lock().unwrap() {
            Fault::FlipsAByte => bytes[1000] ^= 1,
            Fault::StallsHalfway => {
                bytes.truncate(bytes.len() / 2);
                let half = stream::once(Ok::<_, std::io::Error>(Bytes::from(bytes)));
                return (status, Body::from_stream(half.chain(stream::pending())));
            }
            _ => {}
        }
    }
    (status, bytes.into())
}
