//! A content-addressed block store that knows nothing of WARC, ledgers or networks.
//!
//! Blocks are stored in pack files. The index is derived from the packs, and named roots say which blocks are
//! kept. Data is synced in that order, so a crash can leave unused blocks but never a reference to a missing
//! one.
//!
//! Start at [`Store`], which reads blocks, and [`Writer`], which writes them. [`dag`] builds files, lists and
//! typed nodes from blocks. Work on whole packs is a function in `maintenance/`, such as [`gc::collect`].
//!
//! ```
//! use warchain_store::{Block, Codec, HashKind, Lock, Store};
//!
//! # let folder = tempfile::tempdir()?;
//! let store = Store::open_for_writing(Lock::acquire(folder.path())?)?;
//! let block = Block::new(Codec::Raw, HashKind::Sha2_256, b"hello".to_vec())?;
//! let written = store.put([&block])?;
//! store.roots().set("greetings", "first", block.cid())?;
//! drop(written); // The root protects the block from here on.
//! assert_eq!(store.get(block.cid())?.data().as_ref(), b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_docs)]

mod block;
mod cids;
pub mod dag;
pub mod durable;
mod error;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
pub mod index;
mod inventory;
mod lock;
mod maintenance;
mod pack;
mod root_file;
mod roots;
mod store;

pub use block::{Block, Codec, HashKind, MAX_BLOCK_BYTES, sha256, short_key};
pub use cids::{parse_cid, parse_exact_cid};
pub use error::{Error, IoContext, Result, WithholdReason, WithholdTerms};
pub use inventory::{Inventory, InventoryAudit, Loss, LossKind};
pub use lock::Lock;
pub use maintenance::backup::{BackupStore, PackFile, Pruned};
pub use maintenance::check::{PackDamage, PackScan};
pub use maintenance::copier::EarlierVersion;
pub use maintenance::gc::Marker;
pub use maintenance::rewrite::Collected;
pub use maintenance::{bases, check, compress, gc, purge};
pub use root_file::check_name as check_root_name;
pub use roots::Roots;
pub use store::filter::AccessFilter;
pub use store::frame_writer::FrameWriter;
pub use store::writer::{Writer, Written};
pub use store::{Store, StoreUsage};

/// The most that an identity CID may hold, by the UnixFS specification.
const MAX_INLINE_BYTES: usize = 128;

/// The name of a block. It has room for every identity CID that UnixFS allows.
pub type Cid = cid::CidGeneric<MAX_INLINE_BYTES>;

#[cfg(test)]
mod tests;
