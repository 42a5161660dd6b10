//! How the peers of a shared job divide its hosts. Their messages are in `engine/peer_sync.rs`.

pub(crate) mod hash_ring;
pub(crate) mod membership;
