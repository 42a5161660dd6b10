//! The side of the institution that asks for copies.

pub(crate) mod policies;
pub(crate) mod problems;
pub(crate) mod replicate;
pub(crate) mod withdraw;
