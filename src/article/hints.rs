//! What an element's name, classes and attributes say about its part in the page.

use super::element::Name;
use super::tokenizer::Tag;
use super::word_table::{WordTable, key};

/// A set of the constants below.
pub type Hints = u8;

/// Something that stands in or beside an article and is no part of it.
pub const FURNITURE: Hints = 1;
/// Something that may hold much prose and is still not the article, such as readers' comments.
pub const RIVAL: Hints = 2;
/// Not shown until a script or a click reveals it.
pub const HIDDEN: Hints = 4;
/// An article or its body.
pub const CONTENT: Hints = 8;
/// A title of something.
pub const TITLE: Hints = 16;
/// A link.
pub const LINK: Hints = 32;
/// A word that makes the rest of a class describe a state or a topic: `has-sidebar`, `tag-social`.
const QUALIFIER: Hints = 64;
/// The hints that keep an element's text out of an article around it.
pub const EXCLUDED: Hints = FURNITURE | RIVAL | HIDDEN;

/// Words are compared by this many letters, so that `advertis` covers its many endings.
const STEM_LETTERS: usize = 8;

static WORDS: WordTable<Hints> = WordTable::new(&[
    (
        FURNITURE,
        "ad ads advert adverts advertis banner sponsor sponsore promo promotio share shares sharing \
         sharedad sharebar social newslett subscrib subscrip signup breadcru byline author authors \
         bio meta date dateline timestam tags caption credit credits gallery slidesho carousel \
         nav navbar navigati menu toolbar paginati pager sidebar widget cta print",
    ),
    (
        RIVAL,
        "comment comments commentl disqus related relatedp recommen popular trending outbrain \
         taboola footer cookie cookies consent gdpr modal popup dialog contenti compleme",
    ),
    (CONTENT, "article articleb entry story post content body"),
    (TITLE, "title headline heading"),
    (QUALIFIER, "has with no is tag category format type"),
]);

/// The hints of a start tag.
pub fn of(tag: &Tag) -> Hints {
    let mut hints = match tag.element.name {
        Name::Article | Name::Main => CONTENT,
        Name::Header | Name::Caption | Name::Button | Name::Label | Name::Time | Name::Form => {
            FURNITURE
        }
        Name::Aside | Name::Footer | Name::Nav | Name::Dialog => RIVAL,
        Name::Noscript | Name::Annotation => HIDDEN,
        _ => 0,
    };
    for (name, value) in tag.attributes().filter(|(name, _)| name.len() <= 8) {
        hints |= match key(name) {
            CLASS | ID | ROLE | ITEMPROP => of_classes(value),
            HREF if tag.element.name == Name::A => LINK,
            HIDDEN_ATTRIBUTE => HIDDEN,
            STYLE if hides(value) => HIDDEN,
            _ => 0,
        };
    }
    hints
}

const CLASS: u128 = key(b"class");
const ID: u128 = key(b"id");
const ROLE: u128 = key(b"role");
const ITEMPROP: u128 = key(b"itemprop");
const HREF: u128 = key(b"href");
const HIDDEN_ATTRIBUTE: u128 = key(b"hidden");
const STYLE: u128 = key(b"style");

/// A word is a run of ASCII letters, cut before a capital that follows a small letter.
fn of_classes(mut classes: &[u8]) -> Hints {
    let (mut hints, mut qualified) = (0, false);
    while let [first, later @ ..] = classes {
        if !first.is_ascii_alphabetic() {
            qualified &= !first.is_ascii_whitespace();
            classes = later;
            continue;
        }
        let capitals = classes
            .iter()
            .take_while(|byte| byte.is_ascii_uppercase())
            .count();
        let small = classes[capitals..]
            .iter()
            .take_while(|byte| byte.is_ascii_lowercase());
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
        let value = value
            .trim_ascii_start()
            .strip_prefix(b":")
            .unwrap_or_default();
        let value = value.trim_ascii_start().get(..4).unwrap_or_default();
        name.eq_ignore_ascii_case(b"display") && value.eq_ignore_ascii_case(b"none")
    })
}
