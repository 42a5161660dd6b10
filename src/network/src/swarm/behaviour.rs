//! The protocols of the swarm, and their settings.

use std::time::Duration;

use libp2p::allow_block_list::{self, BlockedPeers};
use libp2p::identity::Keypair;
use libp2p::swarm::NetworkBehaviour;
use libp2p::swarm::behaviour::toggle::Toggle;
use libp2p::{autonat, dcutr, identify, kad, mdns, ping, relay};
use warchain_common::{Code, Result};

use crate::Config;
use crate::NetworkError::NetworkDown;
use crate::swarm::dht_store::DhtStore;
use crate::swarm::host::Role;
use crate::swarm::kademlia::Zone;
use crate::swarm::limits::Limits;
use crate::swarm::nat_probe::NatProbe;
use crate::swarm::streams::Streams;
use crate::swarm::{BITSWAP_PROTOCOL, CHAIN_PROTOCOL, EVIDENCE_PROTOCOL};

const AGENT: &str = concat!("warchain/", env!("CARGO_PKG_VERSION"));
/// Archives are large, so a circuit is limited in time and not in bytes.
const MAX_CIRCUIT_TIME: Duration = Duration::from_secs(24 * 3600);

#[derive(NetworkBehaviour)]
pub(crate) struct Behaviour {
    pub limits: Limits,
    pub bans: allow_block_list::Behaviour<BlockedPeers>,
    pub streams: Streams,
    pub identify: identify::Behaviour,
    pub ping: ping::Behaviour,
    pub public: kad::Behaviour<DhtStore>,
    pub local: kad::Behaviour<DhtStore>,
    pub circuits: relay::client::Behaviour,
    pub hole_punching: dcutr::Behaviour,
    pub autonat: Toggle<NatProbe>,
    pub relay: Toggle<relay::Behaviour>,
    pub mdns: Toggle<mdns::tokio::Behaviour>,
}

impl Behaviour {
    pub fn new(
        key: &Keypair,
        circuits: relay::client::Behaviour,
        config: &Config,
        role: Role,
    ) -> Result<Self> {
        let (id, serves) = (key.public().to_peer_id(), role == Role::Server);
        let identify = identify::Config::new("ipfs/0.1.0".into(), key.public())
            .with_agent_version(AGENT.into())
            .with_push_listen_addr_updates(true);
        let relay = relay::Config {
            max_circuits: 256,
            max_circuits_per_peer: 64,
            max_circuit_duration: MAX_CIRCUIT_TIME,
            max_circuit_bytes: 0,
            ..Default::default()
        };
        let autonat = autonat::Config {
            boot_delay: Duration::from_secs(3),
            retry_interval: Duration::from_secs(20),
            ..Default::default()
        };
        let mdns = config.mdns.then(|| mdns::tokio::Behaviour::new(mdns::Config::default(), id)).transpose();
        let mdns = mdns.map_err(|cause| {
            NetworkDown.because(format!("cannot start mDNS: {cause}; set mdns = false in config.toml"))
        })?;
        let served = [EVIDENCE_PROTOCOL, CHAIN_PROTOCOL].into_iter().filter(|_| serves);
        let protocols = [BITSWAP_PROTOCOL].into_iter().chain(served);
        Ok(Self {
            limits: Limits::new(config.max_connections),
            bans: Default::default(),
            streams: Streams::accepting(protocols.collect()),
            identify: identify::Behaviour::new(identify),
            ping: ping::Behaviour::default(),
            public: Zone::Public.behaviour(id, role),
            local: Zone::Local.behaviour(id, role),
            circuits,
            hole_punching: dcutr::Behaviour::new(id),
            autonat: serves.then(|| NatProbe::new(id, autonat)).into(),
            relay: (serves && config.relay).then(|| relay::Behaviour::new(id, relay)).into(),
            mdns: mdns.into(),
        })
    }

    pub fn dht(&mut self, zone: Zone) -> &mut kad::Behaviour<DhtStore> {
        match zone {
            Zone::Public => &mut self.public,
            Zone::Local => &mut self.local,
        }
    }
}
