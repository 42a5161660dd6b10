//! Finding what an add takes from the disk, and what it leaves out.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};
use warchain_common::{Code, Error, Result, text};
use warchain_store::dag::extent::MAX_TREE_DEPTH;
use warchain_store::{self, IoContext};

use crate::error::NodeError;

/// Leaves room for shards and the nodes of files, so that what is added can be read again.
const MAX_FOLDER_DEPTH: usize = MAX_TREE_DEPTH / 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum InputKind {
    File,
    Folder,
    Symlink,
    LeftOut(Omission),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Omission {
    Hidden,
    Special,
    Repository,
}

impl Omission {
    fn reason(self) -> &'static str {
        match self {
            Self::Hidden => "the profile takes hidden files only with --hidden",
            Self::Special => "a pipe, socket or device cannot be stored",
            Self::Repository => "the repository cannot hold itself",
        }
    }
}

/// One place in the input.
pub(crate) struct InputEntry {
    pub path: PathBuf,
    /// How many folders of the input it lies in.
    pub depth: usize,
    pub item: InputKind,
}

impl InputEntry {
    pub fn open(&self) -> warchain_store::Result<Box<dyn Read>> {
        if self.path.as_os_str() == "-" {
            return Ok(Box::new(io::stdin()));
        }
        Ok(Box::new(File::open(&self.path).context("read", &self.path)?))
    }
}

/// The input of an add, known to be usable.
pub(crate) struct AddInput {
    path: PathBuf,
    top: InputKind,
    has_profile: bool,
    takes_hidden: bool,
    repository: Metadata,
    /// The length of its files when they were surveyed.
    pub size: u64,
    pub warnings: Vec<String>,
}

impl AddInput {
    /// Looks the input over without reading any file, so that a refusal comes before the work.
    pub fn survey(request: &Add, repository: &Path) -> Result<Self> {
        let has_profile = request.profile.is_some();
        let (path, top) = top_of(&request.path, has_profile)?;
        if top == InputKind::Folder && canonical_path(&path)?.starts_with(canonical_path(repository)?) {
            return Err(NodeError::InvalidRequest.because(format!(
                "{}: {}",
                path.display(),
                Omission::Repository.reason()
            )));
        }
        let mut source = Self {
            path,
            top,
            has_profile,
            takes_hidden: request.hidden || !has_profile,
            repository: repository.metadata().context("read", repository)?,
            size: 0,
            warnings: Vec::new(),
        };
        let (mut size, mut omissions) = (0u64, BTreeMap::new());
        for found in source.walk() {
            let InputEntry { path, item, .. } = found?;
            match item {
                InputKind::File => size = size.saturating_add(path.metadata().map_or(0, |it| it.len())),
                InputKind::LeftOut(omission) => omissions.entry(omission).or_insert((path, 0)).1 += 1,
                InputKind::Folder | InputKind::Symlink => {}
            }
        }
        source.size = size;
        for (omission, (first, count)) in omissions {
            let others = if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
            source.warnings.push(format!("left out {}{others}: {}", first.display(), omission.reason()));
        }
        if top == InputKind::Symlink {
            let link = source.path.display();
            source
                .warnings
                .push(format!("{link} is a symbolic link, which the profile stores and does not follow"));
        }
        Ok(source)
    }

    /// Every place in the input, each folder before its content and that in the order of its names.
    pub fn walk(&self) -> impl Iterator<Item = Result<InputEntry>> {
        let top = InputEntry { path: self.path.clone(), depth: 0, item: self.top };
        let mut below = (self.top == InputKind::Folder)
            .then(|| WalkDir::new(&self.path).min_depth(1).sort_by_file_name().into_iter());
        std::iter::once(Ok(top)).chain(std::iter::from_fn(move || {
            let walk = below.as_mut()?;
            Some(walk.next()?.map_err(|error| self.unreadable(error)).and_then(|entry| {
                let item = self.item_of(&entry)?;
                if item != InputKind::Folder && entry.file_type().is_dir() {
                    walk.skip_current_dir();
                }
                Ok(InputEntry { depth: entry.depth(), path: entry.into_path(), item })
            }))
        }))
    }

    fn item_of(&self, entry: &DirEntry) -> Result<InputKind> {
        let kind = entry.file_type();
        let omission = if !self.takes_hidden && entry.file_name().as_bytes().starts_with(b".") {
            return Ok(InputKind::LeftOut(Omission::Hidden));
        } else if kind.is_file() {
            return Ok(InputKind::File);
        } else if kind.is_symlink() {
            return Ok(InputKind::Symlink);
        } else if !kind.is_dir() {
            Omission::Special
        } else if self.is_repository(entry)? {
            Omission::Repository
        } else if entry.depth() < MAX_FOLDER_DEPTH {
            return Ok(InputKind::Folder);
        } else {
            return Err(NodeError::InvalidRequest.because(format!(
                "{} has folders nested deeper than the limit of {MAX_FOLDER_DEPTH}",
                self.path.display()
            )));
        };
        // Leaving it out would give a CID that no other software gives for this folder.
        if self.has_profile {
            return Err(NodeError::InvalidRequest.because(format!(
                "{}: {}; without --profile it is left out",
                entry.path().display(),
                omission.reason()
            )));
        }
        Ok(InputKind::LeftOut(omission))
    }

    fn is_repository(&self, folder: &DirEntry) -> Result<bool> {
        let folder = folder.metadata().map_err(|error| self.unreadable(error))?;
        Ok((folder.dev(), folder.ino()) == (self.repository.dev(), self.repository.ino()))
    }

    fn unreadable(&self, error: walkdir::Error) -> Error {
        let path = error.path().unwrap_or(&self.path).to_owned();
        let cause = error.into_io_error().unwrap_or_else(|| io::Error::other("it contains itself"));
        warchain_store::Error::Io { action: "read", path, cause }.into()
    }
}

/// What the path that was named is. A pipe or device counts as a file here, since it was asked for.
fn top_of(path: &Path, has_profile: bool) -> Result<(PathBuf, InputKind)> {
    if path == "-" {
        return Ok((path.to_owned(), InputKind::File));
    }
    // Kubo does not follow a link that it is given, even if a slash follows its name.
    let bare = PathBuf::from_iter(path.components());
    if has_profile && bare.is_symlink() {
        return Ok((bare, InputKind::Symlink));
    }
    let kind = fs::metadata(path).context("read", path)?.file_type();
    if kind.is_file() {
        File::open(path).context("read", path)?;
    }
    Ok((path.to_owned(), if kind.is_dir() { InputKind::Folder } else { InputKind::File }))
}

fn canonical_path(path: &Path) -> Result<PathBuf> {
    Ok(path.canonicalize().context("read", path)?)
}

/// A set of rules under which all IPFS software gives the same CID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Profile {
    /// Chunks of 1 MiB and no hidden files, as IPIP-499 defines it
    #[serde(rename = "unixfs-v1-2025")]
    #[value(name = "unixfs-v1-2025")]
    UnixfsV1_2025,
}

/// What to add, and how.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Add {
    /// A file or folder; `-` is standard input.
    #[serde(with = "text::path")]
    pub path: PathBuf,
    /// The rules to follow in place of warchain's own.
    pub profile: Option<Profile>,
    /// Takes names that start with a dot even under a profile.
    pub hidden: bool,
}

impl Add {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }
}
