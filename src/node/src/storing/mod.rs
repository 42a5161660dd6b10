//! The commands that store new content: put, add, import and site snapshots.

pub(crate) mod add;
pub(crate) mod add_source;
pub(crate) mod commit;
pub(crate) mod import;
pub(crate) mod put;
pub(crate) mod snapshot;
pub(crate) mod unpack;

pub use self::add::{Added, add};
pub use self::add_source::{Add, Profile};
pub use self::commit::Stored;
pub use self::import::{Imported, import};
pub use self::put::{Put, put};
pub use self::snapshot::{SnapshotTaken, TakeSnapshot, snapshot_site};
