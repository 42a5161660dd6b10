//! The [`Fetcher`] trait and its types. `http` implements it for the web, and the node for IPFS.

pub(crate) mod http;

use std::fs::File;
use std::io::{self, Write};
use std::net::IpAddr;
use std::path::Path;

use bytes::Bytes;
use url::Url;
use warchain_common::digest::Hasher;
use warchain_common::{Digest, Error, Time};
use warchain_formats::warc::{HttpHead, Span};
use warchain_store::IoContext;

use crate::CrawlProblem;

/// A longer payload is written to a temporary file.
const MAX_MEMORY_BYTES: usize = 2 << 20;

/// Fetches the URLs of some schemes.
pub trait Fetcher: Sync {
    /// Identifies a URL's content without fetching it, where the scheme allows that.
    fn locate(&self, _request: &FetchRequest) -> Result<Option<ContentVersion>, FetchFailure> {
        Ok(None)
    }

    fn fetch(&self, request: &FetchRequest, payload: PayloadBuffer) -> Result<FetchResponse, FetchFailure>;
}

pub struct FetchRequest<'a> {
    pub url: &'a Url,
    pub cookie: Option<&'a str>,
    pub referrer: Option<&'a str>,
    /// Whether an IPNS name must be resolved again, and not taken from a cache.
    pub resolves_name: bool,
}

pub struct ContentVersion {
    /// Changes whenever the content does.
    pub version: u64,
    /// Among URLs with the same key, only the first is fetched.
    pub dedup_key: Option<u64>,
}

/// A response, with its bytes exactly as received.
pub struct FetchResponse {
    pub time: Time,
    pub address: Option<IpAddr>,
    /// The HTTP request, as it was sent.
    pub request: Option<Vec<u8>>,
    /// The HTTP head. Without one, the payload is the content itself.
    pub head: Option<(Bytes, HttpHead)>,
    pub media_type: Option<String>,
    pub payload: Span,
    /// For WARC-Payload-Digest, which does not cover the framing of chunks (WARC 1.1, section 5.9).
    pub payload_digest: Digest,
    pub truncation: Option<Truncation>,
    /// Links that are not in the payload, such as the entries of an IPFS directory.
    pub links: Vec<String>,
}

impl FetchResponse {
    pub fn status(&self) -> Option<u16> {
        self.head.as_ref().and_then(|(_, http)| http.status())
    }

    pub fn header(&self, name: &str) -> Option<String> {
        Some(self.head.as_ref()?.1.fields.get(name)?.into_owned())
    }
}

/// Why a payload is incomplete.
#[derive(Clone, Debug)]
pub struct Truncation {
    /// The value of WARC-Truncated.
    pub kind: &'static str,
    pub reason: String,
}

impl Truncation {
    pub const BY_LENGTH: &str = "length";
    pub const BY_TIME: &str = "time";
    pub const BY_DISCONNECT: &str = "disconnect";

    pub fn at_limit(bytes: u64) -> Self {
        Self {
            kind: Self::BY_LENGTH,
            reason: format!("its body is longer than the limit of {bytes} bytes; see --max-body"),
        }
    }
}

/// Why there is no response.
#[derive(Debug)]
pub enum FetchFailure {
    /// A retry may succeed.
    Transient(CrawlProblem, String),
    Permanent(CrawlProblem, String),
    /// The crawl is stopping.
    Stopped,
    /// A local failure, such as a full disk, which ends the crawl.
    Fatal(Error),
}

impl From<Error> for FetchFailure {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

/// Buffers and hashes a payload as it arrives.
pub struct PayloadBuffer<'a> {
    folder: &'a Path,
    memory: Vec<u8>,
    file: Option<File>,
    hasher: Hasher,
    pub remaining_bytes: u64,
}

impl<'a> PayloadBuffer<'a> {
    pub(crate) fn new(folder: &'a Path, remaining_bytes: u64) -> Self {
        Self { folder, memory: Vec::new(), file: None, hasher: Hasher::default(), remaining_bytes }
    }

    /// Appends as much as the limit allows. Returns whether that was all.
    pub fn push(&mut self, bytes: &[u8]) -> warchain_common::Result<bool> {
        let taken = &bytes[..bytes.len().min(self.remaining_bytes.try_into().unwrap_or(usize::MAX))];
        self.remaining_bytes -= taken.len() as u64;
        self.hasher.update(taken);
        self.memory.extend_from_slice(taken);
        if self.memory.len() > MAX_MEMORY_BYTES {
            self.spill()?;
        }
        Ok(taken.len() == bytes.len())
    }

    fn spill(&mut self) -> warchain_common::Result<()> {
        let mut write = || -> io::Result<()> {
            let mut file = self.file.take().map_or_else(|| tempfile::tempfile_in(self.folder), Ok)?;
            file.write_all(&std::mem::take(&mut self.memory)).map(|()| self.file = Some(file))
        };
        Ok(write().context("write in", self.folder)?)
    }

    /// A response with this payload, and all optional fields empty.
    pub fn into_response(mut self, time: Time) -> warchain_common::Result<FetchResponse> {
        if self.file.is_some() {
            self.spill()?;
        }
        // Some WARC readers reject a date with more than microseconds.
        let time = Time(time.0 - time.0.rem_euclid(1000));
        let payload = self.file.map_or_else(|| Ok(Bytes::from(self.memory).into()), Span::of_file);
        let (address, request, head, media_type, truncation, links) = Default::default();
        let (payload, payload_digest) = (payload.context("read in", self.folder)?, self.hasher.finish());
        Ok(FetchResponse {
            time,
            address,
            request,
            head,
            media_type,
            payload,
            payload_digest,
            truncation,
            links,
        })
    }
}
