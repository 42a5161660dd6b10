//! Pack leases, which let writers and gc run at the same time without a global lock.
//!
//! A writer leases every pack that it writes or finds a block in, until its roots are recorded. A sweep is
//! one run of gc, merging, repair or erasure. gc skips every pack that was leased at any moment since the
//! sweep began, because it may have marked blocks before those roots existed. Once a sweep has retired a
//! pack, writers cannot lease it, and store its blocks again.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Mutex, MutexGuard};

#[derive(Default)]
pub(crate) struct PackLeases {
    state: Mutex<LeaseState>,
    sweep_lock: Mutex<()>,
    waiting_sweeps: AtomicUsize,
}

#[derive(Default)]
struct LeaseState {
    lease_counts: HashMap<u32, usize>,
    leased_during_sweep: Option<HashSet<u32>>,
    retired: HashSet<u32>,
    /// For a leased pack that was rewritten, the packs that have its blocks now. They share its leases.
    replacements: HashMap<u32, Vec<u32>>,
}

impl PackLeases {
    /// Protects `pack` from gc. False if it is already retired.
    pub fn lease(&self, pack: u32) -> bool {
        let mut state = self.state.lock();
        if state.retired.contains(&pack) {
            return false;
        }
        *state.lease_counts.entry(pack).or_default() += 1;
        if let Some(leased) = &mut state.leased_during_sweep {
            leased.insert(pack);
        }
        true
    }

    pub fn release(&self, pack: u32) {
        let (mut state, mut released) = (self.state.lock(), vec![pack]);
        while let Some(pack) = released.pop() {
            match state.lease_counts.remove(&pack).map(|count| count - 1).filter(|count| *count > 0) {
                Some(others) => _ = state.lease_counts.insert(pack, others),
                None => released.extend(state.replacements.remove(&pack).unwrap_or_default()),
            }
        }
    }

    /// Waits for any other sweep to end, and starts one.
    pub fn sweep(&self) -> Sweep<'_> {
        self.waiting_sweeps.fetch_add(1, Relaxed);
        let guard = self.sweep_lock.lock();
        self.waiting_sweeps.fetch_sub(1, Relaxed);
        self.start(guard)
    }

    /// Whether a sweep waits for its turn.
    pub fn is_sweep_waiting(&self) -> bool {
        self.waiting_sweeps.load(Relaxed) > 0
    }

    /// Starts a sweep unless one is running.
    pub fn try_sweep(&self) -> Option<Sweep<'_>> {
        Some(self.start(self.sweep_lock.try_lock()?))
    }

    fn start<'a>(&'a self, guard: MutexGuard<'a, ()>) -> Sweep<'a> {
        let mut state = self.state.lock();
        state.leased_during_sweep = Some(state.lease_counts.keys().copied().collect());
        Sweep { leases: self, _guard: guard }
    }
}

pub(crate) struct Sweep<'a> {
    leases: &'a PackLeases,
    _guard: MutexGuard<'a, ()>,
}

impl Sweep<'_> {
    /// Stops new leases of `pack`. False if it was leased during this sweep.
    pub fn try_retire(&self, pack: u32) -> bool {
        let mut state = self.leases.state.lock();
        let free = !state.leased_during_sweep.as_ref().is_some_and(|leased| leased.contains(&pack));
        if free {
            state.retired.insert(pack);
        }
        free
    }

    /// Stops new leases of `pack`, even if it is leased. [`Sweep::transfer_leases`] must follow.
    pub fn retire(&self, pack: u32) {
        self.leases.state.lock().retired.insert(pack);
    }

    /// Passes the leases of `pack` to the packs that have its blocks now.
    pub fn transfer_leases(&self, pack: u32, replacements: &[u32]) {
        let mut state = self.leases.state.lock();
        if state.lease_counts.contains_key(&pack) {
            replacements
                .iter()
                .for_each(|replacement| *state.lease_counts.entry(*replacement).or_default() += 1);
            state.replacements.insert(pack, replacements.to_vec());
        }
    }

    /// Lets writers lease a retired pack again, when it is not removed after all.
    pub fn reinstate(&self, pack: u32) {
        self.leases.state.lock().retired.remove(&pack);
    }
}

impl Drop for Sweep<'_> {
    fn drop(&mut self) {
        self.leases.state.lock().leased_during_sweep = None;
    }
}
