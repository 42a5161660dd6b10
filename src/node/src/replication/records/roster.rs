//! What each partner last said, and since when each copy has been in doubt.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, ErrorKind, Result, Time, state_file};
use warchain_formats::keys::PublicKey;
use warchain_repository::handle::held_copies::REPLICATION_FOLDER;

use super::message::PartnerStatus;

const FILE: &str = "roster.json";

/// A node's own settings, and what follows from them.
#[derive(Clone, Copy)]
pub struct Periods {
    pub grace: Duration,
    pub audit: Duration,
}

impl Periods {
    pub fn of_seconds(grace: u32, audit: u32) -> Self {
        let [grace, audit] = [grace, audit].map(|seconds| Duration::from_secs(seconds.max(1).into()));
        Self { grace, audit }
    }

    /// How often partners are asked for their status.
    pub fn poll(self) -> Duration {
        (self.grace / 10).clamp(Duration::from_millis(200), Duration::from_secs(60))
    }

    /// How soon a holder that failed, or gave no proof, is audited again. It gets several tries in its grace period.
    pub fn retry(self) -> Duration {
        (self.grace / 8).min(self.audit).max(self.poll())
    }

    /// How long the result of an audit holds.
    pub fn validity(self) -> Duration {
        3 * self.audit + 10 * self.poll()
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Roster {
    /// When the partners were last asked.
    pub polled: Time,
    /// This node is among them.
    pub heard: BTreeMap<PublicKey, Heard>,
    /// By policy.
    pub(crate) doubts: BTreeMap<Digest, BTreeMap<PublicKey, Doubt>>,
    /// The names that this node asks for copies of.
    #[serde(rename = "sponsored", default)]
    pub requested: BTreeSet<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Heard {
    pub at: Time,
    pub status: PartnerStatus,
}

/// A copy that is not proven, or a member that is yet to take its turn.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Doubt {
    pub since: Time,
    /// What it had all of then.
    pub whole: Option<Digest>,
}

impl Roster {
    /// A damaged file counts as empty: the next poll fills it, and every grace period starts again.
    pub fn read(repository: &Path) -> Result<Self> {
        match state_file::read(&repository.join(REPLICATION_FOLDER).join(FILE)) {
            Err(error) if error.kind() == Some(ErrorKind::Refused) => Ok(Self::default()),
            roster => Ok(roster?.unwrap_or_default()),
        }
    }

    pub fn write(&self, repository: &Path) -> Result<()> {
        state_file::write(&repository.join(REPLICATION_FOLDER).join(FILE), self)
    }

    /// Notes an answer to the poll at `self.polled`; `None` if it is as before.
    pub fn hear(&mut self, key: PublicKey, status: Option<PartnerStatus>) {
        let status = status.or_else(|| self.heard.remove(&key).map(|heard| heard.status));
        self.heard.extend(status.map(|status| {
            (key, Heard { at: self.polled, status: PartnerStatus { records: Vec::new(), ..status } })
        }));
    }

    /// The status of a node that answered the last poll.
    pub fn present(&self, key: &PublicKey) -> Option<&PartnerStatus> {
        self.heard.get(key).filter(|heard| heard.at >= self.polled).map(|heard| &heard.status)
    }

    /// Whether `key` had a copy under `policy` when it last spoke.
    pub fn is_holder(&self, key: &PublicKey, policy: &Digest) -> bool {
        self.heard.get(key).is_some_and(|heard| heard.status.holding(policy).is_some())
    }
}
