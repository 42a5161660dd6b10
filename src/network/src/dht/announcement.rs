//! Records on their way to the peers that should hold them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crossbeam_channel::Sender;
use libp2p::kad::{K_VALUE, QueryId};
use libp2p::{Multiaddr, PeerId, Swarm};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::dht::delivery::{self, Message, Outcome};
use crate::dht::survey::Survey;
use crate::keyspace::{Area, Position};
use crate::swarm::behaviour::Behaviour;
use crate::swarm::dialer::{Dialer, PendingDials};
use crate::swarm::kademlia::Zone;
use crate::swarm::provided::RecordId;
use crate::swarm::streams::Opening;

/// Either end may close a connection at any time, to make room for others.
const MAX_TRIES: u32 = 3;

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

/// The records for one peer.
struct Parcel {
    peer: PeerId,
    /// Their places in `records`.
    places: Vec<usize>,
    tries: u32,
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
    /// Where the walks have found each peer.
    pub addresses: HashMap<PeerId, Vec<Multiaddr>>,
    first_sent_to: HashSet<PeerId>,
    /// The parcels that wait for a connection, each with its dial once that has begun.
    unsent: Vec<(Parcel, Option<PendingDials>)>,
    /// Each ends with what its peer did not take.
    deliveries: JoinSet<(Delivery, Parcel)>,
}

impl Announcement {
    /// Sends the first record to the first 20 of `peers`, unless they have it already.
    pub fn send_first(&mut self, swarm: &mut Swarm<Behaviour>, zone: Zone, peers: &[PeerId]) {
        for peer in peers.iter().copied().take(K_VALUE.get()) {
            if self.first_sent_to.insert(peer) {
                self.deliver(swarm, zone, Parcel { peer, places: vec![0], tries: 0 });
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
        for (peer, places) in by_peer {
            self.deliver(swarm, zone, Parcel { peer, places, tries: 0 });
        }
    }

    fn deliver(&mut self, swarm: &mut Swarm<Behaviour>, zone: Zone, mut parcel: Parcel) {
        let peer = parcel.peer;
        if !swarm.is_connected(&peer) {
            return self.unsent.push((parcel, None));
        }
        let messages = Vec::from_iter(parcel.places.iter().map(|at| self.records[*at].message.clone()));
        let (reply, opening) = oneshot::channel();
        swarm.behaviour_mut().streams.open(peer, Opening { protocol: zone.protocol(), reply });
        self.deliveries.spawn(async move {
            let (count, outcome) = delivery::deliver(opening, &messages).await;
            parcel.tries += 1;
            (Delivery { peer, taken: parcel.places.drain(..count).collect(), outcome }, parcel)
        });
    }

    /// Dials again the peers that have hung up since a walk found them, and sends to those that are back.
    pub fn send_unsent(&mut self, swarm: &mut Swarm<Behaviour>, dialer: &mut Dialer, zone: Zone) {
        for (parcel, dial) in std::mem::take(&mut self.unsent) {
            match dial {
                _ if swarm.is_connected(&parcel.peer) => self.deliver(swarm, zone, parcel),
                Some(dial) => self.unsent.extend((!dial.is_done()).then_some((parcel, Some(dial)))),
                None => {
                    let (addresses, dial) = (self.addresses.get(&parcel.peer), PendingDials::default());
                    dialer.dial_once(
                        swarm,
                        parcel.peer,
                        addresses.cloned().unwrap_or_default(),
                        dial.clone(),
                    );
                    self.unsent.push((parcel, Some(dial)));
                }
            }
        }
    }

    pub fn next_delivery(&mut self) -> Option<Delivery> {
        let (delivery, rest) = std::iter::from_fn(|| self.deliveries.try_join_next()).find_map(Result::ok)?;
        if delivery.outcome == Outcome::Refused && rest.tries < MAX_TRIES {
            self.unsent.push((rest, None));
        }
        Some(delivery)
    }

    pub fn has_ended(&self) -> bool {
        self.walk.is_none() && self.unsent.is_empty() && self.deliveries.is_empty()
    }
}
