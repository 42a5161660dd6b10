//! A response that blocking work writes, and that is streamed to the client.
//!
//! The head waits for the first 64 KiB, so that an early failure gets its own status. A later one
//! breaks the connection off, so that no client mistakes a part for the whole body.

use std::io::{self, Write};
use std::ops::Range;

use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use tokio::sync::{mpsc, oneshot};
use warchain_common::{Error, Result};

use crate::failure::Failure;
use crate::net::pool::Slot;

const ESCAPED_IN_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const CHUNK_BYTES: usize = 64 << 10;
pub(crate) const OCTET_STREAM: &str = "application/octet-stream";
const JSON_LINES: &str = "application/x-ndjson";

pub(crate) struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    buffer: Vec<u8>,
    head: Option<oneshot::Sender<Response>>,
    /// An empty chunk marks the end. Without it, as after a panic, the body is broken off.
    chunks: Option<mpsc::Sender<Bytes>>,
    slot: Slot,
}

impl Reply {
    pub fn new(head: oneshot::Sender<Response>, slot: Slot) -> Self {
        let (status, headers, buffer, chunks) = Default::default();
        Self { status, headers, buffer, head: Some(head), chunks, slot }
    }

    /// Sets a header, unless `value` cannot be one.
    pub fn set(&mut self, name: &'static str, value: &str) {
        if let Ok(value) = HeaderValue::from_str(value) {
            self.headers.insert(name, value);
        }
    }

    /// Marks the body as a file to save. `media_type` is never what the stored content declares.
    pub fn attach(&mut self, media_type: &'static str, file_name: &str) {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let plain = file_name.replace(|c| !is_plain(c), "_");
        let mut disposition = format!("attachment; filename=\"{plain}\"");
        if plain != file_name {
            disposition +=
                &format!("; filename*=UTF-8''{}", utf8_percent_encode(file_name, ESCAPED_IN_NAMES));
        }
        self.set("content-type", media_type);
        self.set("content-disposition", &disposition);
    }

    /// Marks the body as `range` of `size` bytes. An empty range is one that lies outside them.
    pub fn set_range(&mut self, range: &Range<u64>, size: u64) {
        let given;
        (self.status, given) = match range.is_empty() {
            true => (StatusCode::RANGE_NOT_SATISFIABLE, "*".into()),
            false => (StatusCode::PARTIAL_CONTENT, format!("{}-{}", range.start, range.end - 1)),
        };
        self.set("content-range", &format!("bytes {given}/{size}"));
    }

    /// Marks the body as JSON lines, of which there may be none.
    pub fn set_json_lines(&mut self) {
        self.set("content-type", JSON_LINES);
    }

    /// Writes the one object, or the next line.
    pub fn json(&mut self, value: &impl Serialize) -> Result<()> {
        self.headers.entry(header::CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        serde_json::to_writer(&mut self.buffer, value).map_err(|cause| Error::Output(cause.into()))?;
        self.write(b"\n")
    }

    /// Fails once the client has gone.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= CHUNK_BYTES { self.flush() } else { Ok(()) }
    }

    /// Writes all of a body that is in memory, so that its length is sent too.
    pub fn set_body(&mut self, body: impl Into<Vec<u8>>) {
        self.buffer = body.into();
    }

    /// Forgets what was set and written, unless some of it has been sent.
    pub fn reset(&mut self) -> bool {
        if self.head.is_some() {
            (self.status, self.headers, self.buffer) = Default::default();
        }
        self.head.is_some()
    }

    /// Sends what has been written, after which the status cannot change.
    pub fn flush(&mut self) -> Result<()> {
        if self.chunks.is_none() {
            let (sender, chunks) = mpsc::channel(2);
            self.chunks = Some(sender);
            self.send_head(Body::from_stream(futures::stream::try_unfold(chunks, next_chunk)));
        }
        let chunk = std::mem::take(&mut self.buffer);
        if chunk.is_empty() { Ok(()) } else { self.send(chunk.into()) }
    }

    pub fn is_cancelled(&self) -> bool {
        self.slot.connection.is_cancelled()
    }

    fn send(&mut self, chunk: Bytes) -> Result<()> {
        let send = |chunks: &mpsc::Sender<_>| self.slot.release_during(|| chunks.blocking_send(chunk)).ok();
        let sent = self.chunks.as_ref().and_then(send);
        sent.ok_or_else(|| Error::Output(io::ErrorKind::BrokenPipe.into()))
    }

    fn send_head(&mut self, body: Body) {
        if let Some(head) = self.head.take() {
            _ = head.send((self.status, self.headers.clone(), body).into_response());
        }
    }

    pub fn finish(mut self) {
        if self.head.is_some() {
            let body = std::mem::take(&mut self.buffer);
            return self.send_head(body.into());
        }
        _ = self.flush().and_then(|()| self.send(Bytes::new()));
    }

    pub fn fail(mut self, failure: Failure) {
        if let Some(head) = self.head.take() {
            _ = head.send(failure.into_response());
            return;
        }
        if self.headers.get(header::CONTENT_TYPE).is_some_and(|it| it == JSON_LINES) {
            _ = self.json(&failure);
        }
        _ = self.flush();
    }
}

/// The body of a [`Reply`], for code that takes a [`Write`].
pub(crate) struct BodyWriter<'a>(pub &'a mut Reply);

impl Write for BodyWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)?;
        Ok(bytes.len())
    }

    /// Sending early would fix the status, and an error could then no longer set it.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn next_chunk(mut chunks: mpsc::Receiver<Bytes>) -> io::Result<Option<(Bytes, mpsc::Receiver<Bytes>)>> {
    let Some(chunk) = chunks.recv().await else {
        // The connection sends what it has buffered only while its body is pending.
        tokio::task::yield_now().await;
        return Err(io::Error::other("the answer was broken off"));
    };
    Ok((!chunk.is_empty()).then_some((chunk, chunks)))
}
