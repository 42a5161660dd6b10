//! Compressing the packs harder, beside a server's other work.

use std::collections::VecDeque;
use std::num::NonZero;
use std::time::{Duration, Instant};

use warchain_common::{Code, Result, parallel};
use warchain_repository::catalog::versions::version_before;
use warchain_repository::handle::Repository;
use warchain_repository::integrity::gc::Freed;
use warchain_store::Cid;
use warchain_store::compress::{batches, compress};

use crate::context::Context;
use crate::error::NodeError;

const POLL: Duration = Duration::from_millis(100);
/// The pauses for a rate lie between batches, so a batch should not be worth much more time than this.
const SECONDS_PER_BATCH: u64 = 30;

/// Adds what it frees to `freed`. With a `rate`, in bytes of packs each second, it uses one core and pauses.
pub(super) fn compress_packs(
    context: &Context,
    rate: Option<NonZero<u64>>,
    mut freed: Freed,
) -> Result<Freed> {
    let max_bytes = rate.map_or(u64::MAX, |rate| rate.get().saturating_mul(SECONDS_PER_BATCH));
    let find_batches = || with_repository(context, |repository| Ok(batches(&repository.store, max_bytes)?));
    let (mut waiting, mut done, start) = (VecDeque::from(find_batches()?), 0, Instant::now());
    let threads = if rate.is_some() { 1 } else { parallel::cores() };
    while let Some(batch) = waiting.pop_front() {
        let total = done + batch.bytes + waiting.iter().map(|it| it.bytes).sum::<u64>();
        let may_go_on = || {
            context.observer.advance("compressing", done, total);
            !context.observer.is_abandoned()
                && context.server.as_ref().is_none_or(|it| it.network.require_running().is_ok())
        };
        let due =
            rate.map_or(Duration::ZERO, |rate| Duration::from_secs_f64(done as f64 / rate.get() as f64));
        while may_go_on() && start.elapsed() < due {
            std::thread::sleep(POLL);
        }
        let cause = "the server is stopping, or the command was ended; run it again to go on";
        NodeError::ServerConflict.unless(may_go_on(), cause)?;
        let collected = with_repository(context, |repository| {
            // A version that cannot be found only costs space.
            let earlier = |payload: &Cid| version_before(&repository.catalog(), payload).ok()?;
            Ok(compress(&repository.store, &batch, threads, &earlier, &may_go_on)?)
        })?;
        match collected {
            Some(collected) => {
                done += batch.bytes;
                freed.packs_removed += collected.packs_removed;
                freed.bytes_freed += collected.bytes_freed;
            }
            None => {
                std::thread::sleep(POLL);
                waiting = find_batches()?.into();
            }
        }
    }
    Ok(freed)
}

/// A server's puts go on meanwhile, as they do beside a fetch. Without one, they get a turn between two batches.
fn with_repository<T>(context: &Context, work: impl FnOnce(&Repository) -> Result<T>) -> Result<T> {
    let Some(server) = &context.server else { return work(&*context.writing()?) };
    let _fetch = server.fetches.read_recursive();
    work(&server.repository())
}
