//! Serialises a request and its response as WARC 1.1 records.

use std::fmt::Write as _;
use std::io::{self, Write};

use url::Url;
use warchain_common::digest::Hasher;
use warchain_common::{Digest, Error, Result, Time};
use warchain_formats::keys;
use warchain_formats::warc::Span;

use crate::{FetchResponse, Job, OriginalCapture};

const REVISIT_PROFILE: &str = "http://netpreserve.org/warc/1.1/revisit/identical-payload-digest";

pub(crate) struct Record {
    /// The WARC head and the start of the block.
    start: Vec<u8>,
    payload: Span,
}

impl Record {
    fn new(
        kind: &str,
        id: &str,
        time: Time,
        fields: &[(&str, String)],
        front: &[u8],
        payload: Span,
    ) -> Result<Self> {
        let mut hasher = Hasher::default();
        hasher.update(front);
        io::copy(&mut payload.reader(), &mut hasher).map_err(Error::from_stream)?;
        let mut head =
            format!("WARC/1.1\r\nWARC-Type: {kind}\r\nWARC-Record-ID: {id}\r\nWARC-Date: {time}\r\n");
        fields.iter().for_each(|(name, value)| _ = write!(head, "{name}: {value}\r\n"));
        let (digest, length) = (labelled(hasher.finish()), front.len() as u64 + payload.len());
        _ = write!(head, "WARC-Block-Digest: {digest}\r\nContent-Length: {length}\r\n\r\n");
        Ok(Self { start: [head.as_bytes(), front].concat(), payload })
    }

    /// Returns the number of bytes written.
    pub fn write(&self, output: &mut impl Write) -> io::Result<u64> {
        output.write_all(&self.start)?;
        match self.payload.as_bytes() {
            Some(bytes) => output.write_all(bytes)?,
            None => _ = io::copy(&mut self.payload.reader(), output)?,
        }
        output.write_all(b"\r\n\r\n").map(|()| self.start.len() as u64 + self.payload.len() + 4)
    }
}

pub(crate) fn labelled(digest: Digest) -> String {
    format!("sha256:{digest}")
}

fn new_id() -> Result<String> {
    let mut bytes: [u8; 16] = keys::random()?;
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x40, bytes[8] & 0x3f | 0x80);
    let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&bytes[group]));
    Ok(format!("<urn:uuid:{}>", groups.join("-")))
}

pub(crate) fn warcinfo(file_name: &str, job: &Job) -> Result<Record> {
    let robots = if job.ignore_robots { "ignore" } else { "obey" };
    let text = format!(
        "software: warchain/{}\r\nformat: WARC File Format 1.1\r\nhttp-header-user-agent: {}\r\nrobots: {robots}\r\n",
        env!("CARGO_PKG_VERSION"),
        job.user_agent
    );
    let fields =
        [("WARC-Filename", file_name.to_owned()), ("Content-Type", "application/warc-fields".into())];
    Record::new("warcinfo", &new_id()?, Time::now(), &fields, text.as_bytes(), Span::default())
}

/// The response record (a revisit, if there is an `original`), followed by the request record.
pub(crate) fn of_exchange(
    url: &Url,
    response: &FetchResponse,
    original: Option<&OriginalCapture>,
) -> Result<Vec<Record>> {
    let (id, target) = (new_id()?, ("WARC-Target-URI", url.to_string()));
    let mut fields = vec![target.clone()];
    fields.extend(response.address.map(|address| ("WARC-IP-Address", address.to_string())));
    let (kind, head, media_type) = match &response.head {
        Some((head, _)) => ("response", &head[..], Some("application/http;msgtype=response")),
        None => ("resource", &[][..], response.media_type.as_deref()),
    };
    fields.extend(media_type.map(|it| ("Content-Type", it.to_owned())));
    let (kind, digest, payload) = match original {
        Some(OriginalCapture { url, time, payload_digest, .. }) => {
            fields.push(("WARC-Profile", REVISIT_PROFILE.into()));
            fields.extend([
                ("WARC-Refers-To-Target-URI", url.clone()),
                ("WARC-Refers-To-Date", time.to_string()),
            ]);
            ("revisit", payload_digest.clone(), Span::default())
        }
        None => (kind, labelled(response.payload_digest), response.payload.clone()),
    };
    // Other readers look for an HTTP head only under an http URL, and so would find another payload.
    fields.extend(
        (response.head.is_none() || response.request.is_some()).then_some(("WARC-Payload-Digest", digest)),
    );
    fields.extend(
        response.truncation.as_ref().map(|truncation| ("WARC-Truncated", truncation.kind.to_owned())),
    );
    let mut records = vec![Record::new(kind, &id, response.time, &fields, head, payload)?];
    if let Some(request) = &response.request {
        let fields =
            [target, ("WARC-Concurrent-To", id), ("Content-Type", "application/http;msgtype=request".into())];
        records.push(Record::new("request", &new_id()?, response.time, &fields, request, Span::default())?);
    }
    Ok(records)
}
