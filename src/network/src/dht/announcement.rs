//! Records on their way to the peers that should hold them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crossbeam_channel::Sender;
use libp2p::kad::{K_VALUE, QueryId};
use libp2p::{PeerId, Swarm};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::dht::delivery::{self, Message, Outcome};
use crate::dht::survey::Survey;
use crate::keyspace::{Area, Position};
use crate::swarm::behaviour::Behaviour;
use crate::swarm::kademlia::Zone;
use crate::swarm::provided::RecordId;
use crate::swarm::streams::Opening;

pub(crate) struct Record {
    pub id: RecordId,
    pub message: Arc<Message>,
    pub is_delivered: bool,
}

/// What one peer did with the records that it was sent.
pub(crate) struct Delivery {
    pub peer: PeerId,
    /// The places in `records` of those that it took.
    pub taken: Vec<usize>,
    pub outcome: Outcome,
}

/// It starts with one record, and takes on the others of its area once that is surveyed.
#[derive(Default)]
pub(crate) struct Announcement {
    pub records: Vec<Record>,
    /// The walk that is running, and its target.
    pub walk: Option<(QueryId, Position)>,
    pub survey: Option<Survey>,
    /// Where no other announcement of content starts while this one runs. A name has none.
    pub area: Option<Area>,
    /// Whether it goes only to newcomers, so that it has not failed if none of them takes it.
    pub is_for_newcomers: bool,
    /// The size of the routing table at the start.
    pub table_size: usize,
    /// Receives each peer that takes the record.
    pub listener: Option<Sender<PeerId>>,
    first_sent_to: HashSet<PeerId>,
    deliveries: JoinSet<Delivery>,
}

impl Announcement {
    /// Sends the first record to the nearest of `peers` that are connected, unless they have it already.
    pub fn send_first(&mut self, swarm: &mut Swarm<Behaviour>, zone: Zone, mut peers: Vec<PeerId>) {
        peers.retain(|peer| swarm.is_connected(peer));
        for peer in peers.into_iter().take(K_VALUE.get()) {
            if self.first_sent_to.insert(peer) {
                self.deliver(swarm, zone, peer, vec![0]);
            }
        }
    }

    /// Sends each of `records` to the peers that `holders` names for its position, on one stream to each peer.
    pub fn send_more(
        &mut self,
        swarm: &mut Swarm<Behaviour>,
        zone: Zone,
        records: Vec<Record>,
        holders: impl Fn(Position) -> Vec<PeerId>,
    ) {
        let mut by_peer = HashMap::<_, Vec<_>>::new();
        for record in records {
            for peer in holders(record.id.position) {
                by_peer.entry(peer).or_default().push(self.records.len());
            }
            self.records.push(record);
        }
        by_peer.into_iter().for_each(|(peer, places)| self.deliver(swarm, zone, peer, places));
    }

    fn deliver(&mut self, swarm: &mut Swarm<Behaviour>, zone: Zone, peer: PeerId, mut places: Vec<usize>) {
        let messages = Vec::from_iter(places.iter().map(|at| self.records[*at].message.clone()));
        let (reply, opening) = oneshot::channel();
        swarm.behaviour_mut().streams.open(peer, Opening { protocol: zone.protocol(), reply });
        self.deliveries.spawn(async move {
            let (count, outcome) = delivery::deliver(opening, &messages).await;
            places.truncate(count);
            Delivery { peer, taken: places, outcome }
        });
    }

    pub fn next_delivery(&mut self) -> Option<Delivery> {
        std::iter::from_fn(|| self.deliveries.try_join_next()).find_map(Result::ok)
    }

    pub fn has_ended(&self) -> bool {
        self.walk.is_none() && self.deliveries.is_empty()
    }
}
