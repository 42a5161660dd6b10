//! A worker's job for one record: store its bytes, decode its body and check what it declares.

use std::io::{self, Read};
use std::thread;

use warchain_common::parallel::joined;
use warchain_common::{Digest, Result};
use warchain_formats::archive::{Capture, RecordKind, document};
use warchain_formats::warc::body::{self, Body, DecodedBody, Encoding};
use warchain_formats::warc::{DeclaredDigest, Piece, PieceKind, Record, RecordType, Span};
use warchain_store::dag::unixfs::{self, Part};
use warchain_store::{Codec, FrameWriter, HashKind, IoContext, Writer};

use super::describe;
use super::pairing::{PendingCapture, PendingRequest, Role};
use super::settings::IngestSettings;
use super::versions::{VersionSink, Versions};
use super::warnings::Finding;

pub(super) struct Processed {
    pub offset: u64,
    pub parts: Vec<Part>,
    pub findings: Vec<Finding>,
    pub role: Role,
}

pub(super) struct RecordWorker<'a> {
    settings: IngestSettings<'a>,
    versions: &'a Versions<'a>,
    heads: FrameWriter<'a>,
    payloads: FrameWriter<'a>,
}

#[derive(Default)]
struct PayloadFacts {
    decoded: Option<DecodedBody>,
    has_wrong_digest: bool,
    findings: Vec<Finding>,
}

impl<'a> RecordWorker<'a> {
    pub fn new(writer: &'a Writer, versions: &'a Versions, settings: IngestSettings<'a>) -> Self {
        Self {
            settings,
            versions,
            heads: writer.frame_writer(),
            payloads: writer.frame_writer().for_content(),
        }
    }

    pub fn finish(self) -> Result<()> {
        self.heads.finish()?;
        Ok(self.payloads.finish()?)
    }

    pub fn process(&mut self, piece: Piece) -> Result<Processed> {
        let mut findings: Vec<Finding> = piece.fault.into_iter().map(Finding::Damage).collect();
        let (parts, role) = match &piece.kind {
            PieceKind::Junk(junk) => (vec![self.store_payload(junk)?], Role::None),
            PieceKind::Record(record) => self.process_record(record, &mut findings)?,
        };
        Ok(Processed { offset: piece.offset, parts, findings, role })
    }

    fn process_record(&mut self, record: &Record, findings: &mut Vec<Finding>) -> Result<(Vec<Part>, Role)> {
        let IngestSettings { hash, scratch, .. } = self.settings;
        let head = Part::leaf(record.head.clone(), hash, &mut self.heads)?;
        let trailer = Part::of_bytes(record.trailer.clone(), hash, &mut self.heads)?;
        let capture = describe::capture(record, head.cid, findings);
        if let Some(capture) = &capture {
            self.payloads.set_site(capture.url.split('/').nth(2).unwrap_or_default());
        }
        let (payload, facts) = if let Some(bytes) = record.payload.as_bytes() {
            let payload = match &capture {
                Some(capture) => {
                    let mut sink = VersionSink::new(self.versions, &mut self.payloads, capture);
                    Part::of_bytes(bytes.clone(), hash, &mut sink)?
                }
                None => self.store_payload(&record.payload)?,
            };
            (payload, read(record, capture.as_ref(), leaf_sha256(&payload, hash)))
        } else {
            thread::scope(|scope| {
                let facts = scope.spawn(|| read(record, capture.as_ref(), None));
                self.store_payload(&record.payload).map(|payload| (payload, joined(facts)))
            })?
        };
        let facts = facts.context("read a record spooled in", scratch)?;
        findings.extend(facts.findings);

        let role = if let Some(mut capture) = capture {
            capture.payload = payload.cid;
            capture.wrong_digest = facts.has_wrong_digest;
            let document =
                facts.decoded.as_ref().map(|read| document::hash_of(&capture, &read.body, &read.start));
            capture.body = facts.decoded.map(|read| read.body);
            Role::Capture(Box::new(PendingCapture::new(record, capture, document)))
        } else if record.record_type() == RecordType::Request {
            let sent = match record.payload.is_empty() {
                true => None,
                false => {
                    Some((payload.cid, Digest::of_reader(record.payload.reader()).context("read", scratch)?))
                }
            };
            Role::Request(Box::new(PendingRequest::new(record, head.cid, sent)))
        } else {
            Role::None
        };
        Ok((vec![head, payload, trailer], role))
    }

