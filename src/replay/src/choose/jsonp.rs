//! JSONP: a script that passes data to the function that its address names. Libraries choose a new name each time.

use std::ops::Range;

use memchr::memmem;

use super::fuzzy::stable_parameters;

/// Besides those with `callback` or `jsonp` in them.
const CALLBACK_PARAMETERS: [&str; 6] = ["c", "cb", "fn", "func", "json.wrf", "_cb"];
/// A name with this many digits was made up by a library, whatever its parameter is called.
const GENERATED_DIGITS: usize = 8;
const MAX_NAME_BYTES: usize = 200;

/// The function that a capture calls, and the one that a request wants called.
pub struct Callback {
    captured: String,
    asked: String,
}

impl Callback {
    /// How much of a script may come before its call.
    pub const SEARCHED_BYTES: u64 = 2048;

    /// `None` unless the two URLs, or their keys, differ only in the name of a callback and in cache-busters.
    pub fn between(captured: &str, asked: &str) -> Option<Self> {
        let [captured, asked] = [captured, asked].map(|url| {
            let query = url.split('#').next().and_then(|it| it.split_once('?')).map_or("", |it| it.1);
            stable_parameters(query.as_bytes())
        });
        let is_callback = |name: &str, value: &str| {
            let name = name.to_ascii_lowercase();
            let is_known =
                CALLBACK_PARAMETERS.contains(&&*name) || name.contains("callback") || name.contains("jsonp");
            is_function_name(value)
                && (is_known || value.bytes().filter(u8::is_ascii_digit).count() >= GENERATED_DIGITS)
        };
        let mut found = None;
        for ((name, old), (new_name, new)) in captured.iter().zip(&asked) {
            if !name.eq_ignore_ascii_case(new_name) {
                return None;
            }
            if old != new && found.is_none() && is_callback(name, old) && is_function_name(new) {
                found = Some(Self { captured: old.clone(), asked: new.clone() });
            } else if !old.eq_ignore_ascii_case(new) {
                return None;
            }
        }
        found.filter(|_| captured.len() == asked.len())
    }

    /// Whether a body that starts like this calls the captured function.
    pub fn is_called_in(&self, start: &[u8]) -> bool {
        self.mentions(start).is_some()
    }

    /// The script with the asked function in the place of the captured one. Its data stays as it is.
    pub fn renamed_in(&self, script: &[u8]) -> Option<Vec<u8>> {
        let (mut renamed, mut copied) = (Vec::with_capacity(script.len() + MAX_NAME_BYTES), 0);
        for mention in self.mentions(script)? {
            renamed.extend([&script[copied..mention.start], self.asked.as_bytes()].concat());
            copied = mention.end;
        }
        renamed.extend_from_slice(&script[copied..]);
        Some(renamed)
    }

    /// The call, and the mentions before it. Many servers first test that the function exists.
    fn mentions(&self, script: &[u8]) -> Option<Vec<Range<usize>>> {
        let start = &script[..script.len().min(Self::SEARCHED_BYTES as usize)];
        let is_document = matches!(start.trim_ascii_start().first(), Some(b'<' | b'{' | b'['));
        let mut mentions = Vec::new();
        for at in memmem::find_iter(start, self.captured.as_bytes()).filter(|_| !is_document) {
            let (before, after) = (&start[..at], &start[at + self.captured.len()..]);
            if !before.last().into_iter().chain(after.first()).any(|byte| is_in_identifier(*byte)) {
                mentions.push(at..at + self.captured.len());
                if after.trim_ascii_start().starts_with(b"(") {
                    return Some(mentions);
                }
            }
        }
        None
    }
}

/// Such as `jQuery123_456`, `angular.callbacks._0` or `handlers[3]`. Nothing else is ever written into a script.
fn is_function_name(text: &str) -> bool {
    text.len() <= MAX_NAME_BYTES
        && text.starts_with(|first: char| first.is_ascii_alphabetic() || "_$".contains(first))
        && text.bytes().all(|byte| is_in_identifier(byte) || b".[]".contains(&byte))
}

fn is_in_identifier(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_$".contains(&byte)
}
