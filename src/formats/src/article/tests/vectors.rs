//! Golden vectors. Ledgers hold hashes of this version: if one moves, undo the change.

use warchain_store::sha256;

use crate::article::{VERSION, document_hash, extract};

const SPECIFICATION: &str = include_str!("../../../../../docs/reference/formats/extraction.md");

#[test]
fn the_specifications_vectors_hold() {
    let (_, vectors) = SPECIFICATION.split_once("\n## Vectors\n").unwrap();
    let fences: Vec<&str> = vectors.split("```").skip(1).step_by(2).collect();
    assert_eq!((VERSION, fences.len()), (1, 12));
    for vector in fences.chunks(2) {
        let html = vector[0].strip_prefix("html\n").unwrap();
        let expected = vector[1].strip_prefix("text\n").unwrap().trim_end();
        let (hash, canonical) = expected.split_once('\n').unwrap();
        assert_eq!(hex::encode(sha256(canonical.as_bytes())), hash, "{canonical}");
        assert_eq!(hex::encode(document_hash(html.as_bytes(), None)), hash, "{html}");
        assert_eq!(hex::encode(extract(html.as_bytes(), None).hash()), hash, "{html}");
    }
}

const TAGS: &str = "p,p,p,p,p,p,div,div,div,div class=body,div class=body,section,article,h1,h2,h2,li,ul,td,\
    blockquote,figure,header,aside,span,b,a href=/,a href=/,div class=title,div class=share,div id=comments,\
    div class=social-embed,div hidden";
const WORDS: [&str; 10] = ["bridge", "reopens", "Monday", "a", "tram", "12,", "5", "hős", "橋が", "towers."];

/// Writes pages of random shape. It has its own generator, since a library's may change.
struct Author(u64);

impl Author {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % bound
    }

    fn words(&mut self, most: usize) -> String {
        (0..=self.below(most)).map(|_| WORDS[self.below(WORDS.len())]).collect::<Vec<_>>().join(" ")
    }

    fn element(&mut self, levels: usize) -> String {
        let tag = TAGS.split(',').nth(self.below(TAGS.split(',').count())).unwrap();
        let name = tag.split(' ').next().unwrap();
        let content = match (name, self.below(4)) {
            ("h1" | "h2", 0 | 1) => format!("<a href=/>{}</a>", self.words(8)),
            ("h1" | "h2" | "a", _) => self.words(8),
            (_, length) if levels == 0 || name == "p" => self.words(8 << length),
            _ => self.elements(levels - 1),
        };
        format!("<{tag}>{content}</{name}>")
    }

    fn elements(&mut self, levels: usize) -> String {
        (0..=self.below(5)).map(|_| self.element(levels)).collect()
    }
}

/// Small vectors cannot stand at the edge of every threshold, but many random pages do.
#[test]
fn the_hashes_of_generated_pages_hold() {
    let mut author = Author(1);
    let mut hashes = Vec::new();
    for number in 0..2000 {
        let html = format!("<title>{}</title>{}", author.words(6), author.elements(number % 5));
        hashes.extend(document_hash(html.as_bytes(), None));
    }
    assert_eq!(
        hex::encode(sha256(&hashes)),
        "662c13c5212d338094e339ce09b9761ac962584af636a14ed925216ce12e2c61"
    );
}
