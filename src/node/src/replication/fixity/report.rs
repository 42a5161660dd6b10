//! The record of one scrub or repair: what was read, damaged, repaired and lost.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use warchain_common::{Result, Time, state_file};
use warchain_repository::handle::held_copies::REPLICATION_FOLDER;
use warchain_repository::integrity::damage::{DamagedCapture, DamagedPack};

/// A listing reads only the small files.
const REPORTS: &str = "reports";
const SUMMARIES: &str = "summaries";

/// Why the packs were read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Occasion {
    /// The scheduled reading of every pack.
    Scrub,
    /// `check --repair`.
    Command,
    /// A read or an audit met damage, a pack vanished, or something was still lost.
    Suspicion,
}

impl std::fmt::Display for Occasion {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A fixity report in figures.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct FixitySummary {
    /// Names the report. Later ones sort after it.
    pub id: String,
    /// Why it was made.
    pub occasion: Occasion,
    /// When the work began.
    pub started: Time,
    /// When it ended, unless a scrub is still under way.
    pub finished: Option<Time>,
    /// When it last found out which captures are whole.
    pub surveyed: Option<Time>,
    /// The packs that were read.
    pub packs: u64,
    /// The blocks in them that match their hashes.
    pub blocks: u64,
    /// The bytes that were read.
    pub bytes: u64,
    /// The packs that were damaged or gone.
    pub damaged_packs: u64,
    /// The size of their damaged frames.
    pub damaged_bytes: u64,
    /// The blocks that were fetched again.
    pub repaired_blocks: u64,
    /// The bytes that were sent and received for those, without the transport's own.
    pub moved_bytes: u64,
    /// The captures that were damaged and are whole again.
    pub repaired_captures: u64,
    /// The captures of which no good copy was found.
    pub lost_captures: u64,
    /// All else that is still wrong.
    pub open_problems: u64,
}

/// A fixity report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fixity {
    /// Its figures.
    #[serde(flatten)]
    pub summary: FixitySummary,
    /// The packs that were damaged or gone.
    pub damaged: Vec<DamagedPack>,
    /// The captures that are whole again.
    pub repaired: Vec<DamagedCapture>,
    /// Those of which no good copy was found.
    pub lost: Vec<DamagedCapture>,
    /// All else that is still wrong.
    pub problems: Vec<String>,
    /// The peers that gave blocks.
    pub sources: Vec<String>,
}

impl FixitySummary {
    /// Whether nothing is left wrong.
    pub fn is_clean(&self) -> bool {
        self.lost_captures == 0 && self.open_problems == 0
    }

    /// The latest `limit`, the latest first.
    pub fn latest(repository: &Path, limit: usize) -> Result<Vec<Self>> {
        let ids = Fixity::ids(repository)?.into_iter().rev().take(limit);
        ids.filter_map(|id| state_file::read(&folder(repository, SUMMARIES).join(id)).transpose()).collect()
    }
}

impl Fixity {
    pub fn begin(occasion: Occasion) -> Self {
        let started = Time::now();
        let id = format!("{}-{:06}", started.to_digits(), (started.0 - started.whole_seconds().0) / 1000);
        let (finished, surveyed, packs, blocks, bytes, damaged_packs, damaged_bytes) = Default::default();
        let (repaired_blocks, moved_bytes, repaired_captures, lost_captures, open_problems) =
            Default::default();
        let summary = FixitySummary {
            id,
            occasion,
            started,
            finished,
            surveyed,
            packs,
            blocks,
            bytes,
            damaged_packs,
            damaged_bytes,
            repaired_blocks,
            moved_bytes,
            repaired_captures,
            lost_captures,
            open_problems,
        };
        let (damaged, repaired, lost, problems, sources) = Default::default();
        Self { summary, damaged, repaired, lost, problems, sources }
    }

    /// The oldest first.
    pub fn ids(repository: &Path) -> Result<Vec<String>> {
        state_file::names_in(&folder(repository, SUMMARIES))
    }

    /// `id` must be one of [`Fixity::ids`].
    pub fn read(repository: &Path, id: &str) -> Result<Option<Self>> {
        state_file::read(&folder(repository, REPORTS).join(id))
    }

    /// Counts the lists, and replaces any earlier state of this report.
    pub fn write(&mut self, repository: &Path) -> Result<()> {
        let summary = &mut self.summary;
        summary.damaged_bytes = self.damaged.iter().map(|pack| pack.frame_bytes).sum();
        [summary.damaged_packs, summary.repaired_captures, summary.lost_captures, summary.open_problems] =
            [self.damaged.len(), self.repaired.len(), self.lost.len(), self.problems.len()]
                .map(|count| count as u64);
        state_file::write(&folder(repository, REPORTS).join(&self.summary.id), self)?;
        state_file::write(&folder(repository, SUMMARIES).join(&self.summary.id), &self.summary)
    }
}

fn folder(repository: &Path, kind: &str) -> PathBuf {
    repository.join(REPLICATION_FOLDER).join(kind)
}
