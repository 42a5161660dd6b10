//! A disk that promises no more than POSIX does: a file's content is safe once the file is synced,
//! and a name once its folder is. Other changes survive a power cut in any combination.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::shim::Step;

const SECTOR_BYTES: usize = 512;
const TOP: usize = 0;

/// A tree of files, with `None` for a folder.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Image(pub BTreeMap<PathBuf, Option<Vec<u8>>>);

impl Image {
    pub fn of(folder: &Path) -> Self {
        let entries = walkdir::WalkDir::new(folder).min_depth(1).into_iter().map(|entry| {
            let path = entry.unwrap().into_path();
            (path.strip_prefix(folder).unwrap().to_owned(), path.is_file().then(|| fs::read(&path).unwrap()))
        });
        Self(entries.collect())
    }

    pub fn write_to(&self, folder: &Path) {
        for (path, content) in &self.0 {
            let path = folder.join(path);
            let Some(content) = content else {
                fs::create_dir(path).unwrap();
                continue;
            };
            let file = fs::File::options().write(true).create_new(true).mode(0o600).open(&path);
            let mut file = file.unwrap();
            // An image stands for the same disk, and not for a copy, so a seat must name its new inode.
            let reseated =
                is_clone_guard(&path).then(|| with_identity(content, &file.metadata().unwrap())).flatten();
            file.write_all(reseated.as_ref().unwrap_or(content)).unwrap();
        }
    }

    /// With the seats naming no inode.
    pub fn unseated(mut self) -> Self {
        let anywhere = fs::metadata("/").unwrap();
        for (_, content) in self.0.iter_mut().filter(|(path, _)| is_clone_guard(path)) {
            *content = content.take().map(|seat| with_identity(&seat, &anywhere).unwrap_or(seat));
        }
        self
    }

    /// The paths and contents of the files in every folder called `name`, drafts included.
    pub fn files_in<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a Path, &'a [u8])> {
        let inside = self.0.iter().filter(move |(path, _)| path.parent().unwrap().ends_with(name));
        inside.filter_map(|(path, content)| Some((path.as_path(), content.as_deref()?)))
    }

    pub fn files_named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
        self.0
            .iter()
            .filter(move |(path, _)| path.ends_with(name))
            .filter_map(|(_, content)| content.as_deref())
    }
}

fn is_clone_guard(path: &Path) -> bool {
    path.parent().unwrap().ends_with("seats")
}

/// `None` for a seat that is torn.
fn with_identity(seat: &[u8], file: &fs::Metadata) -> Option<Vec<u8>> {
    let [tag, version, _, _, height] = Vec::from_iter(str::from_utf8(seat).ok()?.split(' '))[..] else {
        return None;
    };
    let born = file.created().map_or(0, |born| warchain_common::Time::from(born).0);
    Some(format!("{tag} {version} {} {born} {height}", file.ino()).into())
}

/// What reaches the disk whole or not at all.
#[derive(Clone)]
enum Change {
    Sector(usize, Vec<u8>),
    Length(usize),
    /// Points names at inodes, or removes them.
    Names(Vec<(PathBuf, Option<usize>)>),
}

#[derive(Clone, Default)]
struct Content {
    bytes: Vec<u8>,
    names: BTreeMap<PathBuf, usize>,
}

impl Content {
    fn apply(&mut self, change: &Change) {
        match change {
            Change::Sector(offset, data) => {
                let end = offset + data.len();
                if end > self.bytes.len() {
                    self.set_length(end);
                }
                self.bytes[*offset..end].copy_from_slice(data);
            }
            Change::Length(length) => self.set_length(*length),
            Change::Names(names) => names.iter().for_each(|(name, inode)| match inode {
                Some(inode) => _ = self.names.insert(name.clone(), *inode),
                None => _ = self.names.remove(name),
            }),
        }
    }

    /// `Vec::resize` is too slow in a debug build.
    fn set_length(&mut self, length: usize) {
        self.bytes.truncate(length);
        self.bytes.extend_from_slice(&vec![0; length - self.bytes.len()]);
    }
}

#[derive(Clone, Default)]
struct Inode {
    is_folder: bool,
    cached: Content,
    synced: Content,
    unsynced: Vec<Change>,
}

#[derive(Clone)]
pub struct Disk(Vec<Inode>);

