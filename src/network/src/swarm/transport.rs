//! How connections are made: TCP with Noise or TLS and with Yamux, QUIC, and circuits through a relay.

use std::net::SocketAddr;
use std::time::Duration;

use futures::future::Either;
use futures::{AsyncRead, AsyncWrite};
use hickory_resolver::config::{NameServerConfigGroup, ResolverConfig, ResolverOpts};
use libp2p::core::muxing::StreamMuxerBox;
use libp2p::core::transport::{Boxed, OptionalTransport};
use libp2p::core::upgrade::Version;
use libp2p::identity::Keypair;
use libp2p::pnet::{PnetConfig, PreSharedKey};
use libp2p::{PeerId, Transport, dns, quic, relay, tcp, yamux};
use warchain_common::Result;

use crate::swarm::security::Security;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

type Connections = Boxed<(PeerId, StreamMuxerBox)>;

/// A swarm key cannot wrap QUIC, so a private network has none.
pub(crate) fn build(
    key: &Keypair,
    swarm_key: Option<PreSharedKey>,
    circuits: relay::client::Transport,
    dns_server: Option<SocketAddr>,
) -> Result<Connections> {
    let tcp = tcp::tokio::Transport::new(tcp::Config::default().nodelay(true));
    let (streams, quic) = match swarm_key {
        Some(swarm_key) => {
            let private = move |socket, _| PnetConfig::new(swarm_key).handshake(socket);
            let circuits = circuits.and_then(move |socket, _| PnetConfig::new(swarm_key).handshake(socket));
            (secure(circuits.or_transport(tcp.and_then(private)), key)?, OptionalTransport::none())
        }
        None => {
            let quic = quic::tokio::Transport::new(quic::Config::new(key));
            (secure(circuits.or_transport(tcp), key)?, OptionalTransport::some(quic))
        }
    };
    let both = streams.or_transport(quic).map(|either, _| match either {
        Either::Left(connection) => connection,
        Either::Right((peer, muxer)) => (peer, StreamMuxerBox::new(muxer)),
    });
    let (servers, options) = resolver_settings(dns_server);
    Ok(dns::tokio::Transport::custom(both, servers, options).boxed())
}

fn secure<T>(transport: T, key: &Keypair) -> Result<Connections>
where
    T: Transport<Output: AsyncRead + AsyncWrite + Send + Unpin, Error: Send + Sync> + Send + Unpin + 'static,
    T::Dial: Send,
    T::ListenerUpgrade: Send,
{
    let secured = transport.upgrade(Version::V1Lazy).authenticate(Security::new(key)?);
    let upgraded = secured.multiplex(yamux::Config::default());
    Ok(upgraded.timeout(HANDSHAKE_TIMEOUT).boxed())
}

/// A machine without DNS settings gets no servers, and never a public one that nobody chose.
pub(crate) fn resolver_settings(server: Option<SocketAddr>) -> (ResolverConfig, ResolverOpts) {
    let only = |server: SocketAddr| {
        let servers = NameServerConfigGroup::from_ips_clear(&[server.ip()], server.port(), true);
        (ResolverConfig::from_parts(None, Vec::new(), servers), ResolverOpts::default())
    };
    let system = || hickory_resolver::system_conf::read_system_conf().ok();
    server.map(only).or_else(system).unwrap_or_else(|| (ResolverConfig::new(), ResolverOpts::default()))
}
