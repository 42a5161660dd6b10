//! Telling a file that was given with `put --url` from a capture that a crawler recorded.
//!
//! A capture has no field for this, since that would change its CID. But the id of such a record is a
//! hash of its other fields, and those follow from the capture, so its head can be made again.

use warchain_common::{Error, Result};
use warchain_formats::archive::{Capture, RecordKind};
use warchain_formats::warc::record_id;
use warchain_store::Block;
use warchain_store::dag::BlockSource;

/// Goes by the capture alone, which has its Content-Type only in lower case and without parameters
/// but the charset. So the usual spellings are tried.
pub(super) fn is_supplied(capture: &Capture) -> bool {
    let (RecordKind::Resource, Some(time), Some(body), Some(media_type)) =
        (capture.record, capture.time, &capture.body, &capture.media_type)
    else {
        return false;
    };
    let mut content_types = vec![media_type.clone(), media_type.to_uppercase()];
    for charset in capture.charset.iter().flat_map(|charset| [charset.clone(), charset.to_uppercase()]) {
        for (gap, quote) in [(" ", ""), ("", ""), (" ", "\""), ("", "\"")] {
            content_types.push(format!("{media_type};{gap}charset={quote}{charset}{quote}"));
        }
    }
    content_types.iter().any(|content_type| {
        let fields = format!(
            "WARC-Target-URI: {}\r\nWARC-Date: {time}\r\nContent-Type: {content_type}\r\n\
             WARC-Payload-Digest: sha256:{}\r\nContent-Length: {}\r\n",
            capture.url, body.sha256, body.size,
        );
        Block::verified(capture.head, head_with(&fields).into_bytes()).is_ok()
    })
}

/// The same for any Content-Type, if `source` has the head.
pub fn is_supplied_in(source: &impl BlockSource, capture: &Capture) -> Result<bool> {
    if capture.record != RecordKind::Resource {
        return Ok(false);
    }
    let Some(head) = Error::if_available(source.block(&capture.head))? else {
        return Ok(is_supplied(capture));
    };
    let head = String::from_utf8_lossy(head.data());
    let fields: String = head.split_inclusive("\r\n").skip(3).take_while(|line| *line != "\r\n").collect();
    Ok(head.starts_with(&head_with(&fields)))
}

fn head_with(fields: &str) -> String {
    let id = record_id(fields.as_bytes());
    format!("WARC/1.1\r\nWARC-Type: resource\r\nWARC-Record-ID: {id}\r\n{fields}\r\n")
}
