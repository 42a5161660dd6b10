//! A behaviour that only opens and accepts streams, so that protocols can be plain async functions.
//! Unlike `libp2p-stream` it drops no inbound stream, and Kubo opens one for every reply.

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::task::{Context, Poll};

use futures::future::{Ready, ready};
use libp2p::core::transport::PortUse;
use libp2p::core::upgrade::{InboundUpgrade, ReadyUpgrade, UpgradeInfo};
use libp2p::core::{ConnectedPoint, Endpoint};
use libp2p::swarm::handler::ConnectionEvent;
use libp2p::swarm::{
    ConnectionDenied, ConnectionHandler, ConnectionHandlerEvent, ConnectionId, FromSwarm, NetworkBehaviour,
    NotifyHandler, SubstreamProtocol, ToSwarm,
};
use libp2p::{Multiaddr, PeerId, Stream, StreamProtocol};
use tokio::sync::oneshot;

/// A stream to open. If that fails, `reply` is dropped.
#[derive(Debug)]
pub struct Opening {
    pub protocol: StreamProtocol,
    pub reply: oneshot::Sender<Stream>,
}

/// A stream that a peer opened.
#[derive(Debug)]
pub struct Accepted {
    pub peer: PeerId,
    pub protocol: StreamProtocol,
    pub stream: Stream,
}

pub struct Streams {
    accepted: Protocols,
    connections: HashMap<PeerId, Vec<(ConnectionId, ConnectedPoint)>>,
    events: VecDeque<ToSwarm<Accepted, Opening>>,
}

impl Streams {
    pub fn accepting(protocols: Vec<StreamProtocol>) -> Self {
        Self { accepted: Protocols(protocols), connections: HashMap::new(), events: VecDeque::new() }
    }

    /// Opens a stream on the newest direct connection, or else on a relayed one.
    pub fn open(&mut self, peer: PeerId, opening: Opening) {
        let connections = self.connections.get(&peer).into_iter().flatten();
        if let Some((connection, _)) = connections.max_by_key(|(_, point)| !point.is_relayed()) {
            let handler = NotifyHandler::One(*connection);
            self.events.push_back(ToSwarm::NotifyHandler { peer_id: peer, handler, event: opening });
        }
    }

    /// The connections to `peer`, oldest first.
    pub fn connections(&self, peer: &PeerId) -> &[(ConnectionId, ConnectedPoint)] {
        self.connections.get(peer).map_or(&[], Vec::as_slice)
    }

    fn handler(&self) -> Result<Handler, ConnectionDenied> {
        Ok(Handler { protocols: self.accepted.clone(), openings: VecDeque::new(), accepted: VecDeque::new() })
    }
}

impl NetworkBehaviour for Streams {
    type ConnectionHandler = Handler;
    type ToSwarm = Accepted;

    fn handle_established_inbound_connection(
        &mut self,
        _: ConnectionId,
        _: PeerId,
        _: &Multiaddr,
        _: &Multiaddr,
    ) -> Result<Handler, ConnectionDenied> {
        self.handler()
    }

    fn handle_established_outbound_connection(
        &mut self,
        _: ConnectionId,
        _: PeerId,
        _: &Multiaddr,
        _: Endpoint,
        _: PortUse,
    ) -> Result<Handler, ConnectionDenied> {
        self.handler()
    }

    fn on_swarm_event(&mut self, event: FromSwarm) {
        match event {
            FromSwarm::ConnectionEstablished(new) => {
                self.connections
                    .entry(new.peer_id)
                    .or_default()
                    .push((new.connection_id, new.endpoint.clone()));
            }
            FromSwarm::ConnectionClosed(closed) if closed.remaining_established == 0 => {
                self.connections.remove(&closed.peer_id);
            }
            FromSwarm::ConnectionClosed(closed) => {
                self.connections
                    .entry(closed.peer_id)
                    .or_default()
                    .retain(|(id, _)| *id != closed.connection_id);
            }
            _ => {}
        }
    }

    fn on_connection_handler_event(
        &mut self,
        peer: PeerId,
        _: ConnectionId,
        (stream, protocol): (Stream, StreamProtocol),
    ) {
        self.events.push_back(ToSwarm::GenerateEvent(Accepted { peer, protocol, stream }));
    }

    fn poll(&mut self, _: &mut Context<'_>) -> Poll<ToSwarm<Accepted, Opening>> {
        self.events.pop_front().map_or(Poll::Pending, Poll::Ready)
    }
}

pub struct Handler {
    protocols: Protocols,
    openings: VecDeque<Opening>,
    accepted: VecDeque<(Stream, StreamProtocol)>,
}

impl ConnectionHandler for Handler {
    type FromBehaviour = Opening;
    type ToBehaviour = (Stream, StreamProtocol);
    type InboundProtocol = Protocols;
    type OutboundProtocol = ReadyUpgrade<StreamProtocol>;
    type InboundOpenInfo = ();
    type OutboundOpenInfo = oneshot::Sender<Stream>;

    fn listen_protocol(&self) -> SubstreamProtocol<Protocols> {
        SubstreamProtocol::new(self.protocols.clone(), ())
    }

    fn poll(
        &mut self,
        _: &mut Context<'_>,
    ) -> Poll<ConnectionHandlerEvent<Self::OutboundProtocol, Self::OutboundOpenInfo, Self::ToBehaviour>> {
        if let Some(Opening { protocol, reply }) = self.openings.pop_front() {
            let protocol = SubstreamProtocol::new(ReadyUpgrade::new(protocol), reply);
            return Poll::Ready(ConnectionHandlerEvent::OutboundSubstreamRequest { protocol });
        }
        self.accepted
            .pop_front()
            .map(ConnectionHandlerEvent::NotifyBehaviour)
            .map_or(Poll::Pending, Poll::Ready)
    }

    fn on_behaviour_event(&mut self, opening: Opening) {
        self.openings.push_back(opening);
    }

    fn on_connection_event(
        &mut self,
        event: ConnectionEvent<Protocols, Self::OutboundProtocol, (), Self::OutboundOpenInfo>,
    ) {
        match event {
            ConnectionEvent::FullyNegotiatedInbound(inbound) => self.accepted.push_back(inbound.protocol),
            ConnectionEvent::FullyNegotiatedOutbound(outbound) => _ = outbound.info.send(outbound.protocol),
            _ => {}
        }
    }
}

/// Accepts any of several protocols, and returns which was chosen.
#[derive(Clone)]
pub struct Protocols(Vec<StreamProtocol>);

impl UpgradeInfo for Protocols {
    type Info = StreamProtocol;
    type InfoIter = Vec<StreamProtocol>;

    fn protocol_info(&self) -> Self::InfoIter {
        self.0.clone()
    }
}

impl InboundUpgrade<Stream> for Protocols {
    type Output = (Stream, StreamProtocol);
    type Error = Infallible;
    type Future = Ready<Result<Self::Output, Infallible>>;

    fn upgrade_inbound(self, stream: Stream, protocol: StreamProtocol) -> Self::Future {
        ready(Ok((stream, protocol)))
    }
}
