//! Picks the blocks that make up the article, and decides whether they are one.

use super::container::{BodyContainer, value};
use super::headline::{Candidates, Headline};
use super::hints::{EXCLUDED, HIDDEN, Hints, LEAD, TITLE};
use super::html::element::Name;
use super::outline::Outline;

/// A block of more than this value is prose.
const PROSE_VALUE: i64 = 40;
/// A block of more than this value, between the headline and the body, is a lead.
const LEAD_VALUE: i64 = 60;
/// A block of less than this weight, between the headline and the body, may be a label.
const LABEL_WEIGHT: u32 = 15;
/// Text of less than this weight is an article only if it follows a headline.
const MIN_WEIGHT: u64 = 100;
/// Text of this weight that follows a headline is an article, however large the page.
const SHORT_WEIGHT: u64 = 250;
/// Text of this weight is an article wherever it stands.
const LONG_WEIGHT: u64 = 1000;
/// How many headings that link elsewhere make a listing.
const LISTING_TEASERS: usize = 5;
const FULL_STOPS: &str = ".。।۔";
const QUESTION_AND_EXCLAMATION_MARKS: &str = "?!？！؟";
/// What may follow a sentence's last sign. Some languages close a quotation as others open one.
const CLOSING_MARKS: &str = " \"')]«»‘’“”‹›」』）";

/// The blocks that are hashed.
pub struct Selection {
    pub headline: Headline,
    /// The indexes of the other blocks, ascending.
    pub paragraphs: Vec<usize>,
}

impl Selection {
    pub fn contains(&self, at: usize) -> bool {
        self.headline == Headline::Block(at) || self.paragraphs.binary_search(&at).is_ok()
    }
}

pub fn visible_text(outline: &Outline) -> Selection {
    let inherited = outline.inherit(outline.hints());
    let is_visible = |&at: &usize| inherited[outline.blocks[at].owner] & HIDDEN == 0;
    Selection { headline: Headline::None, paragraphs: (0..outline.blocks.len()).filter(is_visible).collect() }
}

pub fn article(outline: &Outline) -> Option<Selection> {
    let candidates = Candidates::of(outline);
    let certain = candidates.certain();
    let candidate = BodyCandidate::new(outline, BodyContainer::find(outline, certain)?)?;
    let opening = candidates.best_up_to(candidate.first);
    // A fact box or verdict that closes the article may be more like the title than the headline is.
    let is_closing = |at: usize| opening.is_some() && candidate.is_mostly_before(at);
    let certain_in_place = certain.filter(|&at| at <= candidate.last && !is_closing(at));
    let headline = certain_in_place.or(opening);
    let is_kept = |&at: &usize| match headline {
        Some(headline) if at == headline => false,
        _ if candidate.is_in_body(at) => candidate.keeps_in_body(at, headline),
        Some(headline) if at < candidate.first => candidate.keeps_before_body(at, headline, &candidates),
        _ => false,
    };
    let paragraphs: Vec<usize> = candidate.page_blocks().filter(is_kept).collect();
    let is_anchored = headline.is_some() && certain == certain_in_place;
    let selection = Selection { headline: headline.map_or(Headline::Title, Headline::Block), paragraphs };
    (candidate.is_substantial(&selection, is_anchored) && !candidate.is_listing(&selection))
        .then_some(selection)
}

/// Whether `text` ends in one of `signs`, before any closing quotes. An ellipsis ends a teaser.
fn ends_in(text: &str, signs: &str) -> bool {
    let text = text.trim_end_matches(|each| CLOSING_MARKS.contains(each));
    text.ends_with(|each| signs.contains(each)) && !text.ends_with("..")
}

/// A possible article body, before it is decided which blocks in and around it belong to it.
struct BodyCandidate<'a> {
    outline: &'a Outline<'a>,
    container: BodyContainer,
    /// The index of the body's first block of prose, or else of its first block.
    first: usize,
    /// The index of its last, likewise.
    last: usize,
}

impl<'a> BodyCandidate<'a> {
    fn new(outline: &'a Outline<'a>, container: BodyContainer) -> Option<Self> {
        let mut candidate = Self { outline, container, first: 0, last: 0 };
        let body: Vec<usize> = candidate.page_blocks().filter(|&at| candidate.is_in_body(at)).collect();
        let prose = || body.iter().filter(|&&at| candidate.is_prose(at));
        let (first, last) = (*prose().next().or(body.first())?, *prose().next_back().or(body.last())?);
        (candidate.first, candidate.last) = (first, last);
        Some(candidate)
    }

    /// The blocks outside menus, which alone may affect the article.
    fn page_blocks(&self) -> impl Iterator<Item = usize> {
        (0..self.outline.blocks.len()).filter(|&at| !self.outline.blocks[at].in_menu)
    }

    fn weight_of(&self, blocks: impl Iterator<Item = usize>) -> u64 {
        blocks.map(|at| u64::from(self.outline.blocks[at].weight)).sum()
    }

