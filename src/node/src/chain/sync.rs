//! Fetching again what the ledger has lost.

use warchain_common::{Code, Result};
use warchain_repository::chain::state::{chain_end, home_chain};
use warchain_repository::handle::completeness::is_whole;
use warchain_repository::handle::indexing::index_chains;
use warchain_repository::handle::{Repository, RootKind};
use warchain_store::Cid;

use super::pending::{commit_all_pending, index_new_blocks};
use super::session::start_chain_session;
use super::status::{ChainStatus, status_in};
use crate::context::{Context, define_operation, unlock_key};
use crate::error::NodeError;
use crate::transfer::copier::{Copier, go_online};

/// Repairs the ledger, fetches the blocks that peers have beyond it, and commits what is pending.
pub fn sync_chain(context: &Context) -> Result<ChainStatus> {
    context.execute(&SyncChain)
}

define_operation!("sync-chain", SyncChain -> ChainStatus, |context| sync_here(context));

fn sync_here(context: &Context) -> Result<ChainStatus> {
    repair_ledger(context)?;
    let repository = context.writing()?.into_reader();
    let mut session = start_chain_session(context, &repository, &unlock_key(context, &repository)?, true)?;
    session.catch_up(context.timeout)?;
    let obstacles = commit_all_pending(context, &repository, &mut session)?;
    index_new_blocks(&repository, context)?;
    Ok(ChainStatus { warnings: obstacles, ..status_in(context, &repository, Some(&mut session))? })
}

/// Rehashes the ledger, and fetches from peers each block that fails.
pub(crate) fn repair_ledger(context: &Context) -> Result<()> {
    let repository = context.reading_unfiltered()?;
    let Some(chain) = home_chain(&repository)? else { return Ok(()) };
    let end = chain_end(&repository, &chain)?;
    if is_whole(&repository.store, &end, true)? {
        return Ok(());
    }
    drop(repository);
    let online = go_online(context)?;
    let repair = |copier: &mut Copier| match copier.dags(&[end]) {
        // The last certificate is this node's own choice of votes, so no peer need have it.
        Err(error) if error.is_negative_answer() && online.repository.store.get(&end).is_err() => {
            take_peers_end(copier, &chain)?.then_some(()).ok_or(error)
        }
        fetched => fetched,
    };
    online.copy(&end, repair).map_err(|cause| match cause.is_negative_answer() {
        true => {
            NodeError::NotHere.because(format!("the ledger is damaged, and cannot be fetched again: {cause}"))
        }
        false => cause,
    })?;
    index_chains(&online.repository, &*context.observer)?;
    context.observer.notice("the ledger was damaged, and is fetched again");
    Ok(())
}

/// Adopts the first peer's chain that is valid and continues this one.
fn take_peers_end(copier: &mut Copier, chain: &Cid) -> Result<bool> {
    let (repository, observer) = (&copier.online.repository, copier.online.observer());
    for (_, end) in copier.ask_about(&[*chain])?.ends.into_iter().filter(|(named, _)| named == chain) {
        copier.session.start_over();
        let fetched = copier.dags(&[end]).and_then(|()| copier.sink.flush());
        match fetched.and_then(|()| repository.ledger().audit(chain, &end, observer)) {
            Ok(_) if is_continued_by(repository, chain, end)? => {
                repository.roots().set(RootKind::Chains, &chain.to_string(), &end)?;
                return Ok(true);
            }
            Err(error) if error.is_io_failure() => return Err(error),
            _ => {}
        }
    }
    Ok(false)
}

/// Whether the last block that was indexed lies on the way to `end`.
fn is_continued_by(repository: &Repository, chain: &Cid, end: Cid) -> Result<bool> {
    let height = repository.ledger().indexed_height(chain)?;
    let Some((known, _)) = repository.ledger().block_at(chain, height)? else { return Ok(true) };
    for block in repository.ledger().blocks_back_from(chain, end) {
        let header = block?.header;
        if header.height <= height {
            return Ok(header.cid()? == known);
        }
    }
    Ok(false)
}
