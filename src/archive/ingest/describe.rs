//! What a record's heads say of it.

use super::warnings::Finding;
use crate::archive::{Capture, RecordKind, Reference};
use crate::store::Cid;
use crate::text::{excerpt, starts_with};
use crate::warc::{Record, RecordType};

/// A longer media type, charset, language or method is cut, which keeps proofs small.
const MAX_LABEL_CHARS: usize = 80;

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
    if is_first_segment(record) {
        let cause = "the record goes on in continuation records, which are kept but not joined: its capture has only this first part";
        findings.push(Finding::Doubt(cause.into()));
    }
    let fields = record.http.as_ref().map(|http| &http.fields);
    let is_web = starts_with(&url, "http:") || starts_with(&url, "https:");
    if kind == RecordKind::Response && is_web && fields.is_none() && !record.payload.is_empty() {
        findings
            .push(Finding::Doubt("the response has no HTTP head, so all of it is taken as the body".into()));
    }
    let content_type = match fields {
        Some(fields) => fields.all("Content-Type").last(),
        None => {
            record.field("Content-Type").filter(|it| !it.to_ascii_lowercase().starts_with("application/http"))
        }
    };
    let content_type = content_type.unwrap_or_default();
    let mut parameters = content_type.split(';');
    let (node_type, v) = Default::default();
    Some(Capture {
        kind: node_type,
        v,
        record: kind,
        url,
        time,
        status: record.http.as_ref().and_then(|http| http.status()),
        media_type: parameters.next().and_then(|it| label(it.split(',').next().unwrap_or_default())),
        charset: parameters.find_map(|parameter| {
            let (name, value) = parameter.split_once('=')?;
            name.trim()
                .eq_ignore_ascii_case("charset")
                .then(|| label(value.trim().trim_matches(['"', '\''])))?
        }),
        language: fields.and_then(|fields| label(&fields.list("Content-Language").join(","))),
        negotiated: None,
        head,
        payload: Cid::default(),
        body: None,
        payload_digest: record.digest("WARC-Payload-Digest").map(|digest| digest.to_string()),
        wrong_digest: false,
        truncated: record.misframed || record.field("WARC-Truncated").is_some() || is_first_segment(record),
        request: None,
        refers_to: (kind == RecordKind::Revisit).then(|| reference(record)),
    })
}

fn is_first_segment(record: &Record) -> bool {
    record.field("WARC-Segment-Number").is_some()
}

fn reference(record: &Record) -> Reference {
    Reference {
        url: record.uri("WARC-Refers-To-Target-URI"),
        time: record.time("WARC-Refers-To-Date"),
        not_modified: record
            .field("WARC-Profile")
            .is_some_and(|profile| profile.contains("server-not-modified")),
    }
}

fn label(text: &str) -> Option<String> {
    Some(shortened(text).to_ascii_lowercase()).filter(|label| !label.is_empty())
}

pub(super) fn shortened(text: &str) -> String {
    text.trim().chars().take(MAX_LABEL_CHARS).collect()
}
