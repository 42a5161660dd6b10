//! Scrubbing packs, repairing them from peers, and the reports of both.

pub(crate) mod file;
pub(crate) mod findings;
pub(crate) mod history;
pub(crate) mod repair;
pub(crate) mod report;
pub(crate) mod scrub;
