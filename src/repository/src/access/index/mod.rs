//! Resolving each rule to the blocks that it covers, and recording those in the index.

pub(crate) mod copies;
pub(crate) mod coverage;
pub(crate) mod retained;
pub(crate) mod rule_index;
pub(crate) mod tables;
