//! Fetching one pin. It is first recorded as wanted, so that it goes on after an interruption.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use warchain_common::text::{self, counted};
use warchain_common::{Code, Error, ErrorKind, Result};
use warchain_formats::archive::{Capture, Commit, Crawl, require_right_links};
use warchain_formats::keys::PublicKey;
use warchain_repository::handle::completeness::count_captures;
use warchain_repository::handle::held_copies::allowance_for;
use warchain_repository::handle::indexing::index_roots;
use warchain_repository::handle::kept::{all_crawls, crawls_in_pin};
use warchain_repository::handle::rule_scope::is_under_rules;
use warchain_repository::handle::{Repository, RootKind, WriteRepository};
use warchain_repository::integrity::gc::merge_small_packs;
use warchain_store::dag::cbor::{self, TypedNode as _};
use warchain_store::{Cid, Codec, Store};

use super::active::PinGuard;
use super::requests::settle_requests;
use crate::access::enforce::enforce_erasures;
use crate::error::NodeError;
use crate::transfer::archive::copy_archive;
use crate::transfer::copier::{Copier, Online, Transfer};
use crate::transfer::need::{copy_capture_receipts, copy_receipts};
use crate::transfer::originals::copy_originals;

/// What a pin did. All of it is durable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Pinned {
    /// What is pinned.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub root: Cid,
    /// The name that is followed, if one was given.
    pub name: Option<String>,
    /// How many captures are under it.
    pub captures: u64,
    /// The chains that commit its crawls. None is trusted until it is named to `verify`.
    #[serde(with = "text::list")]
    #[schema(value_type = Vec<text::CidSchema>)]
    pub chains: Vec<Cid>,
    /// How many institutions are to keep it, if that was asked for.
    pub copies: Option<u8>,
    /// The institutions that are chosen to keep it, this one first.
    #[serde(rename = "keepers")]
    pub holders: Vec<PublicKey>,
    /// What came from peers.
    #[serde(flatten)]
    pub transfer: Transfer,
}

/// What is pinned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum PinKind {
    /// A crawl.
    Crawl,
    /// A version of a collection.
    Collection,
    /// One capture.
    Capture,
    /// A file, a directory, or any other DAG.
    Plain,
}

impl PinKind {
    pub(crate) fn of(store: &Store, cid: &Cid) -> Result<Self> {
        Ok(match cbor::type_of(&store.get(cid)?).as_deref() {
            Some(Crawl::TYPE) => Self::Crawl,
            Some(Commit::TYPE) => Self::Collection,
            Some(Capture::TYPE) => Self::Capture,
            _ => Self::Plain,
        })
    }
}

/// Fetches and pins `root`, which `want` records as wanted. With `only_new`, the crawls of a
/// collection that are already kept are not read again.
pub(crate) fn pin_root(
    online: &Online,
    root: &Cid,
    only_new: bool,
    want: impl FnOnce(&WriteRepository) -> Result<()>,
) -> Result<Pinned> {
    let (roots, name) = (online.repository.roots(), root.to_string());
    let _pinning =
        online.context().server.as_deref().map(|server| PinGuard::start(server, root, online)).transpose()?;
    want(&online.writing()?)?;
    let require_wanted = || match roots.get(RootKind::Wanted, &name)? {
        Some(_) => Ok(()),
        None => Err(NodeError::PinRefused.because(format!("the pin of {root} was removed meanwhile"))),
    };
    require_wanted()?;
    let is_repairing = !only_new && roots.get(RootKind::Pins, &name)?.is_some();
    let held = HashSet::from_iter(if is_repairing { Vec::new() } else { all_crawls(&online.repository)? });
    let copied = online.copy_while_wanted(root, &require_wanted, |copier| {
        download_pin(copier, root, &held, &require_wanted)
    });
    if copied.as_ref().map_or_else(Error::is_permanent, |_| true) {
        online.writing()?.roots().remove(RootKind::Wanted, &name)?;
    }
    let ((), transfer) = copied.map_err(|error| match error.kind() {
        Some(ErrorKind::NotFound) if online.context().server.is_some() => {
            error.reworded(|cause| format!("{cause}; `serve` keeps trying until `pin rm`"))
        }
        Some(ErrorKind::NotFound) => error.reworded(|cause| {
            format!("{cause}; what has come is kept, and `pin add` or `serve` goes on from there")
        }),
        _ => error,
    })?;
    merge_small_packs(&online.repository, online.observer());
    describe_pin(&online.repository, root, transfer)
}

