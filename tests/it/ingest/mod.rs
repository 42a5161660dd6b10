//! Archives and plain files going in and coming out.

pub(crate) mod bad_input;
pub(crate) mod corpus;
pub(crate) mod format;
pub(crate) mod identity_cids;
pub(crate) mod other_tools;
pub(crate) mod put;
pub(crate) mod segments;
pub(crate) mod transfer;
pub(crate) mod trees;
pub(crate) mod trees_with_kubo;
pub(crate) mod wacz;
pub(crate) mod watch;