    fn is_in_body(&self, at: usize) -> bool {
        self.container.in_body[self.outline.blocks[at].owner]
    }

    /// Whether most of the body's prose stands before the block at this index.
    fn is_mostly_before(&self, block: usize) -> bool {
        let prose = || self.page_blocks().filter(|&at| self.is_in_body(at) && self.is_prose(at));
        2 * self.weight_of(prose().take_while(|&at| at < block)) > self.weight_of(prose())
    }

    fn is_marked(&self, at: usize, hints: Hints) -> bool {
        self.container.inherited[self.outline.blocks[at].owner] & hints != 0
    }

    fn is_prose(&self, at: usize) -> bool {
        value(self.outline, &self.outline.blocks[at]) > PROSE_VALUE && self.outline.name_of(at) != Name::H1
    }

    fn keeps_in_body(&self, at: usize, headline: Option<usize>) -> bool {
        let (block, name) = (&self.outline.blocks[at], self.outline.name_of(at));
        if block.is_link() {
            // A link that ends in a full stop, or shows an address, is part of the article. Teasers often end
            // in ? or !.
            let text = self.outline.text_of(at);
            return (ends_in(text, FULL_STOPS) && matches!(name, Name::P | Name::Item))
                || text.contains("://");
        }
        headline.is_none_or(|headline| at > headline) || name == Name::H1 || self.is_prose(at)
    }

    /// Dates, counts and labels stand beside a lead. They have digits or few words, and are no sentences.
    fn is_short_lead(&self, at: usize) -> bool {
        let (block, text) = (&self.outline.blocks[at], self.outline.text_of(at));
        let hints = self.outline.nodes[block.owner].hints | self.outline.nodes[block.paragraph].hints;
        let is_phrase = block.weight >= LABEL_WEIGHT && !text.contains(|each: char| each.is_ascii_digit());
        let is_sentence = ends_in(text, FULL_STOPS) || ends_in(text, QUESTION_AND_EXCLAMATION_MARKS);
        block.link_weight == 0 && (is_phrase || is_sentence || hints & (LEAD | TITLE) != 0)
    }

    /// Subtitles and leads often stand between the headline and the body.
    fn keeps_before_body(&self, at: usize, headline: usize, candidates: &Candidates) -> bool {
        let (block, name) = (&self.outline.blocks[at], self.outline.name_of(at));
        if name == Name::H1 && !block.is_link() && !self.is_marked(at, HIDDEN) {
            return self.outline.text_of(at) != self.outline.text_of(headline);
        }
        at > headline
            && !self.is_marked(at, EXCLUDED)
            && (value(self.outline, block) > LEAD_VALUE
                || self.is_short_lead(at)
                || (name == Name::Heading && (!block.is_link() || candidates.contains(at))))
    }

    /// A cookie notice or an imprint is the best prose on a page that has no article.
    fn is_substantial(&self, selection: &Selection, is_anchored: bool) -> bool {
        let kept = self.weight_of(selection.paragraphs.iter().copied());
        let page = self.weight_of(self.page_blocks().filter(|&at| !self.is_marked(at, HIDDEN)));
        let follows_headline = |headline: usize| {
            let passed_over = self.page_blocks().filter(|&at| {
                headline < at && at < self.first && !self.is_marked(at, HIDDEN) && !selection.contains(at)
            });
            self.weight_of(passed_over) <= 2 * kept + MIN_WEIGHT
        };
        let is_trusted = is_anchored
            && !self.container.is_suspect
            && selection.headline.block().is_some_and(follows_headline);
        match kept {
            0 => false,
            LONG_WEIGHT.. => true,
            _ if self.prose_left_out(selection) > 3 * kept => false,
            _ if is_trusted => kept >= SHORT_WEIGHT || 32 * kept >= page,
            _ => kept >= MIN_WEIGHT && 3 * kept >= page,
        }
    }

    /// A live blog's summary looks like a short article, but the posts after it say far more.
    fn prose_left_out(&self, selection: &Selection) -> u64 {
        let start = selection.headline.block().unwrap_or(0);
        self.weight_of(self.page_blocks().filter(|&at| {
            at >= start && self.is_prose(at) && !self.is_marked(at, EXCLUDED) && !selection.contains(at)
        }))
    }

    /// On a front page or an index, the links that an article would drop are the content.
    fn is_listing(&self, selection: &Selection) -> bool {
        let start = selection.headline.block().unwrap_or(self.first);
        let teasers = || {
            self.page_blocks().filter(|&at| {
                (start..=self.last).contains(&at)
                    && self.outline.blocks[at].is_link()
                    && self.outline.name_of(at) == Name::Heading
                    && !self.is_marked(at, EXCLUDED)
            })
        };
        teasers().count() >= LISTING_TEASERS
            && 8 * self.weight_of(teasers()) > self.weight_of(selection.paragraphs.iter().copied())
    }
}
