//! One record. The parts of an ARC line are read by the names of the matching WARC fields.

use std::borrow::Cow;

use bytes::Bytes;
use warchain_common::{Digest, Time};

use super::arc::ArcLine;
use super::{DeclaredDigest, Fields, HttpHead, Span};
use crate::urlkey;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordFormat {
    Warc,
    Arc,
}

/// The record types that ingest tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordType {
    /// What a server sent.
    Response,
    /// Content without its protocol.
    Resource,
    /// A note that content was seen again.
    Revisit,
    /// What a crawler sent.
    Request,
    /// Any other type, or an ARC file's own header.
    Other,
    /// The record does not say.
    Missing,
}

/// A record's head, before its block has been found.
#[derive(Clone, Debug)]
pub(super) enum Header {
    Warc(Fields),
    Arc(ArcLine),
}

impl Header {
    pub fn format(&self) -> RecordFormat {
        if let Self::Warc(_) = self { RecordFormat::Warc } else { RecordFormat::Arc }
    }

    pub fn declared_length(&self) -> Option<u64> {
        match self {
            Self::Warc(fields) => fields.get("Content-Length")?.parse().ok(),
            Self::Arc(line) => line.length,
        }
    }

    pub fn record_type(&self) -> RecordType {
        match self {
            Self::Arc(line) if line.url.starts_with("filedesc:") => RecordType::Other,
            Self::Arc(_) => RecordType::Response,
            Self::Warc(fields) => {
                match fields.get("WARC-Type").map(|name| name.to_ascii_lowercase()).as_deref() {
                    Some("response") => RecordType::Response,
                    Some("resource") => RecordType::Resource,
                    Some("revisit") => RecordType::Revisit,
                    Some("request") => RecordType::Request,
                    Some(_) => RecordType::Other,
                    None => RecordType::Missing,
                }
            }
        }
    }
}

/// A record: `head`, `payload` and `trailer` are its bytes, in order.
#[derive(Clone, Debug)]
pub struct Record {
    /// The WARC head or ARC line, and the HTTP head if the block starts with one.
    pub head: Bytes,
    /// The rest of the block.
    pub payload: Span,
    /// The line ends before the next record.
    pub trailer: Bytes,
    pub http: Option<HttpHead>,
    /// Whether the block's end is in doubt, because the declared length is missing or wrong.
    pub misframed: bool,
    pub(super) header: Header,
    pub(super) http_start: usize,
}

impl Record {
    pub fn record_type(&self) -> RecordType {
        self.header.record_type()
    }

    /// The WARC fields; none for ARC.
    pub fn warc_fields(&self) -> Option<&Fields> {
        if let Header::Warc(fields) = &self.header { Some(fields) } else { None }
    }

    /// A WARC field, or the part of an ARC line that means the same.
    pub fn field<'a>(&'a self, name: &'a str) -> Option<Cow<'a, str>> {
        match (&self.header, name) {
            (Header::Warc(fields), _) => fields.get(name),
            (Header::Arc(line), "WARC-Target-URI") => Some(line.url.as_str().into()),
            (Header::Arc(line), "WARC-Date") => Some(line.date.as_str().into()),
            (Header::Arc(line), "WARC-IP-Address") => {
                Some(line.address.as_str().into()).filter(|address| address != "-")
            }
            (Header::Arc(line), "Content-Type") => Some(line.media_type.as_str().into()),
            (Header::Arc(_), _) => None,
        }
    }

    /// A field that holds a URL or record id, without angle brackets.
    pub fn uri(&self, name: &str) -> Option<String> {
        self.field(name).map(|uri| urlkey::unwrapped(&uri).to_owned()).filter(|uri| !uri.is_empty())
    }

    pub fn time(&self, name: &str) -> Option<Time> {
        Time::parse(&self.field(name)?)
    }

    pub fn digest(&self, name: &str) -> Option<DeclaredDigest> {
        DeclaredDigest::parse(&self.field(name)?)
    }

    /// The bytes of the HTTP head: with the payload, they make the record's block.
    pub fn http_head(&self) -> &[u8] {
        &self.head[self.http_start..]
    }
}

/// A WARC-Record-ID that follows from `seed`: a UUID of version 8.
pub fn record_id(seed: &[u8]) -> String {
    let mut id = Digest::of(seed).0;
    id[6] = id[6] & 0x0f | 0x80;
    id[8] = id[8] & 0x3f | 0x80;
    let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&id[group]));
    format!("<urn:uuid:{}>", groups.join("-"))
}
