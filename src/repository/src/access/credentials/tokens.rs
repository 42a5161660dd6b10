//! Telling a secret bearer token in a URL from one that a site hands to every visitor, such as a map's key.
//!
//! A token is public if a response handed it out, and the request for that had no credentials and only public
//! tokens. So an echo opens nothing. It is also public if our own crawler found it in a link.

use std::collections::{HashMap, HashSet};

use memchr::memmem;
use percent_encoding::percent_decode;
use warchain_common::{Digest, Result, Time};
use warchain_formats::warc::Fields;

use super::cookies::{CookieVerdict, Origin};
use super::names::looks_secret;
use super::urls::parameters;
use crate::access::content::records::RecordHead;

const NAME_ENDINGS: [&str; 6] =
    ["accesstoken", "authtoken", "bearertoken", "refreshtoken", "privatetoken", "bearer"];
/// The prefix of map services' public tokens.
const PUBLISHABLE: &[u8] = b"pk.";

/// Tokens by their longest words, each as [`words_of`] gives it and with a hash of that as its key.
#[derive(Default)]
pub(crate) struct Tokens(HashMap<Vec<u8>, HashMap<u64, Vec<u8>>>);

impl Tokens {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn insert(&mut self, token: &[u8]) -> u64 {
        let words = words_of(token);
        let longest = words.split(|byte| *byte == b' ').max_by_key(|it| it.len()).unwrap_or_default();
        let key = Digest::of(&words).short_key();
        self.0.entry(longest.to_vec()).or_default().insert(key, words);
        key
    }

    /// The keys of those that `text` has in full.
    pub fn keys_in(&self, text: &[u8]) -> Vec<u64> {
        if self.is_empty() {
            return Vec::new();
        }
        let text = words_of(text);
        let known = text.split(|byte| *byte == b' ').filter(|word| self.0.contains_key(*word));
        let candidates = HashSet::<_>::from_iter(known).into_iter().flat_map(|word| &self.0[word]);
        candidates.filter(|(_, words)| memmem::find(&text, words).is_some()).map(|(key, _)| *key).collect()
    }
}

/// The runs of letters and digits, each between spaces. They are the same in a URL, a nested URL and a script.
fn words_of(text: &[u8]) -> Vec<u8> {
    let text = String::from_utf8_lossy(text).replace("\\u00", "%").replace("\\x", "%");
    let once = Vec::from_iter(percent_decode(text.as_bytes()));
    let mut words = vec![b' '];
    for byte in percent_decode(&once).chain([b' ']) {
        if byte.is_ascii_alphanumeric() {
            words.push(byte);
        } else if words.last() != Some(&b' ') {
            words.push(b' ');
        }
    }
    words
}

/// What the requests for one URL had.
#[derive(Default)]
struct Sent {
    has_credentials: bool,
    has_cookies: bool,
    tokens: HashSet<u64>,
}

/// Runs in three passes: all URLs, all requests, and all responses.
#[derive(Default)]
pub(crate) struct TokenSearch {
    pub tokens: Tokens,
    first_sent: HashMap<u64, Time>,
    /// Those that our own crawler sent with a Referer, and so found in a link.
    linked: HashSet<u64>,
    /// Those that it sent without one, as it does a seed.
    unlinked: HashSet<u64>,
    /// By a hash of the URL.
    requests: HashMap<u64, Sent>,
    /// A token, and those in the request whose response had it.
    handed_out: HashSet<(u64, Vec<u64>)>,
}

impl TokenSearch {
    pub fn note_url(&mut self, head: &RecordHead, http: &Fields, is_own_request: bool) {
        for (name, value) in parameters(head.url.as_bytes()) {
            if (name.letters == "idtoken" || NAME_ENDINGS.iter().any(|it| name.letters.ends_with(it)))
                && looks_secret(&Vec::from_iter(percent_decode(value)))
                && !value.starts_with(PUBLISHABLE)
                && value.iter().any(u8::is_ascii_alphanumeric)
            {
                let (key, time) = (self.tokens.insert(value), head.time());
                self.first_sent.entry(key).and_modify(|it| *it = time.min(*it)).or_insert(time);
                if is_own_request {
                    if http.get("Referer").is_some() { &mut self.linked } else { &mut self.unlinked }
                        .insert(key);
                }
            }
        }
    }

    pub fn note_request(&mut self, head: &RecordHead, body: &[u8], has_credentials: bool, has_cookies: bool) {
        let sent = self.requests.entry(Digest::of(head.url.as_bytes()).short_key()).or_default();
        sent.has_credentials |= has_credentials;
        sent.has_cookies |= has_cookies;
        sent.tokens.extend([&head.http[..], body].into_iter().flat_map(|it| self.tokens.keys_in(it)));
    }

    pub fn note_response(&mut self, head: &RecordHead, body: &[u8]) {
        let sent = self.requests.get(&Digest::of(head.url.as_bytes()).short_key());
        if sent.is_some_and(|it| it.has_credentials) {
            return;
        }
        let mut carried = self.tokens.keys_in(head.url.as_bytes());
        carried.extend(sent.iter().flat_map(|it| &it.tokens));
        carried.sort_unstable();
        for token in [&head.http[..], body].into_iter().flat_map(|it| self.tokens.keys_in(it)) {
            // Once a token was sent, a cookie or a request that was not recorded may have led to its echo.
            if sent.is_some_and(|it| !it.has_cookies) || self.first_sent.get(&token) >= Some(&head.time()) {
                self.handed_out.insert((token, carried.clone()));
            }
        }
    }

    /// The secret tokens. A seed's token is recorded as a login, since its crawl goes on in other segments.
    pub fn judge(mut self, origin_of: impl Fn(u64) -> Result<Origin>) -> Result<(Tokens, CookieVerdict)> {
        let (mut public, mut verdict) = (HashSet::new(), CookieVerdict::default());
        for token in self.linked.difference(&self.unlinked) {
            verdict.watched.push(*token);
            public.extend((origin_of(*token)? != Origin::Login).then_some(*token));
        }
        let mut offers = Vec::from_iter(self.handed_out);
        let mut waiting = HashMap::<u64, Vec<_>>::new();
        while let Some((token, carried)) = offers.pop() {
            match carried.iter().find(|it| !public.contains(*it)).copied() {
                Some(needed) => waiting.entry(needed).or_default().push((token, carried)),
                None => {
                    public.insert(token);
                    offers.extend(waiting.remove(&token).unwrap_or_default());
                }
            }
        }
        verdict.origins.extend(self.unlinked.difference(&public).map(|token| (*token, Origin::Login)));
        self.tokens.0.retain(|_, tokens| {
            tokens.retain(|key, _| !public.contains(key));
            !tokens.is_empty()
        });
        Ok((self.tokens, verdict))
    }
}
