//! Work on whole packs. Each task is a function that takes the store.

pub(crate) mod backup;
pub mod bases;
pub mod check;
pub mod compress;
pub(crate) mod copier;
pub mod gc;
pub mod purge;
pub(crate) mod rewrite;
