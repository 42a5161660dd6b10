//! Listing and forgetting peers.

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Result, text};
use warchain_network::{Announcing, KnownPeer, Multiaddr, PeerId, PeerStore, Reachability};

use crate::context::{Context, define_operation};
use crate::error::NodeError;

/// A node's place in the network.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Peers {
    /// Whether `serve` is running.
    pub serving: bool,
    /// Where it can be reached.
    #[serde(with = "text::list")]
    #[schema(value_type = Vec<String>)]
    pub addresses: Vec<Multiaddr>,
    /// Whether others can dial it.
    pub reachability: Reachability,
    /// What it announces in the DHT, and the backlog. All is 0 unless `serve` is running.
    #[serde(default)]
    pub announcing: Announcing,
    /// The connected peers, and then the remembered ones.
    pub peers: Vec<KnownPeer>,
}

/// Lists the peers with their byte balances, after dropping all that is known of `forget`.
pub fn peers(context: &Context, forget: Option<PeerId>) -> Result<Peers> {
    if !context.has_repository()? {
        return require_known(forget, false).map(|()| Peers::default());
    }
    context.execute(&ListPeers { forget })
}

define_operation!(
    "peers", ListPeers { #[serde(with = "text::optional")] forget: Option<PeerId> } -> Peers,
    |context| peers_here(context, *forget)
);

fn peers_here(context: &Context, forget: Option<PeerId>) -> Result<Peers> {
    if let Some(network) = context.server.as_ref().map(|server| &server.network) {
        require_known(forget, forget.map_or(Ok(false), |peer| network.forget(peer))?)?;
        let (addresses, reachability) = (network.addresses()?, network.reachability()?);
        let (announcing, peers) = (network.announcing()?, network.peer_store.peers());
        return Ok(Peers { serving: true, addresses, reachability, announcing, peers });
    }
    if !PeerStore::exists(&context.folder) {
        return require_known(forget, false).map(|()| Peers::default());
    }
    let _lock = context.wait_for_lock()?;
    let peer_store = PeerStore::open(&context.folder)?;
    require_known(forget, forget.is_some_and(|peer| peer_store.forget(&peer)))?;
    peer_store.save().map_err(|cause| {
        NodeError::InvalidRequest.because(format!("cannot save the list of peers: {cause}"))
    })?;
    Ok(Peers { peers: peer_store.peers(), ..Peers::default() })
}

fn require_known(forget: Option<PeerId>, is_known: bool) -> Result<()> {
    match forget {
        Some(peer) if !is_known => {
            Err(NodeError::NotHere
                .because(format!("{peer} is not a known peer; `warchain peers` lists them")))
        }
        _ => Ok(()),
    }
}
