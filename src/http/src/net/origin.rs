//! The listeners, and the URLs by which a reader knows them.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

use axum::http::{HeaderMap, header};
use url::Url;
use warchain_common::text::excerpt;
use warchain_common::{Code, Result};
use warchain_network::NetworkError;

use crate::error::HttpError;
use crate::failure::Failure;

/// A browser keeps the pages of each of these apart from those of the others.
pub(crate) struct Origins {
    /// The web interface, the API and the gateway.
    pub interface: Origin,
    pub replay: Origin,
    /// Replay of closed collections, for browsers.
    pub closed: Origin,
}

impl Origins {
    /// The base URL of closed pages, for the sender of a request to another origin.
    pub fn closed_url(&self, headers: &HeaderMap) -> Result<String, Failure> {
        if self.replay.is_proxied() && !self.closed.is_proxied() {
            let cause = "browsers get closed pages only from an origin of their own, and this server's proxy has \
                         none; its owner gives one with `serve --closed-replay ADDR --closed-url URL`";
            return Err(Failure::forbidden(cause));
        }
        Ok(self.closed.url_from_other_origin(headers))
    }
}

pub(crate) struct Origin {
    address: SocketAddr,
    /// The name that it was told to listen on.
    configured_host: String,
    /// This machine's host name, if it listens beyond loopback.
    hostname: Option<String>,
    /// Where a reverse proxy offers it.
    public: Option<Url>,
}

impl Origin {
    /// Listens on `named`, or else on loopback, where it takes a free port if `default_port` is in use.
    pub fn bind(
        what: &str,
        named: Option<&str>,
        default_port: u16,
        public: Option<&Url>,
    ) -> Result<(Self, TcpListener)> {
        let on_loopback = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        let bound = match named {
            Some(address) => TcpListener::bind(address),
            None => on_loopback(default_port).or_else(|error| {
                if error.kind() == io::ErrorKind::AddrInUse { on_loopback(0) } else { Err(error) }
            }),
        };
        let (address, listener) = bound.and_then(|it| Ok((it.local_addr()?, it))).map_err(|cause| {
            let is_malformed =
                cause.kind() == io::ErrorKind::InvalidInput || named.is_some_and(|it| it.contains('/'));
            let hint =
                is_malformed.then(|| format!("; write a host and a port, such as 127.0.0.1:{default_port}"));
            let (place, hint) = (named.unwrap_or("loopback"), hint.unwrap_or_default());
            let message = format!("cannot listen for {what} on {place}: {cause}{hint}");
            match cause.kind() {
                io::ErrorKind::AddrInUse => NetworkError::AddressInUse.because(message),
                _ => HttpError::InvalidSettings.because(message),
            }
        })?;
        let configured_host = host_in(named.unwrap_or_default()).to_owned();
        let mut origin = Self { address, configured_host, hostname: None, public: public.cloned() };
        origin.hostname =
            origin.exposed_at().map(|_| rustix::system::uname().nodename().to_string_lossy().into());
        Ok((origin, listener))
    }

    /// Listens at the same host as this one: on `port`, or on a free one if that is taken.
    pub fn bind_on_same_host(
        &self,
        what: &str,
        port: u16,
        public: Option<&Url>,
    ) -> Result<(Self, TcpListener)> {
        let on = |port| {
            Self::bind(what, Some(&SocketAddr::new(self.address.ip(), port).to_string()), port, public)
        };
        let (origin, listener) = on(port).or_else(|_| on(0))?;
        Ok((Self { configured_host: self.configured_host.clone(), ..origin }, listener))
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    pub fn is_proxied(&self) -> bool {
        self.public.is_some()
    }

    /// Its address, if that is beyond loopback.
    pub fn exposed_at(&self) -> Option<SocketAddr> {
        Some(self.address).filter(|address| !address.ip().to_canonical().is_loopback())
    }

    /// The base URL on this machine, without a trailing slash.
    pub fn local_url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        format!("http://{address}")
    }

