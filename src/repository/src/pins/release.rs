//! Unpinning. A crawl is first marked as released, so that it is not mistaken for one whose pin was lost.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use warchain_common::text::{self, counted};
use warchain_common::{Code, Error, Observer, Result};
use warchain_formats::archive;
use warchain_store::Cid;

use super::follows::is_followed_to;
use super::originals::rescue_originals;
use crate::access::Viewer;
use crate::chain::state::may_commit;
use crate::handle::indexing::index_roots;
use crate::handle::kept::{crawls_in_pin, is_only_followed, mark_released, named_cids};
use crate::handle::rule_scope::mark_loose;
use crate::handle::{HasRoots, Repository, RootKind, StateError, WriteRepository};
use crate::rules::update::set_rules;

/// A crawl or file that `pin rm` has left, or a crawl of the captures that other crawls' revisits need.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct StillKept {
    /// Its root.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub cid: Cid,
    /// Whether `serve` gives it to anyone. Rules on single URLs or captures in it hold all the same.
    pub public: bool,
    /// The collections and other pins that include it, and have to go before it can.
    pub kept_by: Vec<String>,
}

/// Removes a pin that existed only for others, unless one of them still needs it.
pub fn release_if_unneeded(repository: &WriteRepository, pin: &Cid, observer: &dyn Observer) -> Result<()> {
    if is_only_followed(repository, pin)? && !is_followed_to(repository, pin)? {
        release_pins(repository, &[*pin], observer)?;
        repository.roots().remove(RootKind::Followed, &pin.to_string())?;
    }
    Ok(())
}

/// Removes pins, and returns the crawls that only they kept.
pub fn release_pins(
    repository: &WriteRepository,
    released: &[Cid],
    observer: &dyn Observer,
) -> Result<Vec<Cid>> {
    let (store, roots) = (&repository.store, repository.roots());
    mark_loose(repository, released)?;
    for pin in released {
        roots.remove(RootKind::Wanted, &pin.to_string())?;
        if repository.access.temporary.arriving.read().contains_key(pin) {
            // Rules reach what has come of an unfinished pin only once it is indexed.
            index_roots(repository, observer)?;
        }
        repository.access.temporary.arriving.write().remove(pin);
    }
    let released = BTreeSet::from_iter(released);
    let (going, others): (Vec<_>, Vec<_>) =
        named_cids(store, RootKind::Pins)?.into_iter().partition(|pin| released.contains(pin));
    if going.is_empty() {
        return Ok(Vec::new());
    }
    let (under, mut leaving) = (|pin| Error::if_available(crawls_in_pin(store, pin)), BTreeSet::new());
    for pin in &going {
        leaving.extend(under(pin)?.unwrap_or_else(|| vec![*pin]));
    }
    for other in &others {
        under(other)?.iter().flatten().for_each(|crawl| _ = leaving.remove(crawl));
    }
    let leaving = Vec::from_iter(leaving);
    let originals = roots.list(RootKind::Originals)?;
    rescue_originals(repository, &leaving, observer)?;
    keep_rules_on_originals(repository, &leaving, originals.into_iter().collect(), observer)?;
    mark_released(repository, leaving.iter().copied())?;
    going.iter().try_for_each(|pin| roots.remove(RootKind::Pins, &pin.to_string()))?;
    index_roots(repository, observer)?;
    Ok(leaving)
}

/// Captures that are kept for a revisit outlive their crawl, so they inherit the rules that withheld it.
fn keep_rules_on_originals(
    repository: &WriteRepository,
    leaving: &[Cid],
    before: BTreeMap<String, Cid>,
    observer: &dyn Observer,
) -> Result<()> {
    let mut rules = repository.access.rule_set().rules().to_vec();
    for (owner, crawl) in repository.roots().list(RootKind::Originals)? {
        let earlier = before.get(&owner);
        if earlier == Some(&crawl) {
            continue;
        }
        for rule in rules.iter_mut().filter(|rule| rule.withholds() && !rule.roots.contains(&crawl)) {
            if leaving.iter().chain(earlier).any(|root| rule.roots.contains(root)) {
                rule.roots.push(crawl);
            }
        }
    }
    set_rules(repository, rules, observer)
}

/// What is under `removed` and still kept, with a warning that says how to remove it. `rescued` has
/// the captures that stay for the revisits of each other crawl.
pub fn still_kept(
    repository: &Repository,
    removed: &[Cid],
    rescued: Vec<(String, Cid)>,
) -> Result<(Vec<StillKept>, Vec<String>)> {
    let (store, pins) = (&repository.store, named_cids(&repository.store, RootKind::Pins)?);
    let crawls = |root: &Cid| Error::if_available(crawls_in_pin(store, root)).map(Option::unwrap_or_default);
    let mut kept = BTreeMap::<Cid, Vec<String>>::new();
    for root in removed {
        let whole = pins.contains(root).then_some(*root);
        kept.extend(crawls(root)?.into_iter().chain(whole).map(|cid| (cid, Vec::new())));
    }
    rescued.into_iter().for_each(|(owner, captures)| kept.entry(captures).or_default().push(owner));
    if kept.is_empty() {
        return Ok(Default::default());
    }
    let by_cid = pins.iter().map(|pin| (pin.to_string(), *pin));
    for (name, root) in store.typed_roots().list(RootKind::Collections)?.into_iter().chain(by_cid) {
        for crawl in crawls(&root)?.into_iter().filter(|crawl| *crawl != root) {
            kept.entry(crawl).and_modify(|names| names.push(name.clone()));
        }
    }
    let (public, pins) = (repository.share().seen_by(Viewer::Stranger).store, BTreeSet::from_iter(pins));
    let mut left = Vec::new();
    for (cid, kept_by) in kept.into_iter().filter(|(cid, names)| pins.contains(cid) || !names.is_empty()) {
        left.push(StillKept { cid, public: !public.hides(&cid)?, kept_by });
    }
    let warning = (!left.is_empty()).then(|| {
        format!(
            "this leaves {} on the disk, {} of them public; to remove one, run `warchain pin rm` on what keeps it and on its own pin, then `warchain gc`; `warchain access block CID` withholds it",
            counted(left.len() as u64, "item"),
            left.iter().filter(|it| it.public).count()
        )
    });
    Ok((left, Vec::from_iter(warning)))
}

pub fn require_unneeded(repository: &Repository, cid: &Cid) -> Result<()> {
    let roots = repository.roots();
    if roots.has(RootKind::Pending, cid)? && may_commit(repository)? {
        return Err(StateError::StillNeeded.because(format!(
            "{cid} stays pinned while its commit is pending; `warchain chain sync` tries that again, and says what is in the way"
        )));
    }
    for (name, head) in roots.list(RootKind::Collections)? {
        if archive::crawls_under(&repository.store, &head)?.contains(cid) {
            return Err(StateError::StillNeeded.because(format!(
                "{cid} is part of the collection {name}; `warchain collection rm {name} {cid}` takes it out"
            )));
        }
    }
    Ok(())
}
