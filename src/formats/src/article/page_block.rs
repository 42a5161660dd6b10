//! Where each block stands on its page, for telling a notice from boilerplate. None of it enters the hash.

use super::hints::{HIDDEN, PAYWALL, SECONDARY};
use super::html::element::Name;
use super::outline::Outline;
use super::select::Selection;

/// What part of a page a block is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockRole {
    /// The headline or a paragraph of an article that was found.
    Article,
    /// Any other plain text in view.
    OtherText,
    /// A link outside the article and the margins.
    Link,
    /// A menu, footer, comment or the like, or something hidden.
    Margin,
}

/// A block of text and its surroundings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PageBlock {
    pub text: String,
    pub role: BlockRole,
    pub is_h1: bool,
    /// Whether it is a heading of any level.
    pub is_heading: bool,
    /// Whether a class or id around it names a paywall.
    pub in_paywall: bool,
    /// Whether a password field stands in it or right after it.
    pub has_password_field: bool,
}

pub fn blocks(outline: &Outline, article: Option<&Selection>) -> Vec<PageBlock> {
    // What holds the headline or the first <h1> is the page's frame, whatever its class says.
    let mut hints = outline.hints();
    let h1 = (0..outline.blocks.len()).find(|&at| outline.name_of(at) == Name::H1);
    let headline = article.and_then(|article| article.headline.block());
    for block in h1.into_iter().chain(headline) {
        outline.ancestors(outline.blocks[block].owner).for_each(|node| hints[node] &= !SECONDARY);
    }
    let marks = outline.inherit(hints);
    let placed = |at: usize| {
        let (block, name) = (&outline.blocks[at], outline.name_of(at));
        let role = match marks[block.owner] {
            _ if article.is_some_and(|article| article.contains(at)) => BlockRole::Article,
            marks if block.in_menu || marks & (SECONDARY | HIDDEN) != 0 => BlockRole::Margin,
            _ if block.is_link() => BlockRole::Link,
            _ => BlockRole::OtherText,
        };
        PageBlock {
            text: outline.text_of(at).to_owned(),
            role,
            is_h1: name == Name::H1,
            is_heading: matches!(name, Name::H1 | Name::Heading),
            in_paywall: marks[block.owner] & (PAYWALL | HIDDEN) == PAYWALL,
            has_password_field: block.has_password_field,
        }
    };
    (0..outline.blocks.len()).map(placed).collect()
}
