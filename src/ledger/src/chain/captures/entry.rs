//! What the ledger says about one capture, in 112 bytes.

use std::time::Duration;

use bytes::{Buf, BufMut};
use warchain_common::{Digest, Time};
use warchain_formats::archive::Capture;
use warchain_formats::urlkey;
use warchain_store::Cid;

pub const ENTRY_BYTES: usize = 112;
/// How far a crawler's clock may run ahead before its dates count as lying in the future.
pub const CLOCK_SKEW: Duration = Duration::from_secs(300);

const REVISIT: u8 = 1;
const TRUNCATED: u8 = 2;
const TIME_UNKNOWN: u8 = 4;

/// One committed capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// When the crawler says that it was captured, unless that was unreadable or in the future.
    pub time: Option<Time>,
    /// The SHA-256 of the canonical URL.
    pub url: Digest,
    /// The document hash. A revisit has none.
    pub document: Option<Digest>,
    pub capture: Digest,
    pub status: Option<u16>,
    pub truncated: bool,
    /// The start of [`Capture::request_key`]; zeros for a plain GET.
    pub request: [u8; 2],
    /// The start of [`Capture::variant_key`]; zeros where nothing was negotiated.
    pub variant: [u8; 3],
}

impl Entry {
    /// The entry for a capture, with the time that the capture claims.
    pub fn new(cid: &Cid, capture: &Capture, document: Option<Digest>) -> Self {
        Self {
            time: capture.time,
            url: urlkey::hash(&capture.url),
            document,
            capture: Digest::in_cid(cid),
            status: capture.status.filter(|status| *status != 0),
            truncated: capture.truncated,
            request: short(capture.request_key()),
            variant: short(capture.variant_key()),
        }
    }

    /// Whether this is an entry for `capture`, leaving aside the value of the document hash.
    pub fn describes(&self, cid: &Cid, capture: &Capture) -> bool {
        let expected = Self::new(cid, capture, self.document);
        let time = self.time.and(expected.time);
        *self == Self { time, ..expected } && self.is_revisit() == capture.is_revisit()
    }

    /// Whether both show the same document at the same URL. A revisit agrees only with itself.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let is_same =
            self.capture == other.capture || (!self.is_revisit() && self.document == other.document);
        is_same && (self.url, self.status) == (other.url, other.status)
    }

    pub fn is_revisit(&self) -> bool {
        self.document.is_none()
    }

    /// The bytes that are hashed into the batch's Merkle tree.
    pub fn to_bytes(&self) -> [u8; ENTRY_BYTES] {
        let flag = |is_set: bool, bit: u8| if is_set { bit } else { 0 };
        let mut bytes = [0; ENTRY_BYTES];
        let mut rest = &mut bytes[..];
        rest.put_i64(self.time.map_or(0, |time| time.0));
        rest.put_slice(&self.url.0);
        rest.put_slice(&self.document.map_or([0; 32], |digest| digest.0));
        rest.put_slice(&self.capture.0);
        rest.put_u16(self.status.unwrap_or(0));
        rest.put_u8(
            flag(self.is_revisit(), REVISIT)
                | flag(self.truncated, TRUNCATED)
                | flag(self.time.is_none(), TIME_UNKNOWN),
        );
        rest.put_slice(&self.request);
        rest.put_slice(&self.variant);
        bytes
    }

    /// Decodes the one encoding of an entry.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        if bytes.len() != ENTRY_BYTES {
            return None;
        }
        let mut rest = bytes;
        let time = Time(rest.get_i64());
        let [url, document, capture] = [(); 3].map(|()| Digest(take(&mut rest)));
        let (status, flags) = (rest.get_u16(), rest.get_u8());
        let entry = Self {
            time: (flags & TIME_UNKNOWN == 0).then_some(time),
            url,
            document: (flags & REVISIT == 0).then_some(document),
            capture,
            status: (status != 0).then_some(status),
            truncated: flags & TRUNCATED != 0,
            request: take(&mut rest),
            variant: take(&mut rest),
        };
        (entry.to_bytes() == bytes).then_some(entry)
    }
}

fn take<const N: usize>(rest: &mut &[u8]) -> [u8; N] {
    std::array::from_fn(|_| rest.get_u8())
}

/// The top bit is set, so that no key can pass for the absence of one.
fn short<const N: usize>(key: Option<Digest>) -> [u8; N] {
    key.map_or([0; N], |key| std::array::from_fn(|index| key.0[index] | if index == 0 { 0x80 } else { 0 }))
}
