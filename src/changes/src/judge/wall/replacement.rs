//! The text that replaced an article, without the boilerplate that the old page also had.

use std::collections::{HashMap, HashSet};

use warchain_formats::article::{BlockRole, Page, PageBlock};

use crate::text::words::{percent_within, words};

/// A text that shares less than this with another is unrelated to it.
pub(crate) const UNRELATED_PERCENT: usize = 20;
/// How many blocks after a text count as near it.
const NEARBY_BLOCKS: usize = 8;
/// Words of at least this many letters indicate a text's topic.
const TOPIC_LETTERS: usize = 6;

pub struct Replacement<'a> {
    pub old: &'a Page,
    pub new: &'a Page,
    /// The old headline and article, or the plain text of a page that had none.
    pub old_text: String,
    /// The new blocks in its place, with their indexes.
    pub blocks: Vec<(usize, &'a PageBlock)>,
    /// The text of every old block.
    known: HashSet<&'a str>,
}

impl<'a> Replacement<'a> {
    pub fn of(old: &'a Page, new: &'a Page) -> Self {
        let texts = |place| old.blocks.iter().filter(move |it| it.role == place).map(|it| it.text.as_str());
        let body = Vec::from_iter(texts(if old.found { BlockRole::Article } else { BlockRole::OtherText }));
        let (old_text, body) = (body.join("\n"), HashSet::<_>::from_iter(body));
        let known = HashSet::from_iter(old.blocks.iter().map(|block| block.text.as_str()));
        // A breadcrumb repeats the headline, so copies are counted.
        let mut boilerplate = HashMap::<_, usize>::new();
        texts(BlockRole::OtherText)
            .filter(|_| old.found)
            .for_each(|text| *boilerplate.entry(text).or_default() += 1);
        let mut is_said = |block: &PageBlock| {
            let text = block.text.as_str();
            match (block.role, boilerplate.get_mut(text)) {
                (BlockRole::Link | BlockRole::Margin, _) => false,
                (BlockRole::OtherText, Some(copies @ 1..)) => {
                    *copies -= 1;
                    false
                }
                _ => body.contains(text) || !known.contains(text),
            }
        };
        let mut blocks = Vec::from_iter(new.blocks.iter().enumerate().filter(|(_, block)| is_said(block)));
        // On a page with little else, the extractor may take old boilerplate for the article.
        if blocks.iter().any(|(_, block)| block.role == BlockRole::Article && block.text != new.headline) {
            blocks
                .retain(|(_, block)| block.role == BlockRole::Article || body.contains(block.text.as_str()));
        } else if let Some(start) = blocks.iter().position(|(_, it)| it.is_h1 || it.text == old.headline) {
            blocks.drain(..start);
        }
        Self { old, new, old_text, blocks, known }
    }

    pub fn text(&self) -> String {
        lines(self.blocks.iter().map(|(_, block)| *block))
    }

    /// Whether neither the headline nor the text of the old page is left.
    pub fn is_replaced(&self) -> bool {
        let (text, headline) = (self.text(), &self.old.headline);
        let keeps_headline =
            !headline.is_empty() && (text.contains(headline) || self.new.headline == *headline);
        !keeps_headline && percent_within(&text, &self.old_text) < UNRELATED_PERCENT
    }

    /// Whether the first lines have a longer word of the old headline, as a rewrite's would.
    pub fn echoes_headline(&self) -> bool {
        let opening = lines(self.blocks.iter().take(3).map(|(_, block)| *block));
        !topic(&opening).is_disjoint(&topic(&self.old.headline))
    }

    /// Whether any longer word is left that only the old article had.
    pub fn shares_topic(&self) -> bool {
        let boilerplate = topic(&self.old.other.join("\n"));
        topic(&self.old_text).intersection(&topic(&self.text())).any(|word| !boilerplate.contains(word))
    }

    /// The new page's blocks from this index to a few past `last`, without its margins.
    pub fn near(&self, first: usize, last: usize) -> impl Iterator<Item = &'a PageBlock> {
        let blocks = self.new.blocks.iter().take(last + 1 + NEARBY_BLOCKS).skip(first);
        blocks.filter(|block| block.role != BlockRole::Margin)
    }

    pub fn is_fresh(&self, block: &PageBlock) -> bool {
        !self.known.contains(block.text.as_str())
    }

    pub fn has_new_password_field(&self) -> bool {
        let [old, new] =
            [self.old, self.new].map(|page| page.blocks.iter().filter(|it| it.has_password_field).count());
        new > old
    }

    pub fn has_new_paywall(&self) -> bool {
        self.new.declares_paywall && !self.old.declares_paywall
    }
}

pub fn lines<'a>(blocks: impl Iterator<Item = &'a PageBlock>) -> String {
    blocks.flat_map(|block| [block.text.as_str(), "\n"]).collect()
}

fn topic(text: &str) -> HashSet<String> {
    let words = words(text).map(|word| word.trim_end().to_lowercase());
    words.filter(|word| word.chars().count() >= TOPIC_LETTERS).collect()
}
