//! The variables and files from which `huggingface_hub` takes its settings.

use std::path::PathBuf;
use std::time::Duration;

use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Proxy, ProxyProtocol};
use url::Url;

use super::Hub;

pub(super) const PUBLIC_HUB: &str = "https://huggingface.co";

const PATIENCE: Duration = Duration::from_secs(120);

impl Hub {
    pub fn from_env() -> Result<Self, String> {
        if is_on("HF_HUB_OFFLINE") {
            return Err("it isn't stored yet, and HF_HUB_OFFLINE is set".into());
        }
        let endpoint = Url::parse(&variable("HF_ENDPOINT").unwrap_or(PUBLIC_HUB.into())).ok();
        let endpoint = endpoint.filter(|url| ["http", "https"].contains(&url.scheme()));
        let endpoint = endpoint.ok_or("HF_ENDPOINT is not an HTTP address")?;
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .proxy(proxy(endpoint.scheme())?)
            .user_agent(concat!("logitbox/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(PATIENCE))
            .timeout_per_read(Some(PATIENCE));
        Ok(Self { endpoint, token: token(), agent: config.build().into() })
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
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

/// ureq's own choice puts `ALL_PROXY` first, skips an address that it can't read, and looks names
/// up itself, which is often what the proxy is there to avoid.
fn proxy(scheme: &str) -> Result<Option<Proxy>, String> {
    let either_case = |name: &str| variable(name).or_else(|| variable(&name.to_uppercase()));
    let names = [&format!("{scheme}_proxy"), "all_proxy"];
    let Some((name, address)) = names.iter().find_map(|name| Some((name, either_case(name)?)))
    else {
        return Ok(None);
    };
    let read = || {
        let given = Proxy::new(&address)?;
        let mut proxy = Proxy::builder(given.protocol()).host(given.host()).port(given.port());
        proxy = proxy.resolve_target(given.protocol() == ProxyProtocol::Socks4);
        proxy = given.username().into_iter().fold(proxy, |proxy, name| proxy.username(name));
        proxy = given.password().into_iter().fold(proxy, |proxy, word| proxy.password(word));
        let exempt = either_case("no_proxy").unwrap_or_default();
        exempt.split(',').fold(proxy, |proxy, host| proxy.no_proxy(host.trim())).build()
    };
    // Without the address, which can hold a password.
    read().map(Some).map_err(|_| format!("{} is not a proxy's address", name.to_uppercase()))
}
