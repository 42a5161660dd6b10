//! Copying a repository while it goes on working.

pub mod copy;
pub mod destination;
pub mod other_files;
pub mod report;
pub mod soundness;
