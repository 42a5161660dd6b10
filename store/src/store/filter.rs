//! What a store consults before it gives out a block: the access filter, and the lists of erased blocks.

use std::collections::HashSet;

use parking_lot::RwLock;

use crate::{Cid, Error, Result};

/// Decides which blocks one reader may get.
pub trait AccessFilter: Send + Sync {
    /// The error that the reader gets in place of a block, if any.
    fn refusal(&self, cid: &Cid) -> Result<Option<Error>>;

    /// Whether listings leave out what a block stands for. They do for every block that is refused.
    fn hides(&self, cid: &Cid) -> Result<bool>;
}

/// The digests of erased blocks.
#[derive(Default)]
pub(crate) struct Erased {
    /// Erased here: never read or stored.
    pub banned: RwLock<HashSet<[u8; 32]>>,
    /// Erased on another node: readable if they are here, and not reported as missing if they are not.
    pub erased_elsewhere: RwLock<HashSet<[u8; 32]>>,
    /// Likewise, for blocks that another node did not send because they hold credentials.
    pub omitted: RwLock<HashSet<[u8; 32]>>,
}
