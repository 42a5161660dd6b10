//! The state that only a validator has.

use std::collections::BTreeMap;
use std::time::Instant;

use crate::chain::SignedVote;
use crate::consensus::input::Phase;
use crate::consensus::malachite::engine::Engine;
use crate::consensus::wal::WriteAheadLog;

pub(crate) struct Voter {
    /// The write-ahead log on disk, until its height is reached and the engine takes it.
    pub wal: Option<WriteAheadLog>,
    /// This key's votes for heights that are not reached yet, as peers have shown them.
    pub later_votes: Vec<SignedVote>,
    /// Whether there may be files of blocks that are no longer candidates.
    pub has_old_drafts: bool,
    /// Whether the repository is known to be a copy, which may lack what the key signed last.
    pub is_restored: bool,
    pub engine: Option<Engine>,
    pub waiting_since: BTreeMap<(u32, Phase), Instant>,
    pub settled_at: Instant,
    pub may_sign: bool,
}

impl Voter {
    pub fn new(wal: Option<WriteAheadLog>, settled_at: Instant) -> Self {
        let (later_votes, has_old_drafts, is_restored, engine, waiting_since, may_sign) = Default::default();
        Self { wal, later_votes, has_old_drafts, is_restored, engine, waiting_since, settled_at, may_sign }
    }

    pub fn is_voting(&self) -> bool {
        self.engine.is_some()
    }

    /// Whether a timeout is running. Without a quorum, none is.
    pub fn is_waiting(&self) -> bool {
        self.engine.as_ref().is_some_and(|engine| !engine.host.waits.is_empty())
    }

    /// Returns whether it took part.
    pub fn end_height(&mut self) -> bool {
        self.waiting_since.clear();
        self.engine.take().is_some()
    }
}
