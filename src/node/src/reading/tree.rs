//! Listing a stored directory, and writing a tree to the disk.
//!
//! Everything is created exclusively, inside a folder that was itself just created. So nothing is
//! overwritten or written through a link, even where the file system takes two names for one.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, RenameFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use warchain_common::text::{self, counted};
use warchain_common::{Code, Error, Observer, Result};
use warchain_store::dag::directory::{self, EntryKind};
use warchain_store::dag::extent::Extent;
use warchain_store::dag::unixfs::FileReader;
use warchain_store::{Cid, Codec, IoContext, Store, durable};

use crate::context::Context;
use crate::error::NodeError;

/// Not the prefix of the store's drafts, which a writer removes as files.
const DRAFT_PREFIX: &str = ".warchain-partial-";

/// What an entry of a directory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum EntryType {
    /// A file.
    File,
    /// A directory.
    Directory,
    /// A symbolic link.
    Symlink,
}

/// One entry in the listing of a directory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct DirectoryEntry {
    /// Its name, with U+FFFD for bytes that are not UTF-8.
    pub name: String,
    /// Its CID.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub cid: Cid,
    /// What it is, unless its block is not here or is not UnixFS.
    #[serde(rename = "type")]
    pub kind: Option<EntryType>,
    /// The length of a file.
    pub size: Option<u64>,
    /// Where a symbolic link points.
    pub target: Option<String>,
}

/// What `get_tree` wrote.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GotTree {
    /// What was asked for.
    #[serde(with = "text")]
    pub cid: Cid,
    /// What is under it.
    #[serde(flatten)]
    pub counts: TreeCounts,
    /// What deserves a look before the tree is used.
    pub warnings: Vec<String>,
}

/// Whether `cid` is a directory or a symbolic link, which only `get_tree` can write.
pub fn is_tree(context: &Context, cid: &Cid) -> Result<bool> {
    Ok(Codec::of(cid) == Some(Codec::DagPb)
        && !matches!(EntryKind::of(&context.reading()?.store.get(cid)?)?, EntryKind::File(_)))
}

/// Calls `each` with the entries of a directory, by name.
pub fn list_directory(
    context: &Context,
    cid: &Cid,
    mut each: impl FnMut(DirectoryEntry) -> Result<()>,
) -> Result<()> {
    let repository = context.reading()?;
    let lossy = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    for entry in directory::entries(&repository.store, cid)? {
        let block = Error::if_available(repository.store.get(&entry.cid))?;
        let (kind, size, target) = match block.and_then(|block| EntryKind::of(&block).ok()) {
            Some(EntryKind::File(size)) => (Some(EntryType::File), Some(size), None),
            Some(EntryKind::Directory) => (Some(EntryType::Directory), None, None),
            Some(EntryKind::Symlink(target)) => (Some(EntryType::Symlink), None, Some(lossy(&target))),
            None => (None, None, None),
        };
        each(DirectoryEntry { name: lossy(&entry.name), cid: entry.cid, kind, size, target })?;
    }
    Ok(())
}

/// Writes a directory, symbolic link or file as `path`, which must not exist and appears only
/// once it is whole and durable. `trusted` waives the limits on repetition and free space.
pub fn get_tree(context: &Context, cid: &Cid, path: &Path, trusted: bool) -> Result<GotTree> {
    let path = &PathBuf::from_iter(path.components());
    if path.symlink_metadata().is_ok() {
        return Err(exists(path));
    }
    let parent = path.parent().filter(|parent| *parent != "").unwrap_or(Path::new("."));
    let repository = context.reading()?;
    let extent = Extent::measure(&repository.store, cid)?;
    if !trusted {
        let hint = |cause: String| {
            NodeError::InvalidRequest.because(format!("{cause}; --no-limit writes it all the same"))
        };
        extent.check().map_err(|cause| hint(cause.to_string()))?;
        let size = extent.content_bytes();
        if let Some(free) = free_bytes(parent).filter(|free| *free < size) {
            return Err(hint(format!(
                "{cid} has {size} bytes, and {} has room for {free}",
                parent.display()
            )));
        }
    }
    let draft = (tempfile::Builder::new().prefix(DRAFT_PREFIX).tempdir_in(parent))
        .context("create a folder in", parent)?;
    // Opened first, since a sync reports only the failures that came after that.
    let draft_handle = File::open(draft.path()).context("open", draft.path())?;
    let top = draft.path().join("tree");
    let mut writer = TreeWriter {
        store: &repository.store,
        observer: &*context.observer,
        total_bytes: extent.content_bytes(),
        counts: TreeCounts::default(),
        outward_links: 0,
    };
    writer.write(cid, &top)?;
    // One sync for the whole tree, where one for each file would take minutes.
    rustix::fs::syncfs(&draft_handle).map_err(io::Error::from).context("sync", path)?;
    rename_to_new(&top, path)?;
    drop(draft);
    durable::sync_dir(parent)?;
    let warnings = (writer.outward_links > 0).then(|| {
        format!("{} may lead out of {}", counted(writer.outward_links, "symbolic link"), path.display())
    });
    Ok(GotTree { cid: *cid, counts: writer.counts, warnings: Vec::from_iter(warnings) })
}

