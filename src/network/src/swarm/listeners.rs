//! How others reach this node: listeners, and reservations at relays.

use std::net::{IpAddr, TcpListener, UdpSocket};
use std::time::{Duration, Instant};

use libp2p::core::transport::ListenerId;
use libp2p::multiaddr::Protocol;
use libp2p::{Multiaddr, PeerId, Swarm};
use serde::{Deserialize, Serialize};
use warchain_common::{Code, Result};

use crate::NetworkError::{AddressInUse, InvalidAddress, NetworkDown};
use crate::address::peer_in;
use crate::swarm::behaviour::Behaviour;

const DEFAULT_PORT: u16 = 4737;
const RESERVATION_INTERVAL: Duration = Duration::from_secs(2);
/// How many relays a node that finds itself behind NAT picks among its peers.
const PICKED_RELAYS: usize = 2;

/// Whether others can dial this node, as AutoNAT has found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Reachability {
    /// No peer with a public address has tried yet.
    #[default]
    Unknown,
    /// They can.
    Public,
    /// They cannot, except through a relay.
    Private,
}

struct Listener {
    id: Option<ListenerId>,
    has_address: bool,
    /// The relay, if this listens through one.
    relay: Option<(PeerId, Multiaddr)>,
    /// A relay that was picked, and not named, is given up when it fails.
    is_picked: bool,
    due: Instant,
}

#[derive(Default)]
pub(crate) struct Listeners {
    listeners: Vec<Listener>,
    pub reachability: Reachability,
}

impl Listeners {
    /// The usual port on every interface, or a free one where that is taken.
    pub fn default_addresses(has_quic: bool) -> Vec<Multiaddr> {
        let any = || Multiaddr::from(IpAddr::from([0, 0, 0, 0]));
        let both =
            |port| [any().with(Protocol::Tcp(port)), any().with(Protocol::Udp(port)).with(Protocol::QuicV1)];
        let pairs = both(DEFAULT_PORT).into_iter().zip(both(0)).take(1 + usize::from(has_quic));
        pairs.map(|(usual, free)| if try_bind(&usual).is_ok() { usual } else { free }).collect()
    }

    pub fn listen(&mut self, swarm: &mut Swarm<Behaviour>, address: &Multiaddr) -> Result<()> {
        let message = |cause: String| format!("cannot listen on {address}: {cause}");
        try_bind(address).map_err(|cause| {
            let code = if cause.kind() == std::io::ErrorKind::AddrInUse { AddressInUse } else { NetworkDown };
            code.because(message(cause.to_string()))
        })?;
        let id = swarm.listen_on(address.clone()).map_err(|cause| {
            NetworkDown.because(message(match cause {
                libp2p::TransportError::Other(cause) => cause.to_string(),
                _ => "use an IP address with tcp or, without a swarm key, with quic-v1".into(),
            }))
        })?;
        let (id, due) = (Some(id), Instant::now());
        self.listeners.push(Listener { id, has_address: false, relay: None, is_picked: false, due });
        Ok(())
    }

    /// Keeps a reservation at the relay that `address` leads to.
    pub fn add_relay(&mut self, address: &Multiaddr, is_picked: bool) -> Result<Multiaddr> {
        let address: Multiaddr = address.iter().take_while(|part| *part != Protocol::P2pCircuit).collect();
        let peer = peer_in(&address).ok_or_else(|| {
            InvalidAddress.because(format!("the relay's address {address} must end in /p2p/ID"))
        })?;
        let relay = Some((peer, address.clone()));
        self.listeners.push(Listener { id: None, has_address: false, relay, is_picked, due: Instant::now() });
        Ok(address)
    }

    pub fn uses_relay(&self, peer: &PeerId) -> bool {
        self.listeners.iter().any(|listener| listener.relay.as_ref().is_some_and(|(relay, _)| relay == peer))
    }

    /// Whether a node behind NAT should use `peer` as one more relay.
    pub fn needs_relay(&self, peer: &PeerId) -> bool {
        let relays = self.listeners.iter().filter(|listener| listener.relay.is_some()).count();
        self.reachability == Reachability::Private && relays < PICKED_RELAYS && !self.uses_relay(peer)
    }

    /// Asks each connected relay for a reservation that is lacking.
    pub fn advance(&mut self, swarm: &mut Swarm<Behaviour>) {
        // A picked relay is never dialled again, so one that left before it was asked must be dropped here.
        let has_left = |it: &Listener| it.relay.as_ref().is_some_and(|(peer, _)| !swarm.is_connected(peer));
        self.listeners.retain(|it| !(it.is_picked && it.id.is_none() && has_left(it)));
        for listener in self.listeners.iter_mut().filter(|it| it.id.is_none() && it.due <= Instant::now()) {
            if let Some((_, address)) = listener.relay.as_ref().filter(|(peer, _)| swarm.is_connected(peer)) {
                listener.id = swarm.listen_on(address.clone().with(Protocol::P2pCircuit)).ok();
                listener.due = Instant::now() + RESERVATION_INTERVAL;
            }
        }
    }

    pub fn opened(&mut self, id: ListenerId) {
        self.listeners.iter_mut().filter(|it| it.id == Some(id)).for_each(|it| it.has_address = true);
    }

    pub fn closed(&mut self, id: ListenerId) {
        self.listeners.retain_mut(|listener| {
            if listener.id != Some(id) {
                return true;
            }
            (listener.id, listener.has_address) = (None, false);
            listener.relay.is_some() && !listener.is_picked
        });
    }

    pub fn is_ready(&self) -> bool {
        self.listeners.iter().all(|listener| listener.has_address)
    }
}

/// libp2p shares its ports, so it would not notice another node on the same one.
fn try_bind(address: &Multiaddr) -> std::io::Result<()> {
    let mut parts = address.iter();
    let ip = match parts.next() {
        Some(Protocol::Ip4(ip)) => IpAddr::from(ip),
        Some(Protocol::Ip6(ip)) => ip.into(),
        _ => return Ok(()),
    };
    match parts.next() {
        Some(Protocol::Tcp(port)) => TcpListener::bind((ip, port)).map(drop),
        Some(Protocol::Udp(port)) => UdpSocket::bind((ip, port)).map(drop),
        _ => Ok(()),
    }
}
