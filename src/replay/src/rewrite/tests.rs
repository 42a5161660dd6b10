use proptest::prelude::*;

use super::*;

const NOTHING: Additions = Additions { first: "", in_body: "", skip_rewriting: false };

fn links(url: &str) -> Links {
    Links::new("/web", Time(0), [&Variant::default(); 2], url)
}

/// With `[MODIFIER]` for each prefix, and `@` for the site.
fn short(bytes: Vec<u8>) -> String {
    let text = String::from_utf8(bytes).unwrap().replace("https://site.example", "@");
    let shorten = |text: String, it| text.replace(&format!("/web/19700101000000{it}/"), &format!("[{it}]"));
    ["", "if_", "im_", "cs_", "js_", "oe_"].into_iter().fold(text, shorten)
}

fn html(text: &str) -> String {
    short(rewrite_html(text.as_bytes(), links("https://site.example/a/b/page?x=1"), NOTHING))
}

fn css(text: &str) -> String {
    short(rewrite_css(text.as_bytes(), &links("https://site.example/css/main.css")))
}

#[test]
fn every_form_of_url_leads_into_the_archive() {
    for (written, rewritten) in [
        ("http://other.example/x?y=1&amp;z", "[]http://other.example/x?y=1&amp;z"),
        (" HTTPS://other.example", " []HTTPS://other.example"),
        ("//other.example/x", "[]https://other.example/x"),
        ("/x", "[]@/x"),
        ("/../x", "[]@/x"),
        ("x/y", "[]@/a/b/x/y"),
        ("./../x", "[]@/a/x"),
        ("../../../../x", "[]@/x"),
        ("..", "[]@/a/"),
        ("?y=2", "[]@/a/b/page?y=2"),
        ("https&#x3A;&#x2F;&#47;other.example&#34;", "[]https://other.example&#34;"),
        ("#top", "#top"),
        ("mailto:a@b.example", "mailto:a@b.example"),
        ("javascript:go('/x')", "javascript:go('/x')"),
    ] {
        assert_eq!(html(&format!("<A HREF=\"{written}\">")), format!("<A HREF=\"{rewritten}\">"));
    }
}

#[test]
fn each_attribute_gets_its_modifier() {
    for (written, rewritten) in [
        (
            "<img src=/i srcset='/a,b 1x,/c, data:,x 2x'>",
            "<img src=[im_]@/i srcset='[im_]@/a,b 1x,[im_]@/c, data:,x 2x'>",
        ),
        (
            "<link href=/s rel='Alternate StyleSheet' integrity=x>",
            "<link href=[cs_]@/s rel='Alternate StyleSheet' data-archived-integrity=x>",
        ),
        (
            "<script src=/s></script><iframe src=/f></iframe>",
            "<script src=[js_]@/s></script><iframe src=[if_]@/f></iframe>",
        ),
        (
            "<meta http-equiv=Refresh content='0; URL = &#39;/x&#39;'>",
            "<meta http-equiv=Refresh content='0; URL = &#39;[]@/x&#39;'>",
        ),
        ("<p style='background:url(&quot;/i&quot;)'>", "<p style='background:url(&quot;[oe_]@/i&quot;)'>"),
        (
            "<base href=//other.example/d/><img src=i>",
            "<base href=[]https://other.example/d/><img src=[im_]https://other.example/d/i>",
        ),
        ("<svg><use xlink:href=/s.svg#a /></svg>", "<svg><use xlink:href=[im_]@/s.svg#a /></svg>"),
        ("<iframe srcdoc='&lt;img src=/i>'></iframe>", "<iframe srcdoc='&lt;img src=[im_]@/i&gt;'></iframe>"),
        (
            "<!-- <img src=/i> --><textarea><img src=/i></textarea>",
            "<!-- <img src=/i> --><textarea><img src=/i></textarea>",
        ),
        ("<script>'<img src=/i>'</script>", "<script>'<img src=/i>'</script>"),
    ] {
        assert_eq!(html(written), rewritten);
    }
}

#[test]
fn style_sheets_are_read_as_css() {
    for (written, rewritten) in [
        (
            "@import 'a.css'; @import URL( \"/b\" );",
            "@import '[cs_]@/css/a.css'; @import URL( \"[cs_]@/b\" );",
        ),
        ("a{b:url(../i) url(data:x,'y') url(#c)}", "a{b:url([oe_]@/i) url(data:x,'y') url(#c)}"),
        (
            "a{b:image-set('/i' type('x/y'), url(/j) 2x); c:'/k'}",
            "a{b:image-set('[oe_]@/i' type('x/y'), url([oe_]@/j) 2x); c:'/k'}",
        ),
        (
            "/* url(/a) */ a{content:'\\' url(/b)'} b{c:url(/c)}",
            "/* url(/a) */ a{content:'\\' url(/b)'} b{c:url([oe_]@/c)}",
        ),
        (
            "@namespace url(http://n.example/); a{b:'broken\n c:url(/c)}",
            "@namespace url(http://n.example/); a{b:'broken\n c:url([oe_]@/c)}",
        ),
    ] {
        assert_eq!(css(written), rewritten);
    }
}

