//! A client for the three requests that fetching a model from the Hugging Face hub takes.

mod download;
mod listing;

use std::time::Duration;

use serde::de::DeserializeOwned;
use ureq::tls::{RootCerts, TlsConfig};

pub(crate) use listing::Weights;
use listing::{RemoteFile, RepositoryFiles};

use crate::Error;

const PATIENCE: Duration = Duration::from_secs(120);

pub struct Hub {
    endpoint: String,
    token: Option<String>,
    offline: bool,
    agent: ureq::Agent,
}

impl Hub {
    pub fn new(endpoint: &str, token: Option<String>) -> Self {
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("logitbox/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(PATIENCE))
            .timeout_per_read(Some(PATIENCE));
        Self {
            endpoint: endpoint.trim_end_matches('/').to_owned(),
            token,
            offline: false,
            agent: config.build().into(),
        }
    }

    /// Follows `HF_ENDPOINT`, `HF_TOKEN` and `HF_HUB_OFFLINE`.
    pub fn from_env() -> Self {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let endpoint = variable("HF_ENDPOINT");
        let endpoint = endpoint.as_deref().unwrap_or("https://huggingface.co");
        let offline = variable("HF_HUB_OFFLINE").unwrap_or_default();
        Self {
            offline: ["1", "on", "yes", "true"].contains(&offline.to_lowercase().as_str()),
            ..Self::new(endpoint, variable("HF_TOKEN"))
        }
    }

    /// The files of the repository's newest commit.
    pub(crate) fn list(&self, repository: &str) -> Result<RepositoryFiles, Error> {
        #[derive(serde::Deserialize)]
        struct Model {
            sha: String,
        }
        let list = || {
            let Model { sha } = self.get_json(&format!("api/models/{repository}"))?;
            // It becomes the name of a folder.
            if sha.is_empty() || !sha.chars().all(|c| c.is_ascii_hexdigit()) {
                return Err(format!("the hub gave {sha:?} as the revision"));
            }
            let list_at = |revision: &str| {
                let tree = format!("api/models/{repository}/tree/{revision}?recursive=true");
                let files: Vec<RemoteFile> = self.get_json(&tree)?;
                Ok::<_, String>(RepositoryFiles::new(repository, revision.into(), files))
            };
            // A caching mirror can name a commit that it can't list. If the branch then moves
            // during the download, the files' hashes show it.
            list_at(&sha).or_else(|reason| list_at("main").map_err(|_| reason))
        };
        list().map_err(|reason| failure(repository, reason))
    }

    fn get_json<T: DeserializeOwned>(&self, path: &str) -> Result<T, String> {
        let mut response = self.get(&format!("{}/{path}", self.endpoint), 0)?;
        let parsed = response.body_mut().read_json();
        parsed.map_err(|error| format!("the hub's reply is unreadable: {error}"))
    }

    fn get(&self, url: &str, offset: u64) -> Result<ureq::http::Response<ureq::Body>, String> {
        if self.offline {
            return Err("it isn't stored yet, and HF_HUB_OFFLINE is set".into());
        }
        let mut request = self.agent.get(url);
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        if offset > 0 {
            request = request.header("range", format!("bytes={offset}-"));
        }
        request.call().map_err(|error| match error {
            ureq::Error::StatusCode(status @ (401 | 403 | 404)) => format!(
                "the hub answered {status}. Check the name; a private or gated model needs HF_TOKEN"
            ),
            other => format!("{}: {other}", self.endpoint),
        })
    }
}

fn failure(repository: &str, reason: impl Into<String>) -> Error {
    Error::Hub { repository: repository.to_owned(), reason: reason.into() }
}
