//! The variables and files from which `huggingface_hub` takes its settings.

use std::path::PathBuf;

use url::Url;

use super::Hub;
use crate::web::{client, variable};

pub(super) const PUBLIC_HUB: &str = "https://huggingface.co";

impl Hub {
    pub fn from_env() -> Result<Self, String> {
        if is_on("HF_HUB_OFFLINE") {
            return Err("it isn't stored yet, and HF_HUB_OFFLINE is set".into());
        }
        let endpoint = Url::parse(&variable("HF_ENDPOINT").unwrap_or(PUBLIC_HUB.into())).ok();
        let endpoint = endpoint.filter(|url| ["http", "https"].contains(&url.scheme()));
        let endpoint = endpoint.ok_or("HF_ENDPOINT is not an HTTP address")?;
        let config = client(&endpoint)?.http_status_as_error(false).max_redirects(0);
        Ok(Self { endpoint, token: token(), agent: config.build().into() })
    }
}

fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
}

fn token() -> Option<String> {
    let saved = || std::fs::read_to_string(token_file()?).ok();
    let token = variable("HF_TOKEN").or(variable("HUGGING_FACE_HUB_TOKEN")).or_else(saved)?;
    let token = token.trim_start_matches('\u{feff}').trim();
    (!token.is_empty() && !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")).then(|| token.to_owned())
}

/// Where `hf auth login` saves one.
fn token_file() -> Option<PathBuf> {
    let path = |name| {
        let path = PathBuf::from(variable(name)?);
        let in_home = path.strip_prefix("~").ok().zip(std::env::home_dir());
        Some(in_home.map(|(rest, home)| home.join(rest)).unwrap_or(path))
    };
    let cache = || path("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let home = || path("HF_HOME").or_else(|| Some(cache()?.join("huggingface")));
    path("HF_TOKEN_PATH").or_else(|| Some(home()?.join("token")))
}
