//! One repository on disk, and all work on it that needs no network or consensus.
//!
//! Start with [`handle`]: a `Repository` reads, and a `WriteRepository` may also write. [`open`] makes them. They only
//! give access to parts, so new work is a function in the folder of its subject. A new kind of root goes in
//! `handle/roots.rs`, a new input format in [`ingest`], and a new output format in [`export`].

pub mod access;
pub mod activity;
pub mod backup;
pub mod catalog;
pub mod chain;
mod error;
pub mod export;
pub mod handle;
pub mod ingest;
pub mod integrity;
pub mod open;
pub mod package;
pub mod pins;
pub mod rules;

pub use self::error::RepositoryError;
pub use self::handle::codes::StateError;
pub use self::handle::{Repository, WriteRepository};
