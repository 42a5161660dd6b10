//! Finds where an HTTP/1.1 response ends (RFC 9112), and keeps every byte of it.

use std::io::{self, BufRead, ErrorKind, Read};

use bytes::Bytes;
use warchain_common::Error;
use warchain_formats::warc::{HttpHead, MAX_HEAD_BYTES};

use crate::PayloadBuffer;

const MAX_INTERIM_HEADS: usize = 8;
const MAX_LINE_BYTES: u64 = 4096;

/// Why a payload ended early.
pub(super) enum ReadError {
    Full,
    Connection(io::Error),
    Disk(Error),
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        Self::Connection(error)
    }
}

fn malformed(cause: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause)
}

fn hung_up() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "it hung up before the end of its answer")
}

/// The head of the final response. Interim ones, such as 103, are skipped.
pub(super) fn read_head(input: &mut impl BufRead) -> io::Result<(Bytes, HttpHead)> {
    for _ in 0..MAX_INTERIM_HEADS {
        let (mut head, mut input) = (Vec::new(), input.by_ref().take(MAX_HEAD_BYTES as u64));
        loop {
            let start = head.len();
            if input.read_until(b'\n', &mut head)? == 0 {
                let is_too_long = input.limit() == 0;
                return Err(if is_too_long {
                    malformed("its head has more than 256 KiB")
                } else {
                    hung_up()
                });
            }
            match (start, head[start..].trim_ascii().is_empty()) {
                (0, true) => head.clear(),
                (0, false) if !head.starts_with(b"HTTP/") => return Err(malformed("its answer is not HTTP")),
                (_, true) if head[start..].iter().all(|byte| b"\r\n".contains(byte)) => break,
                _ => {}
            }
        }
        let head = Bytes::from(head);
        let http = HttpHead::parse(head.clone());
        if http.status().ok_or_else(|| malformed("its answer has no status"))? >= 200 {
            return Ok((head, http));
        }
    }
    Err(malformed("it sends interim answers without end"))
}

/// Returns whether the connection can be reused.
pub(super) fn read_payload(
    input: &mut impl BufRead,
    http: &HttpHead,
    payload: &mut PayloadBuffer,
) -> Result<bool, ReadError> {
    let (fields, lengths) = (&http.fields, http.fields.list("Content-Length"));
    let length =
        lengths.first().filter(|first| lengths.iter().all(|it| it == *first)).and_then(|it| it.parse().ok());
    match (fields.list("Transfer-Encoding").last().map(String::as_str), length) {
        _ if matches!(http.status(), Some(204 | 304)) => {}
        (Some("chunked"), _) => copy_chunks(input, payload)?,
        (None | Some("identity"), Some(length)) => copy_exactly(input, length, payload)?,
        _ => return copy(input, payload).map(|_| false),
    }
    Ok(fields.first_line().starts_with("HTTP/1.1") && !fields.list("Connection").contains(&"close".into()))
}

fn keep(bytes: &[u8], payload: &mut PayloadBuffer) -> Result<(), ReadError> {
    if payload.push(bytes).map_err(ReadError::Disk)? { Ok(()) } else { Err(ReadError::Full) }
}

fn copy(mut input: impl BufRead, payload: &mut PayloadBuffer) -> Result<u64, ReadError> {
    let mut copied = 0;
    while let bytes @ [_, ..] = input.fill_buf()? {
        let length = bytes.len();
        keep(bytes, payload)?;
        input.consume(length);
        copied += length as u64;
    }
    Ok(copied)
}

fn copy_exactly(input: &mut impl BufRead, length: u64, payload: &mut PayloadBuffer) -> Result<(), ReadError> {
    if copy(input.take(length), payload)? == length { Ok(()) } else { Err(hung_up().into()) }
}

fn copy_line(input: &mut impl BufRead, payload: &mut PayloadBuffer) -> Result<String, ReadError> {
    let mut line = Vec::new();
    let length = input.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
    keep(&line, payload)?;
    if length == 0 { Err(hung_up().into()) } else { Ok(String::from_utf8_lossy(&line).trim().to_owned()) }
}

fn copy_chunks(input: &mut impl BufRead, payload: &mut PayloadBuffer) -> Result<(), ReadError> {
    loop {
        let line = copy_line(input, payload)?;
        match u64::from_str_radix(line.split(';').next().unwrap_or_default().trim(), 16) {
            Ok(0) => break,
            Ok(length) => {
                copy_exactly(input, length, payload).and_then(|()| copy_line(input, payload).map(drop))?
            }
            Err(_) => return Err(malformed("a chunk has no size").into()),
        }
    }
    // Some servers hang up instead of sending the last blank line.
    while !input.fill_buf()?.is_empty() && !copy_line(input, payload)?.is_empty() {}
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The payload, whether the connection lives on if the payload is whole, and what is left unread.
    fn read(response: &str) -> (String, Option<bool>, &str) {
        let (folder, mut input) = (std::env::temp_dir(), response.as_bytes());
        let ((_, http), mut payload) = (read_head(&mut input).unwrap(), PayloadBuffer::new(&folder, 40));
        let is_reusable = read_payload(&mut input, &http, &mut payload).ok();
        let bytes = payload.into_response(warchain_common::Time(0)).unwrap().payload.read_at(0, 100).unwrap();
        (String::from_utf8(bytes.into()).unwrap(), is_reusable, str::from_utf8(input).unwrap())
    }

    #[test]
    fn each_framing_ends_where_it_should() {
        let chunks = "2;x=y\r\nab\r\n0\r\nSum: 1\r\n\r\n";
        for (response, payload, is_reusable, rest) in [
            ("HTTP/1.1 200 OK\r\nContent-Length: 2, 2\r\n\r\nabc", "ab", Some(true), "c"),
            ("\r\nHTTP/1.1 103 Hints\n\nHTTP/1.0 200\ncontent-length:1\n\nab", "a", Some(false), "b"),
            (
                &format!(
                    "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: Chunked\r\n\r\n{chunks}z"
                ),
                chunks,
                Some(true),
                "z",
            ),
            ("HTTP/1.1 204 Nothing\r\nContent-Length: 1\r\n\r\nz", "", Some(true), "z"),
            ("HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nabc", "abc", Some(false), ""),
            ("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nabc", "abc", None, ""),
            ("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nplain\nz", "plain\n", None, "z"),
        ] {
            assert_eq!(read(response), (payload.into(), is_reusable, rest), "{response}");
        }
    }

    #[test]
    fn a_head_that_is_none_or_has_no_end_is_refused() {
        let (endless, interim) =
            (format!("HTTP/1.1 200 OK\n{}", "A: b\n".repeat(60_000)), "HTTP/1.1 100 Go\n\n".repeat(9));
        for (response, cause) in [
            ("SSH-2.0\r\n", "not HTTP"),
            ("HTTP/1.1 OK\n\n", "no status"),
            ("HTTP/1.1 200", "hung up"),
            (&endless, "256 KiB"),
            (&interim, "without end"),
        ] {
            assert!(read_head(&mut response.as_bytes()).unwrap_err().to_string().contains(cause), "{cause}");
        }
    }
}
