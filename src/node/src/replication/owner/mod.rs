//! The side of the institution that asks for copies.

pub(crate) mod changes;
pub(crate) mod policies;
pub(crate) mod problems;
pub(crate) mod replicate;
pub(crate) mod versions;
pub(crate) mod withdraw;
