//! The commands that look after a repository: check, gc, backup, keys and statistics.

pub(crate) mod backup;
pub(crate) mod check;
mod compress;
pub(crate) mod gc;
pub(crate) mod identity;
pub mod inventory;
pub(crate) mod peers;
pub(crate) mod recovery;
pub(crate) mod rotation;
pub(crate) mod stats;
pub(crate) mod unpin;

pub use self::backup::backup;
pub use self::check::{accept_losses, check, repair};
pub use self::gc::{Gc, gc};
pub use self::identity::{Identity, identity, protect_key};
pub use self::peers::{Peers, peers};
pub use self::rotation::{next_key, switch_key};
pub use self::stats::{Stats, stats};
pub use self::unpin::{Unpinned, unpin};
