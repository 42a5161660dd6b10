//! Finding what an add takes from the disk, and what it leaves out.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};
use warchain_common::{Error, Result};
use warchain_store::dag::extent::MAX_TREE_DEPTH;
use warchain_store::{self, IoContext};

use crate::Add;

/// Leaves room for shards and the nodes of files, so that what is added can be read again.
const MAX_FOLDER_DEPTH: usize = MAX_TREE_DEPTH / 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Item {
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
pub(crate) struct Found {
    pub path: PathBuf,
    /// How many folders of the input it lies in.
    pub depth: usize,
    pub item: Item,
}

impl Found {
    pub fn open(&self) -> warchain_store::Result<Box<dyn Read>> {
        if self.path.as_os_str() == "-" {
            return Ok(Box::new(io::stdin()));
        }
        Ok(Box::new(File::open(&self.path).context("read", &self.path)?))
    }
}

/// The input of an add, known to be usable.
pub(crate) struct Source {
    path: PathBuf,
    top: Item,
    has_profile: bool,
    takes_hidden: bool,
    repository: Metadata,
    /// The length of its files when they were surveyed.
    pub size: u64,
    pub warnings: Vec<String>,
}

impl Source {
    /// Looks the input over without reading any file, so that a refusal comes before the work.
    pub fn survey(request: &Add, repository: &Path) -> Result<Self> {
        let has_profile = request.profile.is_some();
        let (path, top) = top_of(&request.path, has_profile)?;
        if top == Item::Folder && real(&path)?.starts_with(real(repository)?) {
            return Err(Error::Refused(format!("{}: {}", path.display(), Omission::Repository.reason())));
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
            let Found { path, item, .. } = found?;
            match item {
                Item::File => size = size.saturating_add(path.metadata().map_or(0, |it| it.len())),
                Item::LeftOut(omission) => omissions.entry(omission).or_insert((path, 0)).1 += 1,
                Item::Folder | Item::Symlink => {}
            }
        }
        source.size = size;
        for (omission, (first, count)) in omissions {
            let others = if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
            source.warnings.push(format!("left out {}{others}: {}", first.display(), omission.reason()));
        }
        if top == Item::Symlink {
            let link = source.path.display();
            source
                .warnings
                .push(format!("{link} is a symbolic link, which the profile stores and does not follow"));
        }
        Ok(source)
    }

    /// Every place in the input, each folder before its content and that in the order of its names.
    pub fn walk(&self) -> impl Iterator<Item = Result<Found>> {
        let top = Found { path: self.path.clone(), depth: 0, item: self.top };
        let mut below = (self.top == Item::Folder)
            .then(|| WalkDir::new(&self.path).min_depth(1).sort_by_file_name().into_iter());
        std::iter::once(Ok(top)).chain(std::iter::from_fn(move || {
            let walk = below.as_mut()?;
            Some(walk.next()?.map_err(|error| self.unreadable(error)).and_then(|entry| {
                let item = self.item_of(&entry)?;
                if item != Item::Folder && entry.file_type().is_dir() {
                    walk.skip_current_dir();
                }
                Ok(Found { depth: entry.depth(), path: entry.into_path(), item })
            }))
        }))
    }

    fn item_of(&self, entry: &DirEntry) -> Result<Item> {
        let kind = entry.file_type();
        let omission = if !self.takes_hidden && entry.file_name().as_bytes().starts_with(b".") {
            return Ok(Item::LeftOut(Omission::Hidden));
        } else if kind.is_file() {
            return Ok(Item::File);
        } else if kind.is_symlink() {
            return Ok(Item::Symlink);
        } else if !kind.is_dir() {
            Omission::Special
        } else if self.is_repository(entry)? {
            Omission::Repository
        } else if entry.depth() < MAX_FOLDER_DEPTH {
            return Ok(Item::Folder);
        } else {
            return Err(Error::Refused(format!(
                "{} has folders nested deeper than the limit of {MAX_FOLDER_DEPTH}",
                self.path.display()
            )));
        };
        // Leaving it out would give a CID that no other software gives for this folder.
        if self.has_profile {
            return Err(Error::Refused(format!(
                "{}: {}; without --profile it is left out",
                entry.path().display(),
                omission.reason()
            )));
        }
        Ok(Item::LeftOut(omission))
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
fn top_of(path: &Path, has_profile: bool) -> Result<(PathBuf, Item)> {
    if path == "-" {
        return Ok((path.to_owned(), Item::File));
    }
    // Kubo does not follow a link that it is given, even if a slash follows its name.
    let bare = PathBuf::from_iter(path.components());
    if has_profile && bare.is_symlink() {
        return Ok((bare, Item::Symlink));
    }
    let kind = fs::metadata(path).context("read", path)?.file_type();
    if kind.is_file() {
        File::open(path).context("read", path)?;
    }
    Ok((path.to_owned(), if kind.is_dir() { Item::Folder } else { Item::File }))
}

fn real(path: &Path) -> Result<PathBuf> {
    Ok(path.canonicalize().context("read", path)?)
}
