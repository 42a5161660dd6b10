//! The extraction rules, one at a time.

use super::hash;
use crate::article::{Page, extract, is_html};

const FIRST: &str =
    "The old bridge carried its first tram in three years on Monday, after repairs that cost 12.5 million.";
const SECOND: &str =
    "Engineers replaced the deck and both towers, and found the foundations in better shape than feared.";
const NOTICE: &str =
    "We keep small files on your device to count visits, and share them with partners that we trust.";

/// A page with `inside` between the article's two paragraphs and `outside` after the article.
fn story(inside: &str, outside: &str) -> String {
    format!(
        "<title>Bridge reopens | Courier</title><nav><a href=/>Home</a></nav>\
         <article><h1>Bridge reopens</h1><div class=body><p>{FIRST}</p>{inside}<p>{SECOND}</p></div></article>\
         {outside}"
    )
}

fn read(html: &str) -> Page {
    let page = extract(html.as_bytes(), None);
    assert_eq!(page.hash(), hash(html));
    page
}

fn hash_with(paragraph: &str) -> [u8; 32] {
    hash(&story(&format!("<p>{paragraph}</p>"), ""))
}

#[test]
fn a_page_is_parted_into_headline_paragraphs_and_other_text() {
    let page = read(&story("", "<footer>Imprint</footer>"));
    assert!(page.found);
    assert_eq!(page.title, "Bridge reopens | Courier");
    assert_eq!(page.text(), format!("Bridge reopens\n{FIRST}\n{SECOND}"));
    assert_eq!(page.other, ["Home", "Imprint"]);
}

#[test]
fn boilerplate_in_the_body_is_reported_but_not_hashed() {
    for boilerplate in [
        "<div class=inlineAd><p>Buy it</p></div>",
        "<figure><figcaption>Buy it</figcaption></figure>",
        "<aside><p>Buy it</p></aside>",
        "<p><a href=/more>Buy it</a></p>",
        "<p style='color: red; DISPLAY : none'>Buy it</p>",
        "<p hidden>Buy it</p>",
    ] {
        let page = read(&story(boilerplate, ""));
        assert_eq!(page.paragraphs, [FIRST, SECOND], "{boilerplate}");
        assert_eq!(page.other, ["Home", "Buy it"], "{boilerplate}");
    }
}

#[test]
fn what_a_browser_does_not_show_is_not_text() {
    for unshown in [
        "<script>write('<p>no</p>')</script>",
        "<style>p {}</style>",
        "<!-- <p>no</p> -->",
        "<span hidden>no</span>",
        "<img alt='a > b'>",
        "<script/>",
    ] {
        assert_eq!(read(&story(unshown, "")), read(&story("", "")), "{unshown}");
    }
}

#[test]
fn the_text_of_drawings_controls_and_templates_is_reported_but_not_hashed() {
    for embedded in [
        "<svg><svg></svg><style>text {}</style><text>12</text><text>dead</text></svg>",
        "<select><option>12<option>dead</select>",
        "<textarea>12\n&#100;ead</textarea>",
        "<template><p>12 dead</p></template>",
    ] {
        let page = read(&story(embedded, ""));
        assert_eq!(page.paragraphs, [FIRST, SECOND], "{embedded}");
        assert_eq!(page.other, ["Home", "12 dead"], "{embedded}");
    }
}

#[test]
fn short_parts_of_the_article_are_kept() {
    for (markup, text) in [
        ("<p>No</p>", "No"),
        ("<h2>What next</h2>", "What next"),
        ("<div><b>What next</b></div>", "What next"),
        ("<div class=subhead>What next</div>", "What next"),
        ("<div>He refused.</div>", "He refused."),
        ("<div>Death toll: 12</div>", "Death toll: 12"),
        ("<div>“Why?”</div>", "“Why?”"),
        ("<section>Retracted</section>", "Retracted"),
        ("<p><a href=/report>It says “no.”</a></p>", "It says “no.”"),
        ("<template shadowrootmode=open><p>12 dead</p></template>", "12 dead"),
        ("<ul><li>Two towers</ul>", "Two towers"),
        ("<p><a href=/report>The report says so.</a></p>", "The report says so."),
        ("<p class=has-sidebar>Two towers</p>", "Two towers"),
        ("<div class=social-embed><blockquote>At last</blockquote></div>", "At last"),
    ] {
        assert_eq!(read(&story(markup, "")).paragraphs, [FIRST, text, SECOND], "{markup}");
    }
}

#[test]
fn a_short_line_after_the_last_paragraph_is_kept() {
    let updated = story("", "").replace("</div>", "<div>Update: he was cleared</div></div>");
    assert_eq!(read(&updated).paragraphs, [FIRST, SECOND, "Update: he was cleared"]);
}

