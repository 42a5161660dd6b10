//! The choice between Noise and TLS on a connection. libp2p makes it only in a builder that has no place for a
//! swarm key.

use std::io;

use futures::future::{BoxFuture, Either};
use futures::{AsyncRead, AsyncWrite, FutureExt, TryFutureExt};
use libp2p::core::upgrade::{InboundConnectionUpgrade, OutboundConnectionUpgrade, UpgradeInfo};
use libp2p::identity::Keypair;
use libp2p::{PeerId, noise, tls};
use warchain_common::{Code, Result};

use crate::NetworkError::NetworkDown;

const NOISE: &str = "/noise";
const TLS: &str = "/tls/1.0.0";

type Secured<C> = (PeerId, Either<noise::Output<C>, tls::TlsStream<C>>);
type Handshake<C> = BoxFuture<'static, io::Result<Secured<C>>>;

#[derive(Clone)]
pub(crate) struct Security {
    noise: noise::Config,
    tls: tls::Config,
}

impl Security {
    pub fn new(key: &Keypair) -> Result<Self> {
        let unusable = |cause: String| NetworkDown.because(format!("cannot use the key: {cause}"));
        Ok(Self {
            noise: noise::Config::new(key).map_err(|cause| unusable(cause.to_string()))?,
            tls: tls::Config::new(key).map_err(|cause| unusable(cause.to_string()))?,
        })
    }
}

impl UpgradeInfo for Security {
    type Info = &'static str;
    type InfoIter = [&'static str; 2];

    /// Noise is offered first, since earlier releases have nothing else.
    fn protocol_info(&self) -> Self::InfoIter {
        [NOISE, TLS]
    }
}

impl<C: AsyncRead + AsyncWrite + Send + Unpin + 'static> InboundConnectionUpgrade<C> for Security {
    type Output = Secured<C>;
    type Error = io::Error;
    type Future = Handshake<C>;

    fn upgrade_inbound(self, socket: C, protocol: &'static str) -> Self::Future {
        match protocol {
            NOISE => finish(self.noise.upgrade_inbound(socket, protocol), Either::Left),
            _ => finish(self.tls.upgrade_inbound(socket, protocol), Either::Right),
        }
    }
}

impl<C: AsyncRead + AsyncWrite + Send + Unpin + 'static> OutboundConnectionUpgrade<C> for Security {
    type Output = Secured<C>;
    type Error = io::Error;
    type Future = Handshake<C>;

    fn upgrade_outbound(self, socket: C, protocol: &'static str) -> Self::Future {
        match protocol {
            NOISE => finish(self.noise.upgrade_outbound(socket, protocol), Either::Left),
            _ => finish(self.tls.upgrade_outbound(socket, protocol), Either::Right),
        }
    }
}

fn finish<S: 'static, T: 'static, E: std::error::Error + Send + Sync + 'static>(
    handshake: BoxFuture<'static, Result<(PeerId, S), E>>,
    wrap: fn(S) -> T,
) -> BoxFuture<'static, io::Result<(PeerId, T)>> {
    handshake.map_ok(move |(peer, stream)| (peer, wrap(stream))).map_err(io::Error::other).boxed()
}
