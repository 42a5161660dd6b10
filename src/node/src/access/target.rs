//! What the target of a rule or an erasure stands for: a collection, a CID or a URL.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use warchain_common::text::{self, excerpt};
use warchain_common::{Code, Error, Result, Time};
use warchain_formats::archive::{Capture, Commit, Crawl, File};
use warchain_network::ipns::IpnsName;
use warchain_replay::whole_url;
use warchain_repository::access::{Action, Rule, TargetKind, UrlPrefix};
use warchain_repository::handle::Repository;
use warchain_repository::handle::kept::{collection_head, crawls_in_pin};
use warchain_repository::handle::unpacked::unpacked_crawl;
use warchain_repository::rules::request::RuleRequest;
use warchain_repository::rules::scope::roots_of_collection;
use warchain_store::dag::cbor::{self, TypedNode as _};
use warchain_store::index::Order;
use warchain_store::{self, Cid};

use crate::error::NodeError;

const MAX_REASON_BYTES: usize = 1000;
/// Marks a target as a collection's name, which may also be a host's name.
pub(crate) const COLLECTION_MARK: &str = "collection:";
const RESERVED_DOMAINS: [&str; 6] = ["example", "internal", "invalid", "local", "localhost", "test"];

/// Reads a request's target, and refuses options that do not fit.
pub(crate) fn rule_for(
    repository: &Repository,
    RuleRequest { action, target, exact, until, reason, .. }: &RuleRequest,
) -> Result<Rule> {
    let refuse = |cause: String| Err(NodeError::InvalidRule.because(cause));
    let (target, now) = (target.trim(), Time::now());
    if reason.as_ref().is_some_and(|reason| reason.len() > MAX_REASON_BYTES) {
        return refuse(format!("a reason has at most {MAX_REASON_BYTES} bytes"));
    }
    match (*action == Action::Embargo, until) {
        (true, Some(until)) if *until <= now => {
            return refuse(format!("{until} is past, so the embargo would withhold nothing"));
        }
        (true, None) | (false, Some(_)) => {
            return refuse("an embargo, and no other rule, needs the date of its end".into());
        }
        _ => {}
    }
    let rule = |kind, target: String, roots| Rule {
        until: *until,
        reason: reason.clone(),
        roots,
        ..Rule::new(*action, target, kind)
    };
    let cid = match read_target(repository, target, *action)? {
        Target::Collection(name) => {
            return Ok(rule(TargetKind::Collection, name.into(), roots_of_collection(repository, name)?));
        }
        Target::Cid(cid) => Some(cid),
        Target::Url => None,
    };
    let block = cid.map(|cid| Error::if_available(repository.store.get(&cid))).transpose()?.flatten();
    let is_committed = cid.map_or(Ok(false), |cid| repository.ledger().has_batch_of(&cid))?;
    match (cid, block.as_ref().and_then(cbor::type_of).as_deref()) {
        (Some(cid), Some(Crawl::TYPE | Commit::TYPE)) => {
            let mut roots =
                BTreeSet::from_iter(crawls_in_pin(&repository.store, &cid)?.into_iter().chain([cid]));
            for root in roots.clone() {
                roots.extend(unpacked_crawl(&repository.store, &root)?);
            }
            Ok(rule(TargetKind::Root, cid.to_string(), roots.into_iter().collect()))
        }
        (Some(cid), None) if is_committed || (*action == Action::Close && block.is_some()) => {
            Ok(rule(TargetKind::Root, cid.to_string(), vec![cid]))
        }
        _ if *action == Action::Close => Err(NodeError::CannotBeClosed.because(format!(
            "{:?} is no collection or crawl, and only those can be closed",
            excerpt(target)
        ))),
        (Some(cid), kind) => {
            let is_ledger =
                block.as_ref().map_or(Ok(false), |block| repository.ledger().is_entries(block))?;
            match kind
                .filter(|kind| ![Capture::TYPE, File::TYPE].contains(kind))
                .or(is_ledger.then_some("batch's entries"))
            {
                Some(kind) => refuse(format!("{cid} is a {}, which holds no content", text::printable(kind))),
                None => Ok(rule(TargetKind::Cid, cid.to_string(), Vec::new())),
            }
        }
        (None, _) => {
            let url = match target.strip_prefix("*.") {
                Some(domain) if domain.trim_end_matches('/').contains('/') => {
                    return refuse("after *. comes a domain, with no path".into());
                }
                Some(domain) => whole_url(domain).map(|_| target.to_owned())?,
                None => whole_url(target.trim_end_matches('*'))?,
            };
            Ok(rule(if *exact { TargetKind::Url } else { TargetKind::Prefix }, url, Vec::new()))
        }
    }
}

