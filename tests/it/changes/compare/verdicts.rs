//! What two captures of a URL come to.

use super::*;

#[test]
fn bodies_and_statuses_give_their_verdicts() {
    let packed = Got { headers: format!("{HTML}Content-Encoding: gzip\r\n"), ..html(gzip(&article().body)) };
    let cut = |story: &str| Got {
        fields: "WARC-Truncated: length\r\n",
        ..html(page(story, "x").split("autumn").next().unwrap())
    };
    expect(&[
        becomes("identical", packed),
        becomes("furniture", html(page(STORY, "Summer offers"))),
        becomes("furniture", html(page(&STORY.replace(' ', " \n&#32;"), "Offers"))),
        becomes("edited", html(page(&STORY.replace("4.2", "4.3"), "Offers"))),
        becomes("edited", html(page(&STORY.replace("budget.", "budget?"), "Offers"))),
        becomes("edited", html(page(STORY, "Offers").replace("<h1>Bridge vote", "<h1>No bridge vote"))),
        becomes("gone", status(404, "")),
        becomes("gone", Got { status: 410, ..article() }),
        becomes("unknown", cut(STORY)),
        becomes("edited", cut("The work will be free, and is to be paid for by a gift to the town.")),
        becomes("unknown", status(304, "")),
        ("absent", vec![article()], vec![]),
        ("new", vec![], vec![article()]),
        ("new", vec![status(404, "")], vec![article()]),
        ("identical", vec![status(404, "")], vec![status(404, "")]),
        ("furniture", vec![status(404, "")], vec![Got { status: 404, ..article() }]),
        ("edited", vec![file("application/pdf", "%PDF one")], vec![file("application/pdf", "%PDF two")]),
        ("edited", vec![file("text/plain", "one")], vec![file("text/plain", "two")]),
    ]);
}

#[test]
fn a_cut_off_body_is_unknown_only_if_all_of_it_agrees() {
    let whole = page("The work will cost 4.2 million &mdash; or so the mayor of Győr 橋 says.", "Offers");
    let cut = |body: &[u8]| Got { fields: "WARC-Truncated: length\r\n", ..html(body) };
    let case = |verdict, body: &[u8]| (verdict, vec![html(whole.clone())], vec![cut(body)]);
    let changed = |old, new, end: &str| {
        let changed = whole.replace(old, new);
        case("edited", &changed.as_bytes()[..changed.find(end).unwrap()])
    };
    let story = whole.find("million").unwrap()..whole.find("Work is").unwrap();
    expect(&Vec::from_iter(story.map(|end| case("unknown", &whole.as_bytes()[..end]))));
    expect(&Vec::from_iter(
        (10..whole.find("spring").unwrap()).step_by(5).map(|end| case("unknown", &whole.as_bytes()[..end])),
    ));
    let last_paragraph = &whole[whole.find("<p>Work").unwrap()..whole.find("</article>").unwrap()];
    expect(&[
        changed("4.2", "6.9", "mayor"),
        changed("4.2", "6.9", " million"),
        changed("Tuesday", "Friday", "floods"),
        changed("<h1>Bridge", "<h1>Tunnel", "council"),
        changed(last_paragraph, "", "</footer>"),
        (
            "edited",
            vec![cut(whole.split("mayor").next().unwrap().as_bytes())],
            vec![html(whole.replace("4.2", "5"))],
        ),
        (
            "edited",
            vec![file("text/plain", "It cost 4 million.")],
            vec![Got { headers: file("text/plain", "").headers, ..cut(b"It cost 9 mil") }],
        ),
    ]);
}

#[test]
fn plain_text_in_another_charset_is_no_edit_and_malformed_bytes_hide_none() {
    let plain = |charset, body: &[u8]| Got {
        body: body.into(),
        ..file(&format!("text/plain; charset={charset}"), "")
    };
    expect(&[
        ("furniture", vec![plain("utf-8", "hős".as_bytes())], vec![plain("iso-8859-2", b"h\xf5s")]),
        ("edited", vec![plain("utf-8", "hős".as_bytes())], vec![plain("iso-8859-1", b"h\xf5s")]),
        ("edited", vec![plain("utf-8", b"h\xf6s")], vec![plain("utf-8", b"h\xf5s")]),
    ]);
}

