//! The files of a repository, and how `check`, `gc` and `backup` treat each.
//!
//! A new kind of state gets a line here and in `docs/reference/formats/format.md`. `backup` copies what is not listed,
//! but its loss goes unnoticed. A new kind of root needs no line.

use std::path::Path;

pub const FORMAT: &str = "format";
pub const CONFIG: &str = "config.toml";
pub const SWARM_KEY: &str = "swarm.key";
pub const TOKEN: &str = "http-token";
pub const BACKUP_MARKER: &str = "backup.json";
pub const BACKUP_UPDATE: &str = "backup-update.json";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StateClass {
    /// The inventory has a copy. It is JSON or named by its SHA-256, and only `state_file` writes or removes it.
    Recorded,
    /// Secret or written by hand, so the inventory knows only that it exists.
    Expected,
    /// The store manages it, and a backup has it.
    Stored,
    /// Safe to delete, but worth a backup.
    Optional,
    /// Derived, or valid in one folder alone. No backup has it.
    Local,
}

/// Files and folders. None lies in another.
const KINDS: &[(&str, StateClass)] = &[
    ("access.json", StateClass::Recorded),
    ("activity", StateClass::Recorded),
    ("alerts", StateClass::Recorded),
    ("feed", StateClass::Recorded),
    ("pin-requests", StateClass::Recorded),
    ("preservation/kept.json", StateClass::Recorded),
    ("preservation/ledgers.json", StateClass::Recorded),
    ("preservation/papers", StateClass::Recorded),
    ("preservation/reports", StateClass::Recorded),
    ("preservation/summaries", StateClass::Recorded),
    ("staff.json", StateClass::Recorded),
    ("tombstones", StateClass::Recorded),
    ("watches.json", StateClass::Recorded),
    ("withheld", StateClass::Recorded),
    (CONFIG, StateClass::Expected),
    (TOKEN, StateClass::Expected),
    ("key.json", StateClass::Expected),
    ("next-key.json", StateClass::Expected),
    ("retired-keys", StateClass::Expected),
    (SWARM_KEY, StateClass::Expected),
    (FORMAT, StateClass::Stored),
    ("inventory", StateClass::Stored),
    ("packs", StateClass::Stored),
    ("roots", StateClass::Stored),
    ("hints", StateClass::Optional),
    ("preservation/roster.json", StateClass::Optional),
    ("preservation/scrub.json", StateClass::Optional),
    ("watch-status.json", StateClass::Optional),
    ("watched", StateClass::Optional),
    (BACKUP_MARKER, StateClass::Local),
    (BACKUP_UPDATE, StateClass::Local),
    ("crawls", StateClass::Local),
    ("index", StateClass::Local),
    ("lock", StateClass::Local),
    ("lookup", StateClass::Local),
    ("lost+found", StateClass::Local),
    ("quarantine", StateClass::Local),
    ("run", StateClass::Local),
    ("seats", StateClass::Local),
    ("signing", StateClass::Local),
    ("state", StateClass::Local),
];

impl StateClass {
    /// The class of the file at this path in a repository.
    pub fn of(name: &str) -> Self {
        KINDS.iter().find(|(kind, _)| Path::new(name).starts_with(kind)).map_or(Self::Optional, |it| it.1)
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        KINDS.iter().filter(move |(_, class)| *class == self).map(|(name, _)| *name)
    }
}
