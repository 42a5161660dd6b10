//! The capture that a reader means by a URL and a time.

use axum::http::HeaderMap;
use warchain_common::{Result, Time};

use super::{Caveat, Memento, MementoQuery, choose};
use crate::{Address, View};

const MAX_REDIRECTS: usize = 20;

/// What replay would show, after the redirects whose targets are archived. `refusal_of` gives the rule against a URL.
/// A capture of a merely similar address is not taken.
pub fn page_at(
    view: &View,
    url: &str,
    time: Time,
    refusal_of: &dyn Fn(&str) -> Result<Option<warchain_store::Error>>,
) -> Result<Option<Memento>> {
    let (mut url, mut passed, headers) = (url.to_owned(), Vec::<Memento>::new(), HeaderMap::new());
    while passed.len() < MAX_REDIRECTS {
        view.refusal_of_url(&url, time, true)?.map_or(Ok(()), Err)?;
        let address = Address::new(time, &url);
        let query = MementoQuery {
            address: &address,
            time,
            method: "GET",
            body: &[],
            headers: &headers,
            referrer: None,
        };
        let found = choose(view, &query)?.filter(|it| !it.caveats.contains(&Caveat::Approximate));
        let Some(memento) =
            found.map(|it| it.memento).filter(|new| passed.iter().all(|it| it.row.cid != new.row.cid))
        else {
            refusal_of(&url)?.filter(|it| !it.is_hidden()).map_or(Ok(()), Err)?;
            break;
        };
        let location = memento.location().filter(|_| (300..400).contains(&memento.status));
        passed.push(memento);
        let Some(location) = location else { break };
        url = location;
    }
    Ok(passed.pop())
}
