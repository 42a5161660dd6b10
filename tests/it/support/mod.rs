//! What the tests share: running the command and its server, clients, made-up archives and mock peers.

pub(crate) mod archives;
pub(crate) mod client;
pub(crate) mod command;
pub(crate) mod mock_peer;
pub(crate) mod namespaces;
pub(crate) mod server;
