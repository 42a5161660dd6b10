//! Corrects a capture when it is read, where ingest misread its status, type or body.
//!
//! The rules that make a node cannot change, since they decide its CID. A corrected capture exists only in
//! memory: it is never stored, and never compared with a ledger entry.

use std::io::{self, Read};

use warchain_common::text::starts_with;
use warchain_common::{Error, Result};
use warchain_store::dag::BlockSource;

use super::{Capture, RecordKind};
use crate::warc::lenient::{NonstandardHead, Payload, ResponseBody, StoredPayload, is_interim};
use crate::warc::parts::{JoinedPayload, Parts};
use crate::warc::{Fields, body};

/// Whether a response with no status is no more than the start of a status line.
fn breaks_off_before_status(
    payload: &impl Payload,
    fields: impl FnOnce() -> io::Result<Fields>,
) -> io::Result<bool> {
    let mut start = Vec::new();
    payload.open_at(0)?.take(5).read_to_end(&mut start)?;
    Ok(b"HTTP".starts_with(&start) && !fields()?.is_whole())
}

impl Capture {
    /// The capture with its true status, type and body, and `truncated` if that body is cut short. If a block
    /// is missing or withheld, the capture is returned unchanged.
    pub fn corrected(&self, source: &impl BlockSource) -> Result<Self> {
        if self.correction.is_applied {
            return Ok(self.clone());
        }
        let correct = || {
            self.corrected_by(&StoredPayload(source, self.payload), || Ok(self.response_fields(source)?))
                .map_err(Error::from_stream)
        };
        Ok(Error::if_available(correct())?.unwrap_or_else(|| self.clone()))
    }

    /// As [`Capture::corrected`], for a caller that needs only the status and type. It seldom reads a block.
    pub fn with_corrected_head(&self, source: &impl BlockSource) -> Result<Self> {
        if self.may_have_nonstandard_head() { self.corrected(source) } else { Ok(self.clone()) }
    }

    /// The corrected capture whose payload is `parts`, of which this is the first segment. Also returns `false`
    /// if they are all, and have another digest than is declared.
    pub fn joined(&self, source: &impl BlockSource, parts: Parts, is_cut: bool) -> Result<(Self, bool)> {
        let payload = JoinedPayload(source, parts.clone());
        let is_head_split = parts.first().is_some_and(|(cid, _)| *cid == self.head);
        let unread = Self {
            status: self.status.filter(|_| !is_head_split),
            body: None,
            truncated: is_cut,
            // A digest that fits the first segment says nothing of the others.
            payload_digest: self.payload_digest.clone().filter(|_| self.wrong_digest),
            ..self.clone()
        };
        let mut whole = unread
            .corrected_by(&payload, || Ok(self.response_fields(source)?))
            .map_err(Error::from_stream)?;
        if whole.body.is_none() {
            let plain = body::measure(payload.reader_at(whole.correction.head_bytes), &[], 0);
            whole.body = Some(plain.map_err(Error::from_stream)?.body);
        }
        (whole.correction.parts, whole.correction.has_other_body) = (Some(parts), true);
        let declared = whole.declared_digest().filter(|_| !is_cut);
        let has_digest = declared.map_or(Ok(true), |digest| whole.has_digest(&digest, source))?;
        Ok((whole, has_digest))
    }

    /// Whether the node says that the payload is cut short. In a revisit `WARC-Truncated` only says
    /// that the payload is elsewhere (WARC 1.1, section 6.7.2).
    pub fn is_marked_truncated(&self) -> bool {
        self.truncated && !self.is_revisit()
    }

    /// `fields` gives those of the HTTP head that ingest found.
    pub fn corrected_by(
        &self,
        payload: &impl Payload,
        fields: impl FnOnce() -> io::Result<Fields>,
    ) -> io::Result<Self> {
        let mut capture = Self { truncated: self.is_marked_truncated(), ..self.clone() };
        capture.correction.is_applied = true;
        let head = if self.may_have_nonstandard_head() { NonstandardHead::find(payload)? } else { None };
        if let Some(head) = &head {
            capture.set_content_labels(Some(&head.fields), head.fields.all("Content-Type").last().as_deref());
            (capture.status, capture.correction.head_bytes) = (Some(head.status), head.length);
        }
        if self.is_revisit() {
            return Ok(capture);
        }
        let Some(status) = capture.status else {
            capture.truncated |=
                self.may_have_nonstandard_head() && breaks_off_before_status(payload, fields)?;
            return Ok(capture);
        };
        let has_body = status >= 200 && !matches!(status, 204 | 205 | 304) && self.method() != "HEAD";
        let recorded = self.body.as_ref().filter(|_| head.is_none());
        if recorded.is_some_and(|body| !has_body || body.is_decompressed()) {
            return Ok(capture);
        }
        let fields = &head.map_or_else(fields, |head| Ok(head.fields))?;
        let (start, media_type) = (capture.correction.head_bytes, capture.media_type.as_deref());
        let review = ResponseBody { payload, start, fields, status, media_type, recorded }.review()?;
        // Some crawlers leave out the blank line where no body follows.
        let is_head_cut = !fields.is_whole()
            && !fields.first_line().is_empty()
            && (200..300).contains(&status)
            && fields.get("Content-Length").is_none_or(|length| length != "0")
            && payload.size()? <= start;
        capture.truncated |= (review.is_cut || is_head_cut) && has_body;
        capture.correction.is_undecodable = review.is_undecodable;
        capture.correction.is_unframed = review.is_unframed;
        capture.correction.has_other_body = review.body.is_some();
        capture.body = review.body.or(capture.body);
        Ok(capture)
    }

    /// Whether correction could give another body than the one whose hash is committed.
    pub fn may_have_other_body(&self) -> bool {
        let is_decompressed = self.body.as_ref().is_some_and(|body| body.is_decompressed());
        (self.record == RecordKind::Response && !is_decompressed) || self.is_marked_truncated()
    }

    fn may_have_nonstandard_head(&self) -> bool {
        self.record != RecordKind::Resource && self.status.is_none_or(is_interim) && self.is_http()
    }

    /// Whether the URL's scheme is `http` or `https`.
    pub fn is_http(&self) -> bool {
        starts_with(&self.url, "http:") || starts_with(&self.url, "https:")
    }
}
