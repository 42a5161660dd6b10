//! A content-addressed block store that knows nothing of WARC, ledgers or networks.
//!
//! Packs hold the truth, the index is derived from them, and roots say what is kept. Data becomes
//! durable in that order, so a crash can leave unreferenced blocks but never a dangling reference.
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
mod cache;
mod check;
pub mod dag;
pub mod durable;
mod error;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod gc;
mod holds;
pub mod index;
mod inventory;
mod lock;
mod mirror;
mod pack;
mod rewrite;
mod roots;
mod screen;
mod store;
mod unreached;
mod writer;

pub use block::{Block, Codec, HashKind, MAX_BLOCK_BYTES, parse_cid, sha256, short_key};
pub use check::{PackDamage, Scan};
pub use cid::Cid;
pub use error::{Error, IoContext, Result};
pub use gc::{Collected, Marker};
pub use inventory::{Audit, Fault, Inventory, Loss};
pub use lock::Lock;
pub use mirror::{Mirror, PackFile, Pruned};
pub use roots::Roots;
pub use screen::{Ground, Screen};
pub use store::{Store, Usage};
pub use writer::{Lane, Writer, Written};

#[cfg(test)]
mod tests;
