//! Limits on connections. libp2p's own keep an entry for every peer that has ever connected.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::task::{Context, Poll};

use libp2p::core::Endpoint;
use libp2p::core::transport::PortUse;
use libp2p::swarm::{ConnectionDenied, ConnectionId, FromSwarm, NetworkBehaviour, ToSwarm, dummy};
use libp2p::{Multiaddr, PeerId};

const MAX_CONNECTIONS_PER_PEER: usize = 8;
const MAX_HANDSHAKES: usize = 128;
const MAX_OUTGOING_CONNECTIONS: usize = 512;

#[derive(Default)]
pub struct Limits {
    max_incoming: usize,
    handshakes: HashSet<ConnectionId>,
    incoming: HashMap<ConnectionId, PeerId>,
    outgoing: HashMap<ConnectionId, PeerId>,
}

impl Limits {
    pub fn new(max_incoming: u32) -> Self {
        Self { max_incoming: max_incoming as usize, ..Self::default() }
    }

    fn admit(&self, peer: PeerId) -> Result<dummy::ConnectionHandler, ConnectionDenied> {
        let held = self.incoming.values().chain(self.outgoing.values()).filter(|it| **it == peer).count();
        require_room(held, MAX_CONNECTIONS_PER_PEER).map(|()| dummy::ConnectionHandler)
    }
}

fn require_room(held: usize, most: usize) -> Result<(), ConnectionDenied> {
    if held < most { Ok(()) } else { Err(ConnectionDenied::new("there are too many connections")) }
}

impl NetworkBehaviour for Limits {
    type ConnectionHandler = dummy::ConnectionHandler;
    type ToSwarm = Infallible;

    fn handle_pending_inbound_connection(
        &mut self,
        connection: ConnectionId,
        _: &Multiaddr,
        _: &Multiaddr,
    ) -> Result<(), ConnectionDenied> {
        require_room(self.handshakes.len(), MAX_HANDSHAKES)?;
        self.handshakes.insert(connection);
        Ok(())
    }

    fn handle_established_inbound_connection(
        &mut self,
        connection: ConnectionId,
        peer: PeerId,
        _: &Multiaddr,
        _: &Multiaddr,
    ) -> Result<Self::ConnectionHandler, ConnectionDenied> {
        self.handshakes.remove(&connection);
        require_room(self.incoming.len(), self.max_incoming)?;
        self.admit(peer)
    }

    fn handle_established_outbound_connection(
        &mut self,
        _: ConnectionId,
        peer: PeerId,
        _: &Multiaddr,
        _: Endpoint,
        _: PortUse,
    ) -> Result<Self::ConnectionHandler, ConnectionDenied> {
        require_room(self.outgoing.len(), MAX_OUTGOING_CONNECTIONS)?;
        self.admit(peer)
    }

    fn on_swarm_event(&mut self, event: FromSwarm) {
        match event {
            FromSwarm::ConnectionEstablished(new) => {
                let side = if new.endpoint.is_dialer() { &mut self.outgoing } else { &mut self.incoming };
                side.insert(new.connection_id, new.peer_id);
            }
            FromSwarm::ConnectionClosed(closed) => {
                self.incoming.remove(&closed.connection_id);
                self.outgoing.remove(&closed.connection_id);
            }
            FromSwarm::ListenFailure(failure) => _ = self.handshakes.remove(&failure.connection_id),
            _ => {}
        }
    }

    fn on_connection_handler_event(&mut self, _: PeerId, _: ConnectionId, event: Infallible) {
        match event {}
    }

    fn poll(&mut self, _: &mut Context<'_>) -> Poll<ToSwarm<Infallible, Infallible>> {
        Poll::Pending
    }
}
