//! Picks an article's headline.

use super::digest::is_spaced_letter;
use super::hints::{HIDDEN, SECONDARY, TITLE};
use super::html::element::Name;
use super::outline::{Block, Outline};

/// Longer blocks are not headlines.
const MAX_WEIGHT: u32 = 300;
/// How many words of the `<title>` are compared, which keeps the time linear.
const TITLE_WORDS: usize = 32;
/// What being an `<h1>` adds to the 0 to 8 points for likeness to the `<title>`.
const H1_BONUS: i32 = 3;
/// What any other heading must score.
const MIN_SCORE: i32 = 3;
/// The score at which a heading is trusted to show where the article is.
const CERTAIN_SCORE: i32 = 5;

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
    pub fn block(self) -> Option<usize> {
        match self {
            Self::Block(at) => Some(at),
            Self::Title | Self::None => None,
        }
    }

    pub fn text<'a>(self, outline: &'a Outline) -> &'a str {
        match self {
            Self::Block(at) => outline.text_of(at),
            Self::Title => &outline.title,
            Self::None => "",
        }
    }
}

/// The blocks that could be the headline, each as its score and its index.
pub struct Candidates(Vec<(i32, usize)>);

impl Candidates {
    pub fn of(outline: &Outline) -> Self {
        let inherited = outline.inherit(outline.hints());
        let title: Vec<&str> = words(&outline.title).take(TITLE_WORDS).collect();
        let score = |(at, block): (usize, &Block)| {
            let paragraph = outline.nodes[block.paragraph];
            let is_h1 = paragraph.name == Name::H1;
            let is_titled = (paragraph.hints | outline.nodes[block.owner].hints) & TITLE != 0;
            let is_heading = is_h1 || is_titled || paragraph.name == Name::Heading;
            if !is_heading || block.in_menu || block.weight > MAX_WEIGHT {
                return None;
            }
            let score = similarity(outline.text_of(at), &title) + H1_BONUS * i32::from(is_h1)
                - i32::from(inherited[block.owner] & (SECONDARY | HIDDEN) != 0)
                - i32::from(block.is_link());
            (is_h1 || score >= MIN_SCORE).then_some((score, at))
        };
        Self(outline.blocks.iter().enumerate().filter_map(score).collect())
    }

    /// The first heading with the best score, if the `<title>` confirms it.
    pub fn certain(&self) -> Option<usize> {
        let certain = self.0.iter().filter(|(score, _)| *score >= CERTAIN_SCORE);
        certain.min_by_key(|(score, _)| -score).map(|&(_, at)| at)
    }

    /// The last of the best, among those up to the block at index `limit`.
    pub fn best_up_to(&self, limit: usize) -> Option<usize> {
        self.0.iter().filter(|(_, at)| *at <= limit).max().map(|&(_, at)| at)
    }

    pub fn contains(&self, block: usize) -> bool {
        self.0.binary_search_by_key(&block, |&(_, at)| at).is_ok()
    }
}

/// How many eighths of the title's bytes are in words that `heading` has too.
fn similarity(heading: &str, title: &[&str]) -> i32 {
    let mut is_shared = [false; TITLE_WORDS];
    for word in words(heading) {
        for (is_shared, other) in is_shared.iter_mut().zip(title) {
            *is_shared |= word.eq_ignore_ascii_case(other);
        }
    }
    let lengths = || title.iter().map(|word| word.len() as u64);
    let shared = lengths().zip(is_shared).filter_map(|(length, is_shared)| is_shared.then_some(length));
    (8 * shared.sum::<u64>() / lengths().sum::<u64>().max(1)) as i32
}

/// Runs of letters, and each character of the scripts that have no spaces.
fn words(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = text.trim_start_matches(|each| !is_spaced_letter(each) && !is_unspaced(each));
        let first = text.chars().next()?;
        let run = text.find(|each| !is_spaced_letter(each)).unwrap_or(text.len());
        let word;
        (word, text) = text.split_at(run.max(first.len_utf8()));
        Some(word)
    })
}

fn is_unspaced(character: char) -> bool {
    matches!(character, '\u{E00}'..='\u{17FF}' | '\u{2E80}'..)
}
