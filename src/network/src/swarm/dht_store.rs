//! The records of one DHT.
//!
//! libp2p's own store sets aside room for twenty providers under every key, which is 3 kB for each root and file
//! that anyone announces. What others may store is limited before it gets here.

use std::borrow::Cow;
use std::collections::HashMap;

use libp2p::kad::store::{RecordStore, Result};
use libp2p::kad::{K_VALUE, ProviderRecord, Record, RecordKey};
use libp2p::{Multiaddr, PeerId};

use crate::swarm::provided::{Rank, SharedProvided};

pub(crate) struct DhtStore {
    local: PeerId,
    /// What this node provides. Its records of that are made when they are asked for.
    pub own: SharedProvided,
    /// What those records carry. Without any there is no record, since libp2p would fill in every address it has.
    pub own_addresses: Vec<Multiaddr>,
    names: HashMap<RecordKey, Record>,
    providers: HashMap<RecordKey, Vec<ProviderRecord>>,
}

impl DhtStore {
    pub fn new(local: PeerId) -> Self {
        let (own, own_addresses, names, providers) = Default::default();
        Self { local, own, own_addresses, names, providers }
    }
}

impl RecordStore for DhtStore {
    type RecordsIter<'a> = Box<dyn Iterator<Item = Cow<'a, Record>> + 'a>;
    type ProvidedIter<'a> = Box<dyn Iterator<Item = Cow<'a, ProviderRecord>> + 'a>;

    fn get(&self, key: &RecordKey) -> Option<Cow<'_, Record>> {
        self.names.get(key).map(Cow::Borrowed)
    }

    fn put(&mut self, record: Record) -> Result<()> {
        self.names.insert(record.key.clone(), record);
        Ok(())
    }

    fn remove(&mut self, key: &RecordKey) {
        self.names.remove(key);
    }

    fn records(&self) -> Self::RecordsIter<'_> {
        Box::new(self.names.values().map(Cow::Borrowed))
    }

    /// Latecomers to a full list are turned away, so that a flood cannot push out those who have the content.
    fn add_provider(&mut self, record: ProviderRecord) -> Result<()> {
        let held = self.providers.entry(record.key.clone()).or_insert_with(|| Vec::with_capacity(1));
        match held.iter().position(|it| it.provider == record.provider) {
            Some(at) => held[at] = record,
            None if held.len() < K_VALUE.get() => held.push(record),
            None => {}
        }
        Ok(())
    }

    fn providers(&self, key: &RecordKey) -> Vec<ProviderRecord> {
        let is_own = !self.own_addresses.is_empty() && self.own.read().contains(key.as_ref());
        let own = is_own.then(|| ProviderRecord::new(key.clone(), self.local, self.own_addresses.clone()));
        own.into_iter().chain(self.providers.get(key).into_iter().flatten().cloned()).collect()
    }

    fn provided(&self) -> Self::ProvidedIter<'_> {
        let (own, mut records) = (self.own.read(), Vec::new());
        for key in Rank::OF_CONTENT.into_iter().flat_map(|rank| own.ids(rank, 0)).filter_map(|id| own.key(id))
        {
            records.push(ProviderRecord::new(key.to_vec(), self.local, self.own_addresses.clone()));
        }
        Box::new(records.into_iter().map(Cow::Owned))
    }

    fn remove_provider(&mut self, key: &RecordKey, provider: &PeerId) {
        let Some(held) = self.providers.get_mut(key) else { return };
        held.retain(|it| it.provider != *provider);
        if held.is_empty() {
            self.providers.remove(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::swarm::provided::RecordId;

    #[test]
    fn a_key_holds_twenty_others_and_this_node_and_leaves_nothing_behind() {
        let (key, peers) = (RecordKey::new(b"key"), Vec::from_iter((0..25).map(|_| PeerId::random())));
        let mut store = DhtStore::new(peers[24]);
        store.own.write().add(RecordId::of(Rank::Root, key.as_ref()), key.as_ref().into());
        assert_eq!(store.providers(&key), []);
        store.own_addresses = vec!["/ip4/192.0.2.1/tcp/4737".parse().unwrap()];
        for peer in peers[..24].iter().chain(&peers[..24]) {
            store.add_provider(ProviderRecord::new(key.clone(), *peer, Vec::new())).unwrap();
        }
        let held = Vec::from_iter(store.providers(&key).iter().map(|it| it.provider));
        assert_eq!(held, [&peers[24..], &peers[..20]].concat());
        assert_eq!(Vec::from_iter(store.provided().map(|it| it.provider)), [peers[24]]);
        peers.iter().for_each(|peer| store.remove_provider(&key, peer));
        assert!(store.providers.is_empty());
    }
}
