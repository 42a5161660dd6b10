//! Copying a repository as it was at one moment, while it goes on working.
//!
//! Packs never change, so they are copied first and at leisure. Writers then pause while the small files
//! are read and the last packs are opened. The copy takes those files in one step, and loses its old
//! packs last, so it is a whole repository wherever the work is cut short.

mod destination;
mod other_files;
mod soundness;
mod update;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use warchain_common::state_file::cuts;
use warchain_common::state_file::kinds::{BACKUP_MARKER, Care};
use warchain_common::text::{self, counted};
use warchain_common::{Error, Result};
use warchain_store::{Inventory, Mirror, PackFile, durable};

use self::destination::Marker;
use self::update::Update;
use crate::Node;
use crate::repository::{HOME, PENDING, WANTED, read_rules};

pub(crate) use self::destination::refuse_unfinished;
pub(crate) use self::update::{finish_update, has_unfinished_update};

/// How many packs are held open, to be copied once writers go on. Any more are copied while they wait.
const MAX_OPEN_PACKS: usize = 128;

/// Small files, by their paths in a repository.
type Files = BTreeMap<String, Vec<u8>>;

/// Where to keep a backup.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Backup {
    /// A folder that is new or empty, or holds an earlier backup of the same repository.
    pub folder: PathBuf,
}

impl Backup {
    /// A backup in `folder`.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into() }
    }
}

/// What a backup did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BackedUp {
    /// Where it is.
    #[serde(with = "text::path")]
    pub folder: PathBuf,
    /// The packs that the repository has.
    pub packs: u64,
    /// Those that were new to the backup.
    pub copied_packs: u64,
    /// The other files that were new or had changed.
    pub copied_files: u64,
    /// The size of all that was copied.
    pub copied_bytes: u64,
    /// The packs that left the backup, since they were merged, collected or erased.
    pub removed_packs: u64,
    /// The other files that left it.
    pub removed_files: u64,
    /// Packs that stay in the backup because the repository has lost blocks that they hold.
    pub kept_packs: Vec<String>,
    /// What needs a person.
    pub warnings: Vec<String>,
}

/// A repository at one moment.
struct Snapshot {
    files: Files,
    /// The names of all packs, sorted.
    packs: Vec<String>,
    /// Those that the backup lacks.
    missing: Vec<PackFile>,
}

impl Node {
    /// Makes or updates a copy that opens as a repository, and that only its owner can read.
    pub fn backup(&self, request: &Backup) -> Result<BackedUp> {
        self.require_repository()?;
        // This finishes a killed writer's work, and starts the inventory of an older repository.
        let marker = Marker::of(&self.inspecting()?);
        self.require_no_loss()?;
        self.mention_harmless_losses()?;
        cuts::remember_all(&self.folder);
        let mut marker = marker?;
        let (folder, (lock, earlier)) =
            (&request.folder, self.claim_backup_folder(&request.folder, &marker)?);
        let mirror = Mirror::open(lock)?;
        let mut report = BackedUp { folder: folder.clone(), ..BackedUp::default() };

        self.replace_damaged_packs(&mirror, &mut report)?;
        self.catch_up(&mirror, &mut report)?;
        let Snapshot { mut files, packs, missing } = self.snapshot(&mirror, &mut report)?;
        missing.into_iter().try_for_each(|pack| report.copy(&mirror, pack))?;
        let mut present = small_files(folder)?;
        soundness::require_no_root_dropped(&present, &files)?;
        marker.others = other_files::mirror(&self.folder, &mirror, &earlier.others, &mut report)?;
        marker.add_to(&mut files)?;

        present.extend(durable::read(&folder.join(BACKUP_MARKER))?.map(|it| (BACKUP_MARKER.to_owned(), it)));
        let update = Update::between(&present, &files);
        update.commit(folder)?;
        let (written, removed) = update.counts();
        report.copied_files += written;
        report.removed_files += removed;
        report.copied_bytes += update.bytes();

        let pruned = mirror.prune(&packs, |store| {
            read_rules(folder)?.instruct(store);
            Ok::<_, Error>(store.roots().kinds()?.into_iter().filter(|kind| kind != WANTED).collect())
        })?;
        if !pruned.kept.is_empty() {
            report.warnings.push(format!(
                "the repository has lost blocks that the backup still has in {}; copy the backup's packs into the repository's packs/, and run `warchain check --repair`",
                counted(pruned.kept.len() as u64, "pack")
            ));
        }
        report.warnings.extend(soundness::missing_blocks(folder)?);
        Ok(BackedUp {
            packs: packs.len() as u64,
            removed_packs: pruned.removed,
            kept_packs: pruned.kept,
            ..report
        })
    }

