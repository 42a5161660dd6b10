//! Peers: finding them, pinning from them, and surviving them.

pub(crate) mod announcing;
pub(crate) mod discovery;
pub(crate) mod failing_peers;
pub(crate) mod kubo_as_peer;
pub(crate) mod lookup;
pub(crate) mod names;
pub(crate) mod nat;
pub(crate) mod pins;
pub(crate) mod sharing;
pub(crate) mod while_serving;
