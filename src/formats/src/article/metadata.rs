//! Reads what a page declares about itself. None of it enters the hash.

use memchr::memmem;

use super::Page;
use super::html::element::Name;
use super::html::text;
use super::html::tokenizer::{Tag, Token, Tokenizer};

const FREE_ACCESS: &str = "isAccessibleForFree";
const PAYWALL_WORDS: [&str; 4] = ["paywall", "pay-wall", "regwall", "subscriber-only"];
/// Words beside which a class says that there is no paywall.
const NEGATIONS: [&str; 7] = ["no", "non", "not", "free", "off", "disabled", "false"];
const MAX_ADDRESSES: usize = 4;
const BODY_STARTS: [Name; 8] =
    [Name::Div, Name::P, Name::H1, Name::Heading, Name::Article, Name::Nav, Name::List, Name::Table];

/// A page with only its language, addresses, refresh target and signs of a paywall filled in.
pub fn declared(html: &str) -> Page {
    let (mut page, mut is_in_head) = (Page::default(), true);
    for token in Tokenizer::new(html.as_bytes()) {
        match token {
            Token::Start(tag) => {
                // A link in the body may be that of another page.
                is_in_head &= !BODY_STARTS.contains(&tag.element.name);
                if is_in_head && page.addresses.len() < MAX_ADDRESSES {
                    page.addresses.extend(own_address(&tag));
                }
                read_tag(&tag, &mut page);
            }
            Token::Raw(tag, content) if tag.element.name == Name::Script => {
                page.denies_free_access |= denies_free_access(&html[content]);
            }
            _ => {}
        }
    }
    page.declares_paywall |= page.denies_free_access;
    page
}

fn own_address(tag: &Tag) -> Option<String> {
    let address = match tag.element.name {
        Name::Meta if tag.attribute_is("property", "og:url") => tag.attribute("content"),
        _ if tag.attribute_is("rel", "canonical") || tag.attribute_is("rel", "shortlink") => {
            tag.attribute("href")
        }
        _ => None,
    };
    Some(String::from_utf8_lossy(address?.trim_ascii()).replace("&amp;", "&"))
}

fn read_tag(tag: &Tag, page: &mut Page) {
    let value_of = |name| Some(String::from_utf8_lossy(tag.attribute(name)?));
    match tag.element.name {
        Name::Html if page.language.is_none() => {
            page.language = language_of(tag);
        }
        Name::Input => page.has_password_field |= tag.attribute_is("type", "password"),
        Name::Meta if page.refresh.is_none() && tag.attribute_is("http-equiv", "refresh") => {
            page.refresh = value_of("content").and_then(|content| refresh_target(&content));
        }
        _ => {}
    }
    let mut names_free_access = false;
    for (name, value) in tag.attributes() {
        let is = |wanted: &str| name.eq_ignore_ascii_case(wanted.as_bytes());
        page.declares_paywall |= (is("class") || is("id")) && names_paywall(value);
        names_free_access |= is("itemprop") && value == FREE_ACCESS.as_bytes();
    }
    page.denies_free_access |= names_free_access && tag.attribute_is("content", "false");
}

/// The `lang` of a page's `<html>`, in lower case. Only the page's start need be given.
pub fn declared_language(start: &[u8]) -> Option<String> {
    Tokenizer::new(start).find_map(|token| match token {
        Token::Start(tag) if tag.element.name == Name::Html => language_of(&tag),
        _ => None,
    })
}

fn language_of(tag: &Tag) -> Option<String> {
    let language = tag.attribute("lang").or_else(|| tag.attribute("xml:lang"))?;
    Some(String::from_utf8_lossy(language).trim_ascii().to_ascii_lowercase()).filter(|it| !it.is_empty())
}

fn names_paywall(classes: &[u8]) -> bool {
    let classes = String::from_utf8_lossy(classes).to_ascii_lowercase();
    classes.split_ascii_whitespace().any(|class| {
        PAYWALL_WORDS.iter().any(|word| class.contains(word))
            && !class.split(['-', '_']).any(|word| NEGATIONS.contains(&word))
    })
}

/// JSON-LD gives the value as `false`, `"false"` or `"False"`.
fn denies_free_access(script: &str) -> bool {
    memmem::find_iter(script.as_bytes(), FREE_ACCESS).any(|at| {
        let value =
            script[at + FREE_ACCESS.len()..].trim_start_matches(['"', '\\', ':', ' ', '\t', '\r', '\n']);
        value.get(..5).is_some_and(|word| word.eq_ignore_ascii_case("false"))
    })
}

/// The address in `5; url='address'`.
fn refresh_target(content: &str) -> Option<String> {
    let target = content.split_once([';', ','])?.1.trim_ascii();
    let target = match target.split_once('=') {
        Some((key, address)) if key.trim_ascii().eq_ignore_ascii_case("url") => address,
        _ => target,
    };
    // In an address `&copy=1` is a parameter, so only references with a `;` are resolved.
    let target = target.trim_ascii().trim_matches(['"', '\'']);
    let pieces = target.split_inclusive(';').map(|piece| match piece.rfind('&') {
        Some(at) if piece.ends_with(';') => piece[..at].to_owned() + &text::read(&piece[at..]),
        _ => piece.to_owned(),
    });
    Some(pieces.collect::<String>()).filter(|target| !target.is_empty())
}
