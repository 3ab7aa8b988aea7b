//! One request to the hub, with its redirects and its retries.

use std::time::Duration;

use url::Url;

use super::Hub;
use super::environment::PUBLIC_HUB;

type Response = ureq::http::Response<ureq::Body>;

const RETRIED_STATUSES: [u16; 6] = [408, 429, 500, 502, 503, 504];

/// Seconds before each retry, unless the hub says how long to wait.
const BACKOFF: [u64; 5] = [1, 2, 4, 8, 8];

/// Seconds. The hub counts requests over five minutes.
const LONGEST_WAIT: u64 = 600;

const MAX_REDIRECTS: usize = 20;

pub(super) struct Failure {
    pub reason: String,
    /// As opposed to an answer, which would be the same the next time.
    pub is_broken_connection: bool,
}

impl Failure {
    pub fn lasting(reason: impl ToString) -> Self {
        Self { reason: reason.to_string(), is_broken_connection: false }
    }

    pub fn broken(reason: impl ToString) -> Self {
        Self { reason: reason.to_string(), is_broken_connection: true }
    }
}

impl Hub {
    pub(super) fn get(&self, url: &Url, offset: u64) -> Result<Response, Failure> {
        let mut backoff = BACKOFF.into_iter();
        loop {
            let response = self.follow(url.clone(), offset)?;
            let status = response.status().as_u16();
            let usual = backoff.next().filter(|_| RETRIED_STATUSES.contains(&status));
            let advice = match (status, usual.map(|usual| asked_wait(&response).unwrap_or(usual))) {
                (200..300, _) => return Ok(response),
                (_, Some(seconds @ ..=LONGEST_WAIT)) => {
                    tracing::warn!("the hub answered {status}; trying again in {seconds} s");
                    std::thread::sleep(Duration::from_secs(seconds));
                    continue;
                }
                (_, Some(seconds)) => format!(", and asks for a pause of {seconds} s"),
                (401 | 403 | 404, _) => {
                    ". Check the name and any revision; a private or gated model needs HF_TOKEN or `hf auth login`"
                        .into()
                }
                _ => String::new(),
            };
            return Err(Failure::lasting(format!("the hub answered {status}{advice}")));
        }
    }

    /// A renamed repository redirects within the hub, and needs the token there. A file's storage
    /// must not get it.
    fn follow(&self, mut url: Url, offset: u64) -> Result<Response, Failure> {
        for _ in 0..=MAX_REDIRECTS {
            let origin = url.origin().ascii_serialization();
            let is_hub = url.origin() == self.endpoint.origin() || origin == PUBLIC_HUB;
            let mut request = self.agent.get(url.as_str());
            if let Some(token) = self.token.as_ref().filter(|_| is_hub) {
                request = request.header("authorization", format!("Bearer {token}"));
            }
            if offset > 0 {
                request = request.header("range", format!("bytes={offset}-"));
            }
            let response = request.call();
            let response = response.map_err(|why| Failure::broken(format!("{origin}: {why}")))?;
            match header(&response, "location").filter(|_| response.status().is_redirection()) {
                Some(location) => url = url.join(location).map_err(Failure::lasting)?,
                None => return Ok(response),
            }
        }
        Err(Failure::lasting("the hub redirects in a circle"))
    }
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// From `RateLimit: "api";r=0;t=55` or `Retry-After: 55`, with a second more for their rounding.
fn asked_wait(response: &Response) -> Option<u64> {
    let limit = header(response, "ratelimit").unwrap_or_default().replace(' ', "");
    let part = |name| limit.split([';', ',']).find_map(|part| part.strip_prefix(name));
    let seconds = part("t=").filter(|_| part("r=") == Some("0"));
    let seconds: u64 = seconds.or(header(response, "retry-after"))?.trim().parse().ok()?;
    Some(seconds.saturating_add(1))
}

/// From `Link: <URL>; rel="next"`.
pub(super) fn next_page(response: &Response) -> Option<&str> {
    let links = header(response, "link")?.split('<').filter_map(|link| link.split_once('>'));
    let is_next = |about: &str| about.replace(['"', ' '], "").contains("rel=next");
    links.filter(|(_, about)| is_next(about)).map(|(url, _)| url).next()
}
