//! The node for one response, resource or revisit record.

use std::io::{self, BufRead, Read};

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Digest, Error, Result, Time};
use warchain_store::dag::BlockSource;
use warchain_store::dag::unixfs::FileReader;
use warchain_store::{Cid, typed_node};

use crate::warc::body::{self, Body, Encoding};
use crate::warc::lenient::{NonstandardHead, StoredPayload};
use crate::warc::parts::{JoinedPayload, Parts};
use crate::warc::{Fields, Framer, PieceKind, Record};
use crate::{FormatError, urlkey};

/// A longer media type, charset, language or method is cut, which keeps proofs small.
const MAX_LABEL_CHARS: usize = 80;

/// The type of a capture's record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RecordKind {
    /// What a server sent.
    Response,
    /// Content without its protocol.
    Resource,
    /// A note that earlier content was seen again.
    Revisit,
}

/// The request record that goes with a capture.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HttpRequest {
    /// Its WARC and HTTP heads.
    pub head: Cid,
    /// Its method, unless that is GET.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    /// What was sent after the head, if anything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub payload: Option<Cid>,
    /// The SHA-256 of that payload.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Digest>,
}

/// What a revisit says of its original.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RevisitReference {
    /// The original's URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The original's time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
    /// Whether the server only said "not modified", so that the crawler saw no payload.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub not_modified: bool,
}

/// How a corrected capture differs from its node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Correction {
    /// Whether the capture is corrected already.
    pub is_applied: bool,
    /// The length of the HTTP head that the node counts as payload.
    pub head_bytes: u64,
    /// Whether the body is another than the one whose hash is committed.
    pub has_other_body: bool,
    /// Whether the body is still compressed, because it is damaged or past the limit.
    pub is_undecodable: bool,
    /// Whether nothing marks the body's end, so that a cut would not show.
    pub is_unframed: bool,
    /// For a record in segments, the payload that they make together.
    #[serde(skip)]
    pub parts: Option<Parts>,
    /// Why its segments do not make the whole record.
    #[serde(skip)]
    pub segment_fault: Option<String>,
}

typed_node!(
    "capture",
    1,
    /// One URL as it was at one time. It depends only on its records.
    pub struct Capture {
        pub record: RecordKind,
        /// The URL as the record gives it.
        pub url: String,
        /// When the record says that it was captured.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub time: Option<Time>,
        /// The HTTP status.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub status: Option<u16>,
        /// The declared media type, in lower case and without parameters.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub media_type: Option<String>,
        /// The charset parameter of that type.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub charset: Option<String>,
        /// The Content-Language header, in lower case.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub language: Option<String>,
        /// A hash of the request's Accept and Accept-Language headers, as far as Vary names them.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub negotiated: Option<Digest>,
        /// The record's WARC and HTTP heads.
        pub head: Cid,
        /// The rest of the record's block, as it came.
        pub payload: Cid,
        /// What the payload decodes to. A revisit has none.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub body: Option<Body>,
        /// The record's WARC-Payload-Digest, which revisits refer to.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub payload_digest: Option<String>,
        /// Whether that digest is not the payload's.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub wrong_digest: bool,
        /// Whether the payload is known to be cut short.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub truncated: bool,
        /// The request that was answered.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub request: Option<HttpRequest>,
        /// For a revisit, what it says of its original.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub refers_to: Option<RevisitReference>,
        /// What [`Capture::corrected`] found. It is no part of the node.
        #[serde(skip)]
        pub correction: Correction,
    }
);

impl Capture {
    /// Whether the content is another capture's.
    pub fn is_revisit(&self) -> bool {
        self.record == RecordKind::Revisit
    }