    fn store_payload(&mut self, payload: &Span) -> Result<Part> {
        let IngestSettings { hash, scratch, .. } = self.settings;
        Ok(match payload.as_bytes() {
            Some(bytes) => Part::of_bytes(bytes.clone(), hash, &mut self.payloads)?,
            None => unixfs::write_file(payload.reader(), hash, &mut self.payloads)
                .context("read from", scratch)?,
        })
    }
}

/// The CID of a payload that fits one block already holds its SHA-256.
fn leaf_sha256(payload: &Part, hash: HashKind) -> Option<Digest> {
    (hash == HashKind::Sha2_256 && Codec::of(&payload.cid) == Some(Codec::Raw))
        .then(|| Digest::in_cid(&payload.cid))
}

fn read(
    record: &Record,
    capture: Option<&Capture>,
    payload_sha256: Option<Digest>,
) -> io::Result<PayloadFacts> {
    let (mut facts, mut head_bytes) = (PayloadFacts::default(), 0);
    if let Some(capture) = capture.filter(|capture| capture.record != RecordKind::Revisit) {
        let keep = document::bytes_to_keep(capture.media_type.as_deref());
        let decoded = match &record.http {
            Some(http) => body::decode(&record.payload, http, capture.truncated, keep)?,
            None => None,
        };
        let mut decoded = match (decoded, payload_sha256) {
            (Some(decoded), _) => decoded,
            (None, Some(sha256)) => {
                let body = Body { sha256, size: record.payload.len(), encodings: Vec::new() };
                DecodedBody { body, start: record.payload.read_at(0, keep)?.to_vec(), warning: None }
            }
            (None, None) => body::measure(record.payload.reader(), &[], keep)?,
        };
        let fields = || Ok(record.http.as_ref().map(|http| http.fields.clone()).unwrap_or_default());
        let read = Capture { body: Some(decoded.body.clone()), ..capture.clone() }
            .corrected_by(&record.payload, fields)?;
        let undecoded = decoded
            .warning
            .take()
            .filter(|_| !read.correction.has_other_body && !describe::is_first_segment(record));
        facts.findings.extend(undecoded.map(Finding::Doubt));
        // An empty payload may answer a HEAD request, which is not yet paired with it.
        if !record.payload.is_empty() {
            facts.findings.extend(describe::body_warning(record, &read));
        }
        head_bytes = read.correction.head_bytes;
        facts.decoded = Some(decoded);
    }
    if let Some(declared) = record.digest("WARC-Block-Digest")
        && !declared.matches(record.http_head().chain(record.payload.reader()))?
    {
        facts
            .findings
            .push(Finding::Doubt(format!("the block does not match its WARC-Block-Digest {declared}")));
    }
    // The payload digest of a revisit or a segment is that of bytes which are elsewhere.
    if let Some(declared) =
        record.digest("WARC-Payload-Digest").filter(|_| record.record_type() != RecordType::Revisit)
        && !payload_matches(record, &declared, facts.decoded.as_ref().map(|decoded| &decoded.body))?
    {
        facts.has_wrong_digest = true;
        let past_head = record.payload.slice(head_bytes..record.payload.len());
        let fits_past_head = head_bytes > 0 && declared.matches(past_head.reader())?;
        if !describe::is_first_segment(record) && !fits_past_head {
            let cause = format!("the payload does not match its WARC-Payload-Digest {declared}");
            facts.findings.push(Finding::Doubt(cause));
        }
    }
    Ok(facts)
}

/// Crawlers differ on whether the digest covers chunk framing and content encoding, so all three are tried.
fn payload_matches(record: &Record, declared: &DeclaredDigest, body: Option<&Body>) -> io::Result<bool> {
    if body.is_some_and(|body| declared.is_sha256(&body.sha256)) {
        return Ok(true);
    }
    let encodings = body.map_or(&[][..], |body| &body.encodings);
    let mut readings = vec![0, usize::from(encodings.first() == Some(&Encoding::Chunked)), encodings.len()];
    readings.dedup();
    for undone in readings {
        let decoded = body::reader(record.payload.reader(), record.payload.len(), &encodings[..undone])?;
        if declared.matches(decoded)? {
            return Ok(true);
        }
    }
    Ok(false)
}
