//! Picks the blocks that make up the article.

use super::element::Name;
use super::headline::{self, Headline};
use super::hints::{CONTENT, EXCLUDED, FURNITURE, HIDDEN, Hints, RIVAL};
use super::outline::{Block, Outline};

/// The blocks that are hashed.
pub struct Selection {
    /// The headline.
    pub headline: Headline,
    /// The indexes of the other blocks, ascending.
    pub paragraphs: Vec<usize>,
}

impl Selection {
    /// Whether the block at this index is selected.
    pub fn contains(&self, at: usize) -> bool {
        self.headline == Headline::Block(at) || self.paragraphs.binary_search(&at).is_ok()
    }
}

/// Every block that is not hidden.
pub fn visible_text(outline: &Outline) -> Selection {
    let inherited = inherited_hints(outline, 0);
    let is_visible = |&at: &usize| inherited[outline.blocks[at].owner as usize] & HIDDEN == 0;
    Selection {
        headline: Headline::None,
        paragraphs: (0..outline.blocks.len()).filter(is_visible).collect(),
    }
}

/// The article, if the page has one.
pub fn article(outline: &Outline) -> Option<Selection> {
    let inherited = inherited_hints(outline, 0);
    let container = container(outline, &inherited)?;
    let inside = container as u32..outline.nodes[container].end;
    let below = inherited_hints(outline, container);
    let mut paragraphs: Vec<usize> = (0..outline.blocks.len())
        .filter(|&at| {
            let block = &outline.blocks[at];
            !block.in_menu
                && inside.contains(&block.owner)
                && below[block.owner as usize] & EXCLUDED == 0
        })
        .collect();
    let is_prose = |&at: &usize| {
        value(outline, &outline.blocks[at]) > 40
            && outline.nodes[outline.blocks[at].paragraph as usize].name != Name::H1
    };
    let first = paragraphs
        .iter()
        .copied()
        .find(is_prose)
        .or(paragraphs.last().copied())?;
    let headline = headline::find(outline, &inherited, first);
    paragraphs.retain(|&at| headline != Headline::Block(at) && !is_link(&outline.blocks[at]));
    (!paragraphs.is_empty()).then_some(Selection {
        headline,
        paragraphs,
    })
}

fn is_link(block: &Block) -> bool {
    i64::from(block.link_weight) * 16 > i64::from(block.weight) * 12
}

fn value(outline: &Outline, block: &Block) -> i64 {
    let (weight, links) = (i64::from(block.weight), i64::from(block.link_weight));
    let toll = match outline.nodes[block.paragraph as usize].name {
        Name::Cell | Name::Item | Name::P => 0,
        _ => 20,
    };
    weight - links - links * 8 / 16 - toll
}

fn container(outline: &Outline, inherited: &[Hints]) -> Option<usize> {
    let nodes = &outline.nodes;
    let mut scores = vec![0_i64; nodes.len()];
    let mut branches = vec![0_u32; nodes.len()];
    for block in outline.blocks.iter().filter(|block| !block.in_menu) {
        scores[block.owner as usize] += value(outline, block);
        branches[block.owner as usize] += 1;
    }
    let mut best = (0, 0);
    for (at, node) in nodes.iter().enumerate().rev() {
        let score = scores[at];
        let mut rating = score * 16;
        if inherited[at] & (RIVAL | HIDDEN) != 0 {
            rating = rating * 2 / 16
        } else if inherited[at] & FURNITURE != 0 {
            rating = rating * 10 / 16
        }
        if node.hints & CONTENT != 0 {
            rating += rating * 2 / 16
        }
        let is_leaf = matches!(
            node.name,
            Name::P
                | Name::H1
                | Name::Heading
                | Name::A
                | Name::Span
                | Name::Phrase
                | Name::List
                | Name::Quote
                | Name::Pre
        );
        if rating > best.0 && !is_leaf {
            best = (rating, at);
        }
        scores[node.parent as usize] += if node.hints & EXCLUDED != 0 {
            0
        } else if is_leaf || score < 0 || branches[at] < 2 {
            score
        } else {
            score * 14 / 16
        };
        branches[node.parent as usize] += 1;
    }
    (best.0 > 16 * 40).then_some(best.1)
}

/// Each node's hints with those of its ancestors, for the nodes below `root`.
fn inherited_hints(outline: &Outline, root: usize) -> Vec<Hints> {
    let mut inherited = vec![0; outline.nodes.len()];
    for at in root + 1..outline.nodes[root].end as usize {
        let node = outline.nodes[at];
        inherited[at] = node.hints | inherited[node.parent as usize];
    }
    inherited
}
