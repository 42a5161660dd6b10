//! Segments: the WARC files in which records wait until the archive stores them.
//!
//! After a crash every complete record is kept, even if the frontier does not know it. A URL is fetched again if its
//! records or its outlinks were lost, but the same response is not recorded twice.

pub(crate) mod file;
pub(crate) mod records;

pub(crate) use self::records::{Record, labelled};

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use url::Url;
use warchain_common::{Result, state_file};
use warchain_store::{IoContext, durable};

use self::file::{ERASED_FILE, ErasedUrls, STORED_FOLDER, SegmentFile, segments_in};
use crate::Job;
use crate::frontier::{Frontier, Stage};
use crate::link::{Role, UrlKey};

/// A segment is stored at this size. Fetching pauses at four times as much.
const FULL_BYTES: u64 = 32 << 20;

/// The first `length` bytes of a segment.
#[derive(Clone)]
pub(crate) struct Extent {
    pub number: u64,
    pub length: u64,
    path: PathBuf,
    file: Arc<File>,
}

impl Extent {
    pub fn sync(&self) -> Result<()> {
        Ok(self.file.sync_data().context("sync", &self.path)?)
    }
}

pub(crate) struct Segments {
    folder: PathBuf,
    next_number: u64,
    open: Option<(Extent, Instant)>,
    /// The URLs in each segment that is not stored yet.
    pub unstored: BTreeMap<u64, Vec<UrlKey>>,
    /// The pages in each such segment that the frontier did not know about.
    pub unaccounted: BTreeMap<u64, Vec<Url>>,
    /// The metadata keys that [`Segments::recovered`] has read for the current task.
    used_meta_keys: Vec<String>,
    /// Whether the open segment should be stored at once.
    pub is_urgent: bool,
}

/// The response that a URL's next fetch must not record, because an earlier run has handled it.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Recovered {
    /// The one with this payload digest, which is already recorded.
    Payload(String),
    /// Any, since the URL's records were erased.
    Erased,
}

fn recovered_meta_key(key: &UrlKey) -> String {
    format!("recovered {}", hex::encode(key.0))
}

fn synced_length(frontier: &Frontier, number: u64) -> Result<u64> {
    frontier.get_meta(&format!("segment {number}"))
}

/// Saves in the frontier that an extent is synced.
pub(crate) fn record_synced(frontier: &Frontier, extent: &Extent) -> Result<()> {
    frontier.set_meta("segments", &frontier.get_meta::<u64>("segments")?.max(extent.number))?;
    let length = extent.length.max(synced_length(frontier, extent.number)?);
    frontier.set_meta(&format!("segment {}", extent.number), &length)
}

impl Segments {
    pub fn recover(folder: &Path, frontier: &Frontier) -> Result<Self> {
        let (files, stored) = (segments_in(folder)?, state_file::names_in(&folder.join(STORED_FOLDER))?);
        let numbers = files.iter().map(|it| it.0).chain(stored.iter().filter_map(|name| name.parse().ok()));
        let next_number = numbers.fold(frontier.get_meta::<u64>("segments")?, u64::max).saturating_add(1);
        let (open, unstored, unaccounted, used_meta_keys, is_urgent) = Default::default();
        let mut segments = Self {
            folder: folder.into(),
            next_number,
            open,
            unstored,
            unaccounted,
            used_meta_keys,
            is_urgent,
        };
        for (number, path) in files {
            segments.recover_file(number, &SegmentFile::read(&path)?, frontier)?;
        }
        let list = folder.join(ERASED_FILE);
        if let Some(ErasedUrls { urls }) = state_file::read(&list)? {
            for key in urls.iter().map(UrlKey::of_hash) {
                frontier.set_meta(&recovered_meta_key(&key), &Recovered::Erased)?;
            }
            frontier.flusher()()?;
            durable::remove(&list)?;
        }
        Ok(segments)
    }

