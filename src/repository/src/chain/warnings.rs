//! Problems of a chain that are not damage.

use warchain_common::{Error, Result};

use super::clock::{clock_obstacle, future_blocks};
use super::clone_guard::clone_warning;
use super::state::{chain_tip, home_chain};
use crate::handle::{Repository, RootKind};

/// Whether commits are pending that no peer can help with: in a restored chain, or one ahead of the clock.
pub fn has_stuck_commits(repository: &Repository) -> Result<bool> {
    let Some(chain) = home_chain(repository)? else { return Ok(false) };
    Ok(!repository.roots().names(RootKind::Pending)?.is_empty()
        && (clone_warning(repository)?.is_some()
            || clock_obstacle(repository, &chain_tip(repository, &chain)?).is_some()))
}

/// What `check` says of the chains that is no damage: commits that wait, and blocks from the future.
pub(crate) fn chain_warnings(repository: &Repository) -> Result<Vec<String>> {
    let waiting = || -> Result<_> {
        let Some(chain) = home_chain(repository)? else { return Ok(None) };
        Ok(clone_warning(repository)?.or(clock_obstacle(repository, &chain_tip(repository, &chain)?)))
    };
    let (waiting, future) =
        (Error::if_available(waiting())?, Error::if_available(future_blocks(repository))?);
    Ok(waiting.flatten().into_iter().chain(future.into_iter().flatten()).collect())
}
