//! Reads a segment that a stopped run has left, and removes erased content from it.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use url::Url;
use warchain_common::digest::Hasher;
use warchain_common::{Digest, Result, state_file};
use warchain_formats::urlkey;
use warchain_formats::warc::{Fields, HttpHead, MAX_HEAD_BYTES, Span, body, head_length};
use warchain_store::{IoContext, durable};

use super::records::labelled;
use crate::link::is_dweb;

/// The folder that has a state file for each segment that is stored.
pub const STORED_FOLDER: &str = "stored";
pub(crate) const ERASED_FILE: &str = "erased.json";
const TRAILER: &[u8] = b"\r\n\r\n";
const USUAL_HEAD_BYTES: usize = 16 << 10;

/// The hashes of the URLs whose records were taken out since the last run.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ErasedUrls {
    pub urls: Vec<Digest>,
}

/// A response record and its request record.
pub struct RecordedExchange {
    pub url: Url,
    /// As the record declares it.
    pub(crate) payload_digest: String,
    range: Range<u64>,
    block: Span,
    kind: String,
    is_truncated: bool,
}

impl RecordedExchange {
    /// Whether it may show an edit.
    pub fn is_new_version(&self) -> bool {
        self.kind != "revisit" && self.url.path() != "/robots.txt"
    }

    /// The SHA-256 of its decoded body. `None` for a revisit or an empty body.
    fn body(&self) -> io::Result<Option<Digest>> {
        let mut payload = self.block.clone();
        if self.kind == "response" {
            let start = payload.read_at(0, MAX_HEAD_BYTES)?;
            let length = head_length(&start).unwrap_or(start.len());
            payload = payload.slice(length as u64..payload.len());
            if let Some(decoded) =
                body::decode(&payload, &HttpHead::parse(start.slice(..length)), self.is_truncated, 0)?
            {
                return Ok((decoded.body.size > 0).then_some(decoded.body.sha256));
            }
        }
        (self.kind != "revisit" && !payload.is_empty())
            .then(|| Digest::of_reader(payload.reader()))
            .transpose()
    }
}

/// A segment's exchanges, up to the first incomplete record.
pub struct SegmentFile {
    path: PathBuf,
    pub exchanges: Vec<RecordedExchange>,
    content: Span,
}

/// The numbers and paths of the segments in a job's folder, in order.
pub fn segments_in(folder: &Path) -> Result<Vec<(u64, PathBuf)>> {
    let numbered = |name: &String| Some((name.strip_suffix(".warc")?.parse().ok()?, folder.join(name)));
    let mut segments = Vec::from_iter(durable::names_in(folder)?.iter().filter_map(numbered));
    segments.sort();
    Ok(segments)
}

impl SegmentFile {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let content = Span::of_file(File::open(path)?)?;
            Ok::<_, io::Error>(Self { path: path.into(), exchanges: exchanges_in(&content)?, content })
        };
        Ok(read().context("read", path)?)
    }

    pub(crate) fn file_length(&self) -> u64 {
        self.content.len()
    }

    /// Where the last complete exchange ends.
    pub(crate) fn complete_length(&self) -> u64 {
        self.exchanges.last().map_or(0, |it| it.range.end)
    }

    pub fn body_of(&self, exchange: &RecordedExchange) -> Result<Option<Digest>> {
        Ok(exchange.body().context("read", &self.path)?)
    }

    /// Truncates the file after the last complete exchange, and syncs it. If there is none, removes the file.
    pub fn trim(&self) -> Result<()> {
        if self.exchanges.is_empty() {
            return Ok(durable::remove(&self.path)?);
        }
        let file = File::options().write(true).open(&self.path);
        let trimmed = file.and_then(|file| file.set_len(self.complete_length()).and(file.sync_all()));
        Ok(trimmed.context("cut", &self.path)?)
    }

    /// Rewrites the file without the `erased` exchanges, and without a torn end, which could hold erased content. The
    /// next run detects this from the file's length and from `ERASED_FILE`.
    pub fn erase(&self, erased: impl Iterator<Item = bool>) -> Result<()> {
        self.path.parent().map(durable::remove_pending_files).transpose()?;
        let (mut kept, mut urls) = (Vec::new(), Vec::new());
        for (exchange, is_erased) in self.exchanges.iter().zip(erased) {
            match is_erased {
                true => urls.push(urlkey::hash(exchange.url.as_str())),
                false => kept.push(exchange.range.clone()),
            }
        }
        if urls.is_empty() {
            return self.trim();
        }
        let list = self.path.with_file_name(ERASED_FILE);
        urls.extend(state_file::read::<ErasedUrls>(&list)?.unwrap_or_default().urls);
        state_file::write(&list, &ErasedUrls { urls })?;
        if kept.is_empty() {
            return Ok(durable::remove(&self.path)?);
        }
        let (draft, warcinfo) = (durable::PendingFile::beside(&self.path)?, 0..self.exchanges[0].range.start);
        let mut output = io::BufWriter::new(draft.file());
        let mut copy = |range| io::copy(&mut self.content.slice(range).reader(), &mut output).map(drop);
        let copied = [warcinfo].into_iter().chain(kept).try_for_each(&mut copy);
        copied.and_then(|()| output.flush()).context("write beside", &self.path)?;
        drop(output);
        Ok(draft.publish(&self.path)?)
    }
}

fn exchanges_in(content: &Span) -> io::Result<Vec<RecordedExchange>> {
    let (mut exchanges, mut response, mut at) = (Vec::new(), None::<RecordedExchange>, 0);
    while let Some((fields, block, end)) = record_at(content, at)? {
        let field = |name| fields.get(name).unwrap_or_default().into_owned();
        let (kind, range) = (field("WARC-Type"), std::mem::replace(&mut at, end)..end);
        if kind == "request" {
            exchanges.extend(response.take().map(|it| RecordedExchange { range: it.range.start..end, ..it }));
        } else if let Ok(url) = Url::parse(&field("WARC-Target-URI")) {
            let (payload_digest, is_truncated) =
                (field("WARC-Payload-Digest"), fields.get("WARC-Truncated").is_some());
            response = Some(RecordedExchange { url, payload_digest, range, block, kind, is_truncated });
            // The distributed web has no requests.
            exchanges.extend(response.take_if(|it| is_dweb(&it.url)));
        }
    }
    Ok(exchanges)
}

/// A record's fields, its block and its end, if its block has the declared digest.
fn record_at(content: &Span, at: u64) -> io::Result<Option<(Fields, Span, u64)>> {
    let mut start = content.read_at(at, USUAL_HEAD_BYTES)?;
    if head_length(&start).is_none() {
        start = content.read_at(at, MAX_HEAD_BYTES)?;
    }
    let Some(head) = head_length(&start).map(|length| start.slice(..length)) else { return Ok(None) };
    // After a power cut, what was never written reads as zeros.
    let (is_sound, first) = (head.starts_with(b"WARC/") && !head.contains(&0), at + head.len() as u64);
    let fields = Fields::parse(head);
    let length = fields.get("Content-Length").and_then(|it| it.parse::<u64>().ok());
    let Some(length) = length.filter(|length| is_sound && *length <= content.len() - first) else {
        return Ok(None);
    };
    let (block, mut hasher) = (content.slice(first..first + length), Hasher::default());
    io::copy(&mut block.reader(), &mut hasher)?;
    let is_whole = fields.get("WARC-Block-Digest").is_some_and(|it| it == labelled(hasher.finish()))
        && content.read_at(first + length, TRAILER.len())? == TRAILER;
    Ok(is_whole.then_some((fields, block, first + length + TRAILER.len() as u64)))
}
