//! What every download shares: certificates, proxies and patience.

use std::io::Read;
use std::time::Duration;

use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;
use ureq::{Agent, Proxy, ProxyProtocol};
use url::Url;

const PATIENCE: Duration = Duration::from_secs(120);

/// The body at any HTTP address. A redirect can't lead from HTTPS to HTTP.
pub fn download(address: &str) -> Result<impl Read + use<>, String> {
    let url = Url::parse(address).map_err(|why| why.to_string())?;
    let agent = Agent::from(client(&url)?.https_only(url.scheme() == "https").build());
    let response = agent.get(url.as_str()).call().map_err(|why| why.to_string())?;
    Ok(response.into_body().into_reader())
}

pub(crate) fn client(url: &Url) -> Result<ConfigBuilder<AgentScope>, String> {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    Ok(Agent::config_builder()
        .tls_config(tls.build())
        .proxy(proxy(url.scheme())?)
        .user_agent(concat!("logitbox/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(PATIENCE))
        .timeout_per_read(Some(PATIENCE)))
}

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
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
