//! A small Hugging Face hub on loopback, with one repository, `test/model`.

use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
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
}

pub struct LocalHub {
    pub endpoint: String,
    state: Arc<HubState>,
    _runtime: tokio::runtime::Runtime,
}

struct HubState {
    files: Files,
    fault: Mutex<Fault>,
    downloads: Mutex<Vec<(String, usize)>>,
}

impl LocalHub {
    pub fn start(files: Files) -> Self {
        let state = Arc::new(HubState {
            files,
            fault: Mutex::new(Fault::None),
            downloads: Mutex::default(),
        });
        let router = Router::new()
            .route("/api/models/test/model", get(description))
            .route("/api/models/test/model/tree/abc123", get(tree))
            .route("/test/model/resolve/abc123/{*path}", get(download))
            .route("/api/models/test/model/tree/main", get(tree))
            .route("/test/model/resolve/main/{*path}", get(download))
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

    /// Each download of weights so far, and the byte that it began at.
    pub fn downloads(&self) -> Vec<(String, usize)> {
        self.state.downloads.lock().unwrap().clone()
    }
}

fn is_weights(path: &str) -> bool {
    path.ends_with(".gguf") || path.ends_with(".safetensors")
}

async fn description(State(state): State<Arc<HubState>>) -> Json<Value> {
    let is_old = *state.fault.lock().unwrap() == Fault::NamesALostCommit;
    Json(json!({"sha": if is_old { "def456" } else { "abc123" }}))
}

async fn tree(State(state): State<Arc<HubState>>) -> Json<Vec<Value>> {
    let entry = |(path, bytes): (&String, &Vec<u8>)| {
        let blob =
            sha1::Sha1::new_with_prefix(format!("blob {}\0", bytes.len())).chain_update(bytes);
        let lfs =
            is_weights(path).then(|| json!({"oid": hex::encode(sha2::Sha256::digest(bytes))}));
        json!({"type": "file", "path": path, "size": bytes.len(), "oid": hex::encode(blob.finalize()), "lfs": lfs})
    };
    Json(state.files.iter().map(entry).collect())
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
            Fault::None | Fault::NamesALostCommit => {}
            Fault::FlipsAByte => bytes[1000] ^= 1,
            Fault::StallsHalfway => {
                bytes.truncate(bytes.len() / 2);
                let half = stream::once(Ok::<_, std::io::Error>(Bytes::from(bytes)));
                return (status, Body::from_stream(half.chain(stream::pending())));
            }
        }
    }
    (status, bytes.into())
}
