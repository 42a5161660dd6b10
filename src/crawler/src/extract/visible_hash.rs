//! A hash of what a reader sees on a page: its text, and the targets of its links. Unlike the document hash it includes
//! menus and lists, since a user who names a page may care about any part of it.

use std::collections::{HashMap, HashSet};

use url::Url;
use warchain_common::Digest;
use warchain_formats::article::{Tag, Token, Tokenizer, unescaped};
use warchain_formats::references::{ResourceKind, UrlAttribute, lowercase, url_attribute};

use super::lazy_loading;
use super::sessions::{has_session_name, without_framework_session};
use crate::link::{is_identifier, is_random};

/// A parameter with one of these in its name is for security or tracking, and selects no content.
const VOLATILE_WORDS: [&str; 11] = [
    "nonce",
    "csrf",
    "xsrf",
    "signature",
    "expires",
    "x-amz-",
    "x-goog-",
    "utm_",
    "fbclid",
    "gclid",
    "cachebust",
];
const VOID_ELEMENTS: [&[u8]; 8] = [b"area", b"br", b"embed", b"hr", b"img", b"input", b"link", b"meta"];
/// A value may be a session id if at least this many links have it, and most links to the page's host do.
const LINKS_OF_A_SESSION: usize = 3;

/// A hash that changes with a page's text and links, and not with its scripts, comments or tokens.
pub fn visible_hash(html: &str, url: &Url) -> Digest {
    let mut visible = VisibleContent { url, text: String::new(), links: Vec::new() };
    // The kind of the outermost hidden element, and how many of that kind are open.
    let mut hidden = None;
    for token in Tokenizer::new(html.as_bytes()) {
        match token {
            Token::Text(run) => {
                visible.add_text(&html[run], hidden.is_some());
                continue;
            }
            Token::Raw(tag, content) => {
                if matches!(&*lowercase(tag.name), b"title" | b"textarea" | b"noframes") {
                    visible.add_text(&html[content], hidden.is_some() || is_hidden(&tag));
                }
                visible.add_tag(&tag);
            }
            Token::Start(tag) => {
                let is_opened = !tag.closes_itself() && !VOID_ELEMENTS.contains(&&*lowercase(tag.name));
                match &mut hidden {
                    None if is_hidden(&tag) => {
                        // Hiding an element counts as a change.
                        visible.text.push_str(" \0");
                        hidden = is_opened.then_some((tag.element.name, 1_usize));
                    }
                    None => {}
                    Some((name, open)) => *open += usize::from(is_opened && *name == tag.element.name),
                }
                visible.add_tag(&tag);
            }
            Token::End(element) => {
                hidden = hidden.map(|(name, open)| (name, open - usize::from(name == element.name)));
                hidden = hidden.filter(|(_, open)| *open > 0);
            }
        }
        visible.text.push(' ');
    }
    visible.hash()
}

fn is_hidden(tag: &Tag) -> bool {
    let style = String::from_utf8_lossy(tag.attribute("style").unwrap_or_default());
    tag.attribute("hidden").is_some()
        || tag.name.eq_ignore_ascii_case(b"template")
        || style.to_ascii_lowercase().replace(' ', "").contains("display:none")
}

struct VisibleContent<'a> {
    url: &'a Url,
    text: String,
    /// As they are written, with any `<base>` among them.
    links: Vec<String>,
}

impl VisibleContent<'_> {
    /// A click may reveal hidden text, so it counts. But pages also keep their tokens there.
    fn add_text(&mut self, written: &str, is_hidden: bool) {
        let text = unescaped(written);
        let words = text.split_inclusive(char::is_whitespace);
        self.text.extend(words.filter(|word| !is_hidden || !is_identifier(word)));
    }

    fn add_tag(&mut self, tag: &Tag) {
        let element = lowercase(tag.name);
        for (name, written) in tag.attributes() {
            let (name, value) = (lowercase(name), unescaped(str::from_utf8(written).unwrap_or_default()));
            let value = value.trim_ascii();
            let is_button = || ["submit", "button"].iter().any(|it| tag.attribute_is("type", it));
            match (&*element, &*name) {
                (b"link" | b"script", _) => {}
                (_, b"alt") | (b"option" | b"optgroup", b"label") => self.text.extend([" ", value]),
                (b"input", b"value") if is_button() => self.text.extend([" ", value]),
                (b"option", b"value") => self.add_link(value),
                _ => match url_attribute(&element, tag, &name)
                    .or_else(|| lazy_loading::held_by(&element, &name, written))
                {
                    Some(UrlAttribute::Url(ResourceKind::Link) | UrlAttribute::Refresh) => {
                        self.add_link(value)
                    }
                    // The query of an image or a frame is often there to count visits or to defeat caches.
                    Some(UrlAttribute::Url(_)) => self.add_link(value.split('?').next().unwrap_or_default()),
                    _ => {}
                },
            }
        }
    }

    /// A fragment counts only where a script takes it for a path.
    fn add_link(&mut self, written: &str) {
        let address =
            written.split_once('#').filter(|it| !it.1.starts_with(['/', '!'])).map_or(written, |it| it.0);
        let has_script_token = address.starts_with("javascript:") && is_random(address);
        self.links.push(without_framework_session(if has_script_token { "" } else { address }).into());
    }

    /// The parameters that identify the visitor. A visitor has one session, so a name with several values is something
    /// else.
    fn sessions(&self) -> HashSet<&str> {
        let host = self.url.host_str().unwrap_or_default();
        let own = self.links.iter().filter(|it| it.contains(host) || !it.contains("//"));
        let own = HashSet::<&String>::from_iter(own);
        let mut values = HashMap::<&str, HashMap<&str, usize>>::new();
        for parameter in own.iter().flat_map(|link| parameters(link.as_str())) {
            *values.entry(name_of(parameter)).or_default().entry(parameter).or_default() += 1;
        }
        let is_session = |(parameter, count): &(&str, usize)| {
            let (name, value) = parameter.split_once('=').unwrap_or_default();
            let is_everywhere = *count >= LINKS_OF_A_SESSION && 2 * count > own.len();
            let is_named = has_session_name(name) || name.to_ascii_lowercase().ends_with("token");
            if is_named { is_random(value) || is_everywhere } else { is_random(value) && is_everywhere }
        };
        values.into_values().filter(|it| it.len() == 1).flatten().filter(is_session).map(|it| it.0).collect()
    }

    fn hash(&self) -> Digest {
        let (mut all, sessions) = (Vec::from_iter(self.text.split_whitespace()).join(" "), self.sessions());
        let is_stable = |parameter: &&str| {
            let name = name_of(parameter).to_ascii_lowercase();
            !sessions.contains(*parameter) && !VOLATILE_WORDS.iter().any(|word| name.contains(word))
        };
        for link in &self.links {
            all.extend(["\n", link.split('?').next().unwrap_or_default()]);
            all.extend(parameters(link).filter(is_stable).flat_map(|it| ["&", it]));
        }
        Digest::of(all.as_bytes())
    }
}

fn parameters(link: &str) -> impl Iterator<Item = &str> {
    link.split_once('?').unwrap_or_default().1.split('&').filter(|it| !it.is_empty())
}

fn name_of(parameter: &str) -> &str {
    parameter.split('=').next().unwrap_or_default()
}
