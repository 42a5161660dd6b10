//! The files of a repository, and how `check`, `gc` and `backup` care for each.
//!
//! A new kind of state gets a line here and in `docs/format.md`. `backup` copies what is not listed,
//! but its loss goes unnoticed. A new kind of root needs no line.

use std::path::Path;

pub const FORMAT: &str = "format";
pub const CONFIG: &str = "config.toml";
pub const SWARM_KEY: &str = "swarm.key";
pub const TOKEN: &str = "http-token";
pub const BACKUP_MARKER: &str = "backup.json";
pub const BACKUP_UPDATE: &str = "backup-update.json";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Care {
    /// The inventory has a copy. It is JSON or named by its SHA-256, and only `state_file` writes or removes it.
    Recorded,
    /// Secret or written by hand, so the inventory knows only that it exists.
    Expected,
    /// The store sees to it, and a backup has it.
    Stored,
    /// Safe to delete, but worth a backup.
    Optional,
    /// Derived, or valid in one folder alone. No backup has it.
    Local,
}

/// Files and folders. None lies in another.
const KINDS: &[(&str, Care)] = &[
    ("access.json", Care::Recorded),
    ("feed", Care::Recorded),
    ("pin-requests", Care::Recorded),
    ("preservation/kept.json", Care::Recorded),
    ("preservation/ledgers.json", Care::Recorded),
    ("preservation/papers", Care::Recorded),
    ("preservation/reports", Care::Recorded),
    ("preservation/summaries", Care::Recorded),
    ("tombstones", Care::Recorded),
    ("withheld", Care::Recorded),
    (CONFIG, Care::Expected),
    (TOKEN, Care::Expected),
    ("key.json", Care::Expected),
    ("next-key.json", Care::Expected),
    ("retired-keys", Care::Expected),
    (SWARM_KEY, Care::Expected),
    (FORMAT, Care::Stored),
    ("inventory", Care::Stored),
    ("packs", Care::Stored),
    ("roots", Care::Stored),
    ("hints", Care::Optional),
    ("preservation/roster.json", Care::Optional),
    ("preservation/scrub.json", Care::Optional),
    ("watched", Care::Optional),
    (BACKUP_MARKER, Care::Local),
    (BACKUP_UPDATE, Care::Local),
    ("crawls", Care::Local),
    ("index", Care::Local),
    ("lock", Care::Local),
    ("lookup", Care::Local),
    ("lost+found", Care::Local),
    ("quarantine", Care::Local),
    ("run", Care::Local),
    ("seats", Care::Local),
    ("signing", Care::Local),
    ("state", Care::Local),
];

impl Care {
    /// Of the file at this path in a repository.
    pub fn of(name: &str) -> Self {
        KINDS.iter().find(|(kind, _)| Path::new(name).starts_with(kind)).map_or(Self::Optional, |it| it.1)
    }

    /// The files and folders that get this care.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        KINDS.iter().filter(move |(_, care)| *care == self).map(|(name, _)| *name)
    }
}
