//! The owner's token, the readers' tokens, and the sessions of browsers.

pub(crate) mod caller;
pub(crate) mod reader;
pub(crate) mod session;
pub(crate) mod token;
