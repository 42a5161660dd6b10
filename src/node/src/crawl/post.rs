//! Carrying a shared job's letters between admitted peers.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use warchain_common::{Error, Result};
use warchain_crawler::{Desk, Post};
use warchain_formats::keys::PublicKey;

use crate::served::Served;

const REPLY_TIME: Duration = Duration::from_secs(2);
/// How soon a change of the members counts, and how often those that are not connected are dialled.
const REVIEW_GAP: Duration = Duration::from_secs(1);

/// The shared jobs that run in this server, and who may write to them.
#[derive(Default)]
pub(crate) struct Desks {
    by_name: RwLock<HashMap<String, Arc<Desk>>>,
    admitted: RwLock<BTreeSet<PublicKey>>,
}

impl Desks {
    pub fn answer(&self, peer: Option<PublicKey>, letter: &[u8]) -> Option<Vec<u8>> {
        let peer = peer.filter(|peer| self.admitted.read().contains(peer))?;
        self.by_name.read().values().find_map(|desk| desk.answer(peer, letter))
    }
}

pub(super) struct Courier<'a> {
    served: &'a Served,
    reviewed_at: Mutex<Option<Instant>>,
}

/// A job gets letters for as long as this lives.
pub(super) struct Posting<'a>(&'a Desks, &'a str);

impl Drop for Posting<'_> {
    fn drop(&mut self) {
        self.0.by_name.write().remove(self.1);
    }
}

impl<'a> Courier<'a> {
    pub fn new(served: &'a Served) -> Self {
        Self { served, reviewed_at: Mutex::default() }
    }

    pub fn open_desk(&self, name: &'a str, desk: Arc<Desk>) -> Result<Posting<'a>> {
        let mut by_name = self.served.desks.by_name.write();
        if by_name.contains_key(name) {
            return Err(Error::Refused(format!("another job named {name} is running on this repository")));
        }
        by_name.insert(name.into(), desk);
        Ok(Posting(&self.served.desks, name))
    }
}

impl Post for Courier<'_> {
    fn admitted(&self) -> Result<Vec<PublicKey>> {
        let (Served { network, desks, key, .. }, mut reviewed_at) = (self.served, self.reviewed_at.lock());
        if reviewed_at.is_none_or(|at| at.elapsed() >= REVIEW_GAP) {
            // While the ledger is damaged, those of the last review stay.
            if let Some(partners) = Error::if_available(self.served.repository().partners(&network.config))? {
                *desks.admitted.write() = partners.into_keys().filter(|it| *it != key.public()).collect();
            }
            network.seek(desks.admitted.read().iter().filter_map(|it| it.to_peer()).collect());
            *reviewed_at = Some(Instant::now());
        }
        Ok(desks.admitted.read().iter().copied().collect())
    }

    fn exchange(&self, letters: Vec<(PublicKey, Vec<u8>)>) -> HashMap<PublicKey, Vec<u8>> {
        let network = &self.served.network;
        // A network that is stopping has nobody.
        let connected = network.witnesses().unwrap_or_default();
        let deliverable = letters
            .into_iter()
            .filter_map(|(key, letter)| Some((key.to_peer().filter(|it| connected.contains(it))?, letter)));
        let replies = network.ask_each(deliverable.collect(), REPLY_TIME);
        replies.into_iter().filter_map(|(peer, reply)| Some((PublicKey::of_peer(&peer)?, reply))).collect()
    }
}
