//! Compressing the packs harder, beside a server's other work.

use std::num::NonZero;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use warchain_common::{Code, Result, parallel};
use warchain_repository::catalog::versions::version_before;
use warchain_repository::handle::Repository;
use warchain_repository::integrity::gc::Freed;
use warchain_store::compress::{Batch, batches, compress};
use warchain_store::{Cid, Collected};

use crate::context::Context;
use crate::error::NodeError;

const POLL: Duration = Duration::from_millis(100);

/// Adds what it frees to `freed`. With a `rate`, in bytes of packs each second, it uses one core and pauses.
pub(super) fn compress_packs(
    context: &Context,
    rate: Option<NonZero<u64>>,
    mut freed: Freed,
) -> Result<Freed> {
    let batches = with_repository(context, |repository| Ok(batches(&repository.store)?))?;
    let (total, done, start) = (batches.iter().map(|it| it.bytes).sum(), AtomicU64::new(0), Instant::now());
    let may_go_on = || {
        context.observer.advance("compressing", done.load(Relaxed), total);
        !context.observer.is_abandoned()
            && context.server.as_ref().is_none_or(|it| it.network.require_running().is_ok())
    };
    let threads = if rate.is_some() { 1 } else { parallel::cores() };
    let attempt = |batch: &Batch| -> Result<Option<Collected>> {
        let due = rate.map(|rate| Duration::from_secs_f64(done.load(Relaxed) as f64 / rate.get() as f64));
        match due.is_some_and(|due| start.elapsed() < due) {
            true => Ok(None),
            false => with_repository(context, |repository| {
                // A version that cannot be found only costs space.
                let earlier = |payload: &Cid| version_before(&repository.catalog(), payload).ok()?;
                Ok(compress(&repository.store, batch, threads, &earlier, &may_go_on)?)
            }),
        }
    };
    for batch in &batches {
        let collected = loop {
            let cause = "the server is stopping, or the command was ended; run it again to go on";
            NodeError::ServerConflict.unless(may_go_on(), cause)?;
            match attempt(batch)? {
                Some(collected) => break collected,
                None => std::thread::sleep(POLL),
            }
        };
        done.fetch_add(batch.bytes, Relaxed);
        freed.packs_removed += collected.packs_removed;
        freed.bytes_freed += collected.bytes_freed;
    }
    Ok(freed)
}

/// A server's puts go on meanwhile, as they do beside a fetch. Without one, they get a turn between two batches.
fn with_repository<T>(context: &Context, work: impl FnOnce(&Repository) -> Result<T>) -> Result<T> {
    let Some(server) = &context.server else { return work(&*context.writing()?) };
    let _fetch = server.fetches.read_recursive();
    work(&server.repository())
}
