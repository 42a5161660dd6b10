//! How a watched page is doing.

use url::Url;
use warchain_common::{Result, Time};

use super::state::CrawlHandle;
use crate::link::{UrlKey, host_of};

const MAX_FOLLOWED_REDIRECTS: usize = 20;

/// What a running watch knows of one page.
#[derive(Default)]
pub struct PageState {
    /// When it was last fetched with success, and stored.
    pub last_success: Option<Time>,
    /// Why it cannot be fetched now.
    pub failure: Option<String>,
    /// The other addresses under which it is captured, after redirects or with a session id.
    pub leads_to: Vec<String>,
}

/// `None` until the page has been tried. A page that redirects does as well as the page that it leads to.
pub fn state_of_page(crawl: &CrawlHandle, url: &Url) -> Result<Option<PageState>> {
    let (state, mut url, mut found) = (crawl.state.lock(), url.clone(), None::<PageState>);
    for _ in 0..MAX_FOLLOWED_REDIRECTS {
        let Some(entry) = state.frontier.entry(&UrlKey::of(&url))? else { return Ok(found) };
        // While a host is down, most of its pages are not even tried.
        let host = state.hosts.all.get(host_of(&url)).filter(|host| host.failures > 0);
        let (visit, of_host) = (entry.last_visit, host.and_then(|host| host.last_failure.clone()));
        if visit.is_none() && of_host.is_none() {
            return Ok(None);
        }
        let page = found.get_or_insert_default();
        page.last_success = entry.last_success;
        page.failure = visit.as_ref().and_then(|visit| visit.failure.clone()).or(of_host);
        page.leads_to.extend(entry.session_urls.into_iter().flatten());
        match visit.and_then(|visit| Url::parse(&visit.location?).ok()).filter(|_| page.failure.is_none()) {
            Some(next) => url = next,
            None => return Ok(found),
        }
        page.leads_to.push(url.to_string());
    }
    Ok(Some(PageState { failure: Some("its redirects form a loop".into()), ..PageState::default() }))
}