pub(crate) fn describe_pin(repository: &Repository, root: &Cid, transfer: Transfer) -> Result<Pinned> {
    let (store, crawls) = (&repository.store, crawls_in_pin(&repository.store, root)?);
    let captures = u64::from(PinKind::of(store, root)? == PinKind::Capture);
    let mut pinned = Pinned {
        root: *root,
        name: None,
        captures,
        chains: Vec::new(),
        copies: None,
        holders: Vec::new(),
        transfer,
    };
    let mut unproven = Vec::<&Cid>::new();
    for crawl in &crawls {
        pinned.captures += Crawl::read(store, crawl)?.captures.count;
        let batches = repository.ledger().batches_of(crawl)?;
        unproven.extend(batches.is_empty().then_some(crawl));
        pinned.chains.extend(batches.iter().map(|batch| batch.chain));
    }
    pinned.transfer.warnings.extend(unproven.first().map(|first| {
        let crawls = counted(unproven.len() as u64, "crawl");
        format!("no peer gave the commit of {crawls}, such as {first}; `serve` keeps asking, or pin it again")
    }));
    pinned.chains.sort();
    pinned.chains.dedup();
    Ok(pinned)
}

fn download_pin(
    copier: &mut Copier,
    root: &Cid,
    held: &HashSet<Cid>,
    require_wanted: &dyn Fn() -> Result<()>,
) -> Result<()> {
    let (repository, observer) = (&copier.online.repository, copier.online.observer());
    copier.hint_at_crawls_of(root)?;
    // An earlier try may have stopped at blocks that were erased.
    if Codec::of(root) == Some(Codec::DagCbor)
        && repository.store.has(root)?
        && !repository.roots().has(RootKind::Pins, root)?
    {
        copier.ask_for_terms(root)?;
    }
    copier.sink.hidden_under =
        is_under_rules(repository, root).then_some((&repository.access.temporary, *root));
    allowance_for(repository, root)?.into_iter().for_each(|bytes| copier.session.limit_to(bytes));
    copy_archive(copier, root, held)?;
    require_right_links(&repository.store, root)?;
    let crawls = crawls_in_pin(&repository.store, root)?;
    let (old, new): (Vec<Cid>, Vec<Cid>) =
        crawls.iter().partition(|crawl| held.contains(crawl) && *crawl != root);
    count_captures(&repository.store, &new)?;
    {
        let writable = copier.online.writing()?;
        require_wanted()?;
        let kept = all_crawls(&writable)?;
        if let Some(gone) = old.iter().find(|crawl| kept.binary_search(crawl).is_err()) {
            return Err(NodeError::NotHere
                .because(format!("{gone} was unpinned meanwhile; pin {root} again to fetch it")));
        }
        writable.roots().set(RootKind::Pins, &root.to_string(), root)?;
        enforce_erasures(copier.online.context(), &writable)?;
        index_roots(&writable, observer)?;
        settle_requests(copier.online.context(), &writable, root)?;
        repository.access.temporary.arriving.write().remove(root);
        copier.sink.hidden_under = None;
    }
    let mut unproven = new.clone();
    for crawl in old {
        unproven.extend((!repository.ledger().has_batch_of(&crawl)?).then_some(crawl));
    }
    copy_receipts(copier, &unproven)?;
    if PinKind::of(&repository.store, root)? == PinKind::Capture {
        copy_capture_receipts(copier, root)?;
        copy_originals(copier, root)?;
    }
    unproven.iter().try_for_each(|crawl| copy_originals(copier, crawl))?;
    copier.online.network.require_running()
}