    fn recover_file(&mut self, number: u64, file: &SegmentFile, frontier: &Frontier) -> Result<()> {
        let (synced, mut length) = (synced_length(frontier, number)?, file.complete_length());
        if length < synced && synced <= file.file_length() {
            // A crash cannot tear synced data, so this is other damage. Complete records may follow it, and a put finds
            // them.
            length = synced;
        } else {
            file.trim()?;
        }
        for exchange in &file.exchanges {
            let key = UrlKey::of(&exchange.url);
            let entry = frontier.entry(&key)?;
            let is_accounted = |stage| matches!(stage, Stage::Written { segment, end } if segment == number && end <= length);
            if entry.as_ref().is_some_and(|it| is_accounted(it.stage)) {
                continue;
            }
            frontier
                .set_meta(&recovered_meta_key(&key), &Recovered::Payload(exchange.payload_digest.clone()))?;
            if exchange.is_new_version() && entry.is_none_or(|it| it.link.role == Role::Page) {
                self.unaccounted.entry(number).or_default().push(exchange.url.clone());
            }
        }
        self.unstored.extend((length > 0).then(|| (number, Vec::new())));
        frontier.set_meta(&format!("segment {number}"), &length)
    }

    pub fn recovered(&mut self, frontier: &Frontier, url: &Url) -> Result<Option<Recovered>> {
        let name = recovered_meta_key(&UrlKey::of(url));
        let recovered = frontier.get_meta::<Option<Recovered>>(&name)?;
        self.used_meta_keys.extend(recovered.is_some().then_some(name));
        Ok(recovered)
    }

    /// Call this after the task's entry is saved, so that a crash cannot lose a marker that is still needed.
    pub fn forget_recovered(&mut self, frontier: &Frontier) -> Result<()> {
        self.used_meta_keys.drain(..).try_for_each(|name| frontier.remove_meta(&name))
    }

    /// Whether the records that ended at `end` of a segment are still in it, or stored.
    pub fn has_kept(&self, frontier: &Frontier, number: u64, end: u64) -> Result<bool> {
        let (path, receipt) =
            (self.path(number), self.folder.join(STORED_FOLDER).join(format!("{number:06}")));
        let is_there =
            path.try_exists().context("find", &path)? || receipt.try_exists().context("find", &receipt)?;
        Ok(is_there && end <= synced_length(frontier, number)?)
    }

    pub fn path(&self, number: u64) -> PathBuf {
        self.folder.join(format!("{number:06}.warc"))
    }

    /// Returns the segment's number, and where the records end in it.
    pub fn append(&mut self, records: &[Record], job: &Job) -> Result<(u64, u64)> {
        let (mut extent, since, warcinfo) = match self.open.clone() {
            Some((extent, since)) => (extent, since, None),
            None => {
                let (number, path) = (self.next_number, self.path(self.next_number));
                let file = File::create(&path).context("create", &path)?.into();
                durable::sync_dir(&self.folder)?;
                let warcinfo =
                    records::warcinfo(&path.file_name().unwrap_or_default().to_string_lossy(), job)?;
                (Extent { number, length: 0, path, file }, Instant::now(), Some(warcinfo))
            }
        };
        let mut output = BufWriter::new(&*extent.file);
        let written: std::io::Result<u64> =
            warcinfo.iter().chain(records).map(|it| it.write(&mut output)).sum();
        extent.length +=
            written.and_then(|length| output.flush().map(|()| length)).context("write to", &extent.path)?;
        drop(output);
        self.next_number = extent.number + 1;
        self.unstored.entry(extent.number).or_default();
        let place = (extent.number, extent.length);
        self.open = Some((extent, since));
        Ok(place)
    }

    pub fn open_extent(&self) -> Option<Extent> {
        self.open.as_ref().map(|(extent, _)| extent.clone())
    }

    /// Closes the open segment if it is full, urgent, or as old as `age`.
    pub fn close_if_due(&mut self, age: Duration) -> Option<Extent> {
        let is_urgent = std::mem::take(&mut self.is_urgent);
        self.open
            .take_if(|(extent, since)| is_urgent || extent.length >= FULL_BYTES || since.elapsed() >= age)
            .map(|it| it.0)
    }

    /// The first segment that is closed and not yet stored.
    pub fn first_closed(&self) -> Option<u64> {
        let first = *self.unstored.keys().next()?;
        self.open.as_ref().is_none_or(|it| it.0.number != first).then_some(first)
    }

    pub fn is_overfull(&self) -> bool {
        self.open.as_ref().is_some_and(|(extent, _)| extent.length >= 4 * FULL_BYTES)
    }
}
