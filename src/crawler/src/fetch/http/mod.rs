//! An HTTP/1.1 client that keeps the exact bytes sent and received, as WARC needs. General-purpose clients do not.

mod connection;
mod response;

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use url::{Origin, Position, Url};
use warchain_common::{Code, Result, Time};
use warchain_formats::warc::body::dechunked_sha256;

use self::connection::{Connection, Dialler};
use self::response::ReadError;
use super::Truncation;
use crate::link::host_of;
use crate::{
    CrawlError, CrawlProblem, FetchFailure, FetchRequest, FetchResponse, Fetcher, Job, PayloadBuffer,
};

const MAX_IDLE_CONNECTIONS: usize = 64;

pub(crate) struct HttpClient {
    dialler: Dialler,
    common_headers: String,
    idle: Mutex<VecDeque<(Origin, Connection)>>,
    is_stopping: Arc<AtomicBool>,
}

impl HttpClient {
    pub fn new(job: &Job, is_stopping: Arc<AtomicBool>) -> Result<Self> {
        // Uncompressed bodies deduplicate against other versions of the page.
        let mut common_headers =
            format!("User-Agent: {}\r\nAccept: */*\r\nAccept-Encoding: identity\r\n", job.user_agent);
        common_headers.extend(job.language.iter().map(|it| format!("Accept-Language: {it}\r\n")));
        let dialler = Dialler::new(job, is_stopping.clone())?;
        Ok(Self { dialler, common_headers, idle: Mutex::default(), is_stopping })
    }

    pub fn require_allowed(&self, url: &Url) -> Result<()> {
        match self.dialler.addresses_of(url) {
            Err(FetchFailure::Permanent(_, reason)) => {
                Err(CrawlError::PrivateSeed.because(format!("cannot crawl {url}: {reason}")))
            }
            _ => Ok(()),
        }
    }

    fn message(&self, FetchRequest { url, cookie, referrer, .. }: &FetchRequest) -> Vec<u8> {
        let own = [("Referer", *referrer), ("Cookie", *cookie)]
            .map(|(name, value)| value.map(|it| format!("{name}: {it}\r\n")));
        let (target, own) = (&url[Position::BeforePath..], String::from_iter(own.into_iter().flatten()));
        format!("GET {target} HTTP/1.1\r\nHost: {}\r\n{}{own}\r\n", host_of(url), self.common_headers)
            .into_bytes()
    }

    fn take_idle(&self, origin: &Origin) -> Option<Connection> {
        let mut idle = self.idle.lock();
        idle.iter().rposition(|it| it.0 == *origin).and_then(|at| idle.remove(at)).map(|it| it.1)
    }

    fn keep_idle(&self, origin: Origin, connection: Connection) {
        let mut idle = self.idle.lock();
        idle.push_back((origin, connection));
        if idle.len() > MAX_IDLE_CONNECTIONS {
            idle.pop_front();
        }
    }

    fn failure(&self, error: &io::Error) -> FetchFailure {
        match error.kind() {
            _ if self.is_stopping.load(Relaxed) => FetchFailure::Stopped,
            ErrorKind::TimedOut => FetchFailure::Transient(CrawlProblem::Slow, error.to_string()),
            // TLS reports a bad certificate in this way too.
            ErrorKind::InvalidData => FetchFailure::Permanent(CrawlProblem::Unreachable, error.to_string()),
            _ => FetchFailure::Transient(CrawlProblem::Unreachable, error.to_string()),
        }
    }
}

impl Fetcher for HttpClient {
    fn fetch(
        &self,
        request: &FetchRequest,
        mut payload: PayloadBuffer,
    ) -> Result<FetchResponse, FetchFailure> {
        let (origin, message, limit) = (request.url.origin(), self.message(request), payload.remaining_bytes);
        let mut idle = self.take_idle(&origin);
        let (connection, time, head, ending) = loop {
            let is_reused = idle.is_some();
            let mut connection = idle.take().map_or_else(|| self.dialler.connect(request.url), Ok)?;
            let time = Time::now();
            let exchange = connection.send(&message).and_then(|input| {
                response::read_head(input)
                    .map(|head| (response::read_payload(input, &head.1, &mut payload), head))
            });
            match exchange {
                Ok((ending, head)) => break (connection, time, head, ending),
                // The host may have closed it while it was idle.
                Err(error) if is_reused && error.kind() != ErrorKind::TimedOut => {}
                Err(error) => return Err(self.failure(&error)),
            }
        };
        let address = Some(connection.address);
        let truncation = match ending {
            Ok(true) if !connection.has_unread_bytes() => {
                self.keep_idle(origin, connection);
                None
            }
            Ok(_) => None,
            Err(ReadError::Disk(error)) => return Err(error.into()),
            Err(ReadError::Full) => Some(Truncation::at_limit(limit)),
            Err(ReadError::Connection(error)) => Some(match self.failure(&error) {
                FetchFailure::Transient(CrawlProblem::Slow, reason) => {
                    Truncation { kind: Truncation::BY_TIME, reason }
                }
                FetchFailure::Transient(_, reason) | FetchFailure::Permanent(_, reason) => {
                    Truncation { kind: Truncation::BY_DISCONNECT, reason }
                }
                stopped => return Err(stopped),
            }),
        };
        let media_type = head.1.fields.all("Content-Type").last().map(Into::into);
        let received = payload.into_response(time)?;
        let payload_digest = dechunked_sha256(&received.payload, &head.1, truncation.is_some())
            .map_err(warchain_common::Error::from_stream)?
            .unwrap_or(received.payload_digest);
        let (request, head) = (Some(message), Some(head));
        Ok(FetchResponse { address, request, head, media_type, truncation, payload_digest, ..received })
    }
}

/// Parses arbitrary bytes as an HTTP response, for the fuzzer.
pub fn fuzz(mut data: &[u8]) {
    if let Ok((_, http)) = response::read_head(&mut data) {
        _ = response::read_payload(&mut data, &http, &mut PayloadBuffer::new(&std::env::temp_dir(), 4096));
    }
}