impl Disk {
    /// A disk on which all of `image` is safe.
    pub fn holding(image: &Image) -> Self {
        let mut disk = Self(vec![Inode { is_folder: true, ..Inode::default() }]);
        for (path, content) in &image.0 {
            disk.create(path, content.is_none());
            let inode = disk.find(path).unwrap();
            disk.0[inode].cached.bytes = content.clone().unwrap_or_default();
        }
        (0..disk.0.len()).for_each(|inode| disk.sync(inode));
        disk
    }

    /// Scratch files have no name, and changes to them are ignored.
    pub fn apply(&mut self, step: &Step) {
        match step {
            Step::Create(path) => self.create(path, false),
            Step::Mkdir(path) => self.create(path, true),
            Step::Unlink(path) => self.name(&[(path, None)]),
            Step::Rename(from, to) if from.parent() == to.parent() => {
                self.name(&[(to, self.find(from)), (from, None)]);
            }
            Step::Rename(from, to) => {
                self.name(&[(to, self.find(from))]);
                self.name(&[(from, None)]);
            }
            Step::Write(path, offset, data) => {
                for (at, sector) in (*offset..).step_by(SECTOR_BYTES).zip(data.chunks(SECTOR_BYTES)) {
                    self.change(path, Change::Sector(at, sector.to_vec()));
                }
            }
            Step::Truncate(path, length) => self.change(path, Change::Length(*length)),
            Step::Sync(path) => self.find(path).into_iter().for_each(|inode| self.sync(inode)),
            Step::Answer | Step::Failed(_) => {}
        }
    }

    /// What the next process sees if this one is killed.
    pub fn after_kill(&self) -> Image {
        self.image(&mut |inode| inode.cached.clone())
    }

    /// What is left after a power cut, in which `survives` decides for each unsynced change.
    pub fn after_power_cut(&self, mut survives: impl FnMut() -> bool) -> Image {
        self.image(&mut |inode| {
            let mut content = inode.synced.clone();
            inode.unsynced.iter().filter(|_| survives()).for_each(|change| content.apply(change));
            content
        })
    }

    fn image(&self, content_of: &mut dyn FnMut(&Inode) -> Content) -> Image {
        let (mut image, mut unvisited) = (Image::default(), vec![(PathBuf::new(), TOP)]);
        while let Some((path, inode)) = unvisited.pop() {
            let Content { bytes, names } = content_of(&self.0[inode]);
            unvisited.extend(names.into_iter().map(|(name, inode)| (path.join(name), inode)));
            if inode != TOP {
                image.0.insert(path, (!self.0[inode].is_folder).then_some(bytes));
            }
        }
        image
    }

    fn find(&self, path: &Path) -> Option<usize> {
        path.iter().try_fold(TOP, |folder, name| self.0[folder].cached.names.get(Path::new(name)).copied())
    }

    fn create(&mut self, path: &Path, is_folder: bool) {
        self.0.push(Inode { is_folder, ..Inode::default() });
        self.name(&[(path, Some(self.0.len() - 1))]);
    }

    /// Changes names in one folder together.
    fn name(&mut self, paths: &[(&Path, Option<usize>)]) {
        let names = paths.iter().map(|(path, inode)| (path.file_name().unwrap().into(), *inode)).collect();
        self.change(paths[0].0.parent().unwrap(), Change::Names(names));
    }

    fn change(&mut self, path: &Path, change: Change) {
        let Some(inode) = self.find(path) else { return };
        self.0[inode].cached.apply(&change);
        self.0[inode].unsynced.push(change);
    }

    fn sync(&mut self, inode: usize) {
        let inode = &mut self.0[inode];
        inode.synced = inode.cached.clone();
        inode.unsynced.clear();
    }
}

#[test]
fn a_file_needs_both_its_own_sync_and_its_folders() {
    let left = |synced: &[&str]| {
        let mut disk = Disk::holding(&Image::default());
        disk.apply(&Step::Create("file".into()));
        disk.apply(&Step::Write("file".into(), 0, b"text".to_vec()));
        synced.iter().for_each(|path| disk.apply(&Step::Sync(path.into())));
        assert!(disk.after_power_cut(|| true) == disk.after_kill());
        disk.after_power_cut(|| false).0.remove(Path::new("file")).flatten()
    };
    assert_eq!(left(&["file"]), None);
    assert_eq!(left(&[""]), Some(Vec::new()));
    assert_eq!(left(&["file", ""]), Some(b"text".to_vec()));
}
