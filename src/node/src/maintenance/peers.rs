//! Listing and forgetting peers.

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Result, text};
use warchain_network::{KnownPeer, Multiaddr, PeerId, PeerStore, Reachability};

use crate::context::Context;
use crate::context::operation::Operation;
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

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ListPeers {
    #[serde(with = "text::optional")]
    forget: Option<PeerId>,
}

impl Operation for ListPeers {
    const NAME: &str = "peers";
    type Output = Peers;

    fn run(&self, context: &Context) -> Result<Peers> {
        let forget = self.forget;
        if let Some(network) = context.server.as_ref().map(|server| &server.network) {
            require_known(forget, forget.map_or(Ok(false), |peer| network.forget(peer))?)?;
            let (addresses, reachability) = (network.addresses()?, network.reachability()?);
            return Ok(Peers { serving: true, addresses, reachability, peers: network.peer_store.peers() });
        }
        if !PeerStore::exists(&context.folder) {
            return require_known(forget, false).map(|()| Peers::default());
        }
        let _lock = context.wait_for_lock()?;
        let book = PeerStore::open(&context.folder)?;
        require_known(forget, forget.is_some_and(|peer| book.forget(&peer)))?;
        book.save().map_err(|cause| {
            NodeError::InvalidRequest.because(format!("cannot save the list of peers: {cause}"))
        })?;
        Ok(Peers { peers: book.peers(), ..Peers::default() })
    }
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
