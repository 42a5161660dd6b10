//! The owner's token and the readers' tokens.

pub(crate) mod reader;
pub(crate) mod token;
