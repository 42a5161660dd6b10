//! A crawl's languages by host, and the inputs that decided them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use warchain_common::{Error, Observer, Result};
use warchain_repository::catalog::url_index;
use warchain_store::index::Order;

use crate::choose::sample::{FOR_REPORT, sample_influences};
use crate::{Influence, Memento, View};

/// The languages of one host's pages, and what affects its content.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostBias {
    /// The host, without `www`.
    pub host: String,
    /// Its HTML pages with status 200, each capture counted.
    pub pages: u64,
    /// How many of those declare each language. `und` is for those that declare none.
    pub languages: BTreeMap<String, u64>,
    /// How many URLs were captured in several languages.
    pub multilingual_urls: u64,
    /// How many captures have their request recorded. Without any, nothing can be inferred.
    pub requests: u64,
    /// The cookies and headers that affect its content.
    pub influences: Vec<Influence>,
}

/// The totals of a report on bias.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bias {
    /// The pages of all hosts.
    pub pages: u64,
    /// How many of those declare each language.
    pub languages: BTreeMap<String, u64>,
    /// How many captures could not be read.
    pub unreadable: u64,
}

/// Calls `each` with the hosts that have pages, or inputs that affect them.
pub fn bias(
    view: &View,
    observer: &dyn Observer,
    mut each: impl FnMut(HostBias) -> Result<()>,
) -> Result<Bias> {
    let (mut sum, mut done, mut total) = (Bias::default(), 0, 0);
    view.catalog.for_each_shown_host(view.crawls.as_deref(), |_, host| {
        total += host.captures;
        Ok(())
    })?;
    view.catalog.for_each_shown_host(view.crawls.as_deref(), |key, _| {
        let mut host = count_languages(view, &key, &mut sum, &mut || {
            done += 1;
            observer.count("reading pages", done, total);
        })?;
        if host.requests > 0 {
            host.influences = sample_influences(view, &key, FOR_REPORT)?;
        }
        if host.pages > 0 || !host.influences.is_empty() { each(host) } else { Ok(()) }
    })?;
    Ok(sum)
}

fn count_languages(view: &View, key: &str, sum: &mut Bias, advance: &mut dyn FnMut()) -> Result<HostBias> {
    let mut host = HostBias { host: host_name(key), ..HostBias::default() };
    // The URL that is being read, and its one language so far.
    let mut open: Option<(String, Option<String>)> = None;
    for row in view.rows(url_index::under(key), Order::Ascending)? {
        let row = row?;
        advance();
        let mut read = || {
            let capture = view.capture_in(&row)?;
            host.requests += u64::from(capture.request.is_some());
            let is_page = |it: &Memento| it.status == 200 && it.media_type().is_some() && it.may_be_html();
            let page = view.memento(row.clone(), capture)?.filter(is_page);
            page.map(|it| view.declared_language(&it)).transpose()
        };
        let language = match Error::if_available(read())? {
            Some(Some(language)) => language,
            other => {
                sum.unreadable += u64::from(other.is_none());
                continue;
            }
        };
        for (pages, languages) in
            [(&mut host.pages, &mut host.languages), (&mut sum.pages, &mut sum.languages)]
        {
            *pages += 1;
            *languages.entry(language.clone().unwrap_or_else(|| "und".into())).or_default() += 1;
        }
        match &mut open {
            _ if language.is_none() => {}
            Some((url, only)) if *url == row.key => {
                host.multilingual_urls +=
                    u64::from(only.take_if(|it| Some(&*it) != language.as_ref()).is_some());
            }
            _ => open = Some((row.key, language)),
        }
    }
    Ok(host)
}

/// `example.org:8080` for `org,example:8080)`.
fn host_name(key: &str) -> String {
    let key = key.trim_end_matches(')');
    let (labels, port) = key.split_at(key.rfind(':').filter(|_| !key.ends_with(']')).unwrap_or(key.len()));
    Vec::from_iter(labels.rsplit(',')).join(".") + port
}
