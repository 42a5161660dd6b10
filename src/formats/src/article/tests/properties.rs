//! What holds for every page.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use unicode_normalization::UnicodeNormalization;
use warchain_common::seeded;

use super::hash;
use crate::article::{document_hash, extract};

const PIECES: &str = "<p>|</p>|<div>|</div>|<div class=ad>|<div hidden>|<span hidden>|</span>|<h1>|</h1>|<h2>|\
    <a href=/>|</a>|<b>|</b>|<li>|<td>|<tr>|<br>|<nav>|</nav>|<aside>|</aside>|<svg>|</svg>|<title>|</title>|\
    <script>|</script>|<!--|-->|<|>|</|'|=|&|&#|&#x110000;|&amp|&nbsp;| |\0|\u{301}|é|橋|I|1|,|Bridge reopens|\
    The old bridge carried its first tram in three years on Monday, after repairs that cost far too much.";

fn broken_html() -> impl Strategy<Value = String> {
    vec(select(PIECES.split('|').collect::<Vec<_>>()), 0..80).prop_map(|pieces| pieces.concat())
}

/// A headline and paragraphs, in letters that ISO-8859-2 has.
fn lines() -> impl Strategy<Value = Vec<String>> {
    let word = || "[a-záéőű0-9]{3,9}[,.!]?";
    let line = |words| vec(word(), words).prop_map(|words| words.join(" "));
    (line(2..8), vec(line(30..50), 2..6))
        .prop_map(|(headline, paragraphs)| [vec![headline], paragraphs].concat())
}

fn render(lines: &[String], boilerplate: &str) -> String {
    format!(
        "<title>{0}</title><nav>{boilerplate}</nav><article><h1>{0}</h1><div class=share>{boilerplate}</div>\
         <div><p>{1}</div></article><div class=related><p>{boilerplate}</div>",
        lines[0],
        lines[1..].join("<p>"),
    )
}

proptest! {
    #![proptest_config(seeded!(512))]

    #[test]
    fn both_ways_of_hashing_agree_on_broken_html(html in broken_html()) {
        prop_assert_eq!(extract(html.as_bytes(), None).hash(), hash(&html));
    }

    #[test]
    fn both_ways_of_hashing_agree_on_any_bytes(
        body in vec(any::<u8>(), 0..600),
        label in select(&["utf-8", "utf-16", "shift_jis", "gb18030", "iso-2022-jp", "windows-1253"][..]),
    ) {
        prop_assert_eq!(extract(&body, Some(label)).hash(), document_hash(&body, Some(label)));
    }

    #[test]
    fn blocks_have_text_and_only_single_inner_spaces(html in broken_html()) {
        let page = extract(html.as_bytes(), None);
        for block in page.paragraphs.iter().chain(&page.other) {
            prop_assert!(block.split([' ', '\n']).all(|word| !word.is_empty()), "{block:?}");
        }
    }
}

proptest! {
    #![proptest_config(seeded!(64))]

    #[test]
    fn the_article_is_found_whatever_the_boilerplate_says(lines in lines(), boilerplate in "[a-z .]{0,200}") {
        prop_assert_eq!(extract(render(&lines, &boilerplate).as_bytes(), None).text(), lines.join("\n"));
    }

    #[test]
    fn spacing_references_composition_and_charset_keep_the_hash(lines in lines()) {
        let html = render(&lines, "Menu");
        let rewrites: [fn(&str) -> String; 4] = [
            |line| line.replace(' ', "\r\n\t&nbsp;").replace(',', " ,"),
            |line| line.chars().map(|each| format!("&#{};", u32::from(each))).collect(),
            |line| line.nfd().collect(),
            |line| line.chars().map(|each| format!("<span>{each}</span>")).collect(),
        ];
        for rewrite in rewrites {
            let rewritten: Vec<String> = lines.iter().map(|line| rewrite(line)).collect();
            prop_assert_eq!(hash(&render(&rewritten, "Menu")), hash(&html));
        }
        let (latin2, _, _) = encoding_rs::ISO_8859_2.encode(&html);
        prop_assert_eq!(document_hash(&latin2, Some("iso-8859-2")), hash(&html));
    }

    #[test]
    fn any_added_character_changes_the_hash(lines in lines(), line: Index, place: Index, added in "[a-z0-9ő橋%?-]") {
        let mut edited = lines.clone();
        let line = line.get_mut(&mut edited);
        let places: Vec<usize> = line.char_indices().map(|(at, _)| at).chain([line.len()]).collect();
        line.insert_str(*place.get(&places), &added);
        prop_assert_ne!(hash(&render(&edited, "Menu")), hash(&render(&lines, "Menu")));
    }
}
