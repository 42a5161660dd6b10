//! Sockets and connections, and the limits on how many are served at once.

pub(crate) mod connection;
pub(crate) mod listener;
pub(crate) mod origin;
pub(crate) mod pool;
pub(crate) mod shutdown;
