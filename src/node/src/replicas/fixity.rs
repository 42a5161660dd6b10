//! The record of one scrub or repair: what was read, damaged, repaired and lost.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use warchain_common::{Result, Time, state_file, text};
use warchain_formats::archive::Capture;
use warchain_store::dag::cbor::Node;
use warchain_store::{Cid, PackDamage, Store};

use super::FOLDER;

/// A listing reads only the small files.
const REPORTS: &str = "reports";
const SUMMARIES: &str = "summaries";

/// Why the packs were read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

/// A damaged pack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DamagedPack {
    /// Its file name.
    pub pack: String,
    /// The offsets of the frames that have lost blocks.
    pub offsets: Vec<u32>,
    /// How many blocks those are.
    pub lost_blocks: u64,
    /// Whether it is now in `quarantine/`, with its intact blocks copied out.
    pub quarantined: bool,
    /// The size of the frames that have lost blocks.
    pub frame_bytes: u64,
    /// Whether its file is gone altogether.
    pub missing: bool,
}

/// A capture that needs a block which is damaged or missing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DamagedCapture {
    /// Its CID.
    #[serde(with = "text")]
    pub cid: Cid,
    /// Its URL, unless its own node is lost.
    pub url: Option<String>,
    /// Its time.
    pub time: Option<Time>,
    /// A crawl that holds it. Putting that crawl's files again mends it.
    #[serde(with = "text")]
    pub crawl: Cid,
}

impl DamagedPack {
    pub fn new(damage: &PackDamage, quarantined: bool) -> Self {
        let PackDamage { pack, frames: offsets, lost_blocks, frame_bytes, .. } = damage.clone();
        Self { pack, offsets, lost_blocks, quarantined, frame_bytes, missing: false }
    }

    pub fn in_words(&self) -> String {
        match self.missing {
            true => format!("pack {}: the file is gone", self.pack),
            false => format!("pack {}: {} lost", self.pack, text::counted(self.lost_blocks, "block")),
        }
    }

    pub fn vanished(pack: String) -> Self {
        Self { pack, offsets: Vec::new(), lost_blocks: 0, quarantined: false, frame_bytes: 0, missing: true }
    }
}

impl DamagedCapture {
    pub fn of(store: &Store, cid: Cid, crawl: Cid) -> Self {
        let capture = Capture::read(store, &cid).ok();
        Self { cid, time: capture.as_ref().and_then(|it| it.time), url: capture.map(|it| it.url), crawl }
    }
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
    repository.join(FOLDER).join(kind)
}
