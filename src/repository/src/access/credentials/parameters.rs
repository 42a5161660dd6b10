//! Parameters of URLs that only the rest of their crawl shows to be secrets.
//!
//! A form's page tells which of its fields is a password. A bearer token is a secret unless the site hands it to
//! every visitor, as it does the key to its map tiles.

use std::collections::{HashMap, HashSet};

use percent_encoding::percent_decode;
use warchain_formats::article::{Token, Tokenizer};
use warchain_formats::urlkey;
use warchain_formats::warc::Fields;

use super::cookies::Site;
use super::names::{Name, looks_secret};
use super::urls::parameters;
use crate::access::content::records::RecordHead;
use crate::catalog::url_index::key_of;

const TOKEN_ENDINGS: [&str; 8] = [
    "accesstoken",
    "authtoken",
    "bearertoken",
    "refreshtoken",
    "idtoken",
    "privatetoken",
    "sessiontoken",
    "bearer",
];
/// The prefix of map services' public tokens.
const PUBLISHABLE: &[u8] = b"pk.";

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
        let has = |value: &[u8]| memchr::memmem::find(body, value).is_some();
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
    /// The sites to which a form may have been sent.
    sites: HashSet<Site>,
    /// The address of each form that is sent by GET → the letters of its password fields.
    forms: HashMap<String, HashSet<String>>,
    /// The tokens that no body has shown so far, by their longest words.
    tokens: HashMap<Vec<u8>, HashSet<Parameter>>,
    passwords: HashSet<Parameter>,
}

impl ParameterSearch {
    pub fn note_head(&mut self, head: &RecordHead, http: &Fields) {
        if !head.url.contains('?') {
            return;
        }
        if head.is_capture() && has_type(http, &["html", "text/plain"]) {
            self.sites.insert(Site::of(&head.url));
        }
        for (name, value) in parameters(head.url.as_bytes()) {
            let token = Vec::from_iter(percent_decode(value));
            if TOKEN_ENDINGS.iter().any(|it| name.letters.ends_with(it))
                && looks_secret(&token)
                && !token.starts_with(PUBLISHABLE)
            {
                let word = words(&token).max_by_key(|it| it.len()).unwrap_or_default();
                self.tokens.entry(word.to_vec()).or_default().insert((name.letters, value.to_vec()));
            }
        }
    }

    pub fn needs_bodies(&self) -> bool {
        !self.sites.is_empty() || !self.tokens.is_empty()
    }

    pub fn needs_body(&self, head: &RecordHead, http: &Fields) -> bool {
        head.is_capture()
            && match self.tokens.is_empty() {
                true => has_type(http, &["html"]) && self.sites.contains(&Site::of(&head.url)),
                false => has_type(http, &["text/", "script", "json", "xml"]),
            }
    }

    pub fn note_body(&mut self, url: &str, body: &[u8]) {
        if !self.tokens.is_empty() {
            // A response that only echoes the request's token does not make it public.
            let sent = Vec::from_iter(percent_decode(url.as_bytes()));
            for word in words(body) {
                if self.tokens.contains_key(word) && !words(&sent).any(|it| it == word) {
                    self.tokens.remove(word);
                }
            }
        }
        let mut action = None;
        for token in Tokenizer::new(body) {
            let Token::Start(tag) = token else { continue };
            if tag.name.eq_ignore_ascii_case(b"form") {
                action = (!tag.attribute_is("method", "post"))
                    .then(|| tag.attribute("action").unwrap_or_default());
            } else if let Some(action) = action.filter(|_| tag.attribute_is("type", "password")) {
                let action = String::from_utf8_lossy(action.trim_ascii());
                let address = if action.is_empty() { url.to_owned() } else { urlkey::resolve(url, &action) };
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
        SecretParameters(self.tokens.into_values().flatten().chain(self.passwords).collect())
    }
}

fn has_type(http: &Fields, parts: &[&str]) -> bool {
    http.get("Content-Type").is_none_or(|it| parts.iter().any(|part| it.to_ascii_lowercase().contains(part)))
}

fn address_of(url: &str) -> String {
    key_of(url.split(['?', '#']).next().unwrap_or(url))
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| !byte.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}
