//! AutoNAT with a limit on its candidates. libp2p's keeps every address that any peer has seen this node at,
//! and behind a symmetric NAT each connection gives a new one.

use std::collections::HashSet;
use std::task::{Context, Poll};

use libp2p::core::Endpoint;
use libp2p::core::transport::PortUse;
use libp2p::swarm::{
    ConnectionDenied, ConnectionId, FromSwarm, NetworkBehaviour, THandler, THandlerInEvent, THandlerOutEvent,
    ToSwarm,
};
use libp2p::{Multiaddr, PeerId, autonat};

/// A server tries 16 addresses, and those of the listeners come after the candidates.
const MAX_CANDIDATES: usize = 8;

/// A server dials the IP address that it sees, so candidates differ only in what follows that.
#[derive(Default)]
struct Candidates(HashSet<Multiaddr>);

impl Candidates {
    fn admit(&mut self, address: &Multiaddr) -> bool {
        self.0.len() < MAX_CANDIDATES && self.0.insert(address.iter().skip(1).collect())
    }
}

pub struct NatProbe {
    autonat: autonat::Behaviour,
    candidates: Candidates,
}

impl NatProbe {
    pub fn new(id: PeerId, config: autonat::Config) -> Self {
        Self { autonat: autonat::Behaviour::new(id, config), candidates: Candidates::default() }
    }
}

impl NetworkBehaviour for NatProbe {
    type ConnectionHandler = THandler<autonat::Behaviour>;
    type ToSwarm = autonat::Event;

    fn handle_pending_outbound_connection(
        &mut self,
        connection: ConnectionId,
        peer: Option<PeerId>,
        addresses: &[Multiaddr],
        role: Endpoint,
    ) -> Result<Vec<Multiaddr>, ConnectionDenied> {
        self.autonat.handle_pending_outbound_connection(connection, peer, addresses, role)
    }

    fn handle_established_inbound_connection(
        &mut self,
        connection: ConnectionId,
        peer: PeerId,
        local: &Multiaddr,
        remote: &Multiaddr,
    ) -> Result<THandler<Self>, ConnectionDenied> {
        self.autonat.handle_established_inbound_connection(connection, peer, local, remote)
    }

    fn handle_established_outbound_connection(
        &mut self,
        connection: ConnectionId,
        peer: PeerId,
        address: &Multiaddr,
        role: Endpoint,
        port: PortUse,
    ) -> Result<THandler<Self>, ConnectionDenied> {
        self.autonat.handle_established_outbound_connection(connection, peer, address, role, port)
    }

    fn on_swarm_event(&mut self, event: FromSwarm) {
        match event {
            FromSwarm::NewExternalAddrCandidate(new) if !self.candidates.admit(new.addr) => {}
            event => self.autonat.on_swarm_event(event),
        }
    }

    fn on_connection_handler_event(
        &mut self,
        peer: PeerId,
        connection: ConnectionId,
        event: THandlerOutEvent<Self>,
    ) {
        self.autonat.on_connection_handler_event(peer, connection, event);
    }

    fn poll(&mut self, context: &mut Context<'_>) -> Poll<ToSwarm<autonat::Event, THandlerInEvent<Self>>> {
        self.autonat.poll(context)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_new_ports_nor_new_hosts_add_candidates_without_end() {
        let mut candidates = Candidates::default();
        let mut admit = |host: u8, port: u16| {
            candidates.admit(&format!("/ip4/192.0.2.{host}/tcp/{port}").parse().unwrap())
        };
        assert_eq!((1..200).filter(|host| admit(*host, 4737)).count(), 1);
        assert_eq!((5000..6000).filter(|port| admit(1, *port)).count(), MAX_CANDIDATES - 1);
    }
}
