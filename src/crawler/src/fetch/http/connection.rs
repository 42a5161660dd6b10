//! TCP and TLS connections, with timeouts and the check against private addresses.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use url::Url;
use warchain_common::ip_address::is_public;
use warchain_common::{Code, Result};

use crate::{CrawlError, CrawlProblem, FetchFailure, Job};

/// How often a blocked read checks whether the crawl is stopping.
const POLL: Duration = Duration::from_millis(200);
/// A response may take the job's timeout plus one second for this many bytes, up to the factor below.
const SLOWEST_BYTES_PER_SECOND: u64 = 16 << 10;
const MAX_TIMEOUT_FACTOR: u32 = 60;
const MAX_CONNECT_TIME: Duration = Duration::from_secs(10);
const MAX_DIALS: usize = 4;
const BUFFER_BYTES: usize = 64 << 10;

pub(super) struct Dialler {
    tls: Arc<ClientConfig>,
    allow_private: bool,
    allowed: Vec<IpAddr>,
    timeout: Duration,
    is_stopping: Arc<AtomicBool>,
}

/// A socket that times out if the host is silent or too slow.
struct TimeoutSocket {
    socket: TcpStream,
    timeout: Duration,
    since: Instant,
    bytes: u64,
    is_stopping: Arc<AtomicBool>,
}

enum Stream {
    Plain(TimeoutSocket),
    Tls(Box<StreamOwned<ClientConnection, TimeoutSocket>>),
}

pub(super) struct Connection {
    pub address: IpAddr,
    stream: BufReader<Stream>,
}

impl Dialler {
    pub fn new(job: &Job, is_stopping: Arc<AtomicBool>) -> Result<Self> {
        let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.into() };
        for path in &job.ca_files {
            let refused = |cause: &dyn std::fmt::Display| {
                CrawlError::TlsSetup.because(format!("cannot use {} as a CA file: {cause}", path.display()))
            };
            let certificates =
                CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
            if roots.add_parsable_certificates(certificates.map_err(|it| refused(&it))?).0 == 0 {
                return Err(refused(&"it has no certificate in PEM form"));
            }
        }
        #[expect(deprecated, reason = "QUIC already brings ring, and the other provider is a large C build")]
        let builder = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let builder =
            builder.with_safe_default_protocol_versions().map_err(|it| CrawlError::TlsSetup.because(it))?;
        let tls = builder.with_root_certificates(roots).with_no_client_auth().into();
        let allowed = job.allow_addresses.iter().map(IpAddr::to_canonical).collect();
        Ok(Self { tls, allow_private: job.allow_private, allowed, timeout: job.patience, is_stopping })
    }

    /// The allowed addresses of a URL's host. Exactly these are dialled, so DNS rebinding cannot get past the check.
    pub fn addresses_of(&self, url: &Url) -> Result<Vec<SocketAddr>, FetchFailure> {
        let unknown = |cause| {
            FetchFailure::Transient(
                CrawlProblem::Unreachable,
                format!("its host cannot be looked up: {cause}"),
            )
        };
        let (addresses, is_allowed) = (url.socket_addrs(|| None).map_err(unknown)?, |ip: IpAddr| {
            self.allow_private || is_public(ip) || self.allowed.contains(&ip.to_canonical())
        });
        match addresses.iter().partition::<Vec<SocketAddr>, _>(|address| is_allowed(address.ip())) {
            (allowed, refused) if allowed.is_empty() && !refused.is_empty() => Err(FetchFailure::Permanent(
                CrawlProblem::Private,
                format!("it leads to the private address {}; --allow-private permits that", refused[0].ip()),
            )),
            (allowed, _) => Ok(allowed),
        }
    }

    pub fn connect(&self, url: &Url) -> Result<Connection, FetchFailure> {
        let mut dialled = Err(io::Error::other("its host has no address"));
        for address in self.addresses_of(url)?.iter().take(MAX_DIALS) {
            dialled =
                dialled.or_else(|_| TcpStream::connect_timeout(address, self.timeout.min(MAX_CONNECT_TIME)));
        }
        dialled
            .and_then(|socket| self.wrap(socket, url))
            .map_err(|it| FetchFailure::Transient(CrawlProblem::Unreachable, format!("cannot connect: {it}")))
    }

    fn wrap(&self, socket: TcpStream, url: &Url) -> io::Result<Connection> {
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(POLL))?;
        socket.set_write_timeout(Some(self.timeout))?;
        let (address, is_stopping) = (socket.peer_addr()?.ip(), self.is_stopping.clone());
        let timed =
            TimeoutSocket { socket, timeout: self.timeout, since: Instant::now(), bytes: 0, is_stopping };
        let stream = if url.scheme() == "https" {
            let name = url
                .domain()
                .map_or(Ok(address.into()), |it| ServerName::try_from(it.to_owned()))
                .map_err(io::Error::other)?;
            let client = ClientConnection::new(self.tls.clone(), name).map_err(io::Error::other)?;
            Stream::Tls(StreamOwned::new(client, timed).into())
        } else {
            Stream::Plain(timed)
        };
        Ok(Connection { address, stream: BufReader::with_capacity(BUFFER_BYTES, stream) })
    }
}

impl Connection {
    /// Sends a request, and starts the timeout for its response.
    pub fn send(&mut self, request: &[u8]) -> io::Result<&mut impl io::BufRead> {
        let restart = |timed: &mut TimeoutSocket| (timed.since, timed.bytes) = (Instant::now(), 0);
        match self.stream.get_mut() {
            Stream::Plain(timed) => {
                restart(timed);
                timed.write_all(request)?;
            }
            Stream::Tls(tls) => {
                restart(&mut tls.sock);
                tls.write_all(request).and_then(|()| tls.flush()).map_err(explain_handshake)?;
            }
        }
        Ok(&mut self.stream)
    }

    /// Bytes after a response would be read as the start of the next one.
    pub fn has_unread_bytes(&self) -> bool {
        !self.stream.buffer().is_empty()
    }
}

fn explain_handshake(error: io::Error) -> io::Error {
    match error.get_ref().and_then(|it| it.downcast_ref()) {
        Some(rustls::Error::InvalidMessage(rustls::InvalidMessage::InvalidContentType)) => {
            io::Error::new(error.kind(), "it does not speak HTTPS on this port; try http://")
        }
        _ => error,
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(timed) => timed.read(buffer),
            // Many servers close the connection without a TLS `close_notify`.
            Self::Tls(tls) => tls
                .read(buffer)
                .or_else(|it| if it.kind() == ErrorKind::UnexpectedEof { Ok(0) } else { Err(it) }),
        }
    }
}

impl Read for TimeoutSocket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (start, timed_out) = (Instant::now(), |reason| Err(io::Error::new(ErrorKind::TimedOut, reason)));
        let allowed = (self.timeout + Duration::from_secs(self.bytes / SLOWEST_BYTES_PER_SECOND))
            .min(self.timeout * MAX_TIMEOUT_FACTOR);
        loop {
            if self.is_stopping.load(Relaxed) {
                return Err(io::Error::other("the crawl is stopping"));
            } else if start.elapsed() > self.timeout || (self.bytes == 0 && self.since.elapsed() > allowed) {
                return timed_out(format!("it was silent for {:?}", self.timeout));
            } else if self.since.elapsed() > allowed {
                return timed_out(format!("it was too slow, with {} bytes in {allowed:?}", self.bytes));
            }
            match self.socket.read(buffer) {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                outcome => return outcome.inspect(|length| self.bytes += *length as u64),
            }
        }
    }
}

impl Write for TimeoutSocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.socket.flush()
    }
}
