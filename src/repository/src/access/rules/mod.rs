//! What the owner has decided: rules, erasures, and blocks that were left out of a copy.

pub(crate) mod left_out;
pub(crate) mod prefix;
pub(crate) mod rule;
pub(crate) mod rule_set;
pub(crate) mod staff;
pub(crate) mod tombstone;
