//! Building a capture from a record's WARC and HTTP heads. Quirks of header values go here.

use warchain_common::text::excerpt;
use warchain_formats::archive::{Capture, RecordKind, RevisitReference};
use warchain_formats::warc::{Record, RecordType};
use warchain_store::Cid;

use super::warnings::Finding;

/// The capture of a response, resource or revisit, but for its payload, body and request.
pub(super) fn capture(record: &Record, head: Cid, findings: &mut Vec<Finding>) -> Option<Capture> {
    let kind = match record.record_type() {
        RecordType::Response => RecordKind::Response,
        RecordType::Resource => RecordKind::Resource,
        RecordType::Revisit => RecordKind::Revisit,
        RecordType::Missing => {
            findings
                .push(Finding::Damage("the record has no WARC-Type, so it is kept but is no capture".into()));
            return None;
        }
        _ => return None,
    };
    let Some(url) = record.uri("WARC-Target-URI") else {
        findings.push(Finding::Damage(
            "the record has no WARC-Target-URI, so it is kept but is no capture".into(),
        ));
        return None;
    };
    let time = record.time("WARC-Date");
    if time.is_none() {
        let date = record.field("WARC-Date").unwrap_or_default();
        let cause =
            format!("the date {:?} cannot be read, so the time is committed as unknown", excerpt(&date));
        findings.push(Finding::Doubt(cause));
    }
    let fields = record.http.as_ref().map(|http| &http.fields);
    let content_type = match fields {
        Some(fields) => fields.all("Content-Type").last(),
        None => {
            record.field("Content-Type").filter(|it| !it.to_ascii_lowercase().starts_with("application/http"))
        }
    };
    let (node_type, v) = Default::default();
    let mut capture = Capture {
        kind: node_type,
        v,
        record: kind,
        url,
        time,
        status: record.http.as_ref().and_then(|http| http.status()),
        media_type: None,
        charset: None,
        language: None,
        negotiated: None,
        head,
        payload: Cid::default(),
        body: None,
        payload_digest: record.digest("WARC-Payload-Digest").map(|digest| digest.to_string()),
        wrong_digest: false,
        truncated: is_marked_truncated(record),
        request: None,
        refers_to: (kind == RecordKind::Revisit).then(|| reference(record)),
        correction: Default::default(),
    };
    capture.set_content_labels(fields, content_type.as_deref());
    Some(capture)
}

/// A warning about a response's body, if any. `read` is the capture with corrections applied.
pub(super) fn body_warning(record: &Record, read: &Capture) -> Option<Finding> {
    let is_headless = read.record == RecordKind::Response && record.http.is_none() && read.status.is_none();
    let cause = if is_headless && read.is_http() {
        "the response has no HTTP head, so all of it is taken as the body"
    } else if read.truncated && !is_marked_truncated(record) {
        "the body breaks off before its end, so the capture is truncated"
    } else {
        return None;
    };
    Some(Finding::Doubt(cause.into()))
}

fn is_marked_truncated(record: &Record) -> bool {
    record.misframed || record.field("WARC-Truncated").is_some() || is_first_segment(record)
}

pub(super) fn is_first_segment(record: &Record) -> bool {
    record.field("WARC-Segment-Number").is_some()
}

fn reference(record: &Record) -> RevisitReference {
    RevisitReference {
        url: record.uri("WARC-Refers-To-Target-URI"),
        time: record.time("WARC-Refers-To-Date"),
        not_modified: record
            .field("WARC-Profile")
            .is_some_and(|profile| profile.contains("server-not-modified")),
    }
}
