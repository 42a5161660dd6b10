//! Variants: the forms of one URL that differ by language, cookie or request header.

pub(crate) mod influence;
pub(crate) mod input;
pub(crate) mod variant;
