//! Reads the text of drawings, form controls and templates. None of it enters the hash.

use std::ops::Range;

use super::html::element::Name;
use super::html::text;
use super::html::tokenizer::{Token, Tokenizer};

/// Elements after this many share one block, which bounds memory.
const MAX_BLOCKS: usize = 1 << 12;

/// One block for each such element that has text.
pub fn blocks(html: &str) -> Vec<String> {
    let (mut tokens, mut blocks) = (Tokenizer::new(html.as_bytes()), Vec::<String>::new());
    while let Some(token) = tokens.next() {
        let block = match token {
            Token::Raw(tag, content) if tag.element.name == Name::Textarea => text::read(&html[content]),
            Token::Start(tag) if tag.is_opaque() => {
                tokens.skip_content(&tag).map(|content| text_within(html, content)).unwrap_or_default()
            }
            _ => continue,
        };
        match blocks.get_mut(MAX_BLOCKS - 1) {
            _ if block.is_empty() => {}
            Some(last) => last.extend([" ", &block]),
            None => blocks.push(block),
        }
    }
    blocks
}

fn text_within(html: &str, content: Range<usize>) -> String {
    let mut written = String::new();
    for token in Tokenizer::within(html.as_bytes(), content) {
        match token {
            Token::Text(run) => written.extend([&html[run], " "]),
            Token::Raw(tag, run) if matches!(tag.element.name, Name::Title | Name::Textarea) => {
                written.extend([&html[run], " "])
            }
            _ => {}
        }
    }
    text::read(&written)
}
