//! Listing, describing and changing collections.
//!
//! `change.rs` works out the new version, and sets one root that names it. `finish.rs` then brings pins, rules, names
//! and copies in line with it. Any writer repeats that step after a crash, so a change happens whole or not at all.

pub(crate) mod change;
pub(crate) mod describe;
pub(crate) mod effects;
pub(crate) mod files;
pub(crate) mod finish;
pub(crate) mod listing;
pub(crate) mod members;
mod names;
mod undo;

pub use self::change::{ChangeCollection, Edit, change_collection};
pub use self::describe::DescriptionEdit;
pub use self::effects::CollectionChanged;
pub use self::listing::{
    CollectionDetails, CollectionKind, CollectionSummary, as_manager_of, collection, collections,
    deleted_collections,
};
