//! Taking back a change of a collection.

use warchain_common::{Code, Result};
use warchain_formats::archive::{self, ChangeKind, Commit};
use warchain_repository::handle::Repository;
use warchain_repository::handle::completeness::is_whole;
use warchain_repository::handle::kept::all_crawls;
use warchain_repository::pins::undo::crawls_held_for_undo;
use warchain_store::Cid;

use super::finish::only_in;
use super::names::{has_deleted_namesake, require_free_name};
use crate::error::NodeError;
use crate::jobs::watches::list::count_watches_into;

/// The version that takes back the latest change, and its crawls. `None` if that change made the collection.
pub(super) fn undo(repository: &Repository, name: &str, head: Cid) -> Result<Option<(Commit, Vec<Cid>)>> {
    let store = &repository.store;
    let Some((undone, later)) = change_to_undo(repository, name, head)? else { return Ok(None) };
    if (undone.change == ChangeKind::Put || undone.parent.is_none())
        && has_deleted_namesake(repository, name)?
    {
        return Err(NodeError::NameTaken.because(format!(
            "this collection {name} is new, and an earlier one was deleted; to get that one back, first run `warchain collection rename {name} NEW-NAME`"
        )));
    }
    let Some(restored) = undone.parent else { return Ok(None) };
    let (old_name, mut crawls) =
        (Commit::read(store, &restored)?.collection, archive::crawls_under(store, &restored)?);
    if old_name != name {
        require_free_name(repository, name, &old_name)?;
    }
    let (kept, held) = (all_crawls(repository)?, crawls_held_for_undo(repository)?);
    for crawl in crawls.iter().filter(|crawl| kept.binary_search(crawl).is_err()) {
        if !held.contains(crawl) || !is_whole(store, crawl, false)? {
            return Err(NodeError::CollectionRefused.because(format!(
                "the last change of {name} can no longer be undone, since its crawl {crawl} is gone; put or pin that again first"
            )));
        }
    }
    let adds = only_in(&later, &crawls);
    crawls.extend(&adds);
    Ok(Some((
        Commit { restores: Some(restored), adds, ..Commit::new(ChangeKind::Undo, &old_name, Some(head)) },
        crawls,
    )))
}

/// Also gives the crawls that were put since, oldest first. Where a watch puts all the time, nobody means its last put.
fn change_to_undo(repository: &Repository, name: &str, head: Cid) -> Result<Option<(Commit, Vec<Cid>)>> {
    let (is_watched, mut later) = (count_watches_into(repository.store.folder(), name)? > 0, Vec::new());
    for version in archive::changes_in_force(&repository.store, head) {
        let (_, commit) = version?;
        if commit.change != ChangeKind::Undo && !(is_watched && commit.change == ChangeKind::Put) {
            later.reverse();
            return Ok(Some((commit, later)));
        }
        later.extend(commit.adds.into_iter().rev());
    }
    NodeError::CollectionRefused.unless(
        !is_watched,
        &format!("{name} gets the captures of a watch, and has no change but puts; `warchain collection rm` takes a crawl out"),
    )?;
    Ok(None)
}
