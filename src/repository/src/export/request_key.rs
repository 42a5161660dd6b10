//! The index key of a request that is not a GET. Players turn its method and body into parameters of its
//! URL, and look that up, so the result must be the same as pywb's.

use std::collections::HashMap;
use std::fmt;
use std::io::Read;

use data_encoding::BASE64;
use memchr::memmem;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use warchain_common::{Error, Result};
use warchain_formats::archive::Capture;
use warchain_formats::urlkey;
use warchain_formats::warc::Fields;
use warchain_formats::warc::body::{self, Encoding};
use warchain_store::dag::unixfs::FileReader;

use crate::access::Credentials;
use crate::catalog::Catalog;

/// Players cut the parameters here.
const MAX_QUERY_CHARS: usize = 4096;
const MAX_BODY_BYTES: u64 = 16 << 20;
const MAX_JSON_DEPTH: usize = 128;
/// A space stays, to become `+`.
const ESCAPED_IN_FORM: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b'~').remove(b' ');

/// A capture's key, and the parameters in it that stand for its request's body.
pub(super) fn index_key(catalog: Catalog, capture: &Capture) -> Result<(String, Option<String>)> {
    let (url, method) = (&capture.url, capture.method().to_ascii_uppercase());
    if method == "GET" {
        return Ok((urlkey::lookup_key(url), None));
    }
    let query = match &method[..] {
        "POST" | "PUT" => Error::if_available(body_query(catalog, capture))?.filter(|it| !it.is_empty()),
        _ => None,
    };
    let mut url = format!("{url}{}__wb_method={method}", if url.contains('?') { '&' } else { '?' });
    url.extend(query.iter().flat_map(|query| ["&", query.as_str()]));
    Ok((urlkey::lookup_key(&url), query))
}

fn body_query(catalog: Catalog, capture: &Capture) -> Result<String> {
    let Some(payload) = capture.request.as_ref().and_then(|it| it.payload) else { return Ok(String::new()) };
    // Not even for the owner, since an index is passed on more freely than the records.
    if Credentials(catalog).are_in(&payload)? {
        return Ok(String::new());
    }
    // The head may be withheld for a cookie. It only decides how the body is read.
    let fields = capture.request_fields(&catalog.store.unfiltered())?.unwrap_or_default();
    let length = fields.get("Content-Length").and_then(|it| it.trim().parse().ok()).unwrap_or(u64::MAX);
    let mut body = Vec::new();
    let mut sent = FileReader::open(catalog.store, &payload)?.take(length.min(MAX_BODY_BYTES));
    sent.read_to_end(&mut body).map_err(Error::from_stream)?;
    // A player gets the body without its chunks, however it was first sent.
    if body::declared_codings(&fields).1 {
        body = without_chunks(&body).unwrap_or(body);
    }
    Ok(as_query(&fields.get("Content-Type").unwrap_or_default(), &body)
        .chars()
        .take(MAX_QUERY_CHARS)
        .collect())
}

/// `None` if the writer of the record has already removed them.
fn without_chunks(sent: &[u8]) -> Option<Vec<u8>> {
    let mut content = Vec::new();
    body::reader(sent, sent.len() as u64, &[Encoding::Chunked]).ok()?.read_to_end(&mut content).ok()?;
    (!content.is_empty() || sent.starts_with(b"0\r\n")).then_some(content)
}

fn as_query(content_type: &str, body: &[u8]) -> String {
    let is = |start| content_type.starts_with(start);
    let query = if body.is_empty() || is("application/x-amf") {
        Some(String::new())
    } else if is("application/x-www-form-urlencoded") {
        let decoded =
            |form: &str| percent_decode_str(&form.replace('+', " ")).decode_utf8_lossy().into_owned();
        str::from_utf8(body).ok().map(decoded)
    } else if is("multipart/") {
        parameter(content_type, "boundary").filter(|it| !it.is_empty()).map(|it| multipart_query(&it, body))
    } else if is("application/json") {
        json_query(body).or(Some(String::new()))
    } else if is("text/plain") {
        json_query(body)
    } else {
        None
    };
    query.unwrap_or_else(|| {
        format!("__wb_post_data={}", BASE64.encode(&body[..body.len().min(MAX_QUERY_CHARS)]))
    })
}

/// Adds a parameter as a form sends it, unless it would be cut off.
fn append(query: &mut String, name: &str, value: &[u8]) {
    let encoded = |bytes: &[u8]| {
        percent_encode(&bytes[..bytes.len().min(MAX_QUERY_CHARS)], ESCAPED_IN_FORM)
            .to_string()
            .replace(' ', "+")
    };
    if query.len() < MAX_QUERY_CHARS {
        let separator = if query.is_empty() { "" } else { "&" };
        *query += &format!("{separator}{}={}", encoded(name.as_bytes()), encoded(value));
    }
}

