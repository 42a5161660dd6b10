//! Reading multiaddresses, and taking them apart.

use libp2p::multiaddr::Protocol;
use libp2p::{Multiaddr, PeerId};
use warchain_common::{Code, Result};

use crate::NetworkError::InvalidAddress;

/// Reads a multiaddress that names a transport which this node has.
pub fn parse_address(text: &str) -> Result<Multiaddr> {
    let refused = |cause: &dyn std::fmt::Display| {
        InvalidAddress
            .because(format!("{text:?} is not an address such as /ip4/192.0.2.1/tcp/4737/p2p/ID: {cause}"))
    };
    let address: Multiaddr = text.trim().trim_end_matches('/').parse().map_err(|cause| refused(&cause))?;
    let is_transport = |part| matches!(part, Protocol::Tcp(_) | Protocol::QuicV1 | Protocol::Dnsaddr(_));
    if !address.iter().any(is_transport) {
        return Err(refused(&"it names neither tcp nor quic-v1"));
    }
    Ok(address)
}

pub(crate) fn peer_in(address: &Multiaddr) -> Option<PeerId> {
    match address.iter().last()? {
        Protocol::P2p(peer) => Some(peer),
        _ => None,
    }
}

pub(crate) fn is_circuit(address: &Multiaddr) -> bool {
    address.iter().any(|part| part == Protocol::P2pCircuit)
}

pub(crate) fn has_domain(address: &Multiaddr) -> bool {
    matches!(
        address.iter().next(),
        Some(Protocol::Dns(_) | Protocol::Dns4(_) | Protocol::Dns6(_) | Protocol::Dnsaddr(_))
    )
}

pub(crate) fn without_peer(mut address: Multiaddr) -> Multiaddr {
    if peer_in(&address).is_some() {
        address.pop();
    }
    address
}