    /// The base URL to tell others.
    pub fn public_url(&self) -> String {
        self.public.as_ref().map_or_else(|| self.local_url(), |url| url.origin().ascii_serialization())
    }

    /// The base URL for the sender of a request to this origin, whose port may be forwarded.
    pub fn url_as_requested(&self, headers: &HeaderMap) -> String {
        match authority_in(headers).filter(|_| self.public.is_none()) {
            Some(authority) => format!("http://{authority}"),
            None => self.public_url(),
        }
    }

    /// The base URL for the sender of a request to another origin.
    pub fn url_from_other_origin(&self, headers: &HeaderMap) -> String {
        let is_same_machine = self.address.ip().is_unspecified() || self.exposed_at().is_none();
        let host = authority_in(headers).map(host_in).filter(|_| self.public.is_none() && is_same_machine);
        match host.filter(|host| self.exposed_at().is_some() || host.eq_ignore_ascii_case("localhost")) {
            Some(host) if host.contains(':') => format!("http://[{host}]:{}", self.address.port()),
            Some(host) => format!("http://{host}:{}", self.address.port()),
            None => self.public_url(),
        }
    }

    /// Against DNS rebinding: a page can point its own name at this machine, so only known names are answered.
    /// An IP address cannot be rebound, so any is accepted.
    pub fn refusal_of_host(&self, headers: &HeaderMap) -> Option<String> {
        let public = self.public.as_ref().and_then(Url::host_str);
        let own = [Some(self.configured_host.as_str()), Some("localhost"), public, self.hostname.as_deref()];
        let is_ours = |host: &str| {
            host.parse::<IpAddr>().is_ok() || own.iter().flatten().any(|it| it.eq_ignore_ascii_case(host))
        };
        let foreign = (headers.get_all(header::HOST).into_iter())
            .map(|it| String::from_utf8_lossy(it.as_bytes()))
            .find(|authority| !is_ours(host_in(authority)))?;
        Some(format!(
            "this server does not answer to the Host {:?}; use its address, or set http_url and replay_url in its config.toml",
            excerpt(host_in(&foreign))
        ))
    }
}

/// The Host header, if it is safe to write into a policy or a link.
fn authority_in(headers: &HeaderMap) -> Option<&str> {
    let is_plain = |it: &&str| {
        !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:[]".contains(&byte))
    };
    headers.get(header::HOST)?.to_str().ok().filter(is_plain)
}

/// The host of `host:port`, without the brackets of an IPv6 address.
fn host_in(authority: &str) -> &str {
    let without_port =
        authority.rsplit_once(':').filter(|(_, port)| port.bytes().all(|it| it.is_ascii_digit()));
    without_port.map_or(authority, |(host, _)| host).trim_matches(['[', ']'])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origin(address: &str) -> Origin {
        Origin {
            address: address.parse().unwrap(),
            configured_host: String::new(),
            hostname: None,
            public: None,
        }
    }

    #[test]
    fn only_an_address_beyond_loopback_is_exposed() {
        let is_exposed = |address| origin(address).exposed_at().is_some();
        assert_eq!(["0.0.0.0:1", "[::]:1", "192.0.2.1:1"].map(is_exposed), [true; 3]);
        assert_eq!(["127.0.0.2:1", "[::1]:1", "[::ffff:127.0.0.1]:1"].map(is_exposed), [false; 3]);
    }

    #[test]
    fn the_other_origin_is_named_as_the_reader_can_reach_it() {
        for (address, host, url) in [
            ("0.0.0.0:2", "archive.example:1", "http://archive.example:2"),
            ("[::]:2", "[2001:db8::1]:1", "http://[2001:db8::1]:2"),
            ("192.0.2.1:2", "archive.example:1", "http://192.0.2.1:2"),
            ("127.0.0.1:2", "localhost:1", "http://localhost:2"),
            ("0.0.0.0:2", "a; script-src *", "http://127.0.0.1:2"),
        ] {
            let headers = HeaderMap::from_iter([(header::HOST, host.parse().unwrap())]);
            assert_eq!(origin(address).url_from_other_origin(&headers), url);
        }
    }
}
