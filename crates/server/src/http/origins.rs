//! Which web pages may use the server. A browser lets any page send a request to loopback, and a
//! page whose own name points here can read the answer too.

use std::net::IpAddr;

use anyhow::{Result, ensure};
use axum::Extension;
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::Response;
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, Any, CorsLayer};

use crate::config;
use crate::error::{ApiError, Code, quoted};
use crate::service::{Caller, Rules};

/// Refuses an entry that could never match.
pub fn check_lists(config: &config::Server) -> Result<()> {
    for origin in config.origins.iter().filter(|origin| *origin != "*") {
        let host = origin.split_once("://").and_then(|(_, host)| host_name(host));
        ensure!(host.is_some(), "origins: {origin:?} is not like \"https://example.com:8443\"");
    }
    for host in config.hosts.iter().filter(|host| *host != "*") {
        let is_bare = host_name(host).is_some_and(|name| name.eq_ignore_ascii_case(host));
        ensure!(is_bare, "hosts: {host:?} is not a name like \"example.com\", without a port");
    }
    Ok(())
}

/// It goes inside `check`, which has refused every other origin.
pub fn cors() -> CorsLayer {
    CorsLayer::new()
        .allow_origin(AllowOrigin::mirror_request())
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers(Any)
}

pub async fn check(
    Extension(caller): Extension<Caller>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    admit(&caller.rules, request.headers())?;
    Ok(next.run(request).await)
}

fn admit(rules: &Rules, headers: &HeaderMap) -> Result<(), ApiError> {
    let header = |name| Some(String::from_utf8_lossy(headers.get(name)?.as_bytes()).into_owned());
    let host = header(HOST);
    // Keys make any name safe.
    if let Some(host) =
        host.as_deref().filter(|host| rules.keys.is_empty() && !is_ours(rules, host))
    {
        return Err(refuse("host name", &host_name(host).unwrap_or(host.into()), "hosts"));
    }
    let is_own = |origin: &str| {
        origin.split_once("://").is_some_and(|(_, own)| Some(own) == host.as_deref())
    };
    match header(ORIGIN) {
        Some(origin) if !is_own(&origin) && !lists(&rules.origins, &origin) => {
            Err(refuse("origin", &origin, "origins"))
        }
        None if is_embedded(headers) && !lists(&rules.origins, "*") => Err(ApiError::new(
            Code::OriginNotAllowed,
            "a page on another origin may link here, but not embed a route",
        )),
        _ => Ok(()),
    }
}

/// An image, a script or a frame of another origin's page. Its request has no `Origin`.
fn is_embedded(headers: &HeaderMap) -> bool {
    let is = |name, value| headers.get(name).is_some_and(|given| given == value);
    (is("sec-fetch-site", "cross-site") || is("sec-fetch-site", "same-site"))
        && !is("sec-fetch-dest", "document")
}

/// No stranger can point an address, or one of these names, somewhere else.
fn is_ours(rules: &Rules, host: &str) -> bool {
    host_name(host).is_some_and(|name| {
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || name == "localhost"
            || name.ends_with(".localhost")
            || lists(&rules.hosts, &name)
    })
}

fn host_name(authority: &str) -> Option<String> {
    let name = authority.parse::<Authority>().ok()?.host().to_ascii_lowercase();
    (!name.contains('*')).then_some(name)
}

fn lists(list: &[String], wanted: &str) -> bool {
    list.iter().any(|entry| entry == "*" || entry.eq_ignore_ascii_case(wanted))
}

fn refuse(kind: &str, value: &str, key: &str) -> ApiError {
    let remedy = format!("the operator can add it to `{key}` under [server]");
    ApiError::new(
        Code::OriginNotAllowed,
        format!("the {kind} {} is not allowed; {remedy}", quoted(value)),
    )
}
