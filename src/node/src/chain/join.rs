//! Joining or restarting a chain, and committing earlier crawls on it.

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Result, text};
use warchain_ledger::chain::{Chain, GenesisFile, HASH};
use warchain_repository::chain::clone_guard::{start_chain_of_one, write_clone_guard};
use warchain_repository::chain::state::{Pending, chain_tip, is_only_member, own_commit, require_home_chain};
use warchain_repository::handle::indexing::{index_chains, index_roots};
use warchain_repository::handle::kept::{all_crawls, named_cids};
use warchain_repository::handle::keys::own_keys;
use warchain_repository::handle::{RootKind, WriteRepository};
use warchain_store::Cid;
use warchain_store::dag::cbor::TypedNode as _;

use super::handle::ChainHandle;
use super::pending::{commit_all_pending, index_new_blocks};
use super::session::chain_session;
use super::status::{ChainStatus, chain_status};
use super::sync::sync_chain;
use crate::context::keys::key_file;
use crate::context::{Context, define_operation, unlock_key};
use crate::error::NodeError;
use crate::names::local::resolve_local;

/// What `chain commit` did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recommitted {
    /// The chain's id.
    #[serde(with = "text")]
    pub chain: Cid,
    /// The crawls that were signed for it.
    #[serde(with = "text::list")]
    pub roots: Vec<Cid>,
    /// Whether nothing is pending now.
    pub committed: bool,
    /// Why something is.
    pub warnings: Vec<String>,
}

/// Joins the chain that `genesis` starts. Earlier chains are kept, and still trusted.
pub fn join(context: &Context, genesis: &GenesisFile) -> Result<ChainStatus> {
    context.execute(&Join { genesis: genesis.clone() })
}

define_operation!(
    "join", Join { genesis: GenesisFile } -> ChainStatus,
    |context| join_here(context, genesis)
);

fn join_here(context: &Context, genesis: &GenesisFile) -> Result<ChainStatus> {
    let (repository, blocks) = (context.writing()?, genesis.blocks()?);
    let (store, roots, chain) = (&repository.store, repository.roots(), *blocks[0].cid());
    let key = key_file(context, &repository)?.0.public();
    let held = store.put(&blocks)?;
    store.roots().restore(RootKind::Chains.name(), &chain.to_string())?;
    if !roots.has(RootKind::Chains, &chain)? {
        write_clone_guard(&repository, &chain, 0)?;
        roots.set(RootKind::Chains, &chain.to_string(), &chain)?;
    }
    roots.set(RootKind::Home, "chain", &chain)?;
    let mut has_earlier_crawls = false;
    for other in named_cids(store, RootKind::Chains)?.iter().filter(|other| **other != chain) {
        has_earlier_crawls |= !repository.ledger().roots_by(other, &key)?.is_empty();
    }
    let advice = "earlier crawls stay on their own chain; `warchain chain commit` commits them here too";
    let mut warnings = Vec::from_iter(has_earlier_crawls.then(|| advice.to_owned()));
    // Both hold the lock, which the sync takes again.
    drop((held, repository));
    let mut status = match (!context.peers.is_empty()).then(|| sync_chain(context)) {
        Some(Err(error)) if error.is_negative_answer() => {
            warnings.push(format!("joined, but not synced: {error}"));
            chain_status(context)?
        }
        synced => synced.unwrap_or_else(|| chain_status(context))?,
    };
    status.warnings.append(&mut warnings);
    Ok(status)
}

/// The genesis file of this repository's chain, for others to join with.
pub fn genesis_file(context: &Context) -> Result<GenesisFile> {
    let repository = context.reading_unfiltered()?;
    GenesisFile::of(&repository.store, &Chain::read(&repository.store, &require_home_chain(&repository)?)?)
}

/// Commits on this repository's chain the crawls that it committed on another, or under an
/// earlier key: those that `names` stand for, or else all that it keeps.
pub fn commit_again(context: &Context, names: &[String]) -> Result<Recommitted> {
    context.execute(&CommitAgain { names: names.to_vec() })
}

