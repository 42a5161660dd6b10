//! Work on all cores whose results keep their order.

use std::num::NonZero;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

/// Applies `work` to each item. Threads take short runs of neighbours, which tend to share a frame.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let runs: Vec<&[T]> = items.chunks(items.len().div_ceil(8 * cores()).max(1)).collect();
    let next = AtomicUsize::new(0);
    let take_runs = || {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        let taken = numbers.map_while(|number| Some((number, *runs.get(number)?)));
        taken.map(|(number, run)| (number, run.iter().map(&work).collect())).collect::<Vec<(usize, Vec<R>)>>()
    };
    let mut done = thread::scope(|scope| {
        let others: Vec<_> = (1..cores().min(runs.len())).map(|_| scope.spawn(take_runs)).collect();
        let mut done = take_runs();
        done.extend(others.into_iter().flat_map(joined));
        done
    });
    done.sort_by_key(|(number, _)| *number);
    done.into_iter().flat_map(|(_, results)| results).collect()
}

/// Waits for a thread, passing on its panic.
pub fn joined<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
