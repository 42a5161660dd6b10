//! How the peers of a shared job divide its hosts. Their messages are in `engine/peer_sync.rs`.

mod hash_ring;
mod membership;

pub(crate) use self::membership::{Handover, Membership, PeerStatus, Phase};
