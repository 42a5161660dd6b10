//! The parts of a path on the replay origins.

use warchain_replay::escaped;

use crate::auth::reader::PathKey;

pub(super) use crate::login::ALL_COLLECTIONS;

/// Where replay's own routes are. No collection's name starts like this.
pub(super) const INTERNAL_PATH: &str = "/_warchain/";

/// Where the reading view's frame starts.
pub(super) const READING_PATH: &str = "/_warchain/read/";

/// A collection's name, as it stands in the path, where a reader's key may follow it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct CollectionSegment<'a>(pub &'a str);

impl<'a> CollectionSegment<'a> {
    pub fn split(path: &'a str) -> (Self, &'a str) {
        let path = path.strip_prefix('/').unwrap_or(path);
        let (name, rest) = path.split_once('/').unwrap_or((path, ""));
        (Self(name), rest)
    }

    pub fn name(self) -> &'a str {
        PathKey::split(self.0).0
    }

    pub fn path(self) -> String {
        format!("/{}", escaped(self.0))
    }
}

/// The reader's key, or an empty string if the path has none.
pub(super) fn key_in(path: &str) -> &str {
    let place = if path.starts_with(INTERNAL_PATH) { 3 } else { 1 };
    PathKey::split(path.split('/').nth(place).unwrap_or_default()).1
}