    /// Reads the packs that the backup has already, since its disk can spoil them too.
    fn replace_damaged_packs(&self, mirror: &Mirror, report: &mut BackedUp) -> Result<()> {
        let names = PackFile::names_in(&self.folder)?;
        for (done, name) in (0..).zip(&names) {
            self.observer.advance("checking the backup", done, names.len() as u64);
            self.observer.require_attended()?;
            if mirror.has_damaged(name)?
                && let Some(pack) = PackFile::open(&self.folder, name)?
            {
                report.copy(mirror, pack)?;
                self.observer.notice(&format!("the backup's pack {name} was damaged, and is copied again"));
            }
        }
        Ok(())
    }

    /// Copies packs while writers go on, until few are left or they come faster than they are copied.
    fn catch_up(&self, mirror: &Mirror, report: &mut BackedUp) -> Result<()> {
        let mut before = None;
        loop {
            let mut names = PackFile::names_in(&self.folder)?;
            names.retain(|name| !mirror.has(&self.folder, name));
            if before.is_some_and(|before| names.len() <= MAX_OPEN_PACKS || names.len() >= before) {
                return Ok(());
            }
            before = Some(names.len());
            for (done, name) in (0..).zip(&names) {
                self.observer.advance("copying packs", done, names.len() as u64);
                self.observer.require_attended()?;
                PackFile::open(&self.folder, name)?.map(|pack| report.copy(mirror, pack)).transpose()?;
            }
        }
    }

    fn snapshot(&self, mirror: &Mirror, report: &mut BackedUp) -> Result<Snapshot> {
        let _paused = Inventory::new(&self.folder).freeze()?;
        // A pack is there before any root that needs it, so the roots are read first.
        let (mut files, packs) = (small_files(&self.folder)?, PackFile::names_in(&self.folder)?);
        if !files.contains_key(&format!("roots/{HOME}/chain")) {
            // Whoever opened the backup would finish this first put, and so fork its chain.
            let pending = format!("roots/{PENDING}/");
            files.retain(|name, _| !name.contains(&pending));
        }
        let mut missing = Vec::new();
        for name in packs.iter().filter(|name| !mirror.has(&self.folder, name)) {
            let gone = || Error::Refused(format!("pack {name} vanished; run the backup again"));
            let pack = PackFile::open(&self.folder, name)?.ok_or_else(gone)?;
            if missing.len() < MAX_OPEN_PACKS {
                missing.push(pack);
            } else {
                report.copy(mirror, pack)?;
            }
        }
        Ok(Snapshot { files, packs, missing })
    }
}

impl BackedUp {
    fn copy(&mut self, mirror: &Mirror, pack: PackFile) -> Result<()> {
        self.copied_bytes += mirror.copy(pack)?;
        self.copied_packs += 1;
        Ok(())
    }
}

/// The files beside the packs that must all be of one moment.
fn small_files(folder: &Path) -> Result<Files> {
    let kinds = [Care::Recorded, Care::Expected, Care::Stored].into_iter().flat_map(Care::names);
    let mut files = Files::new();
    for kind in kinds.filter(|kind| *kind != "packs") {
        for name in durable::files_at(folder, kind)? {
            files.extend(durable::read(&folder.join(&name))?.map(|content| (name, content)));
        }
    }
    Ok(files)
}
