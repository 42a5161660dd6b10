//! Limits on connections. libp2p's own keep an entry for every peer that has ever connected.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::convert::Infallible;
use std::task::{Context, Poll};

use libp2p::core::Endpoint;
use libp2p::core::transport::PortUse;
use libp2p::swarm::{ConnectionDenied, ConnectionId, FromSwarm, NetworkBehaviour, ToSwarm, dummy};
use libp2p::{Multiaddr, PeerId};

const MAX_CONNECTIONS_PER_PEER: usize = 8;
const MAX_HANDSHAKES: usize = 128;
const MAX_OUTGOING_CONNECTIONS: usize = 512;
/// Leaves room for the dials of the walks that are running.
const KEPT_OUTGOING_CONNECTIONS: usize = 384;

#[derive(Default)]
pub struct Limits {
    max_incoming: usize,
    handshakes: HashSet<ConnectionId>,
    incoming: HashMap<ConnectionId, PeerId>,
    /// The oldest comes first.
    outgoing: BTreeMap<ConnectionId, PeerId>,
}

impl Limits {
    pub fn new(max_incoming: u32) -> Self {
        Self { max_incoming: max_incoming as usize, ..Self::default() }
    }

    /// Gives up the oldest outgoing connection to a spare peer, if there are too many. Walks through a large DHT
    /// dial peers much faster than their connections fall idle.
    pub fn take_surplus(&mut self, is_spare: impl Fn(&PeerId) -> bool) -> Option<ConnectionId> {
        if self.outgoing.len() <= KEPT_OUTGOING_CONNECTIONS {
            return None;
        }
        self.outgoing.extract_if(.., |_, peer| is_spare(peer)).next().map(|(connection, _)| connection)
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
            FromSwarm::ConnectionEstablished(new) if new.endpoint.is_dialer() => {
                self.outgoing.insert(new.connection_id, new.peer_id);
            }
            FromSwarm::ConnectionEstablished(new) => _ = self.incoming.insert(new.connection_id, new.peer_id),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_dials_is_admitted_and_the_oldest_spare_connection_makes_room() {
        let (mut limits, named, mut closed) = (Limits::new(0), PeerId::random(), Vec::new());
        for number in 0..2000 {
            let (id, peer) =
                (ConnectionId::new_unchecked(number), if number == 0 { named } else { PeerId::random() });
            let address = Multiaddr::empty();
            let admitted = limits.handle_established_outbound_connection(
                id,
                peer,
                &address,
                Endpoint::Dialer,
                PortUse::New,
            );
            assert!(admitted.is_ok());
            limits.outgoing.insert(id, peer);
            closed.extend(limits.take_surplus(|peer| *peer != named));
        }
        assert_eq!(
            closed,
            Vec::from_iter((1..=2000 - KEPT_OUTGOING_CONNECTIONS).map(ConnectionId::new_unchecked))
        );
    }
}
