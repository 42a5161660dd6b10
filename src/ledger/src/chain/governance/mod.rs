//! Who belongs to a chain, and how its validators change that.

pub mod ballot;
pub mod membership;
pub mod validators;
