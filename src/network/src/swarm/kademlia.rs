//! The settings of the two DHTs that IPFS has: one for the internet and one for local networks.

use std::num::NonZeroUsize;
use std::time::Duration;

use libp2p::multiaddr::Protocol;
use libp2p::{Multiaddr, PeerId, StreamProtocol, kad};
use warchain_common::ip_address::is_public;

use crate::address::is_circuit;
use crate::swarm::dht_store::DhtStore;
use crate::swarm::host::Role;

/// Kubo's.
const RECORD_LIFE: Duration = Duration::from_secs(48 * 3600);
/// How many peers a lookup asks at once, as the IPFS DHT's specification advises. libp2p's three are soon all silent ones.
const PARALLELISM: NonZeroUsize = NonZeroUsize::new(10).unwrap();
/// Leaves time for several rounds of peers that do not answer.
pub(crate) const QUERY_TIMEOUT: Duration = Duration::from_secs(60);
pub(crate) const MAX_MESSAGE_BYTES: usize = 256 << 10;
/// The domains that are reserved for names on one machine or one local network.
const LOCAL_DOMAINS: [&str; 4] = [".localhost", ".local", ".internal", ".home.arpa"];

/// Private addresses are of no use on the internet, so Kubo keeps them in a separate DHT.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Zone {
    Public,
    Local,
}

impl Zone {
    pub fn protocol(self) -> StreamProtocol {
        StreamProtocol::new(if self == Self::Public { "/ipfs/kad/1.0.0" } else { "/ipfs/lan/kad/1.0.0" })
    }

    /// Kubo too keeps private and reserved addresses out of its public DHT. It puts the reserved ones in neither,
    /// but they do no harm in the local one, so the DHT needs no list of its own.
    pub fn of(address: &Multiaddr) -> Self {
        let is_local = match address.iter().next() {
            Some(Protocol::Ip4(ip)) => !is_public(ip.into()),
            Some(Protocol::Ip6(ip)) => !is_public(ip.into()),
            Some(
                Protocol::Dns(name) | Protocol::Dns4(name) | Protocol::Dns6(name) | Protocol::Dnsaddr(name),
            ) => {
                let name = name.trim_end_matches('.').to_ascii_lowercase();
                !name.contains('.') || LOCAL_DOMAINS.iter().any(|domain| name.ends_with(domain))
            }
            Some(Protocol::Ip6zone(_)) => true,
            _ => false,
        };
        if is_local { Self::Local } else { Self::Public }
    }

    /// Whether a provider record in this DHT may carry an address.
    pub fn admits(self, address: &Multiaddr) -> bool {
        self == Self::Local || Self::of(address) == Self::Public
    }

    /// Whether this DHT's routing table may lead to a peer at an address. The public one takes no relay.
    pub fn routes_to(self, address: &Multiaddr) -> bool {
        Self::of(address) == self && (self == Self::Local || !is_circuit(address))
    }

    /// This node's addresses for a provider record, those through a relay first. Loopback is left out if there is
    /// a LAN address: a peer on another machine would dial itself, which fails the whole dial.
    pub fn fit_to_announce<'a>(self, own: impl Iterator<Item = &'a Multiaddr>) -> Vec<Multiaddr> {
        let is_loopback = |address: &Multiaddr| match address.iter().next() {
            Some(Protocol::Ip4(ip)) => ip.is_loopback(),
            Some(Protocol::Ip6(ip)) => ip.is_loopback(),
            _ => false,
        };
        let mut fitting = Vec::from_iter(own.filter(|it| self.admits(it)).cloned());
        if fitting.iter().any(|it| Self::of(it) == Self::Local && !is_loopback(it) && !is_circuit(it)) {
            fitting.retain(|it| !is_loopback(it));
        }
        fitting.sort_by_key(|it| (!is_circuit(it), Self::of(it) != self));
        fitting
    }

    pub fn behaviour(self, id: PeerId, role: Role) -> kad::Behaviour<DhtStore> {
        let mut config = kad::Config::new(self.protocol());
        config
            .set_query_timeout(QUERY_TIMEOUT)
            .set_parallelism(PARALLELISM)
            .set_max_packet_size(MAX_MESSAGE_BYTES)
            .set_kbucket_inserts(kad::BucketInserts::Manual)
            .set_record_filtering(kad::StoreInserts::FilterBoth)
            .set_record_ttl(Some(RECORD_LIFE))
            .set_provider_record_ttl(Some(RECORD_LIFE))
            .set_replication_interval(None)
            .set_publication_interval(None)
            .set_provider_publication_interval(None);
        let mut behaviour = kad::Behaviour::with_config(id, DhtStore::new(id), config);
        behaviour.set_mode(Some(if role == Role::Server { kad::Mode::Server } else { kad::Mode::Client }));
        behaviour
    }
}

pub(crate) fn table_size(kad: &mut kad::Behaviour<DhtStore>) -> usize {
    kad.kbuckets().map(|bucket| bucket.num_entries()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_addresses_are_in_the_public_dht() {
        let zone = |text: &str| Zone::of(&text.parse().unwrap());
        let local = ["/ip4/100.64.0.1", "/ip4/198.18.0.1", "/ip6/::ffff:10.0.0.1", "/dns/localhost"];
        assert_eq!(local.map(zone), [Zone::Local; 4]);
        assert_eq!(["/ip4/192.0.2.1", "/ip6/2001:db8::1", "/dns/a.example"].map(zone), [Zone::Public; 3]);
        let names = ["/dns4/node1", "/dns/nas.LOCAL.", "/dns6/a.internal", "/dnsaddr/a.home.arpa"];
        assert_eq!(names.map(zone), [Zone::Local; 4]);
    }

    #[test]
    fn a_record_carries_only_the_addresses_that_its_readers_can_use() {
        let [loopback, lan, public, relayed, lan_relayed] = [
            "/ip4/127.0.0.1/tcp/1",
            "/ip4/192.168.1.2/tcp/1",
            "/ip4/192.0.2.1/tcp/1",
            "/ip4/192.0.2.2/tcp/1/p2p-circuit",
            "/ip4/10.0.0.1/tcp/1/p2p-circuit",
        ];
        let fit = |zone: Zone, own: &[&str]| {
            let own = Vec::from_iter(own.iter().map(|it| it.parse::<Multiaddr>().unwrap()));
            Vec::from_iter(zone.fit_to_announce(own.iter()).iter().map(Multiaddr::to_string))
        };
        assert_eq!(fit(Zone::Public, &[loopback, lan, public, relayed, lan_relayed]), [relayed, public]);
        assert!(fit(Zone::Public, &[loopback, lan]).is_empty());
        assert_eq!(fit(Zone::Local, &[loopback, public, lan]), [lan, public]);
        assert_eq!(fit(Zone::Local, &[loopback, lan_relayed]), [lan_relayed, loopback]);
    }
}