#[test]
fn escapes_in_style_sheets_hide_no_address() {
    for (written, rewritten) in [
        (r"url(https\3a \2f \00002f b.example\/a\(1\))", r"url([oe_]https://b.example/a\(1\))"),
        (r"url('\2e \2e /i\27 \61 ')", r"url('[oe_]@/i\27 \61 ')"),
        (r"url(\e9 .png) url(/\e9 .png)", r"url([oe_]@/css/\e9 .png) url([oe_]@/\e9 .png)"),
        ("@\\69mport '\\2f\na'; u\\72 l('\\\r\n/b')", "@\\69mport '[cs_]@/a'; u\\72 l('[oe_]@/b')"),
        (r"url(\64 ata:x) url(\23 c)", r"url(\64 ata:x) url(\23 c)"),
    ] {
        assert_eq!(css(written), rewritten);
    }
}

#[test]
fn only_imports_are_rewritten_in_scripts() {
    let script = "import a from 'https://m.example/a'; import ( \"http://m.example/b\"); x.from('http://c'); go('http://d')";
    assert_eq!(
        short(rewrite_script(script.as_bytes(), &links("https://site.example/"))),
        "import a from '[js_]https://m.example/a'; import ( \"[js_]http://m.example/b\"); x.from('http://c'); go('http://d')"
    );
}

#[test]
fn imports_from_the_root_lead_to_the_site_of_the_script() {
    let script = |text: &str| short(rewrite_script(text.as_bytes(), &links("https://site.example/js/a.js")));
    for written in [
        "import '%/s.js'",
        "import a from \"%/s.js\"; import * as $b from '%/b.js'; import c, { d } from '%/c.js'",
        "import{a}from'%/s.js';export*from'%/t.js';/**/import'%/u.js'",
        "import(`%/${name}.js`); import(/* lazy */ '%/d.js'); import('./e.js')",
        "fetch('/a'); Array.from('/b'); log(\"moved from '/c'\"); css = '@import \"/d\"'",
        "text.replace(/from \"/g, '').replace(/import '/, '')",
    ] {
        let (written, rewritten) = (written.replace('%', ""), written.replace('%', "[js_]@"));
        assert_eq!(script(&written), rewritten);
        assert_eq!(html(&format!("<script>{written}</script>")), format!("<script>{rewritten}</script>"));
    }
    assert_eq!(script("import '//m.example/a'"), "import '[js_]https://m.example/a'");
    assert_eq!(
        html(r#"<script type=importmap>{"imports":{"a":"\/a.js","/b/":"/c/"}}</script>"#),
        r#"<script type=importmap>{"imports":{"a":"[js_]@\/a.js","[js_]@/b/":"[js_]@/c/"}}</script>"#
    );
}

#[test]
fn additions_come_after_the_doctype_and_before_any_script() {
    let additions = Additions { first: "1", in_body: "2", skip_rewriting: false };
    for (written, rewritten) in [
        (
            "<!doctype html><html><head id=a><script></script><body>x",
            "<!doctype html><html><head id=a>1<script></script><body>2x",
        ),
        ("<!doctype html><script></script>", "<!doctype html>1<script></script>"),
        ("text", "text1"),
    ] {
        assert_eq!(short(rewrite_html(written.as_bytes(), links("http://a.example/"), additions)), rewritten);
    }
}

#[test]
fn an_archived_url_cannot_break_out_of_an_attribute() {
    let page = rewrite_html(b"<a href=x>", links("https://site.example/'\"><b> (&)/page"), NOTHING);
    assert_eq!(short(page), "<a href=[]@/%27%22%3E%3Cb%3E%20%28%26%29/x>");
}

proptest! {
    #![proptest_config(warchain_common::seeded!(2000))]

    #[test]
    fn no_markup_makes_rewriting_panic(pieces in prop::collection::vec(prop::sample::select(vec![
        "<a href=", "<iframe srcdoc=", "<style>", "<p style=", "<img srcset=", "<base href=", "<meta http-equiv=refresh content=",
        "<head", "<body", "'", "\"", ">", "/", "..", "\\", "url(", ")", "@import", "&#47;", "&quot;", "&", ";", ",", " ", "é", "/*",
    ]), 0..24)) {
        let text = pieces.concat();
        prop_assert!(html(&text).matches('é').count() == text.matches('é').count());
        prop_assert!(css(&text).matches('é').count() == text.matches('é').count());
    }
}
