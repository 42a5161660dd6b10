//! Reading HTML: its charset, tags and text. Its results decide document hashes, and must not change.

pub mod charset;
pub mod element;
pub mod sniff;
pub mod text;
pub mod tokenizer;
pub mod word_table;
