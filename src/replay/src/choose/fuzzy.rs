//! Fuzzy matching of requests that differ only in a timestamp or a random number that a script added.

use serde_json::Value;

/// Parameters that are taken for cache-busters if their value is a long number.
const CACHE_BUSTERS: [&str; 13] = [
    "_",
    "_t",
    "t",
    "ts",
    "timestamp",
    "cb",
    "cachebust",
    "cachebuster",
    "nocache",
    "nonce",
    "rand",
    "random",
    "rnd",
];
const MIN_BUSTER_DIGITS: usize = 8;

fn is_volatile(name: &str, value: &str) -> bool {
    let is_number =
        |it: &str| it.len() >= MIN_BUSTER_DIGITS && it.bytes().all(|it| it.is_ascii_digit() || it == b'.');
    let name = name.to_ascii_lowercase();
    (CACHE_BUSTERS.contains(&name.as_str()) && is_number(value))
        || (value.is_empty() && is_number(&name) && name.len() > 12)
        || name.starts_with("utm_")
}

/// The parameters of a query or form, sorted and without cache-busters.
pub(crate) fn stable_parameters(query: &[u8]) -> Vec<(String, String)> {
    // Bytes of an old charset would all decode to one character.
    let decoded = |part: &[u8]| {
        let part = Vec::from_iter(part.iter().map(|byte| if *byte == b'+' { b' ' } else { *byte }));
        percent_encoding::percent_decode(&part).map(char::from).collect::<String>()
    };
    let pair = |part: &[u8]| match memchr::memchr(b'=', part) {
        Some(at) => (decoded(&part[..at]), decoded(&part[at + 1..])),
        None => (decoded(part), String::new()),
    };
    let mut pairs = Vec::from_iter(query.split(|byte| *byte == b'&').filter(|it| !it.is_empty()).map(pair));
    pairs.retain(|(name, value)| !is_volatile(name, value));
    pairs.sort_by(|a, b| a.0.cmp(&b.0));
    pairs
}

/// A request's body without its order, spacing, multipart boundary and cache-busters.
#[derive(Debug, PartialEq)]
pub(crate) enum NormalizedBody {
    Json(Value),
    Parts(Vec<Vec<u8>>),
    Form(Vec<(String, String)>),
}

impl NormalizedBody {
    pub fn of(body: &[u8]) -> Self {
        if let Ok(mut json) = serde_json::from_slice(body) {
            drop_volatile(&mut json);
            return Self::Json(json);
        }
        let boundary = memchr::memmem::find(body, b"\r\n").map(|end| &body[..end]);
        let Some(boundary) = boundary.filter(|line| line.starts_with(b"--")) else {
            return Self::Form(stable_parameters(body));
        };
        let starts = Vec::from_iter(memchr::memmem::find_iter(body, boundary).chain([body.len()]));
        Self::Parts(starts.windows(2).map(|it| body[it[0] + boundary.len()..it[1]].to_vec()).collect())
    }
}

fn drop_volatile(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(drop_volatile),
        Value::Object(fields) => {
            fields.retain(|name, value| match value {
                Value::Number(number) => !is_volatile(name, &number.to_string()),
                Value::String(text) => !is_volatile(name, text),
                _ => true,
            });
            fields.values_mut().for_each(drop_volatile);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn multipart(boundary: &str, value: &str) -> String {
        format!("--{boundary}\r\nContent-Disposition: form-data; name=a\r\n\r\n{value}\r\n--{boundary}--\r\n")
    }

    #[test]
    fn only_what_carries_no_meaning_is_dropped() {
        let same = |a: &str, b: &str| NormalizedBody::of(a.as_bytes()) == NormalizedBody::of(b.as_bytes());
        assert!(same("a=1+2&b=%41&_=1700000000123", "b=A&a=1%202&_=1800000000456"));
        assert!(same(r#"{"a": [1], "ts": 1700000000}"#, r#"{"ts":1800000000,"a":[1]}"#));
        assert!(same(&multipart("one", "x"), &multipart("another", "x")));
        assert!(same("1700000000123", "1700000000123") && !same("1700000000123", "1700000000124"));
        for (a, b) in [
            ("id=1700000000123", "id=1700000000124"),
            ("t=30", "t=40"),
            ("q=%E9", "q=%E8"),
            ("a=1&a=2", "a=2&a=1"),
        ] {
            assert!(!same(a, b), "{a}");
        }
        assert!(!same(&multipart("one", "x"), &multipart("one", "y")));
    }
}
