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

use self::connection::{Connection, Dialler};
use self::response::Halt;
use super::Cut;
use crate::link::host_of;
use crate::{Answer, Cause, CrawlError, Failure, Fetcher, Job, Payload, Request};

const MAX_IDLE_CONNECTIONS: usize = 64;

pub(crate) struct Web {
    dialler: Dialler,
    usual_headers: String,
    idle: Mutex<VecDeque<(Origin, Connection)>>,
    is_stopping: Arc<AtomicBool>,
}

impl Web {
    pub fn new(job: &Job, is_stopping: Arc<AtomicBool>) -> Result<Self> {
        // Uncompressed bodies deduplicate against other versions of the page.
        let mut usual_headers =
            format!("User-Agent: {}\r\nAccept: */*\r\nAccept-Encoding: identity\r\n", job.user_agent);
        usual_headers.extend(job.language.iter().map(|it| format!("Accept-Language: {it}\r\n")));
        Ok(Self {
            dialler: Dialler::new(job, is_stopping.clone())?,
            usual_headers,
            idle: Mutex::default(),
            is_stopping,
        })
    }

    pub fn require_allowed(&self, url: &Url) -> Result<()> {
        match self.dialler.addresses_of(url) {
            Err(Failure::Final(_, reason)) => {
                Err(CrawlError::PrivateSeed.because(format!("cannot crawl {url}: {reason}")))
            }
            _ => Ok(()),
        }
    }

    fn message(&self, Request { url, cookie, referrer, .. }: &Request) -> Vec<u8> {
        let own = [("Referer", *referrer), ("Cookie", *cookie)]
            .map(|(name, value)| value.map(|it| format!("{name}: {it}\r\n")));
        let (target, own) = (&url[Position::BeforePath..], String::from_iter(own.into_iter().flatten()));
        format!("GET {target} HTTP/1.1\r\nHost: {}\r\n{}{own}\r\n", host_of(url), self.usual_headers)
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

    fn failure(&self, error: &io::Error) -> Failure {
        match error.kind() {
            _ if self.is_stopping.load(Relaxed) => Failure::Stopped,
            ErrorKind::TimedOut => Failure::Passing(Cause::Slow, error.to_string()),
            // TLS reports a bad certificate in this way too.
            ErrorKind::InvalidData => Failure::Final(Cause::Unreachable, error.to_string()),
            _ => Failure::Passing(Cause::Unreachable, error.to_string()),
        }
    }
}

impl Fetcher for Web {
    fn fetch(&self, request: &Request, mut payload: Payload) -> Result<Answer, Failure> {
        let (origin, message, limit) = (request.url.origin(), self.message(request), payload.room);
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
        let cut = match ending {
            Ok(true) if !connection.has_surplus() => {
                self.keep_idle(origin, connection);
                None
            }
            Ok(_) => None,
            Err(Halt::Disk(error)) => return Err(error.into()),
            Err(Halt::Full) => Some(Cut::at_limit(limit)),
            Err(Halt::Connection(error)) => Some(match self.failure(&error) {
                Failure::Passing(Cause::Slow, reason) => Cut { kind: Cut::BY_TIME, reason },
                Failure::Passing(_, reason) | Failure::Final(_, reason) => Cut { kind: Cut::BY_HOST, reason },
                stopped => return Err(stopped),
            }),
        };
        let media_type = head.1.fields.all("Content-Type").last().map(Into::into);
        Ok(Answer {
            address,
            request: Some(message),
            head: Some(head),
            media_type,
            cut,
            ..payload.into_answer(time)?
        })
    }
}

/// Parses arbitrary bytes as an HTTP response, for the fuzzer.
pub fn fuzz(mut data: &[u8]) {
    if let Ok((_, http)) = response::read_head(&mut data) {
        _ = response::read_payload(&mut data, &http, &mut Payload::new(&std::env::temp_dir(), 4096));
    }
}
