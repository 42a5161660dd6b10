//! Passwords in URLs that only a form's page shows to be such.

use std::collections::{HashMap, HashSet};

use memchr::memmem;
use percent_encoding::percent_decode;
use warchain_formats::article::{Token, Tokenizer};
use warchain_formats::urlkey;
use warchain_formats::warc::Fields;

use super::names::Name;
use super::urls::parameters;
use crate::access::content::records::RecordHead;
use crate::catalog::url_index::key_of;

/// The letters of a name, and a value as it is written.
type Parameter = (String, Vec<u8>);

#[derive(Default)]
pub(crate) struct SecretParameters(HashSet<Parameter>);

impl SecretParameters {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `body` has the value of one that is in `url`, in any syntax.
    pub fn are_repeated(&self, url: &str, body: &[u8]) -> bool {
        let has = |value: &[u8]| memmem::find(body, value).is_some();
        parameters(url.as_bytes()).any(|(name, value)| {
            self.0.contains(&(name.letters, value.to_vec()))
                && (has(value) || has(&Vec::from_iter(percent_decode(value))))
        })
    }

    /// Whether `text` has a URL with one of them, also inside another URL.
    pub fn are_in(&self, text: &[u8]) -> bool {
        let has_one = |url: &[u8]| {
            parameters(url).any(|(name, value)| self.0.contains(&(name.letters, value.to_vec())))
        };
        !self.is_empty()
            && text
                .split(|byte| *byte == b'\n')
                .any(|line| has_one(line) || has_one(&Vec::from_iter(percent_decode(line))))
    }
}

/// Runs in three passes: all heads, the bodies that it needs, and all URLs.
#[derive(Default)]
pub(crate) struct ParameterSearch {
    /// Whether a form may have been sent by GET.
    has_query: bool,
    /// The address of each form that is sent by GET → the letters of its password fields.
    forms: HashMap<String, HashSet<String>>,
    passwords: HashSet<Parameter>,
}

impl ParameterSearch {
    pub fn note_head(&mut self, head: &RecordHead, http: &Fields) {
        let is_asset =
            || has_type(http, &["image/", "audio/", "video/", "font", "css", "script"]) == Some(true);
        self.has_query |= head.is_capture() && head.url.contains('?') && !is_asset();
    }

    pub fn needs_pages(&self) -> bool {
        self.has_query
    }

    pub fn note_page(&mut self, url: &str, body: &[u8]) {
        if memmem::find(&body.to_ascii_lowercase(), b"password").is_none() {
            return;
        }
        let (mut action, mut base) = (None, None);
        for token in Tokenizer::new(body) {
            let Token::Start(tag) = token else { continue };
            if tag.name.eq_ignore_ascii_case(b"base") && base.is_none() {
                base = tag
                    .attribute("href")
                    .map(|it| urlkey::resolve(url, &String::from_utf8_lossy(it.trim_ascii())));
            } else if tag.name.eq_ignore_ascii_case(b"form") {
                action = (!tag.attribute_is("method", "post"))
                    .then(|| tag.attribute("action").unwrap_or_default());
            } else if let Some(action) = action.filter(|_| tag.attribute_is("type", "password")) {
                let action = String::from_utf8_lossy(action.trim_ascii());
                let address = if action.is_empty() {
                    url.to_owned()
                } else {
                    urlkey::resolve(base.as_deref().unwrap_or(url), &action)
                };
                let name = tag.attribute("name").map(|it| Name::new(it).letters);
                self.forms.entry(address_of(&address)).or_default().extend(name);
            }
        }
    }

    pub fn needs_urls(&self) -> bool {
        !self.forms.is_empty()
    }

    pub fn note_url(&mut self, url: &str) {
        let Some(names) = self.forms.get(&address_of(url)) else { return };
        let filled = parameters(url.as_bytes())
            .filter(|(name, value)| !value.is_empty() && names.contains(&name.letters));
        self.passwords.extend(filled.map(|(name, value)| (name.letters, value.to_vec())));
    }

    pub fn finish(self) -> SecretParameters {
        SecretParameters(self.passwords)
    }
}

/// Whether the media type has one of `parts`; `None` if no type is given.
pub(crate) fn has_type(http: &Fields, parts: &[&str]) -> Option<bool> {
    http.get("Content-Type").map(|it| parts.iter().any(|part| it.to_ascii_lowercase().contains(part)))
}

fn address_of(url: &str) -> String {
    key_of(url.split(['?', '#']).next().unwrap_or(url))
}
