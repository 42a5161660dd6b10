//! The cache between lookups: hints by host, and the archives that refused this reader.
//!
//! Lookups take no lock, so the later of two overwrites the other's cache. That only costs time.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warchain_common::{Result, Time, state_file};
use warchain_store::durable;

use super::hint_store::ArchiveHint;
use super::outcome::LookupOutcome;

const VERSION: u64 = 1;
const HINT_LIFE: Duration = Duration::from_secs(3600);
const REFUSAL_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);
const MAX_HOSTS: usize = 256;
const MAX_CACHED_HINTS: usize = 128;
const MAX_REFUSALS: usize = 1024;

#[derive(Default, Serialize, Deserialize)]
pub struct LookupCache {
    version: u64,
    hosts: BTreeMap<String, (Time, Vec<ArchiveHint>)>,
    /// Oldest first.
    #[serde(rename = "grudges")]
    refusals: Vec<PastRefusal>,
}

#[derive(Serialize, Deserialize)]
struct PastRefusal {
    archive: String,
    /// `None` if it concerns the whole archive.
    host: Option<String>,
    outcome: LookupOutcome,
    time: Time,
}

impl LookupCache {
    pub fn read(repository: &Path) -> Result<Self> {
        let bytes = state_file::read_bytes(&path_in(repository))?.unwrap_or_default();
        let read = serde_json::from_slice(&bytes).ok().filter(|cache: &Self| cache.version == VERSION);
        let (mut cache, now) = (Self { version: VERSION, ..read.unwrap_or_default() }, Time::now());
        cache.hosts.retain(|_, (time, _)| time.distance(now) < HINT_LIFE);
        cache.refusals.retain(|past_refusal| past_refusal.time.distance(now) < REFUSAL_LIFE);
        Ok(cache)
    }

    pub fn write(&self, repository: &Path) -> Result<()> {
        let path = path_in(repository);
        path.parent().into_iter().try_for_each(durable::create_dir)?;
        Ok(durable::replace_secret(&path, &serde_json::to_vec(self).expect("plain fields encode"))?)
    }

    /// Those that were noted after `since`.
    pub fn candidates(&self, host: &str, since: Time) -> Option<Vec<ArchiveHint>> {
        self.hosts.get(host).filter(|(time, _)| *time > since).map(|(_, candidates)| candidates.clone())
    }

    /// An empty result is not cached, since an archive may announce the host at any time.
    pub fn note_candidates(&mut self, host: &str, candidates: &[ArchiveHint]) {
        self.hosts.remove(host);
        if self.hosts.len() >= MAX_HOSTS {
            let oldest = self.hosts.values().map(|(time, _)| *time).min();
            self.hosts.retain(|_, (time, _)| Some(*time) != oldest);
        }
        if (1..=MAX_CACHED_HINTS).contains(&candidates.len()) {
            self.hosts.insert(host.to_owned(), (Time::now(), candidates.to_vec()));
        }
    }

    pub(crate) fn past_refusal(&self, archive: &str, host: &str) -> Option<LookupOutcome> {
        self.refusals
            .iter()
            .find(|past_refusal| past_refusal.concerns(archive, host))
            .map(|past_refusal| past_refusal.outcome)
    }

    /// `is_general` means that the outcome holds for the whole archive, and not only for this host.
    pub(crate) fn note_outcome(
        &mut self,
        archive: &str,
        host: &str,
        outcome: LookupOutcome,
        is_general: bool,
    ) {
        if matches!(outcome, LookupOutcome::Refused | LookupOutcome::Login | LookupOutcome::Useful) {
            self.refusals.retain(|past_refusal| !past_refusal.concerns(archive, host));
        }
        if matches!(outcome, LookupOutcome::Refused | LookupOutcome::Login) {
            let (archive, host) = (archive.to_owned(), (!is_general).then(|| host.to_owned()));
            self.refusals.drain(..(self.refusals.len() + 1).saturating_sub(MAX_REFUSALS));
            self.refusals.push(PastRefusal { archive, host, outcome, time: Time::now() });
        }
    }
}

impl PastRefusal {
    fn concerns(&self, archive: &str, host: &str) -> bool {
        self.archive == archive && self.host.as_ref().is_none_or(|own| own == host)
    }
}

fn path_in(repository: &Path) -> PathBuf {
    repository.join("lookup").join("memory.json")
}