#[test]
fn redirects_are_moved() {
    let to = |target: &str| status(301, &format!("Location: {target}\r\n"));
    expect(&[
        becomes("moved", to("/elsewhere")),
        becomes("moved", status(302, "")),
        becomes("moved", html("<meta http-equiv=refresh content='0; url=/new'><a href=/new>Moved</a>")),
        ("moved", vec![to("/one")], vec![to("/two")]),
        ("identical", vec![to("/one")], vec![to("https://A.example:443/one")]),
        ("gone", vec![to("/one")], vec![status(404, "")]),
        becomes(
            "furniture",
            html(page(STORY, "x").replace("<head>", "<head><meta http-equiv=refresh content='300; url=/'>")),
        ),
    ]);
}

#[test]
fn another_language_or_negotiated_form_is_a_variant_but_a_new_label_hides_no_edit() {
    let unlabelled =
        |got: Got| html(String::from_utf8(got.body).unwrap().replace("lang=en", "").replace("lang=hu", ""));
    let header = |got, line: &str| Got { headers: format!("{HTML}{line}\r\n"), ..unlabelled(got) };
    let asking =
        |got, language| Got { asked: Some(("GET", language, "")), ..header(got, "Vary: Accept-Language") };
    let image = |media_type, accept| {
        let got = file(media_type, media_type);
        Got { asked: Some(("GET", accept, "")), headers: format!("{}Vary: Accept\r\n", got.headers), ..got }
    };
    let (translated, edited) =
        (|| html(hungarian("Négymillióba kerül.")), || html(page(&STORY.replace("4.2", "9"), "x")));
    expect(&[
        becomes("variant", translated()),
        (
            "variant",
            vec![header(article(), "Content-Language: en")],
            vec![header(translated(), "Content-Language: hu")],
        ),
        (
            "variant",
            vec![asking(article(), "Accept-Language: en\r\n")],
            vec![asking(translated(), "Accept-Language: hu\r\n")],
        ),
        (
            "variant",
            vec![image("image/png", "Accept: image/png\r\n")],
            vec![image("image/webp", "Accept: image/webp\r\n")],
        ),
        (
            "edited",
            vec![header(article(), "Content-Language: en")],
            vec![header(edited(), "Content-Language: de")],
        ),
        (
            "edited",
            vec![asking(article(), "Accept-Language: en\r\n")],
            vec![asking(edited(), "Accept-Language: en-GB\r\n")],
        ),
        becomes("edited", html(hungarian("Igen.").replace("lang=hu", "lang=en-GB"))),
        (
            "edited",
            vec![header(article(), "Content-Language: de, en")],
            vec![header(translated(), "Content-Language: en_US")],
        ),
        (
            "variant",
            vec![header(article(), "Content-Language: sr-Latn")],
            vec![header(translated(), "Content-Language: sr-Cyrl")],
        ),
        ("edited", vec![unlabelled(article())], vec![unlabelled(translated())]),
        ("edited", vec![article(), translated()], vec![edited()]),
        ("edited", vec![article(), translated()], vec![html(hungarian("Kilencmillióba kerül.")), article()]),
        ("identical", vec![article(), translated()], vec![translated(), article()]),
    ]);
}

#[test]
fn broken_huge_and_deeply_nested_pages_compare() {
    let flood =
        |piece: &str, end: &str| html(format!("<html><body>{}{end}", piece.repeat(600_000 / piece.len())));
    let both = |piece: &str| ("edited", vec![flood(piece, "<p>one")], vec![flood(piece, "<p>two")]);
    let drivel = |seed| {
        html(String::from_iter(noise(seed, 100_000).iter().map(|byte| ["a ", "b "][usize::from(byte % 2)])))
    };
    expect(&[
        both("<div>"),
        both("<p>x"),
        both("word "),
        both("</b>"),
        ("edited", vec![drivel(1)], vec![drivel(2)]),
    ]);
}
