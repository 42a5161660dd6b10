//! Joining each capture to its request record, which may come before or after it.

use std::collections::VecDeque;

use serde_bytes::Bytes;
use warchain_common::external_sort::Sorter;
use warchain_common::{Digest, Result, Time};
use warchain_formats::archive::{Capture, HttpRequest, truncate_label};
use warchain_formats::urlkey;
use warchain_formats::warc::Record;
use warchain_store::Cid;
use warchain_store::dag::cbor;

/// A request counts if it is at most this many records from its capture.
const WINDOW_RECORDS: u64 = 64;
/// The request headers that choose among forms of a page, in the order in which they are hashed.
const NEGOTIATING_HEADERS: [&str; 2] = ["accept", "accept-language"];

pub(super) enum Role {
    Capture(Box<PendingCapture>),
    Request(Box<PendingRequest>),
    None,
}

struct Links {
    id: Option<String>,
    concurrent_to: Vec<String>,
}

impl Links {
    fn of(record: &Record) -> Self {
        let others = record.warc_fields().into_iter().flat_map(|fields| fields.all("WARC-Concurrent-To"));
        let concurrent_to =
            others.take(WINDOW_RECORDS as usize).map(|id| urlkey::unwrapped(&id).to_owned()).collect();
        Self { id: record.uri("WARC-Record-ID"), concurrent_to }
    }

    fn names(&self, other: &Self) -> bool {
        other.id.as_ref().is_some_and(|id| self.concurrent_to.contains(id))
    }
}

/// A capture that still lacks its request.
pub(super) struct PendingCapture {
    capture: Capture,
    document: Option<Digest>,
    links: Links,
    url_order: Vec<u8>,
    varies_by: [bool; 2],
}

impl PendingCapture {
    pub fn new(record: &Record, capture: Capture, document: Option<Digest>) -> Self {
        let vary = record.http.as_ref().map(|http| http.fields.list("Vary")).unwrap_or_default();
        let varies_by = NEGOTIATING_HEADERS.map(|header| vary.iter().any(|name| name == header));
        Self { url_order: capture.url_order(), capture, document, links: Links::of(record), varies_by }
    }

    fn join(&mut self, request: &PendingRequest) {
        self.capture.request = Some(request.request.clone());
        let deciding = [0, 1]
            .map(|header| if self.varies_by[header] { request.negotiating[header].as_str() } else { "" });
        self.capture.negotiated = (deciding != ["", ""]).then(|| Digest::of(deciding.join("\n").as_bytes()));
    }
}

pub(super) struct PendingRequest {
    request: HttpRequest,
    url: Option<String>,
    links: Links,
    negotiating: [String; 2],
    is_taken: bool,
}

impl PendingRequest {
    pub fn new(record: &Record, head: Cid, payload: Option<(Cid, Digest)>) -> Self {
        let http = record.http.as_ref();
        let method = http.map(|http| truncate_label(&http.method())).filter(|method| method != "GET");
        let (payload, sha256) = payload.unzip();
        let values =
            |header| http.map(|http| http.fields.list(header).join(",").replace(' ', "")).unwrap_or_default();
        Self {
            request: HttpRequest { head, method, payload, sha256 },
            url: record.uri("WARC-Target-URI"),
            links: Links::of(record),
            negotiating: NEGOTIATING_HEADERS.map(values),
            is_taken: false,
        }
    }
}

/// The recent captures and requests of one stream, each with its record's number.
#[derive(Default)]
pub(super) struct RequestPairing {
    records: u64,
    captures: VecDeque<(u64, Box<PendingCapture>)>,
    requests: VecDeque<(u64, Box<PendingRequest>)>,
}

impl RequestPairing {
    /// Adds the next record, and emits the captures that have left the window.
    pub fn push(&mut self, role: Role, captures: &mut Sorter) -> Result<()> {
        self.records += 1;
        match role {
            Role::Capture(pending) => self.captures.push_back((self.records, pending)),
            Role::Request(request) => self.requests.push_back((self.records, request)),
            Role::None => {}
        }
        if self.captures.front().is_some_and(|(number, _)| number + WINDOW_RECORDS <= self.records) {
            self.release(captures)?;
        }
        if self.requests.front().is_some_and(|(number, _)| number + 2 * WINDOW_RECORDS <= self.records) {
            self.requests.pop_front();
        }
        Ok(())
    }

    pub fn finish(mut self, captures: &mut Sorter) -> Result<()> {
        while !self.captures.is_empty() {
            self.release(captures)?;
        }
        Ok(())
    }

    fn release(&mut self, captures: &mut Sorter) -> Result<()> {
        let Some((number, mut pending)) = self.captures.pop_front() else { return Ok(()) };
        let is_linked = |(at, request): &(u64, Box<PendingRequest>)| {
            at.abs_diff(number) <= WINDOW_RECORDS
                && (request.links.names(&pending.links) || pending.links.names(&request.links))
        };
        let is_neighbour = |(at, request): &(u64, Box<PendingRequest>)| {
            let is_free = !request.is_taken && request.links.concurrent_to.is_empty();
            at.abs_diff(number) == 1 && is_free && request.url.as_ref() == Some(&pending.capture.url)
        };
        let found =
            self.requests.iter().position(is_linked).or_else(|| self.requests.iter().position(is_neighbour));
        if let Some((_, request)) = found.and_then(|position| self.requests.get_mut(position)) {
            request.is_taken = true;
            pending.join(request);
        }
        let node = cbor::encode(&pending.capture)?;
        let key =
            [&pending.url_order[..], &Time::sort_key(pending.capture.time), &Digest::of(&node).0].concat();
        captures.push(&key, &cbor::encode(&(Bytes::new(&node), pending.document))?)
    }
}
