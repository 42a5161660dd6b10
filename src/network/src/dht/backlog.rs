//! How far announcing has come, as it is reported.

use serde::{Deserialize, Serialize};

/// What a node announces in the DHT, and how much of that is still to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Announcing {
    /// The published names.
    pub names: Backlog,
    /// The pins, collections and crawls.
    pub roots: Backlog,
    /// The files of those crawls.
    pub files: Backlog,
    /// How long the present round of renewals has lasted, or 0 between rounds. Records lapse after 48 hours.
    pub round_seconds: u64,
    /// The walks through the DHT that announcing has taken since the server started.
    pub walks: u64,
    /// The records that some peer has taken since then.
    pub delivered: u64,
}

/// The records of one kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Backlog {
    /// How many there are.
    pub total: u64,
    /// How many wait to be announced or renewed.
    pub waiting: u64,
    /// How many reached no peer at their last announcement.
    pub undelivered: u64,
}

impl Announcing {
    /// Each kind of record with its name, in the order in which they are announced.
    pub fn kinds(&self) -> [(&'static str, Backlog); 3] {
        [("names", self.names), ("roots", self.roots), ("files", self.files)]
    }

    /// The figures of two DHTs together. A record waits while it does in either, and is delivered if one took it.
    pub(crate) fn with(self, other: Self) -> Self {
        let both = |one: Backlog, other: Backlog| Backlog {
            total: one.total,
            waiting: one.waiting.max(other.waiting),
            undelivered: one.undelivered.min(other.undelivered),
        };
        Self {
            names: both(self.names, other.names),
            roots: both(self.roots, other.roots),
            files: both(self.files, other.files),
            round_seconds: self.round_seconds.max(other.round_seconds),
            walks: self.walks + other.walks,
            delivered: self.delivered + other.delivered,
        }
    }
}
