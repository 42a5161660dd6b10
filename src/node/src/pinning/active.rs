//! Which pins a server is fetching now.

use std::collections::HashSet;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use warchain_common::{Code, Result};
use warchain_store::Cid;

use crate::context::ServerState;
use crate::error::NodeError;
use crate::transfer::copier::Online;

/// Keeps a server from fetching one root twice at once.
pub(crate) struct PinGuard<'a>(&'a ServerState, Cid);

impl<'a> PinGuard<'a> {
    pub fn start(server: &'a ServerState, root: &Cid, online: &Online) -> Result<Self> {
        while !server.state::<ActivePins>().0.lock().insert(*root) {
            if online.deadline.is_some_and(|deadline| Instant::now() > deadline) {
                return Err(NodeError::TimedOut
                    .because(format!("the time is up, and `serve` is still fetching {root}")));
            }
            thread::sleep(Duration::from_millis(20));
        }
        Ok(Self(server, *root))
    }
}

impl Drop for PinGuard<'_> {
    fn drop(&mut self) {
        self.0.state::<ActivePins>().0.lock().remove(&self.1);
    }
}

/// The pins that a server is fetching now.
#[derive(Default)]
pub(crate) struct ActivePins(pub Mutex<HashSet<Cid>>);