    pub fn open_body<'a>(&self, source: &'a impl BlockSource) -> Result<Box<dyn BufRead + 'a>> {
        self.open_partly_decoded(source, self.encodings().len())
    }

    pub fn open_body_at<'a>(
        &self,
        source: &'a impl BlockSource,
        offset: u64,
    ) -> Result<Box<dyn BufRead + 'a>> {
        if self.encodings().is_empty() {
            return Ok(self.open_payload(source, self.correction.head_bytes.saturating_add(offset))?.0);
        }
        let mut body = self.open_body(source)?;
        io::copy(&mut body.by_ref().take(offset), &mut io::sink()).map_err(Error::from_stream)?;
        Ok(body)
    }

    /// Streams the payload with the first `count` of its encodings undone.
    pub fn open_partly_decoded<'a>(
        &self,
        source: &'a impl BlockSource,
        count: usize,
    ) -> Result<Box<dyn BufRead + 'a>> {
        let (payload, size) = self.open_payload(source, self.correction.head_bytes)?;
        let encodings = &self.encodings()[..count];
        let body = match self.correction.has_other_body {
            true => body::reader_up_to_cut(payload, size, encodings).map(|(body, _)| body),
            false => body::reader(payload, size, encodings),
        };
        Ok(Box::new(Decoding(body.map_err(as_payload_error)?)))
    }

    /// The payload from `offset` on, and its whole length.
    fn open_payload<'a>(
        &self,
        source: &'a impl BlockSource,
        offset: u64,
    ) -> Result<(Box<dyn BufRead + 'a>, u64)> {
        if let Some(parts) = &self.correction.parts {
            let payload = JoinedPayload(source, parts.clone());
            return Ok((payload.reader_at(offset), payload.length()));
        }
        let mut file = FileReader::open(source, &self.payload)?;
        file.skip(offset)?;
        let size = file.size();
        Ok((Box::new(file), size))
    }

    pub fn encodings(&self) -> &[Encoding] {
        self.body.as_ref().map_or(&[], |body| &body.encodings)
    }

    pub fn read_body(&self, source: &impl BlockSource, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open_body(source)?.take(limit).read_to_end(&mut bytes).map_err(Error::from_stream)?;
        Ok(bytes)
    }

    /// The first value of one of the response's HTTP headers.
    pub fn header(&self, source: &impl BlockSource, name: &str) -> Result<Option<String>> {
        Ok(self.response_fields(source)?.get(name).map(Into::into))
    }

    /// The record without its payload; `None` also if that is withheld for its credentials.
    pub fn read_head(&self, source: &impl BlockSource) -> Result<Option<Box<Record>>> {
        read_record(source, &self.head)
            .or_else(|error| if error.is_for_credentials() { Ok(None) } else { Err(error) })
    }

    /// The response's HTTP headers; none if it has no HTTP head.
    pub fn response_fields(&self, source: &impl BlockSource) -> Result<Fields> {
        if self.correction.head_bytes == 0 {
            return Ok(http_fields(self.read_head(source)?));
        }
        let head = match &self.correction.parts {
            Some(parts) => NonstandardHead::find(&JoinedPayload(source, parts.clone())),
            None => NonstandardHead::find(&StoredPayload(source, self.payload)),
        };
        Ok(head.map_err(Error::from_stream)?.map(|head| head.fields).unwrap_or_default())
    }

    pub fn set_content_labels(&mut self, http: Option<&Fields>, content_type: Option<&str>) {
        let mut parameters = content_type.unwrap_or_default().split(';');
        self.media_type = parameters.next().and_then(|it| label(it.split(',').next().unwrap_or_default()));
        self.charset = parameters.find_map(|parameter| {
            let (name, value) = parameter.split_once('=')?;
            name.trim()
                .eq_ignore_ascii_case("charset")
                .then(|| label(value.trim().trim_matches(['"', '\''])))?
        });
        self.language = http.and_then(|fields| label(&fields.list("Content-Language").join(",")));
    }

    /// The request's HTTP headers, if it was recorded.
    pub fn request_fields(&self, source: &impl BlockSource) -> Result<Option<Fields>> {
        self.request.as_ref().map(|request| read_record(source, &request.head).map(http_fields)).transpose()
    }

    /// The request's method, taken to be GET if it was not recorded.
    pub fn method(&self) -> &str {
        self.request.as_ref().and_then(|request| request.method.as_deref()).unwrap_or("GET")
    }

    /// Tells apart requests to one URL by method and payload; `None` for a plain GET.
    pub fn request_key(&self) -> Option<Digest> {
        let request = self.request.as_ref()?;
        labelled_hash(request.method.as_deref(), request.sha256)
    }

    /// Tells apart negotiated forms of one URL; `None` where the records show no negotiation.
    pub fn variant_key(&self) -> Option<Digest> {
        labelled_hash(self.language.as_deref(), self.negotiated)
    }

    /// Orders captures by URL, in SURT order. Equal keys mean equal canonical URLs.
    pub fn url_order(&self) -> Vec<u8> {
        [urlkey::surt(&self.url).as_bytes(), b"\0", urlkey::canonical(&self.url).as_bytes(), b"\0"].concat()
    }
}

fn label(text: &str) -> Option<String> {
    Some(truncate_label(text).to_ascii_lowercase()).filter(|label| !label.is_empty())
}

pub fn truncate_label(text: &str) -> String {
    text.trim().chars().take(MAX_LABEL_CHARS).collect()
}

fn read_record(source: &impl BlockSource, head: &Cid) -> Result<Option<Box<Record>>> {
    let head = source.block(head)?;
    let piece =
        Framer::new(&head.data()[..], &std::env::temp_dir()).next_piece().map_err(Error::from_stream)?;
    let Some(PieceKind::Record(record)) = piece.map(|piece| piece.kind) else { return Ok(None) };
    Ok(Some(record))
}

fn http_fields(record: Option<Box<Record>>) -> Fields {
    record.and_then(|record| record.http).map(|http| http.fields).unwrap_or_default()
}

fn labelled_hash(label: Option<&str>, digest: Option<Digest>) -> Option<Digest> {
    let digest_bytes = digest.as_ref().map_or(&[][..], |digest| &digest.0);
    (label.is_some() || digest.is_some())
        .then(|| Digest::of(&[label.unwrap_or_default().as_bytes(), b"\0", digest_bytes].concat()))
}

/// Reports decoding errors as errors of the payload. Callers take a plain I/O error for one of their output.
struct Decoding<R>(R);

impl<R: Read> Read for Decoding<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(self.0.read(buffer).map_err(as_payload_error)?)
    }
}

impl<R: BufRead> BufRead for Decoding<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(self.0.fill_buf().map_err(as_payload_error)?)
    }

    fn consume(&mut self, amount: usize) {
        self.0.consume(amount);
    }
}

fn as_payload_error(cause: io::Error) -> Error {
    match Error::from_stream(cause) {
        Error::Output(cause) => FormatError::PayloadMismatch
            .because(format!("the payload does not decode as its capture says: {cause}")),
        other => other,
    }
}
