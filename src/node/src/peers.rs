//! Who a node knows.

use serde::{Deserialize, Serialize};
use warchain_common::{Error, Result, text};
use warchain_network::{Book, Multiaddr, Peer, PeerId, Reachability};

use crate::socket::forward;
use crate::{Node, Request};

/// A node's place in the network.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Peers {
    /// Whether `serve` is running.
    pub serving: bool,
    /// Where it can be reached.
    #[serde(with = "text::list")]
    pub addresses: Vec<Multiaddr>,
    /// Whether others can dial it.
    pub reachability: Reachability,
    /// The connected peers, and then the remembered ones.
    pub peers: Vec<Peer>,
}

impl Node {
    /// Lists the peers with their byte balances, after dropping all that is known of `forget`.
    pub fn peers(&self, forget: Option<PeerId>) -> Result<Peers> {
        let require_known = |known| match (forget, known) {
            (Some(peer), false) => {
                Err(Error::NotFound(format!("{peer} is not a known peer; `warchain peers` lists them")))
            }
            _ => Ok(()),
        };
        if !self.has_repository()? {
            return require_known(false).map(|()| Peers::default());
        }
        forward!(self, |_| Request::Peers { forget });
        if let Some(network) = self.served.as_ref().map(|served| &served.network) {
            require_known(forget.map_or(Ok(false), |peer| network.forget(peer))?)?;
            let (addresses, reachability) = (network.addresses()?, network.reachability()?);
            return Ok(Peers { serving: true, addresses, reachability, peers: network.book.peers() });
        }
        if !Book::exists(&self.folder) {
            return require_known(false).map(|()| Peers::default());
        }
        let _lock = self.wait_for_lock()?;
        let book = Book::open(&self.folder)?;
        require_known(forget.is_some_and(|peer| book.forget(&peer)))?;
        book.save().map_err(|cause| Error::Refused(format!("cannot save the list of peers: {cause}")))?;
        Ok(Peers { peers: book.peers(), ..Peers::default() })
    }
}
