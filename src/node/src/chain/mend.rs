//! Fetching again what the ledger has lost.

use warchain_common::{Error, Result};
use warchain_store::Cid;

use crate::copy::Copier;
use crate::repository::{CHAINS, Repository};
use crate::socket::forward;
use crate::whole::is_whole;
use crate::{ChainStatus, Node, Request};

impl Node {
    /// Mends the ledger, fetches the blocks that peers have beyond it, and commits what is pending.
    pub fn sync_chain(&self) -> Result<ChainStatus> {
        forward!(self, |_| Request::SyncChain);
        self.mend_ledger()?;
        let repository = self.writing()?.without_turn();
        let mut session = self.session_on(&repository, &self.unlock(&repository)?, true)?;
        session.catch_up(self.patience)?;
        let obstacles = self.commit_all_pending(&repository, &mut session)?;
        repository.index_new_blocks(self)?;
        Ok(ChainStatus { warnings: obstacles, ..self.status_in(&repository, Some(&mut session))? })
    }

    /// Rehashes the ledger, and fetches from peers each block that fails.
    pub(crate) fn mend_ledger(&self) -> Result<()> {
        let repository = self.inspecting()?;
        let Some(chain) = repository.home_chain()? else { return Ok(()) };
        let end = repository.chain_end(&chain)?;
        if is_whole(&repository.store, &end, true)? {
            return Ok(());
        }
        drop(repository);
        let online = self.online()?;
        let mend = |copier: &mut Copier| match copier.dags(&[end]) {
            // The last certificate is this node's own choice of votes, so no peer need have it.
            Err(error) if error.is_negative_answer() && online.repository.store.get(&end).is_err() => {
                copier.take_peers_end(&chain)?.then_some(()).ok_or(error)
            }
            fetched => fetched,
        };
        online.copy(&end, &|| Ok(()), mend).map_err(|cause| match cause.is_negative_answer() {
            true => Error::NotFound(format!("the ledger is damaged, and cannot be fetched again: {cause}")),
            false => cause,
        })?;
        online.repository.index_chains(&*self.observer)?;
        self.observer.notice("the ledger was damaged, and is fetched again");
        Ok(())
    }
}

impl Copier<'_> {
    /// Takes the first peer's chain that keeps every rule, and holds all that is known of this one.
    fn take_peers_end(&mut self, chain: &Cid) -> Result<bool> {
        let (repository, observer) = (&self.online.repository, &*self.online.node().observer);
        for (_, end) in self.ask_about(&[*chain])?.ends.into_iter().filter(|(named, _)| named == chain) {
            self.session.start_over();
            let fetched = self.dags(&[end]).and_then(|()| self.intake.flush());
            match fetched.and_then(|()| repository.ledger().audit(chain, &end, observer)) {
                Ok(_) if repository.is_continued_by(chain, end)? => {
                    repository.store.roots().set(CHAINS, &chain.to_string(), &end)?;
                    return Ok(true);
                }
                Err(error) if error.is_io_failure() => return Err(error),
                _ => {}
            }
        }
        Ok(false)
    }
}

impl Repository {
    /// Whether the last block that was indexed lies on the way to `end`.
    fn is_continued_by(&self, chain: &Cid, end: Cid) -> Result<bool> {
        let height = self.ledger().indexed_height(chain)?;
        let Some((known, _)) = self.ledger().block_at(chain, height)? else { return Ok(true) };
        for block in self.ledger().blocks_back_from(chain, end) {
            let header = block?.header;
            if header.height <= height {
                return Ok(header.cid()? == known);
            }
        }
        Ok(false)
    }
}