#[test]
fn a_short_standfirst_is_kept_but_a_date_or_label_is_not() {
    let body = format!("<p>{SECOND}</p>").repeat(12);
    for (markup, is_kept) in [
        ("<div>Trams are back at last</div>", true),
        ("<p>Was it worth 12 million?</p>", true),
        ("<div>“Line 4 is back.”</div>", true),
        ("<p class=standfirst>Toll rises to 12</p>", true),
        ("<div>Updated 3 hours ago</div>", false),
        ("<div>Listen</div>", false),
        ("<div>Filed under <a href=/trams>trams</a> and bridges</div>", false),
    ] {
        let page =
            read(&format!("<title>Bridge reopens</title><h1>Bridge reopens</h1>{markup}<div>{body}</div>"));
        assert_eq!(page.paragraphs.len(), 12 + usize::from(is_kept), "{markup}");
    }
}

#[test]
fn a_lead_and_a_last_paragraph_outside_the_body_are_kept() {
    let body = format!("<p>{SECOND}</p>").repeat(12);
    let page = read(&format!(
        "<article><header><h1>Bridge reopens</h1><h2>Trams are back</h2></header><p>{FIRST}</p>\
         <div>{body}</div><p>Corrected on Tuesday</p></article><title>Bridge reopens</title>"
    ));
    assert_eq!(page.paragraphs[..2], ["Trams are back", FIRST]);
    assert_eq!(page.paragraphs[14..], ["Corrected on Tuesday"]);
}

#[test]
fn comments_longer_than_the_article_do_not_replace_it() {
    let comments = format!("<div id=comments>{}</div>", format!("<p>{NOTICE}</p>").repeat(8));
    assert_eq!(read(&story("", &comments)).paragraphs, [FIRST, SECOND]);
}

#[test]
fn the_headline_is_the_heading_most_like_the_title() {
    let body = format!("<div><p>{FIRST}<p>{SECOND}</div>");
    let title = "<title>Bridge reopens on Monday | Courier</title>";
    let page = read(&format!("{title}<h1><a href=/>Courier</a></h1><h2>Bridge reopens on Monday</h2>{body}"));
    assert_eq!(page.headline, "Bridge reopens on Monday");
    assert_eq!(read(&format!("{title}{body}")).headline, "Bridge reopens on Monday | Courier");
}

#[test]
fn a_closing_box_that_repeats_the_title_is_not_the_headline() {
    let body = format!("<p>{SECOND}</p>").repeat(12);
    let page = read(&format!(
        "<title>Bridge reopens</title><h1>Trams are back</h1><p>{FIRST}</p>\
         <div>{body}<h2>Bridge reopens: the facts</h2><p>{SECOND}</p></div>"
    ));
    assert_eq!(page.headline, "Trams are back");
    assert_eq!(page.paragraphs[0], FIRST);
}

#[test]
fn an_edited_headline_counts_even_if_a_copy_of_the_old_one_remains() {
    let with_copy = story("", "").replace("<article>", "<div class=title>Bridge reopens</div><article>");
    assert_ne!(hash(&with_copy), hash(&with_copy.replace("<h1>Bridge reopens", "<h1>Tunnel closes")));
}

#[test]
fn writing_the_same_text_another_way_keeps_the_hash() {
    for (one, other) in [
        ("Café & bar", "Caf&eacute; &amp bar"),
        ("Café", "Cafe\u{301}"),
        ("It’s", "It&#146;s"),
        ("ten miles", "\n ten&nbsp; mi&shy;les\u{200B} "),
        ("ten miles", "<b>ten</b><br>mi<!-- -->les"),
        ("«Yes», he said!", "« Yes » ,he said !"),
        ("In the end", "<span class=cap>I</span>n the end"),
        ("In the end", "<span class=cap>I</span>\nn the end"),
        ("In the end", "</p><div class=cap>I</div><p>n the end"),
        ("橋が開通した。", "橋が\n開通した 。"),
    ] {
        assert_eq!(hash_with(one), hash_with(other), "{other}");
    }
}

#[test]
fn a_changed_digit_word_or_sign_changes_the_hash() {
    for (one, other) in [
        ("12 dead", "13 dead"),
        ("fell 5%", "fell -5%"),
        ("1.5 million", "1,5 million"),
        ("seats 1, 5", "seats 1,5"),
        ("seats 1 5", "seats 15"),
        ("now here", "nowhere"),
        ("He left.", "He left?"),
        ("the US", "the us"),
        ("kör", "kőr"),
        ("橋が開通した", "橋が閉鎖した"),
    ] {
        assert_ne!(hash_with(one), hash_with(other), "{other}");
    }
}

#[test]
fn an_article_without_spaces_is_found() {
    for sentence in ["古い橋は月曜日に三年ぶりに開通した。", "สะพานเก่าเปิดให้รถรางวิ่งอีกครั้งเมื่อวันจันทร์"]
    {
        let paragraph = sentence.repeat(3);
        let page = read(&format!(
            "<title>橋が開通｜新聞</title><div><a href=/>一覧</a></div><h2>橋が開通</h2><div><p>{paragraph}</div>"
        ));
        assert_eq!((page.headline.as_str(), page.paragraphs), ("橋が開通", vec![paragraph]));
    }
}

