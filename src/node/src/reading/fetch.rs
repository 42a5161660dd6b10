//! Fetching what a reader asks for and the repository lacks. It is not pinned, so gc removes it.

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Error, ErrorKind, Result, text};
use warchain_formats::archive::{Capture, Commit, Crawl};
use warchain_network::ipns::IpnsName;
use warchain_repository::handle::completeness::is_whole;
use warchain_repository::handle::kept::crawls_in_pin;
use warchain_repository::handle::{HasRoots, Repository, RootKind};
use warchain_repository::integrity::gc::merge_small_packs;
use warchain_store::Cid;
use warchain_store::dag::cbor::{self, TypedNode as _};
use warchain_store::dag::path;

use super::verify::commands::{prove_on, verify};
use super::verify::report::Verified;
use crate::context::{Context, define_operation};
use crate::names::local::{ipns_name, locate_local, resolve};
use crate::names::remote::locate_remote;
use crate::transfer::copier::{Transfer, go_online, has_peers};
use crate::transfer::need::{Need, copy_needed};

/// What a fetch did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fetched {
    /// What the name and its path led to.
    #[serde(with = "text")]
    pub cid: Cid,
    /// What came.
    #[serde(flatten)]
    pub transfer: Transfer,
}

/// Fetches what `name` stands for from peers: a CID or an IPNS name, perhaps with a path.
pub fn fetch(context: &Context, name: &str, need: Need) -> Result<Fetched> {
    context.execute(&Fetch { name: name.to_owned(), need })
}

define_operation!(
    "fetch", Fetch { name: String, need: Need } -> Fetched,
    |context| fetch_here(context, name, *need)
);

fn fetch_here(context: &Context, name: &str, need: Need) -> Result<Fetched> {
    let online = go_online(context)?;
    let (root, path) = locate_remote(&online, name)?;
    let (cid, transfer) = online.copy(&root, |copier| {
        let crawl = copier.hint_at_crawls_of(&root)?;
        let cid = copier.along(&root, &path)?;
        match (copy_needed(copier, &cid, need), crawl) {
            (Err(error), Some(crawl)) if error.kind() == Some(ErrorKind::NotFound) => {
                Err(error.reworded(|cause| {
                    format!(
                        "{cause}; a ledger lists it in the crawl {crawl}, so a node that keeps that has it"
                    )
                }))
            }
            (outcome, _) => outcome.map(|()| cid),
        }
    })?;
    merge_small_packs(&online.repository, &*context.observer);
    Ok(Fetched { cid, transfer })
}

/// Fetches `name` unless it is whole here or no peer is known, and returns a name for it that
/// needs no network.
pub fn obtain(context: &Context, name: &str) -> Result<String> {
    let is_at_hand = |repository: Repository| -> Result<bool> {
        Ok(ipns_name(&repository, name)?.is_none() && holds_content(context, &repository, name)?)
    };
    if !has_peers(context) || is_at_hand(context.reading()?)? {
        return Ok(name.to_owned());
    }
    match fetch_with_notices(context, name, Need::Content) {
        Err(error) if error.is_negative_answer() && holds_content(context, &context.reading()?, name)? => {
            context.observer.notice(&format!("{error}; using the version that is here"));
            Ok(name.to_owned())
        }
        fetched => Ok(fetched?.to_string()),
    }
}

/// As `verify`, but fetches `name` and its commit if they are not here. Damage is
/// repaired only from peers that the caller names, since a yes would otherwise hide it.
pub fn verify_or_fetch(context: &Context, name: &str, chain: Option<Cid>) -> Result<Verified> {
    let cid = resolve(context, name);
    if !has_peers(context) || cid.as_ref().map_or(Ok(false), |cid| has_with_commit(context, cid))? {
        match verify(context, &cid?, chain) {
            Err(error) if error.is_negative_answer() && !context.peers.is_empty() => {}
            // Named peers may know of other crawlers, and of revocations.
            Ok(verified)
                if !context.peers.is_empty() && fetch_with_notices(context, name, Need::Receipts).is_ok() =>
            {
                return verify(context, &verified.subject.cid(), chain);
            }
            outcome => return outcome,
        }
    }
    verify(context, &fetch_with_notices(context, name, chain.map_or(Need::Proof, Need::ProofOn))?, chain)
}

/// Fetches a capture's node and commit if peers are named, or are known and it cannot be proven
/// here. Returns a name for it that needs no network.
pub fn obtain_commit(context: &Context, name: &str, chain: Option<Cid>) -> Result<String> {
    let is_lacking = || {
        resolve(context, name)
            .and_then(|cid| prove_on(context, &cid, chain))
            .is_err_and(|it| it.is_negative_answer())
    };
    if has_peers(context) && is_lacking() {
        return Ok(fetch_with_notices(context, name, Need::Receipts)?.to_string());
    }
    // Named peers may know of a stronger commit.
    if !context.peers.is_empty()
        && let Err(error) = fetch_with_notices(context, name, Need::Receipts)
    {
        context.observer.notice(&format!("{error}; using the commits that are known here"));
    }
    Ok(name.to_owned())
}

fn has_with_commit(context: &Context, cid: &Cid) -> Result<bool> {
    let repository = context.reading_ledger_unfiltered()?;
    let (store, catalog) = (&repository.store, repository.catalog());
    let is_capture = !repository.ledger().batches_with(&[Digest::in_cid(cid)])?.is_empty();
    let is_kept = [RootKind::Pins, RootKind::Pending]
        .iter()
        .any(|kind| matches!(store.typed_roots().get(*kind, &cid.to_string()), Ok(Some(_))));
    let is_collection = || {
        crawls_in_pin(store, cid).is_ok_and(|crawls| {
            !crawls.is_empty() && crawls.iter().all(|crawl| catalog.has(crawl).unwrap_or(false))
        })
    };
    Ok(is_kept
        || (is_capture && store.has(cid)?)
        || !catalog.crawls_with_file(cid)?.is_empty()
        || is_collection())
}

fn fetch_with_notices(context: &Context, name: &str, need: Need) -> Result<Cid> {
    let fetched = fetch(context, name, need)?;
    fetched.transfer.warnings.iter().for_each(|warning| context.observer.notice(warning));
    Ok(fetched.cid)
}

/// Whether `name` needs no fetch. Also true for an invalid name, so that reading it gives the error.
fn holds_content(context: &Context, repository: &Repository, name: &str) -> Result<bool> {
    let (store, rehash) = (&repository.store, !context.peers.is_empty());
    let Ok((root, inside)) = locate_local(repository, name) else {
        return Ok(IpnsName::parse(name).is_none());
    };
    let check = || -> Result<_> {
        let cid = path::resolve(store, &root, inside)?;
        if store.refusal(&cid)?.is_some() || store.hides(&cid)? {
            return Ok(true);
        }
        let block = store.get(&cid)?;
        if matches!(cbor::type_of(&block).as_deref(), Some(Crawl::TYPE | Commit::TYPE)) {
            return Ok(true);
        }
        let revisit = Capture::from_block(&block).ok().filter(Capture::is_revisit);
        let has_original =
            revisit.map_or(Ok(true), |it| repository.catalog().original_of(&it).map(|it| it.is_some()))?;
        Ok(has_original && is_whole(&store.unfiltered(), &cid, rehash)?)
    };
    Ok(Error::if_available(check()).map_or(true, |held| held == Some(true)))
}
