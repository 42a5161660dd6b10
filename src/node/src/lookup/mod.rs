//! Finding a page among many archives, with no central index.
//!
//! Each archive signs a short MementoMap of hints about what it holds, and these maps spread between peers. A
//! reader asks only the archives whose hints match, and merges their TimeMaps itself.

pub(crate) mod cache;
pub(crate) mod client;
pub(crate) mod find;
pub(crate) mod forwarding;
pub(crate) mod gossip;
pub(crate) mod hint_store;
pub(crate) mod hints;
pub(crate) mod inquiry;
pub(crate) mod link_format;
pub(crate) mod memento_map;
pub(crate) mod outcome;
pub(crate) mod redirect;
#[cfg(test)]
mod tests;
pub(crate) mod url_parts;

pub use self::cache::LookupCache;
pub use self::client::HttpClient;
pub use self::find::{Lookup, lookup};
pub use self::hint_store::{ArchiveHint, HintStore};
pub use self::hints::{
    HintedArchive, HintedArchives, MementoMapSummary, ask_for_hinted_archives, hinted_archives, mementomap,
};
pub use self::inquiry::{ArchiveResult, LookupReport, RemoteArchive, RemoteMemento, look_up};
pub use self::memento_map::{HintBuilder, MementoMap};
pub use self::outcome::LookupOutcome;
