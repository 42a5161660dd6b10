//! Reads a site's folder into entries.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::ErrorKind;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use serde_bytes::ByteBuf;
use walkdir::WalkDir;
use warchain_common::digest::Hasher;
use warchain_common::{Error, Observer, Result, Time};
use warchain_store::dag::chunks::Chunker;
use warchain_store::dag::list::List;
use warchain_store::dag::unixfs::{FileBuilder, Part};
use warchain_store::{self, FrameWriter, IoContext};

use crate::snapshot::{Entry, EntryKind, EntryWriter, HASH, SnapshotInfo};

const MAX_WARNINGS: usize = 100;

pub(crate) struct Scan<'a> {
    /// A canonical path.
    folder: &'a Path,
    /// Each path that is no part of the site, and why, if that is worth a warning.
    left_out: &'a [(PathBuf, Option<&'static str>)],
    /// The first name of each file that has several.
    first_names: HashMap<(u64, u64), ByteBuf>,
    /// Its counts of entries and files.
    pub about: SnapshotInfo,
    pub warnings: Vec<String>,
}

fn modified(metadata: &Metadata) -> Time {
    Time(metadata.mtime().saturating_mul(1_000_000_000).saturating_add(metadata.mtime_nsec()))
}

impl<'a> Scan<'a> {
    pub fn new(folder: &'a Path, left_out: &'a [(PathBuf, Option<&'static str>)]) -> Self {
        Self {
            folder,
            left_out,
            first_names: HashMap::new(),
            about: SnapshotInfo::default(),
            warnings: Vec::new(),
        }
    }

    pub fn run(&mut self, lane: &mut FrameWriter, observer: &dyn Observer) -> Result<List> {
        let (mut entries, mut walk) =
            (EntryWriter::new(), WalkDir::new(self.folder).sort_by_file_name().into_iter());
        while let Some(found) = walk.next() {
            let found = found.map_err(|error| {
                let path = error.path().unwrap_or(self.folder).to_owned();
                let cause = error.into_io_error().unwrap_or(ErrorKind::Other.into());
                Error::from(warchain_store::Error::Io { action: "read", path, cause })
            });
            let entry = found.and_then(|found| {
                let Some((_, reason)) = self.left_out.iter().find(|(path, _)| path == found.path()) else {
                    return self.entry(found.path(), lane);
                };
                if found.file_type().is_dir() {
                    walk.skip_current_dir();
                }
                reason.iter().for_each(|reason| self.warn(found.path(), reason));
                Ok(None)
            });
            match entry {
                // A live site's caches come and go.
                Err(Error::Store(warchain_store::Error::Io { action: "read", path, cause }))
                    if cause.kind() == ErrorKind::NotFound =>
                {
                    self.warn(&path, "was removed while the folder was read")
                }
                Err(error) => return Err(error),
                Ok(None) => {}
                Ok(Some(entry)) => {
                    self.about.entries += 1;
                    entries.push(entry, lane)?;
                    observer.count("reading files", self.about.entries, 0);
                }
            }
        }
        entries.finish(lane)
    }

    fn warn(&mut self, path: &Path, what: &str) {
        match self.warnings.len() {
            ..MAX_WARNINGS => self.warnings.push(format!("{} {what}", path.display())),
            MAX_WARNINGS => self.warnings.push("further warnings about files are not shown".into()),
            _ => {}
        }
    }

    fn entry(&mut self, path: &Path, lane: &mut FrameWriter) -> Result<Option<Entry>> {
        let metadata = path.symlink_metadata().context("read", path)?;
        let inside = path.strip_prefix(self.folder).unwrap_or(path).as_os_str().as_bytes();
        let mut entry = Entry {
            path: ByteBuf::from(if inside.is_empty() { b"." } else { inside }),
            kind: EntryKind::Directory,
            mode: metadata.mode() & 0o7777,
            modified: modified(&metadata),
            size: 0,
            content: None,
            sha256: None,
            target: None,
        };
        let identity = (metadata.dev(), metadata.ino());
        if metadata.is_symlink() {
            let target = fs::read_link(path).context("read", path)?;
            if !path.canonicalize().is_ok_and(|real| real.starts_with(self.folder)) && path.exists() {
                self.warn(path, "is a link that leads out of the folder; what it leads to is not stored");
            }
            (entry.kind, entry.target) =
                (EntryKind::Symlink, Some(target.into_os_string().into_vec().into()));
        } else if let Some(first) = self.first_names.get(&identity) {
            (entry.kind, entry.target) = (EntryKind::Hardlink, Some(first.clone()));
        } else if metadata.is_file() {
            self.store_content(path, &mut entry, lane)?;
            self.first_names.extend((metadata.nlink() > 1).then(|| (identity, entry.path.clone())));
        } else if !metadata.is_dir() {
            self.warn(path, "is left out: it is a pipe, socket or device");
            return Ok(None);
        }
        Ok(Some(entry))
    }

    fn store_content(&mut self, path: &Path, entry: &mut Entry, lane: &mut FrameWriter) -> Result<()> {
        // The site may have put a link or a pipe in its place since it was listed.
        let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
        let input = File::options().read(true).custom_flags(flags).open(path).context("read", path)?;
        let (mut file, mut hasher) = (FileBuilder::new(HASH), Hasher::default());
        for chunk in Chunker::ByContent.chunks(&input) {
            let chunk = chunk.context("read", path)?;
            hasher.update(&chunk);
            file.push(Part::leaf(chunk, HASH, lane)?, lane)?;
        }
        let Part { cid, size, .. } = file.finish(lane)?;
        if modified(&input.metadata().context("read", path)?) != entry.modified {
            self.warn(path, "changed while it was read, and may be stored in a mixed state");
        }
        (entry.kind, entry.size, entry.content, entry.sha256) =
            (EntryKind::File, size, Some(cid), Some(hasher.finish()));
        self.about.files += 1;
        self.about.file_bytes += size;
        Ok(())
    }
}
