//! Finds the elements that hold the article's body.

use super::hints::{BOILERPLATE, EMBED, EXCLUDED, HIDDEN, Hints, SECONDARY};
use super::html::element::Name;
use super::outline::{Block, Outline};

/// Subtracted from the value of a block that is outside a paragraph, list item or cell.
const NON_PARAGRAPH_PENALTY: i64 = 30;
/// Subtracted from the value of a heading that links to another page.
const TEASER_PENALTY: i64 = 100;
/// How many levels above the best node to search for nodes with the same name and class.
const SIMILAR_SEARCH_LEVELS: usize = 4;

pub struct BodyContainer {
    /// For each node, whether its text belongs to the body.
    pub in_body: Vec<bool>,
    /// For each node, its hints and those of the nodes around it, less those found to be wrong.
    pub inherited: Vec<Hints>,
    /// Whether the body is in something hidden, or marked as other than the article.
    pub is_suspect: bool,
}

/// How much a block suggests that the article is where it stands.
pub fn value(outline: &Outline, block: &Block) -> i64 {
    let (weight, links) = (i64::from(block.weight), i64::from(block.link_weight));
    let penalty = match outline.nodes[block.paragraph].name {
        Name::P | Name::Item | Name::Cell => 0,
        Name::Heading if block.is_link() => TEASER_PENALTY,
        _ => NON_PARAGRAPH_PENALTY,
    };
    weight - 2 * links - penalty
}

impl BodyContainer {
    /// Finds the body. `headline` is the index of a block that is known to be the headline.
    pub fn find(outline: &Outline, headline: Option<usize>) -> Option<Self> {
        let headline_node = headline.map_or(0, |at| outline.blocks[at].owner);
        let hints = corrected_hints(outline, headline_node);
        let inherited = outline.inherit(hints.clone());
        let best = best_node(outline, &hints, &inherited, headline_node)?;

        // A body that adverts interrupt is often in several elements of one class.
        let nodes = &outline.nodes;
        let region = outline.ancestors(best).nth(SIMILAR_SEARCH_LEVELS).unwrap_or(0);
        let is_similar = |at: usize| {
            let is_alike = |one: usize, other: usize| {
                nodes[one].name == nodes[other].name && nodes[one].class == nodes[other].class
            };
            !nodes[best].class.is_empty()
                && is_alike(at, best)
                && is_alike(nodes[at].parent, nodes[best].parent)
                && inherited[at] & EXCLUDED == inherited[best] & EXCLUDED
        };
        let mut in_body = vec![false; nodes.len()];
        for at in region..nodes[region].end {
            // A last paragraph is often left just outside the body's element.
            let is_sibling_paragraph = at > best
                && nodes[best].parent != 0
                && nodes[at].name == Name::P
                && nodes[at].parent == nodes[best].parent;
            let is_inside = in_body[nodes[at].parent] || is_sibling_paragraph;
            in_body[at] = at == best || (is_inside && hints[at] & EXCLUDED == 0) || is_similar(at);
        }
        let is_suspect = inherited[best] & (SECONDARY | HIDDEN) != 0;
        Some(Self { in_body, inherited, is_suspect })
    }
}

/// Each node's hints, without those that its content shows to be wrong.
fn corrected_hints(outline: &Outline, headline_node: usize) -> Vec<Hints> {
    let mut hints = outline.hints();
    let mut holds_quotation = vec![false; hints.len()];
    for (at, node) in outline.nodes.iter().enumerate().rev() {
        if holds_quotation[at] && node.hints & EMBED != 0 {
            hints[at] &= !BOILERPLATE;
        }
        holds_quotation[node.parent] |=
            holds_quotation[at] || matches!(node.name, Name::Quote | Name::Table | Name::Pre);
    }
    for at in outline.ancestors(headline_node) {
        hints[at] &= !EXCLUDED;
    }
    hints
}

/// Sums the blocks' values up the tree, and returns the node that rates best.
fn best_node(outline: &Outline, hints: &[Hints], inherited: &[Hints], headline_node: usize) -> Option<usize> {
    let mut sums = vec![0_i64; hints.len()];
    let mut branches = vec![0_u32; hints.len()];
    for block in outline.blocks.iter().filter(|block| !block.in_menu) {
        sums[block.owner] += value(outline, block);
        branches[block.owner] += 1;
    }
    let (mut best, mut best_rating) = (None, 0);
    for (at, node) in outline.nodes.iter().enumerate().rev() {
        let is_part_of_body = match node.name {
            Name::P | Name::H1 | Name::Heading | Name::List | Name::Quote | Name::Pre => true,
            Name::A | Name::Span | Name::Phrase => branches[at] < 2,
            _ => false,
        };
        let sum = sums[at];
        let trust = match inherited[at] {
            hints if hints & (SECONDARY | HIDDEN) != 0 => 1,
            hints if hints & BOILERPLATE != 0 => 5,
            _ => 8,
        };
        let place = if node.end <= headline_node { 1 } else { 4 };
        let rating = sum * trust * place;
        if !is_part_of_body && rating > best_rating {
            (best, best_rating) = (Some(at), rating);
        }
        // Passing on less than the whole makes an outer node win only if it adds much.
        sums[node.parent] += match sum {
            ..=0 => sum,
            _ if hints[at] & EXCLUDED != 0 => 0,
            _ if is_part_of_body || branches[at] < 2 => sum,
            _ => sum * 3 / 4,
        };
        branches[node.parent] += 1;
    }
    best
}