pub(crate) enum Target<'a> {
    Collection(&'a str),
    Cid(Cid),
    Url,
}

/// Reads the target of `action`. Text that can be read in two ways is refused.
fn read_target<'a>(repository: &Repository, text: &'a str, action: Action) -> Result<Target<'a>> {
    if let Some(name) = text.strip_prefix(COLLECTION_MARK) {
        warchain_store::check_root_name(name)?;
        return Ok(Target::Collection(name));
    }
    refuse_ambiguous_target(repository, text, action)?;
    if knows_collection(repository, text)? {
        return Ok(Target::Collection(text));
    }
    if let Some((IpnsName::Key(_), _)) = IpnsName::parse(text).filter(|_| !text.contains("://")) {
        return Err(NodeError::InvalidRule.because(format!(
            "{} is an IPNS name; give the collection or the CID that it points at",
            excerpt(text)
        )));
    }
    if let Ok(cid) = warchain_store::parse_cid(text) {
        return Ok(Target::Cid(cid));
    }
    let is_name = warchain_store::check_root_name(text).is_ok();
    match (action, text.contains(['.', '/', ':'])) {
            (Action::Close, _) | (Action::Embargo, false) if is_name => Ok(Target::Collection(text)),
            (Action::Close, _) | (_, true) => Ok(Target::Url),
            (_, false) => Err(NodeError::InvalidRule.because(format!(
                "{:?} is not a URL, a CID or a collection here; write {COLLECTION_MARK}NAME for a collection that has no crawl yet",
                excerpt(text)
            ))),
        }
}

/// Fails if `text` may name a collection, and also a site.
pub(crate) fn refuse_ambiguous_target(repository: &Repository, text: &str, action: Action) -> Result<()> {
    if warchain_store::check_root_name(text).is_err() {
        return Ok(());
    }
    let is_collection = knows_collection(repository, text)?;
    // Only collections and crawls can be closed.
    let site = whole_url(text).ok().filter(|_| action != Action::Close);
    let is_archived = site.as_ref().map_or(Ok(false), |url| has_captures_under(repository, url))?;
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
fn knows_collection(repository: &Repository, name: &str) -> Result<bool> {
    let is_ruled = repository.access.rule_set().rules().iter().any(|rule| rule.is_for_own_collection(name));
    Ok(is_ruled || collection_head(repository, name)?.is_some())
}

fn has_captures_under(repository: &Repository, url: &str) -> Result<bool> {
    let rows = UrlPrefix::new(url, false).range();
    Ok(repository.catalog().rows(rows, Order::Ascending, None)?.next().transpose()?.is_some())
}

/// Whether `text` is an IP address, or ends in a top-level domain that exists or is reserved.
fn is_usual_host(text: &str) -> bool {
    let host = text.trim_end_matches('.').to_lowercase();
    let is_usual = |suffix: psl::Suffix| {
        suffix.is_known() || RESERVED_DOMAINS.iter().any(|it| it.as_bytes() == suffix.as_bytes())
    };
    host.parse::<Ipv4Addr>().is_ok() || psl::suffix(host.as_bytes()).is_some_and(is_usual)
}

pub(crate) fn ambiguous(text: &str, other: &str, spelling: &str) -> Error {
    NodeError::InvalidRule.because(format!(
        "{text} can mean a collection or a {other}; write {COLLECTION_MARK}{text} for the collection, or {spelling} for the {other}"
    ))
}
