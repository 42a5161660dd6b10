//! Rewriting packs in larger frames, at a high level and with more deltas, a few at a time.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use parking_lot::Mutex;

use super::copier::{Copier, EarlierVersion, Plan, SourceFrame};
use super::rewrite::{OnDamage, rewrite_round};
use crate::pack::{Contents, Effort};
use crate::{Collected, Result, Store};

/// A thread takes this many neighbouring frames at a time, since their pages have the most in common.
const RUN_FRAMES: usize = 16;
/// Small packs are taken together up to this size.
const BATCH_BYTES: u64 = 32 << 20;
/// A pack is left alone unless this part of it is still to be compressed.
const LEAST_SHARE: u64 = 20;

/// Packs that are rewritten together. An interruption loses the work on one batch.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    packs: Vec<u32>,
    /// Their size.
    pub bytes: u64,
}

/// The packs that can gain, oldest first. Only a single pack makes a batch of more than `max_bytes`.
pub fn batches(store: &Store, max_bytes: u64) -> Result<Vec<Batch>> {
    let (mut batches, max_bytes) = (Vec::<Batch>::new(), max_bytes.min(BATCH_BYTES));
    for pack in store.pack_sizes()? {
        let frames = store.with_pack(&pack.name, Contents::read)?.unwrap_or_default().frames;
        let fast = frames.iter().filter(|it| it.effort == Effort::Fast).map(|it| u64::from(it.length));
        if fast.sum::<u64>() * LEAST_SHARE < pack.bytes {
            continue;
        }
        let mut batch = batches.pop_if(|it| it.bytes + pack.bytes <= max_bytes).unwrap_or_default();
        batch.packs.push(pack.number);
        batch.bytes += pack.bytes;
        batches.push(batch);
    }
    Ok(batches)
}

/// Rewrites those packs of a batch that no writer uses. `None` if that was given up, because `may_go_on` was false, or
/// because gc, a repair or an erasure waits or has replaced one of the packs. The batches must then be found again.
pub fn compress(
    store: &Store,
    batch: &Batch,
    threads: usize,
    earlier_version: EarlierVersion,
    may_go_on: &(dyn Fn() -> bool + Sync),
) -> Result<Option<Collected>> {
    if store.leases().is_sweep_waiting() {
        return Ok(None);
    }
    let (sweep, mut round) = (store.leases().sweep(), store.pack_sizes()?);
    round.retain(|pack| batch.packs.contains(&pack.number));
    if round.len() < batch.packs.len() {
        return Ok(None);
    }
    round.retain(|pack| sweep.try_retire(pack.number));
    let (is_given_up, mut plan) = (AtomicBool::new(false), Plan::new(store, &|_| true));
    plan.earlier_version = Some(earlier_version);
    let may_go_on = || {
        is_given_up.fetch_or(store.leases().is_sweep_waiting() || !may_go_on(), Relaxed);
        !is_given_up.load(Relaxed)
    };
    let copy = |copier: &Copier, frames: &[SourceFrame]| {
        let runs = Mutex::new(frames.chunks(RUN_FRAMES));
        let work = || copier.copy(std::iter::from_fn(|| runs.lock().next()).flatten(), &may_go_on);
        thread::scope(|scope| {
            let threads = Vec::from_iter((0..threads.max(1)).map(|_| scope.spawn(work)));
            threads
                .into_iter()
                .try_for_each(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    };
    match rewrite_round(store, &sweep, &round, (&plan, Effort::High, OnDamage::Fail), copy) {
        Ok(collected) => Ok(Some(collected)),
        Err(error) => {
            round.iter().for_each(|pack| sweep.reinstate(pack.number));
            if is_given_up.into_inner() { Ok(None) } else { Err(error) }
        }
    }
}
