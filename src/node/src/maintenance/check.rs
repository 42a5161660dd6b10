//! The `check` command, with its repair.

use std::collections::BTreeSet;
use std::path::PathBuf;

use warchain_common::text::counted;
use warchain_common::{Result, Time};
use warchain_repository::activity;
use warchain_repository::handle::RootKind;
use warchain_repository::handle::indexing::index_roots;
use warchain_repository::handle::kept::keep_root;
use warchain_repository::handle::root_listing::{record_vanished_roots, vanished_roots};
use warchain_repository::integrity::backup_update::has_unfinished_update;
use warchain_repository::integrity::check::{Checked, report_unopenable, scan_packs, survey};
use warchain_repository::integrity::earlier_losses::unless_damaged;
use warchain_repository::integrity::lost_files::{give_up_lost_files, restore_lost_files};
use warchain_repository::integrity::lost_roots::unpinned_crawls;
use warchain_repository::integrity::{layout, lost_inventory};
use warchain_repository::open::{open_for_reading, open_rebuilt};
use warchain_store::{Inventory, Store, check, purge};

use crate::chain::handle::ChainHandle;
use crate::chain::pending::finish_pending;
use crate::context::activity::record_done;
use crate::context::open::wait_until_alone;
use crate::context::{Context, define_operation};
use crate::replication::fixity::repair::repair_from_peers;
use crate::replication::fixity::report::{Fixity, Occasion};

/// Rehashes every block, and checks that all that is kept is whole and the ledger valid.
pub fn check(context: &Context) -> Result<Checked> {
    context.require_repository()?;
    // A handle of its own, since only a reader can check the index files.
    let repository = match (Context { server: None, ..context.clone() }).reading_unfiltered() {
        Ok(repository) => repository,
        Err(error) => return report_unopenable(&context.state_files(), error, Vec::new()),
    };
    let scan = scan_packs(&repository.store, &*context.observer)?;
    let problems = scan.index_fault.iter().cloned().chain(repository.catalog().index.find_fault()?).collect();
    survey(&context.state_files(), &repository, &scan, Checked { problems, ..Checked::default() }, false)
}

/// As `check`, but rebuilds the indexes, quarantines damaged packs after copying out what is
/// intact, and fetches what is lost from peers. It leaves a fixity report.
pub fn repair(context: &Context) -> Result<Checked> {
    context.require_repository()?;
    context.execute(&Repair)
}

define_operation!("repair", Repair -> Checked, |context| repair_here(context));

fn repair_here(context: &Context) -> Result<Checked> {
    let mut report = Fixity::begin(Occasion::Command);
    let mut restored = Vec::new();
    let found = match quarantine_damage(context, &mut restored) {
        Ok(found) => found,
        Err(error) => return report_unopenable(&context.state_files(), error, restored),
    };
    (report.summary.packs, report.summary.blocks, report.summary.bytes) =
        (found.packs, found.blocks, found.bytes);
    report.damaged = found.damaged_packs.clone();
    let mut left = repair_from_peers(context, found, &mut report)?;
    report.summary.finished = Some(Time::now());
    report.write(&context.folder)?;
    let (blocks, captures) =
        (report.summary.repaired_blocks, counted(report.summary.repaired_captures, "capture"));
    left.repairs.extend((blocks > 0).then(|| {
        let effect =
            (report.summary.repaired_captures > 0).then(|| format!(", which makes {captures} whole"));
        format!("fetched {} again{}", counted(blocks, "block"), effect.unwrap_or_default())
    }));
    Ok(Checked { report: Some(report.summary.id), ..left })
}

fn quarantine_damage(context: &Context, restored: &mut Vec<String>) -> Result<Checked> {
    let (_alone, lock) = match &context.server {
        Some(server) => (Some(wait_until_alone(context, server)?), server.lock.clone()),
        None => (None, context.wait_for_lock()?),
    };
    *restored = restore_lost_files(&context.folder)?;
    Store::require_roots(&context.folder)?;
    // The old catalog may be the last to know of a crawl, if it can still be read.
    let old = open_for_reading(&context.folder, context.extension)?;
    if let Some(old) = &old
        && unless_damaged(vanished_roots(old).map(|roots| !roots.is_empty()))?
    {
        record_vanished_roots(old)?;
        restored.extend(restore_lost_files(&context.folder)?);
    }
    let mut unpinned = old.and_then(|old| unpinned_crawls(&old).ok()).unwrap_or_default();
    context.server.iter().for_each(|server| server.repository().store.clear_cache());
    let repository = open_rebuilt(lock, &context.state_files())?;
    context.server.iter().for_each(|server| server.replace(&repository));
    finish_pending(context, &repository)?;
    unpinned.extend(unpinned_crawls(&repository)?);
    let unpinned = BTreeSet::from_iter(unpinned);
    unpinned.iter().try_for_each(|crawl| keep_root(&repository, RootKind::Pins, crawl))?;
    index_roots(&repository, &*context.observer)?;
    let scan = scan_packs(&repository.store, &*context.observer)?;
    check::quarantine(&repository.store, &scan.damage)?;
    purge::purge(&repository.store)?;
    context.server.iter().for_each(|server| server.state::<ChainHandle>().request_ledger_check());
    let moved =
        scan.damage.iter().map(|it| format!("moved {} to quarantine/, keeping its intact blocks", it.pack));
    let pinned = unpinned.iter().map(|crawl| format!("pinned {crawl} again"));
    let repairs = restored
        .iter()
        .cloned()
        .chain(["rebuilt the indexes".to_owned()])
        .chain(pinned)
        .chain(moved)
        .collect();
    survey(&context.state_files(), &repository, &scan, Checked { repairs, ..Checked::default() }, true)
}

/// Gives up the lost files at or under `paths`, and returns their names. A file that is older or was
/// changed counts as it is now, and a damaged one is moved to `quarantine/`. Content that lost rules
/// withheld is then open. `repair` should follow, and restores the files that need not be given up.
pub fn accept_losses(context: &Context, paths: &[PathBuf]) -> Result<Vec<String>> {
    context.require_repository()?;
    if lost_inventory::has_vanished(&Inventory::new(&context.folder))?
        && !has_unfinished_update(&context.folder)
    {
        // A server may hold the lock. Only the inventory is written, which has a lock of its own.
        layout::prepare(&context.folder)?;
    } else if !layout::has_inventory(&context.folder)? {
        layout::prepare(context.wait_for_lock()?.folder())?;
    }
    let broken = Vec::from_iter(activity::breaks(&context.folder)?.into_iter().map(|it| it.file));
    let file_at = |path: &PathBuf| broken.iter().find(|file| path.ends_with(file)).cloned();
    let others = Vec::from_iter(paths.iter().filter(|path| file_at(path).is_none()).cloned());
    let mut accepted = give_up_lost_files(&context.state_files(), &others)?;
    accepted.extend(paths.iter().filter_map(file_at));
    accepted.iter().for_each(|name| record_done(context, activity::ACCEPT_LOSS, name, ""));
    Ok(accepted)
}
