//! Finds a page's headline and article text, and computes the document hash from them.
//!
//! The hash must stay the same when menus, adverts, spacing or the charset change, and must change when a
//! word of the article does. Where the two conflict, reporting a false change is better than missing a real
//! one.
//!
//! `html` decodes and tokenizes the body, and `outline` cuts it into blocks of text in one pass. `headline`,
//! `container` and `select` pick among the blocks, and `digest` hashes what they picked. Every rule and
//! number in those modules is part of the format that `docs/reference/formats/extraction.md` specifies: a change that alters
//! any page's hash needs a new [`VERSION`].

mod container;
mod digest;
mod embedded;
mod headline;
mod hints;
mod html;
mod metadata;
mod outline;
mod page_block;
mod select;
#[cfg(test)]
mod tests;

use warchain_store::sha256;

pub use self::digest::is_spaced_letter;
pub use self::html::charset::{declared_encoding, decode, decode_plain};
pub use self::html::sniff::is_html;
pub use self::html::text::unescaped;
pub use self::html::tokenizer::{Tag, Token, Tokenizer};
pub use self::metadata::declared_language;
use self::outline::{Menus, Outline};
pub use self::page_block::{BlockRole, PageBlock};

/// The version of the extraction rules. Hashes of different versions are never compared.
pub const VERSION: u16 = 1;

/// What a page says, and what its markup declares about it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    /// The article's headline. Empty if there is none, or no article.
    pub headline: String,
    /// The article's blocks of text, in order.
    pub paragraphs: Vec<String>,
    /// Every other block of text, in order, with those that a click or a script would reveal. The text
    /// of drawings, form controls and templates comes last.
    pub other: Vec<String>,
    /// Whether there is an article. If not, all visible text is in `paragraphs`.
    pub found: bool,
    /// The `lang` of the `<html>` element, in lower case.
    pub language: Option<String>,
    /// The text of the `<title>` element.
    pub title: String,
    /// Whether the page has an `<input type="password">`.
    pub has_password_field: bool,
    /// Whether schema.org's `isAccessibleForFree` is false, or a class or id names a paywall.
    pub declares_paywall: bool,
    /// Whether `isAccessibleForFree` is false. Unlike a class, that speaks of this very article.
    pub denies_free_access: bool,
    /// The target of a `<meta http-equiv="refresh">`, as written.
    pub refresh: Option<String>,
    /// The first few addresses that it declares as its own, canonical or short, as written.
    pub addresses: Vec<String>,
    /// The body's SHA-256 if the page shows no text, so that such pages are told apart.
    pub textless_hash: Option<[u8; 32]>,
    /// The article's blocks and the others, in the page's order.
    pub blocks: Vec<PageBlock>,
}

impl Page {
    /// The headline and the paragraphs, one a line, with no newline after the last.
    pub fn text(&self) -> String {
        let headline = Some(&self.headline).filter(|headline| !headline.is_empty());
        let lines = headline.into_iter().chain(&self.paragraphs);
        lines.map(String::as_str).collect::<Vec<_>>().join("\n")
    }

    /// The document hash: what [`document_hash`] returns for the same body and charset.
    pub fn hash(&self) -> [u8; 32] {
        let paragraphs = self.paragraphs.iter().map(String::as_str);
        self.textless_hash.unwrap_or_else(|| digest::of_text(&self.headline, paragraphs))
    }
}

/// The document hash of an HTML body. `charset` is the label in the HTTP `Content-Type`.
///
/// This is faster than [`extract`], since it reads menus only when it finds no article.
pub fn document_hash(body: &[u8], charset: Option<&str>) -> [u8; 32] {
    let html = decode(body, charset);
    let mut outline = Outline::read(&html, Menus::Skip);
    let article = select::article(&outline);
    if article.is_none() && outline.has_menus {
        drop(outline);
        outline = Outline::read(&html, Menus::Read);
    }
    let selection = article.unwrap_or_else(|| select::visible_text(&outline));
    if selection.paragraphs.is_empty() {
        return sha256(body);
    }
    let paragraphs = selection.paragraphs.iter().map(|&at| outline.text_of(at));
    digest::of_text(selection.headline.text(&outline), paragraphs)
}

/// Reads an HTML body. `charset` is the label in the HTTP `Content-Type`.
///
/// ```
/// let page = warchain::article::extract(
///     b"<nav><a href=/>Home</a></nav>
///       <article><h1>Bridge reopens</h1>
///       <p>The old bridge carried its first tram in three years on Monday.</p></article>",
///     None,
/// );
/// assert_eq!(page.headline, "Bridge reopens");
/// assert_eq!(page.other, ["Home"]);
/// ```
pub fn extract(body: &[u8], charset: Option<&str>) -> Page {
    let html = decode(body, charset);
    let outline = Outline::read(&html, Menus::Read);
    let article = select::article(&outline);
    let (found, blocks) = (article.is_some(), page_block::blocks(&outline, article.as_ref()));
    let selection = article.unwrap_or_else(|| select::visible_text(&outline));
    let owned = |at: usize| outline.text_of(at).to_owned();
    let other = (0..outline.blocks.len()).filter(|&at| !selection.contains(at));
    Page {
        headline: selection.headline.text(&outline).to_owned(),
        paragraphs: selection.paragraphs.iter().copied().map(owned).collect(),
        other: other.map(owned).chain(embedded::blocks(&html)).collect(),
        found,
        blocks,
        title: outline.title.clone(),
        textless_hash: (selection.paragraphs.is_empty()).then(|| sha256(body)),
        ..metadata::declared(&html)
    }
}