struct TreeWriter<'a> {
    store: &'a Store,
    observer: &'a dyn Observer,
    total_bytes: u64,
    counts: TreeCounts,
    outward_links: u64,
}

impl TreeWriter<'_> {
    fn write(&mut self, root: &Cid, top: &Path) -> Result<()> {
        let mut pending = vec![(*root, top.to_owned(), 0)];
        while let Some((cid, path, depth)) = pending.pop() {
            let block = self.store.get(&cid)?;
            match EntryKind::of(&block)? {
                EntryKind::File(_) => self.write_file(FileReader::from_block(self.store, &block)?, &path)?,
                EntryKind::Symlink(target) => self.write_symlink(&cid, &target, &path, depth)?,
                EntryKind::Directory => {
                    let entries = directory::entries(self.store, &cid)?.into_iter().rev();
                    fs::create_dir(&path).context("create the folder", &path)?;
                    pending.extend(
                        entries.map(|it| (it.cid, path.join(OsStr::from_bytes(&it.name)), depth + 1)),
                    );
                    self.counts.directories += 1;
                }
            }
        }
        Ok(())
    }

    fn write_file(&mut self, content: FileReader<Store>, path: &Path) -> Result<()> {
        let (mut content, mut file) =
            (content.without_limits(), File::create_new(path).context("create", path)?);
        while let Some(chunk) = content.next_chunk()? {
            file.write_all(&chunk).context("write to", path)?;
            self.counts.size += chunk.len() as u64;
            self.observer.advance("writing", self.counts.size, self.total_bytes);
        }
        self.counts.files += 1;
        Ok(())
    }

    fn write_symlink(&mut self, cid: &Cid, target: &[u8], path: &Path, depth: usize) -> Result<()> {
        if target.is_empty() || target.contains(&0) {
            return Err(
                NodeError::InvalidRequest.because(format!("the symbolic link {cid} points to no valid path"))
            );
        }
        let target = Path::new(OsStr::from_bytes(target));
        std::os::unix::fs::symlink(target, path).context("create", path)?;
        self.counts.symlinks += 1;
        self.outward_links += u64::from(may_lead_out(target, depth));
        Ok(())
    }
}

/// Whether a link that lies in `depth` folders of a tree can point outside it. A `..` after a name
/// counts, since that name may be a link too.
fn may_lead_out(target: &Path, depth: usize) -> bool {
    let mut steps = target.components().filter(|step| *step != Component::CurDir).peekable();
    let climbs = std::iter::from_fn(|| steps.next_if_eq(&Component::ParentDir)).count();
    climbs >= depth || steps.any(|step| !matches!(step, Component::Normal(_)))
}

/// `None` where the file system does not say.
fn free_bytes(folder: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(folder).ok().filter(|disk| disk.f_blocks > 0)?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

fn rename_to_new(draft: &Path, path: &Path) -> Result<()> {
    let renamed = match rustix::fs::renameat_with(CWD, draft, CWD, path, RenameFlags::NOREPLACE) {
        // NFS, among others, lacks the flag.
        Err(Errno::INVAL | Errno::NOSYS) if path.symlink_metadata().is_err() => fs::rename(draft, path),
        Err(Errno::INVAL | Errno::NOSYS | Errno::EXIST) => return Err(exists(path)),
        renamed => renamed.map_err(io::Error::from),
    };
    Ok(renamed.context("create", path)?)
}

fn exists(path: &Path) -> Error {
    NodeError::InvalidRequest
        .because(format!("{} exists and is not overwritten; name a new path with -o", path.display()))
}

/// What a file or tree consists of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TreeCounts {
    /// Its files.
    pub files: u64,
    /// Its directories, the top one included.
    pub directories: u64,
    /// Its symbolic links.
    pub symlinks: u64,
    /// The length of all its files.
    pub size: u64,
}
