//! One repository on disk: its catalog and access rules, and the ways in which archives come in and go out.

pub mod access;
pub mod catalog;
mod error;
pub mod export;
pub mod ingest;
pub mod package;

pub use self::error::RepositoryError;
