//! Telling whether the target of a rule or an erasure is a collection, a CID or a URL.

use std::net::Ipv4Addr;

use warchain_common::text::excerpt;
use warchain_common::{Error, Result};
use warchain_network::ipns::Name;
use warchain_replay::whole_url;
use warchain_repository::access::{Action, Prefix};
use warchain_store::index::Order;
use warchain_store::{self, Cid, Roots};

use crate::repository::Repository;

/// Marks a target as a collection's name, which may also be a host's name.
const COLLECTION_MARK: &str = "collection:";
const RESERVED_DOMAINS: [&str; 6] = ["example", "internal", "invalid", "local", "localhost", "test"];

pub(crate) enum Target<'a> {
    Collection(&'a str),
    Cid(Cid),
    Url,
}

impl Repository {
    /// Reads the target of `action`. Text that can be read in two ways is refused.
    pub fn read_target<'a>(&self, text: &'a str, action: Action) -> Result<Target<'a>> {
        if let Some(name) = text.strip_prefix(COLLECTION_MARK) {
            Roots::check_name(name)?;
            return Ok(Target::Collection(name));
        }
        self.refuse_ambiguous_target(text, action)?;
        if self.knows_collection(text)? {
            return Ok(Target::Collection(text));
        }
        if let Some((Name::Key(_), _)) = Name::parse(text).filter(|_| !text.contains("://")) {
            return Err(Error::Refused(format!(
                "{} is an IPNS name; give the collection or the CID that it points at",
                excerpt(text)
            )));
        }
        if let Ok(cid) = warchain_store::parse_cid(text) {
            return Ok(Target::Cid(cid));
        }
        let is_name = Roots::check_name(text).is_ok();
        match (action, text.contains(['.', '/', ':'])) {
            (Action::Close, _) | (Action::Embargo, false) if is_name => Ok(Target::Collection(text)),
            (Action::Close, _) | (_, true) => Ok(Target::Url),
            (_, false) => Err(Error::Refused(format!(
                "{:?} is not a URL, a CID or a collection here; write {COLLECTION_MARK}NAME for a collection that has no crawl yet",
                excerpt(text)
            ))),
        }
    }

    /// The name and latest version of the collection that a person means by `text`, if any. It is
    /// refused if it is also a name that is followed here.
    pub fn collection_meant_by<'a>(&self, text: &'a str) -> Result<Option<(&'a str, Cid)>> {
        if let Some(name) = text.strip_prefix(COLLECTION_MARK) {
            let unknown = || Error::Refused(format!("{name:?} is not the name of a collection here"));
            return Ok(Some((name, self.collection(name)?.ok_or_else(unknown)?)));
        }
        let Some(head) = self.collection(text)? else { return Ok(None) };
        match Name::parse(text) {
            Some((name, _)) if self.follow_of(&name.to_string())?.is_some() => {
                Err(ambiguous(text, "followed name", &format!("/ipns/{text}")))
            }
            _ => Ok(Some((text, head))),
        }
    }

    /// Fails if `text` may name a collection, and also a site.
    pub fn refuse_ambiguous_target(&self, text: &str, action: Action) -> Result<()> {
        if Roots::check_name(text).is_err() {
            return Ok(());
        }
        let is_collection = self.knows_collection(text)?;
        // Only collections and crawls can be closed.
        let site = whole_url(text).ok().filter(|_| action != Action::Close);
        let is_archived = site.as_ref().map_or(Ok(false), |url| self.has_captures_under(url))?;
        let is_domain = site.is_some() && text.contains('.');
        let is_site_too = match is_collection {
            true => is_domain || is_archived,
            // An embargo may come before a collection's first put, or before a site's first capture.
            false if action == Action::Embargo => is_domain != is_archived,
            false => is_domain && !is_archived && !is_usual_host(text),
        };
        if is_site_too { Err(ambiguous(text, "site", &format!("https://{text}/"))) } else { Ok(()) }
    }

    /// A rule can name a collection before its first put, and after it was dropped.
    fn knows_collection(&self, name: &str) -> Result<bool> {
        let is_ruled = self.access.book().rules().iter().any(|rule| rule.is_for_own_collection(name));
        Ok(is_ruled || self.collection(name)?.is_some())
    }

    fn has_captures_under(&self, url: &str) -> Result<bool> {
        let rows = Prefix::new(url, false).range();
        Ok(self.catalog().rows(rows, Order::Ascending, None)?.next().transpose()?.is_some())
    }
}

/// Whether `text` is an IP address, or ends in a top-level domain that exists or is reserved.
fn is_usual_host(text: &str) -> bool {
    let host = text.trim_end_matches('.').to_lowercase();
    let is_usual = |suffix: psl::Suffix| {
        suffix.is_known() || RESERVED_DOMAINS.iter().any(|it| it.as_bytes() == suffix.as_bytes())
    };
    host.parse::<Ipv4Addr>().is_ok() || psl::suffix(host.as_bytes()).is_some_and(is_usual)
}

fn ambiguous(text: &str, other: &str, spelling: &str) -> Error {
    Error::Refused(format!(
        "{text} can mean a collection or a {other}; write {COLLECTION_MARK}{text} for the collection, or {spelling} for the {other}"
    ))
}