define_operation!(
    "commit-again", CommitAgain { names: Vec<String> } -> Recommitted,
    |context| commit_again_here(context, names)
);

fn commit_again_here(context: &Context, names: &[String]) -> Result<Recommitted> {
    let repository = context.writing()?;
    let (store, chain, key) =
        (&repository.store, require_home_chain(&repository)?, unlock_key(context, &repository)?);
    let (kept, mut crawls) = (all_crawls(&repository)?, Vec::new());
    for name in names {
        crawls.extend(warchain_formats::archive::crawls_under(store, &resolve_local(&repository, name)?)?);
    }
    index_chains(&repository, &*context.observer)?;
    let (done, keys) = (repository.ledger().roots_by(&chain, &key.public())?, own_keys(&context.folder)?);
    let mut roots = Vec::new();
    for root in if names.is_empty() { kept.clone() } else { crawls } {
        let commits = keys
            .iter()
            .map(|key| own_commit(&repository, &root, key, |other| !names.is_empty() || *other != chain));
        let commit = commits.collect::<Result<Vec<_>>>()?.into_iter().find(|it| !it.is_empty());
        let Some(commit) = commit.filter(|_| kept.binary_search(&root).is_ok()) else {
            if names.is_empty() || repository.roots().has(RootKind::Pending, &root)? {
                continue;
            }
            return Err(NodeError::ChainRefused.because(format!(
                "{root} is no crawl that was put and is kept here; `warchain put` its files"
            )));
        };
        if !done.contains(&root) && !roots.contains(&root) {
            let mut blocks =
                commit.iter().map(|it| it.commitment.batch.to_block(HASH)).collect::<Result<Vec<_>, _>>()?;
            let ((kind, v), batches) =
                (Default::default(), blocks.iter().map(|block| *block.cid()).collect());
            blocks.push(Pending { kind, v, root, collection: None, chain, batches }.to_block(HASH)?);
            let _held = store.put(&blocks)?;
            repository.roots().set(RootKind::Pending, &root.to_string(), blocks[blocks.len() - 1].cid())?;
            context.server.iter().for_each(|server| server.state::<ChainHandle>().submit(root));
            roots.push(root);
        }
    }
    let repository = repository.into_reader();
    let warnings = commit_all_pending(context, &repository, &mut chain_session(context, &repository, &key)?)?;
    index_new_blocks(&repository, context)?;
    Ok(Recommitted { chain, roots, committed: warnings.is_empty(), warnings })
}

/// Continues a single-member chain in this copy of a repository. The caller promises that no later block exists.
pub fn resume_chain(context: &Context) -> Result<ChainStatus> {
    context.execute(&ResumeChain)
}

define_operation!("resume-chain", ResumeChain -> ChainStatus, |context| resume_here(context));

fn resume_here(context: &Context) -> Result<ChainStatus> {
    let repository = context.writing()?;
    let chain = require_home_chain(&repository)?;
    write_clone_guard(&repository, &chain, chain_tip(&repository, &chain)?.height())?;
    commit_after_guard(context, repository)
}

/// Starts a new single-member chain. The earlier one is kept, and still trusted.
pub fn renew_chain(context: &Context) -> Result<ChainStatus> {
    context.execute(&RenewChain)
}

define_operation!("renew-chain", RenewChain -> ChainStatus, |context| renew_here(context));

fn renew_here(context: &Context) -> Result<ChainStatus> {
    let repository = context.writing()?;
    let key = key_file(context, &repository)?.0.public();
    if !is_only_member(&repository, &key)? {
        return Err(NodeError::ChainRefused
            .because("this chain has other members, from whom a restored node catches up"));
    }
    start_chain_of_one(&repository, &key)?;
    commit_after_guard(context, repository)
}

fn commit_after_guard(context: &Context, repository: WriteRepository) -> Result<ChainStatus> {
    index_roots(&repository, &*context.observer)?;
    if let Some(server) = &context.server {
        named_cids(&repository.store, RootKind::Pending)?
            .into_iter()
            .for_each(|root| server.state::<ChainHandle>().submit(root));
    }
    (context.finish_work)(context, &repository)?;
    drop(repository);
    chain_status(context)
}
