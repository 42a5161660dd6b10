//! Decides whether a body is HTML.

/// Media types that say nothing about the content.
const UNKNOWN_TYPES: [&str; 3] = ["unknown/unknown", "application/unknown", "*/*"];

/// What an HTML document may begin with, after the MIME Sniffing standard.
const OPENINGS: &str =
    "!doctype html,html,head,script,iframe,h1,div,font,table,a,style,title,b,body,br,p,!--";

const SNIFFED_BYTES: usize = 1024;

/// Whether a body is HTML. `media_type` is in lower case, without parameters.
///
/// The body is looked at only when the media type is absent or says that it is unknown.
pub fn is_html(media_type: Option<&str>, body: &[u8]) -> bool {
    match media_type {
        Some("text/html" | "application/xhtml+xml") => true,
        Some(known) if known.contains('/') && !UNKNOWN_TYPES.contains(&known) => false,
        _ => begins_as_html(body),
    }
}

fn begins_as_html(body: &[u8]) -> bool {
    let head = &body[..body.len().min(SNIFFED_BYTES)];
    let (head, _, _) = encoding_rs::UTF_8.decode(head);
    let Some(tag) = head.as_bytes().trim_ascii_start().strip_prefix(b"<") else {
        return false;
    };
    OPENINGS.split(',').any(|opening| {
        matches!(tag.split_at_checked(opening.len()), Some((name, [next, ..]))
            if name.eq_ignore_ascii_case(opening.as_bytes())
                && (*next == b'>' || next.is_ascii_whitespace()))
    })
}
