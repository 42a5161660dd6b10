//! Picks an article's headline.

use super::element::Name;
use super::hints::{HIDDEN, Hints, RIVAL, TITLE};
use super::outline::Outline;

/// Longer blocks are not headlines.
const MAX_WEIGHT: u32 = 300;
/// How many words of the `<title>` are compared, which keeps the time linear.
const TITLE_WORDS: usize = 32;

/// Where the headline is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Headline {
    /// In the block at this index.
    Block(usize),
    /// No block is one, so the `<title>` stands in.
    Title,
    /// There is no article.
    None,
}

impl Headline {
    /// The headline's text.
    pub fn text(self, outline: &Outline) -> &str {
        match self {
            Self::Block(at) => outline.text_of(at),
            Self::Title => &outline.title,
            Self::None => "",
        }
    }
}

/// The best heading before the block `limit`, and the later of equals. `inherited` holds each
/// node's hints with those of its ancestors.
pub fn find(outline: &Outline, inherited: &[Hints], limit: usize) -> Headline {
    let title: Vec<&str> = words(&outline.title).take(TITLE_WORDS).collect();
    let candidates = (0..limit).filter_map(|at| {
        let block = &outline.blocks[at];
        let paragraph = outline.nodes[block.paragraph as usize];
        let is_titled = (paragraph.hints | outline.nodes[block.owner as usize].hints) & TITLE != 0;
        let rank = match paragraph.name {
            _ if block.in_menu || block.weight > MAX_WEIGHT => return None,
            Name::H1 => 2,
            Name::Heading => 0,
            _ if is_titled => 0,
            _ => return None,
        };
        let likeness = likeness(outline.text_of(at), &title);
        let is_aside = inherited[block.owner as usize] & (RIVAL | HIDDEN) != 0;
        let is_link = block.link_weight == block.weight;
        let score = 2 * rank + likeness - i32::from(is_aside) - i32::from(is_link);
        (score >= 3).then_some((score, at))
    });
    candidates
        .max()
        .map_or(Headline::Title, |(_, at)| Headline::Block(at))
}

/// How many eighths of the title's weight are in words that `heading` has too.
fn likeness(heading: &str, title: &[&str]) -> i32 {
    let heading: Vec<&str> = words(heading).collect();
    let (mut shared, mut total) = (0, 0);
    for word in title {
        let weight = word.len() as u64;
        total += weight;
        if heading.iter().any(|other| other.eq_ignore_ascii_case(word)) {
            shared += weight;
        }
    }
    (8 * shared / total.max(1)) as i32
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| character.is_ascii() && !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
}