/// A parameter of a header, such as `name` in `form-data; name="a;b"`.
fn parameter(header: &str, wanted: &str) -> Option<String> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let ends_parameter = |c: char| {
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        c == ';' && !is_quoted
    };
    let mut parameters = header.split(ends_parameter).filter_map(|it| it.split_once('='));
    let value = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted))?.1.trim();
    let quoted = value.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
    Some(quoted.map_or_else(|| value.to_owned(), |it| it.replace(r"\\", r"\").replace("\\\"", "\"")))
}

fn multipart_query(boundary: &str, body: &[u8]) -> String {
    let (body, delimiter) = ([&b"\n"[..], body].concat(), format!("\n--{boundary}"));
    let is_whole_line =
        |at: &usize| matches!(body[at + delimiter.len()..], [b'\r' | b'\n', ..] | [b'-', b'-', ..]);
    let starts =
        Vec::from_iter(memmem::find_iter(&body, &delimiter).filter(is_whole_line).chain([body.len()]));
    let parts = starts.windows(2).map(|ends| &body[ends[0] + delimiter.len()..ends[1]]);
    let mut query = String::new();
    for part in parts.take_while(|part| !part.starts_with(b"--")) {
        let head_end = |blank: &[u8]| memmem::find(part, blank).map(|at| at + blank.len());
        let Some(end) = head_end(b"\n\r\n").into_iter().chain(head_end(b"\n\n")).min() else { continue };
        let (head, content) = (Fields::parse(part[..end].to_vec().into()), &part[end..]);
        let (disposition, content) = (
            head.get("Content-Disposition").unwrap_or_default(),
            content.strip_suffix(b"\r").unwrap_or(content),
        );
        let name = parameter(&disposition, "name").unwrap_or_else(|| "None".into());
        match parameter(&disposition, "filename") {
            Some(_) => append(&mut query, &name, content),
            None => append(&mut query, &name, String::from_utf8_lossy(content).as_bytes()),
        }
    }
    query
}

/// Each value under the name of its nearest member. A repeated name gets a number, as in `id.2_`.
fn json_query(body: &[u8]) -> Option<String> {
    let json = serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)).ok()?;
    let mut flat = FlatJson::default();
    flat.add("", json, 0)?;
    Some(flat.query)
}

#[derive(Default)]
struct FlatJson {
    query: String,
    uses: HashMap<String, usize>,
}

impl FlatJson {
    fn add(&mut self, name: &str, json: &RawValue, depth: usize) -> Option<()> {
        let text = json.get();
        let value = match text.bytes().next()? {
            _ if self.query.len() >= MAX_QUERY_CHARS => return Some(()),
            _ if depth > MAX_JSON_DEPTH => return None,
            b'{' => {
                let members = serde_json::Deserializer::from_str(text).deserialize_map(Members).ok()?;
                return members.iter().try_for_each(|(name, value)| self.add(name, value, depth + 1));
            }
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
                return items.iter().try_for_each(|item| self.add(name, item, depth + 1));
            }
            _ if name.is_empty() => return Some(()),
            b'"' => serde_json::from_str(text).ok()?,
            b't' | b'f' | b'n' => text.to_owned(),
            _ => number_as_in_python(text)?,
        };
        match *self.uses.entry(name.to_owned()).and_modify(|uses| *uses += 1).or_insert(1) {
            1 => append(&mut self.query, name, value.as_bytes()),
            uses => append(&mut self.query, &format!("{name}.{uses}_"), value.as_bytes()),
        }
        Some(())
    }
}

fn number_as_in_python(text: &str) -> Option<String> {
    let number: f64 = text.parse().ok()?;
    Some(match number {
        0.0 => "0".into(),
        _ if !text.contains(['.', 'e', 'E']) => text.into(),
        _ if number.is_infinite() => return None,
        _ if number.fract() == 0.0 => format!("{number:.0}"),
        _ if number.abs() >= 1e-4 => number.to_string(),
        _ => {
            format!("{number:e}").split_once("e-").map(|(digits, power)| format!("{digits}e-{power:0>2}"))?
        }
    })
}

/// Reads an object's members in their order. Of those with one name, the first has the value of the last.
struct Members;

impl<'a> Visitor<'a> for Members {
    type Value = Vec<(String, &'a RawValue)>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let (mut members, mut places) = (Self::Value::new(), HashMap::new());
        while let Some((name, value)) = object.next_entry::<String, &RawValue>()? {
            let place = *places.entry(name.clone()).or_insert(members.len());
            match members.get_mut(place) {
                Some(member) => member.1 = value,
                None => members.push((name, value)),
            }
        }
        Ok(members)
    }
}
