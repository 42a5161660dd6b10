//! Helpers for threads that block, and so must not run on rayon's pool.

use std::num::NonZero;
use std::thread;

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

/// Waits for a thread, passing on its panic.
pub fn joined<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