#[test]
fn the_charset_comes_from_the_mark_then_the_header_then_the_markup() {
    let cases: [(&[u8], Option<&str>); 8] = [
        (b"<p>h\xF5s", Some("ISO-8859-2")),
        (b"<meta charset=latin2><p>h\xF5s", Some("no such label")),
        (b"<meta http-equiv=Content-Type content='text/html; Charset = cp1250'><p>h\xF5s", None),
        (b"<?xml version='1.0' encoding='ISO-8859-2'?><p>h\xF5s", None),
        (b"<meta charset=latin2><p>h\xC5\x91s", Some("utf-8")),
        (b"<meta charset=utf-16><p>h\xC5\x91s", None),
        (b"\xEF\xBB\xBF<p>h\xC5\x91s", Some("latin2")),
        (b"\xFF\xFEh\0\x51\x01s\0", None),
    ];
    for (body, label) in cases {
        assert_eq!(extract(body, label).paragraphs, ["hős"], "{}", body.escape_ascii());
    }
}

#[test]
fn malformed_bytes_stay_distinct() {
    assert_eq!(extract(b"<p>caf\xE9 \x93h\xF5s", Some("utf-8")).paragraphs, ["café “hõs"]);
}

#[test]
fn without_an_article_all_visible_text_is_hashed() {
    let page = read("<nav>Home</nav><p>Not found</p><p hidden>Sign in</p><footer>Imprint</footer>");
    assert!(!page.found);
    assert_eq!(page.text(), "Home\nNot found\nImprint");
    assert_eq!(page.other, ["Sign in"]);
}

#[test]
fn a_listing_a_notice_and_a_summary_are_not_articles() {
    let teaser =
        format!("<h2><a href=/story>Bridge reopens after three years</a></h2><p>{FIRST}{SECOND}</p>");
    let links = "<li><a href=/story>Bridge reopens after three years</a>".repeat(20);
    let post = format!("<li><h3><a href=#post>10:15</a></h3><p>{NOTICE}</p>");
    for html in [
        format!("<h1>News</h1><div>{}</div>", teaser.repeat(6)),
        format!("<h1>News</h1><ul>{links}</ul><div class=cookie><p>{NOTICE}<p>{NOTICE}</div>"),
        story("", &format!("<ul>{}</ul>", post.repeat(10))),
    ] {
        assert!(!read(&html).found, "{html}");
    }
}

#[test]
fn pages_without_text_are_told_apart_by_their_bytes() {
    assert_ne!(read("<script src=a.js></script>").hash(), read("<script src=b.js></script>").hash());
}

#[test]
fn missing_and_stray_end_tags_lose_no_text() {
    let page =
        read(&format!("<nav><h1>Bridge reopens</h2></span><div><p><b>{FIRST}</table><p>{SECOND}<a href='"));
    assert_eq!(page.text(), format!("Bridge reopens\n{FIRST}\n{SECOND}"));
}

/// At this size a search from each piece to the end of the page would not finish.
#[test]
fn text_after_a_flood_of_markup_is_still_read() {
    for piece in
        ["<div>", "<b>x", "</p>", "<nav>", "<svg>", "<aside></aside>", "&amp", "<", "e\u{301}\u{323}"]
    {
        let page = read(&format!("{}<p>The end", piece.repeat(50_000)));
        assert!(page.text().ends_with("The end"), "{piece}");
    }
}

#[test]
fn text_past_the_limit_of_blocks_is_still_hashed() {
    let blocks = "<p>x".repeat(140_000);
    assert_ne!(hash(&format!("{blocks}<p>yes")), hash(&format!("{blocks}<p>no")));
}

#[test]
fn a_padded_tag_name_is_not_taken_for_a_known_one() {
    let name = format!("x{}svg", "\0".repeat(13));
    assert_eq!(read(&format!("<{name}>Shown</{name}>")).text(), "Shown");
}

#[test]
fn declarations_are_read() {
    let page = read(
        "<html lang=' HU-hu'><meta http-equiv=Refresh content=\"0; URL='/in?a=1&amp;b=2&copy=3'\">\
         <input type=PASSWORD>",
    );
    assert_eq!(page.language.as_deref(), Some("hu-hu"));
    assert_eq!(page.refresh.as_deref(), Some("/in?a=1&b=2&copy=3"));
    assert!(page.has_password_field);
}

#[test]
fn a_paywall_is_declared_by_schema_or_class() {
    for (html, is_declared) in [
        (r#"<script>{"isAccessibleForFree": "False"}</script>"#, true),
        (r#"<script>{"isAccessibleForFree": true}</script>"#, false),
        ("<meta itemprop=isAccessibleForFree content=false>", true),
        ("<div class='box Paywall-offer'>", true),
        ("<div class=no-paywall>", false),
        ("<p>paywall", false),
    ] {
        assert_eq!(read(html).declares_paywall, is_declared, "{html}");
    }
}

#[test]
fn a_body_is_sniffed_only_when_its_type_is_unknown() {
    assert!(is_html(Some("application/xhtml+xml"), b""));
    assert!(!is_html(Some("text/plain"), b"<html>"));
    assert!(is_html(Some("*/*"), b"<html>"));
    assert!(is_html(None, b"\xEF\xBB\xBF\n<!DOCTYPE HTML>"));
    assert!(!is_html(None, b"<header-file>"));
}
