//! What an element's name, classes and attributes say about its part in the page.

use super::html::element::Name;
use super::html::tokenizer::Tag;
use super::html::word_table::{Key, WordTable, key};

/// A set of the constants below.
pub type Hints = u16;

/// Something that stands in or beside an article and is no part of it.
pub(crate) const BOILERPLATE: Hints = 1;
/// Something that may hold much prose and is still not the article, such as readers' comments.
pub(crate) const SECONDARY: Hints = 2;
/// Not shown until a script or a click reveals it.
pub(crate) const HIDDEN: Hints = 4;
pub(crate) const TITLE: Hints = 16;
pub const LINK: Hints = 32;
/// Something taken in from elsewhere, such as a quoted post.
pub(crate) const EMBED: Hints = 8;
/// The summary under a headline.
pub(crate) const LEAD: Hints = 128;
/// A paywall, or text behind one. No hash depends on it.
pub(crate) const PAYWALL: Hints = 256;
/// A word that makes the rest of a class describe a state or a topic: `has-sidebar`, `tag-social`.
const QUALIFIER: Hints = 64;
/// The hints that keep an element's text out of an article around it.
pub(crate) const EXCLUDED: Hints = BOILERPLATE | SECONDARY | HIDDEN;

/// How much of a `class` is kept, so that comparing two takes constant time.
const CLASS_BYTES: usize = 256;
/// Words are compared by this many letters, so that `advertisem` covers its many endings.
const STEM_LETTERS: usize = 10;

static WORDS: WordTable<Hints> = WordTable::new(&[
    (
        BOILERPLATE,
        "ad ads advert adverts advertisem advertisin author authors banner bio breadcrumb byline \
         caption carousel credit credits cta date gallery menu meta metadata nav navbar \
         navigation newsletter pager pagination promo promotion share sharebar sharedaddy shares \
         sharing sidebar signup slideshow social sponsor sponsored sr subscribe subscripti tags \
         timestamp toolbar visually widget",
    ),
    (
        SECONDARY,
        "comment commentlis comments complement consent contentinf cookie cookies dialog disqus \
         footer gdpr modal outbrain popular popup recommend recommenda recommende related \
         relatedpos taboola trending",
    ),
    (EMBED, "embed embedded tweet"),
    (TITLE, "crosshead heading headline subhead subheading subheadlin subtitle title"),
    (LEAD, "deck dek intro lead lede standfirst summary"),
    (PAYWALL, "paywall regwall"),
    (QUALIFIER, "category format has no tag type with"),
]);

/// The hints of a start tag, and the start of its `class` attribute.
pub fn of<'a>(tag: &Tag<'a>) -> (Hints, &'a [u8]) {
    let mut hints = match tag.element.name {
        Name::Header | Name::Caption | Name::Button | Name::Label | Name::Time | Name::Form => BOILERPLATE,
        Name::Figure => BOILERPLATE | EMBED,
        Name::Aside | Name::Footer | Name::Nav | Name::Dialog => SECONDARY,
        Name::Noscript | Name::Annotation => HIDDEN,
        _ => 0,
    };
    let mut class: &[u8] = &[];
    for (name, value) in tag.attributes() {
        hints |= match key(name) {
            CLASS => {
                class = &value[..value.len().min(CLASS_BYTES)];
                of_classes(value)
            }
            ID | ROLE | ITEMPROP => of_classes(value),
            HREF if tag.element.name == Name::A => LINK,
            HIDDEN_ATTRIBUTE => HIDDEN,
            STYLE if hides(value) => HIDDEN,
            _ => 0,
        };
    }
    (hints, class)
}

const CLASS: Key = key(b"class");
const ID: Key = key(b"id");
const ROLE: Key = key(b"role");
const ITEMPROP: Key = key(b"itemprop");
const HREF: Key = key(b"href");
const HIDDEN_ATTRIBUTE: Key = key(b"hidden");
const STYLE: Key = key(b"style");

/// A word is a run of ASCII letters, cut before a capital that follows a small letter.
fn of_classes(mut classes: &[u8]) -> Hints {
    let (mut hints, mut qualified) = (0, false);
    while let [first, later @ ..] = classes {
        if !first.is_ascii_alphabetic() {
            qualified &= !first.is_ascii_whitespace();
            classes = later;
            continue;
        }
        let capitals = classes.iter().take_while(|byte| byte.is_ascii_uppercase()).count();
        let small = classes[capitals..].iter().take_while(|byte| byte.is_ascii_lowercase());
        let (word, rest) = classes.split_at(capitals + small.count());
        match WORDS.get(key(&word[..word.len().min(STEM_LETTERS)])) {
            Some(QUALIFIER) => qualified = true,
            Some(found) if !qualified => hints |= found,
            _ => {}
        }
        classes = rest;
    }
    hints
}

fn hides(style: &[u8]) -> bool {
    style.split(|&byte| byte == b';').any(|declaration| {
        let Some((name, value)) = declaration.trim_ascii_start().split_at_checked(7) else {
            return false;
        };
        let value = value.trim_ascii_start().strip_prefix(b":").unwrap_or_default();
        let value = value.trim_ascii_start().get(..4).unwrap_or_default();
        name.eq_ignore_ascii_case(b"display") && value.eq_ignore_ascii_case(b"none")
    })
}
