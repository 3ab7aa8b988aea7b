//! A client for the three requests that fetching a model from the Hugging Face hub takes. It
//! behaves as `huggingface_hub` does.

mod download;
mod environment;
mod listing;
mod request;

use serde::de::DeserializeOwned;
use url::Url;

pub(crate) use listing::Weights;
use listing::{RemoteFile, RepositoryFiles};

use crate::{Error, HubId};

/// Of a listing. At 1,000 files to a page, no model has more.
const MAX_PAGES: usize = 100;

pub(crate) struct Hub {
    endpoint: Url,
    token: Option<String>,
    agent: ureq::Agent,
}

impl Hub {
    /// The files of the commit that the id names, or else of the newest.
    pub fn list(&self, id: &HubId) -> Result<RepositoryFiles, Error> {
        #[derive(serde::Deserialize)]
        struct Model {
            sha: String,
        }
        let url = |rest: &[&str]| {
            let repository = id.repository.split('/');
            self.url(["api", "models"].into_iter().chain(repository).chain(rest.iter().copied()))
        };
        let list_at = |revision: &str| {
            let mut first = url(&["tree", revision]);
            first.set_query(Some("recursive=true"));
            Ok::<_, String>(RepositoryFiles::new(&id.repository, revision, self.get_pages(first)?))
        };
        let list = || {
            let about = id.revision.as_deref().map_or(url(&[]), |name| url(&["revision", name]));
            let (Model { sha }, _) = self.get_json(about)?;
            // It becomes the name of a folder.
            if sha.is_empty() || !sha.chars().all(|c| c.is_ascii_hexdigit()) {
                return Err(format!("the hub gave {sha:?} as the revision"));
            }
            // A caching mirror can name a commit that it can't list. If the branch then moves
            // during the download, the files' hashes show it.
            let named = id.revision.as_deref().unwrap_or("main");
            list_at(&sha).or_else(|reason| list_at(named).map_err(|_| reason))
        };
        list().map_err(|reason| Error::hub(&id.to_string(), reason))
    }

    fn url<'a>(&self, segments: impl IntoIterator<Item = &'a str>) -> Url {
        let mut url = self.endpoint.clone();
        url.path_segments_mut().expect("the endpoint is HTTP").pop_if_empty().extend(segments);
        url
    }

    fn get_pages(&self, mut url: Url) -> Result<Vec<RemoteFile>, String> {
        let mut files = Vec::new();
        for _ in 0..MAX_PAGES {
            let (page, next): (Vec<_>, _) = self.get_json(url)?;
            files.extend(page);
            match next {
                Some(next) => url = next,
                None => return Ok(files),
            }
        }
        Err(format!("its listing has more than {MAX_PAGES} pages"))
    }

    /// Also gives the next page, if there is one.
    fn get_json<T: DeserializeOwned>(&self, url: Url) -> Result<(T, Option<Url>), String> {
        let mut response = self.get(&url, 0).map_err(|failure| failure.reason)?;
        let unreadable = |why: String| format!("the hub's reply is unreadable: {why}");
        let next = request::next_page(&response).map(|link| url.join(link)).transpose();
        let next = next.map_err(|error| unreadable(error.to_string()))?;
        let parsed = response.body_mut().read_json();
        Ok((parsed.map_err(|error| unreadable(error.to_string()))?, next))
    }
}
