//! Verdicts, diffs and reports.

use serde_json::{Value, json};

use crate::command::{Place, text};
use crate::records::*;

pub const LATER: &str = "2024-06-01T10:00:00Z";
const STORY: &str = "The work will cost 4.2 million, and is to be paid for from the roads budget.";

pub fn hungarian(story: &str) -> String {
    format!(
        "<!DOCTYPE html><html lang=hu><title>Hídszavazás</title><article><h1>Hídszavazás</h1><p>A városi tanács kedd \
         este döntött a régi híd jövőjéről, amely a tavaszi árvíz óta zárva van a forgalom elől.</p><p>{story}</p>\
         <p>A munka várhatóan ősszel kezdődik, és az új átkelő megnyitásáig félóránként komp közlekedik.</p></article>"
    )
}

fn notice(title: &str, main: &str) -> String {
    format!(
        "<!DOCTYPE html><html lang=en><title>{title}</title><nav><a href=/>Home</a></nav><main>{main}</main>"
    )
}

/// One answer to a URL that is not yet named.
#[derive(Clone)]
struct Got {
    status: u16,
    headers: String,
    body: Vec<u8>,
    fields: &'static str,
    asked: Option<(&'static str, &'static str, &'static str)>,
    /// When it was captured, if not a second after the answer before it.
    second: Option<usize>,
}

fn html(body: impl Into<Vec<u8>>) -> Got {
    Got { status: 200, headers: HTML.into(), body: body.into(), fields: "", asked: None, second: None }
}

fn article() -> Got {
    html(page(STORY, "Offers"))
}

fn status(status: u16, headers: &str) -> Got {
    Got { status, headers: format!("{HTML}{headers}"), ..html(format!("<h1>{status}</h1>")) }
}

fn file(media_type: &str, body: &str) -> Got {
    Got { headers: format!("Content-Type: {media_type}\r\n"), ..html(body) }
}

type Case = (&'static str, Vec<Got>, Vec<Got>);

/// Puts each case under a URL of its own, later answers at later times, and returns both roots.
fn put_cases(place: &Place, cases: &[Case]) -> [String; 2] {
    [("2024-03-01", false), ("2024-06-01", true)].map(|(day, is_after)| {
        let mut input = response("https://z.example/", "", "steady");
        for (number, (_, before, after)) in cases.iter().enumerate() {
            let url = format!("https://a.example/{number:02}");
            for (second, got) in if is_after { after } else { before }.iter().enumerate() {
                let date = format!("{day}T10:00:{:02}Z", got.second.unwrap_or(second));
                input.extend(
                    got.asked
                        .iter()
                        .flat_map(|(method, headers, sent)| request(&url, &date, method, headers, sent)),
                );
                input.extend(answer(&url, &date, got.fields, got.status, &got.headers, &got.body));
            }
        }
        place.put("crawl.warc", input)
    })
}

#[track_caller]
fn expect(cases: &[Case]) {
    let place = Place::new();
    let [a, b] = put_cases(&place, cases);
    let rows = place.rows(&["compare", &a, &b, "--list"]);
    assert_eq!(rows.len(), cases.len() + 1);
    let wrong = rows.iter().zip(cases).filter(|(row, (verdict, ..))| row["verdict"] != *verdict);
    let wrong = wrong.map(|(row, (verdict, ..))| {
        format!("{}: {} ({}), not {verdict}", row["url"], row["verdict"], row["reason"])
    });
    assert_eq!(Vec::from_iter(wrong), [""; 0]);
    for (verdict, count) in place.json(&["compare", &a, &b])["counts"].as_object().unwrap() {
        assert_eq!(*count, rows.iter().filter(|row| row["verdict"] == *verdict).count(), "{verdict}");
    }
}

/// As `expect`, from the ledger alone, which calls the harmless ones `unchanged`.
#[track_caller]
fn expect_from_ledger(cases: &[Case]) {
    let place = Place::new();
    let [a, b] = put_cases(&place, cases);
    let rows = place.rows(&["compare", &a, &b, "--ledger", "--list"]);
    for (number, (verdict, ..)) in cases.iter().enumerate() {
        let hash = warchain::urlkey::hash(&format!("https://a.example/{number:02}")).to_string();
        let verdict = if matches!(*verdict, "identical" | "furniture") { "unchanged" } else { verdict };
        assert_eq!(rows.iter().find(|row| row["url_hash"] == hash).unwrap()["verdict"], verdict, "{number}");
    }
}

fn costing(millions: usize) -> Got {
    html(page(&STORY.replace("4.2", &millions.to_string()), "Offers"))
}

fn becomes(verdict: &'static str, after: Got) -> Case {
    (verdict, vec![article()], vec![after])
}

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
fn login_pages_paywalls_and_soft_errors_are_walled() {
    let lead = "<h1>Bridge vote</h1><p>The town council met on Tuesday evening to decide the future of the old river bridge…</p>";
    let front = || html(hungarian("Ez a címlap.").replace("lang=hu", ""));
    let own = |number: u8| html(page(&format!("{STORY} Item {number}."), "x"));
    let login = || {
        html(notice("Account", "<h1>Welcome back</h1><form><input name=user><input type=password></form>"))
    };
    expect(&[
        becomes("walled", login()),
        becomes(
            "walled",
            html(notice("Bridge vote", &format!("<article>{lead}<div class=paywall></div></article>"))),
        ),
        becomes(
            "walled",
            html(notice(
                "Bridge vote",
                &format!("<article>{lead}</article><aside>Subscribe to continue</aside>"),
            )),
        ),
        becomes(
            "walled",
            html(notice(
                "Oops",
                "<h1>Oops</h1><p>We are sorry, but the page that you asked for could not be found on our site.</p>",
            )),
        ),
        becomes(
            "walled",
            html(notice(
                "404",
                "<h1>404</h1><p>Tätä sivua ei valitettavasti ole olemassa, tai se on siirretty toiseen osoitteeseen.</p>",
            )),
        ),
        becomes("walled", html(notice("Villa", "<h1>Síða fannst ekki</h1>"))),
        becomes("walled", status(403, "")),
        becomes("walled", status(451, "")),
        becomes("walled", status(503, "")),
        ("walled", vec![file("application/pdf", "%PDF one")], vec![login()]),
        ("walled", vec![own(1)], vec![front()]),
        ("walled", vec![own(2)], vec![front()]),
        ("walled", vec![own(3)], vec![front()]),
    ]);
}

#[test]
fn an_article_rewritten_short_stays_edited() {
    let short = |main: &str| html(notice("Bridge vote", &format!("<article>{main}</article>")));
    let with_login = |got: Got| {
        html([&got.body[..], b"<aside><form>Log in to comment<input type=password></form></aside>"].concat())
    };
    let with_paywall = |got: Got| html([&got.body[..], b"<div class=paywall></div>"].concat());
    let brief = || {
        short("<h1>Bridge vote</h1><p>The vote has been put off until further notice, a spokesman said.</p>")
    };
    expect(&[
        becomes("edited", brief()),
        becomes("edited", short("<h1>Bridge vote</h1><p>Withdrawn.</p>")),
        becomes("edited", short("<h1>Correction</h1><p>The council did not meet.</p>")),
        becomes(
            "edited",
            short(
                "<h1>Statement</h1><p>An earlier version of this story was wrong in several ways, and we regret that.</p>",
            ),
        ),
        becomes(
            "edited",
            short(
                "<h1>Bridge vote</h1><p>The town council met on Tuesday evening to decide the future of the old river bridge.</p>",
            ),
        ),
        ("edited", vec![with_login(article())], vec![with_login(brief())]),
        ("edited", vec![with_paywall(article())], vec![with_paywall(brief())]),
        becomes(
            "edited",
            with_login(html(page(
                "The work will cost nothing at all, and is to be paid for by nobody.",
                "x",
            ))),
        ),
    ]);
}

/// A page with the headline and first paragraph of `article()`, then `inside` and `outside` its article.
fn cut_with(inside: &str, outside: &str) -> Got {
    let whole = page(STORY, "Offers");
    html(format!("{}{inside}</article>{outside}", whole.split("<p>The work").next().unwrap()))
}

const UNFREE: &str = r#"<script type=application/ld+json>{"isAccessibleForFree": false}</script>"#;
const LOGIN_BOX: &str = "<div><form>Log in to comment<input type=password></form></div>";
const APPEAL: &str = "<p>Subscribe to continue reading.</p>";

#[test]
fn the_start_of_an_article_and_then_a_notice_is_walled() {
    let within_paragraph = String::from_utf8(cut_with("", "").body).unwrap();
    expect(&[
        becomes("walled", cut_with(APPEAL, "")),
        becomes(
            "walled",
            cut_with(&format!("<h2>One pound a week</h2>{APPEAL}<p>Cancel at any time.</p>"), ""),
        ),
        becomes("walled", cut_with("<div class=subscribe><a href=/pay>Subscribe to read on</a></div>", "")),
        becomes(
            "walled",
            cut_with("<div id=paywall><p>Tilaa lehti, niin saat lukea koko jutun.</p></div>", ""),
        ),
        becomes("walled", cut_with("", UNFREE)),
        becomes("walled", cut_with("<p>The work will co...</p>", LOGIN_BOX)),
        becomes("walled", html(within_paragraph.replace("floods.", "floods. Sign in to read the rest."))),
    ]);
}

#[test]
fn a_cut_or_a_retraction_is_edited_whatever_else_is_new() {
    let instead = |title, main: &str| html(notice(title, &format!("<article>{main}</article>")));
    let long = |paragraphs, end: &str| {
        let paragraph =
            |number| format!("<p>Member {number} spoke at length on the cost of the plan to the town.</p>");
        instead("Vote", &format!("<h1>Vote</h1>{}{end}", String::from_iter((0..paragraphs).map(paragraph))))
    };
    let edited_lead = String::from_utf8(cut_with(APPEAL, UNFREE).body).unwrap().replace("Tuesday", "Friday");
    expect(&[
        becomes("edited", cut_with("", LOGIN_BOX)),
        becomes("edited", cut_with(LOGIN_BOX, "")),
        becomes("edited", cut_with("", "<footer>Newsletters for subscribers</footer>")),
        becomes("edited", cut_with("<div class=paywall></div>", "")),
        becomes(
            "edited",
            cut_with("<p>The rest of this report is no longer available, as it was wrong.</p>", ""),
        ),
        becomes("edited", cut_with(&format!("<p>{}</p>{APPEAL}", STORY.replace("4.2", "9")), UNFREE)),
        becomes("edited", cut_with(&format!("<p class=paywall>{}</p>", STORY.replace("4.2", "9")), "")),
        becomes("edited", cut_with(&format!("<p>Update: he was cleared</p>{APPEAL}"), "")),
        becomes("edited", html(edited_lead)),
        becomes(
            "edited",
            html(String::from_utf8(cut_with(APPEAL, "").body).unwrap().replace("vote", "farce")),
        ),
        ("edited", vec![long(60, "")], vec![long(30, APPEAL)]),
        becomes(
            "edited",
            instead("Bridge vote", "<h1>Bridge vote</h1><p>This story is no longer available.</p>"),
        ),
        becomes(
            "edited",
            instead("Notice", "<h1>Bridge story withdrawn</h1><p>Its source could not be found.</p>"),
        ),
        becomes(
            "edited",
            instead("Statement", &format!("<h1>Statement</h1><p>The council did not meet.</p>{LOGIN_BOX}")),
        ),
        becomes(
            "edited",
            instead("Notice", "<h1>Notice</h1><p>This story was retracted and is no longer available.</p>"),
        ),
        becomes(
            "edited",
            instead("500 march on the hall", "<h1>500 march on the hall</h1><p>They left at noon.</p>"),
        ),
    ]);
}

#[test]
fn an_article_rewritten_under_its_aliases_is_no_catch_all() {
    let rewrite = hungarian("Semmi sem igaz.").replace("lang=hu", "");
    // The ends of the URLs that A has, and whether it caught another version under each.
    for (ends, is_developing) in [
        (&["", "?from=feed", "?from=mail"][..], false),
        (&["", "?from=feed", "?from=mail"], true),
        (&["", "/amp", "/print"], false),
        (&[""], false),
    ] {
        let place = Place::new();
        let url = |end: &&str| format!("https://a.example/story{end}");
        let version = |number| costing(if is_developing { number } else { 0 }).body;
        let before = (0..).zip(ends).flat_map(|(number, end)| response(&url(end), HTML, version(number)));
        let after = ends.iter().chain(&["/new", "/newer"]);
        let after = after.flat_map(|end| answer(&url(end), LATER, "", 200, HTML, rewrite.as_bytes()));
        let [a, b] = [Vec::from_iter(before), Vec::from_iter(after)].map(|input| place.put("a.warc", input));
        assert_eq!(place.json(&["compare", &a, &b])["counts"]["edited"], ends.len(), "{ends:?}");
    }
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
fn the_latest_good_capture_stands_for_a_url_and_each_post_meets_its_like() {
    let edited = || html(page("Nothing was decided, and the members went home to think it over.", "x"));
    let post = |sent, got| Got { asked: Some(("POST", "", sent)), ..file("application/json", got) };
    expect(&[
        ("identical", vec![edited(), article()], vec![article()]),
        ("edited", vec![article()], vec![article(), edited()]),
        ("identical", vec![article()], vec![article(), status(503, "")]),
        ("identical", vec![article()], vec![article(), status(302, "Location: /03\r\n")]),
        ("gone", vec![article()], vec![article(), status(404, "")]),
        (
            "identical",
            vec![post("q=1", "1"), post("q=2", "2")],
            vec![post("q=2", "2"), post("q=1", "1"), post("q=3", "3")],
        ),
        ("edited", vec![post("q=1", "1"), post("q=2", "2")], vec![post("q=2", "two"), post("q=1", "1")]),
        ("variant", vec![post("q=1", "1")], vec![post("q=2", "2")]),
    ]);
}

#[test]
fn captures_that_share_a_time_hide_no_edit() {
    let at_once = |answers: [Got; 2]| Vec::from(answers.map(|got| Got { second: Some(0), ..got }));
    let redirect = || status(302, "Location: /consent\r\n");
    let mut cases = vec![
        ("identical", at_once([redirect(), article()]), vec![article()]),
        ("identical", at_once([redirect(), article()]), at_once([article(), redirect()])),
        ("edited", at_once([redirect(), article()]), at_once([costing(9), redirect()])),
        ("gone", vec![article()], at_once([article(), Got { status: 404, ..article() }])),
    ];
    // Ties are stored in the order of their hashes, so several versions are needed to meet both orders.
    for millions in 1..7 {
        let both = || at_once([article(), costing(millions)]);
        cases.extend([
            ("edited", vec![article()], both()),
            ("edited", both(), vec![article()]),
            ("identical", both(), both()),
        ]);
    }
    expect(&cases);
    expect_from_ledger(&cases);
}

#[test]
fn a_page_that_comes_back_is_compared_with_what_was_last_served() {
    let errors = (0..20).map(|number| Got { status: 403, ..costing(number) });
    let cases = [
        ("edited", vec![article(), status(403, "")], vec![costing(9)]),
        ("edited", vec![article(), status(302, "Location: /login\r\n")], vec![costing(9)]),
        ("edited", [article()].into_iter().chain(errors).collect(), vec![costing(99)]),
        ("identical", vec![costing(9), article(), status(404, "")], vec![article()]),
        ("identical", vec![article(), status(404, "")], vec![status(404, "")]),
    ];
    expect(&cases);
    expect_from_ledger(&cases);
}

#[test]
fn a_revisit_is_judged_by_its_original_wherever_that_is() {
    let place = Place::new();
    let (old, new) =
        (page(STORY, "x"), page("It will be free, since a gift to the town is to pay for all of it.", "x"));
    let served = |url, date, body: &String| {
        answer(url, date, &payload_digest(body.as_bytes()), 200, HTML, body.as_bytes())
    };
    let a = place.put(
        "a.warc",
        [served("https://a.example/1", DATE, &old), served("https://a.example/2", DATE, &old)].concat(),
    );
    let b = place.put(
        "b.warc",
        [
            revisit("https://a.example/1", LATER, old.as_bytes()),
            revisit("https://a.example/2", LATER, new.as_bytes()),
        ]
        .concat(),
    );
    let verdicts = || {
        json!(Vec::from_iter(place.rows(&["compare", &a, &b, "--list"]).iter().map(|row| &row["verdict"])))
    };
    assert_eq!(verdicts(), json!(["identical", "unknown"]));
    place.put("between.warc", served("https://a.example/2", "2024-04-01T00:00:00Z", &new));
    assert_eq!(verdicts(), json!(["identical", "edited"]));
}

#[test]
fn collections_compare_by_name() {
    let place = Place::new();
    let put = |name, input: Vec<u8>| place.json(&["put", place.write("a.warc", input), "--collection", name]);
    put("spring", crawl("a.example", 3));
    put("spring", crawl("b.example", 2));
    put("summer", answer("https://a.example/00001", LATER, "", 404, "", b""));
    put("summer", crawl("a.example", 4));
    let counts = &place.json(&["compare", "spring", "summer"])["counts"];
    assert_eq!(
        json!(["identical", "gone", "new", "absent", "edited"].map(|verdict| &counts[verdict])),
        json!([2, 1, 1, 2, 0])
    );
    place.run(&["compare", "spring", "winter"]).exits(2).says("winter");
}

#[test]
fn a_node_without_content_compares_from_the_ledger() {
    let (crawler, validator) = (Place::new(), Place::new());
    let labelled = |got, language| Got { headers: format!("{HTML}Content-Language: {language}\r\n"), ..got };
    let translated = || labelled(html(hungarian("Igen.")), "hu");
    let cases = [
        becomes("unchanged", article()),
        becomes("unchanged", html(page(STORY, "Summer offers"))),
        becomes("edited", html(page(&STORY.replace("4.2", "4.3"), "Offers"))),
        becomes("gone", status(404, "")),
        becomes("moved", status(301, "Location: /\r\n")),
        becomes("walled", status(403, "")),
        ("edited", vec![labelled(article(), "en")], vec![labelled(costing(9), "en-GB")]),
        (
            "edited",
            vec![labelled(article(), "en")],
            vec![labelled(article(), "en"), labelled(costing(9), "de")],
        ),
        ("unchanged", vec![labelled(article(), "en")], vec![labelled(article(), "en-GB")]),
        (
            "unchanged",
            vec![labelled(article(), "en"), translated()],
            vec![translated(), labelled(article(), "en")],
        ),
        ("unchanged", vec![article()], vec![article(), status(503, "")]),
        ("absent", vec![article()], vec![]),
        ("new", vec![], vec![article()]),
    ];
    let [a, b] = put_cases(&crawler, &cases);
    for root in [&a, &b] {
        let car = crawler.run(&["export", root, "--format", "ledger", "-o", "-"]).exits(0).stdout;
        assert!(!String::from_utf8_lossy(&car).contains("example"));
        assert_eq!(
            validator.run_with_input(&["import", "-", "--json"], &car).exits(0).json()["commits"],
            json!([root])
        );
    }
    validator.json(&["gc"]);
    validator.run(&["ls", &a]).exits(1);
    validator.run(&["compare", &a, &b]).exits(1).says("name it with --chain");
    let chain = crawler.json(&["id"])["chain"].clone();
    let rows = validator.rows(&["compare", &a, &b, "--chain", text(&chain), "--list"]);
    assert_eq!(rows, crawler.rows(&["compare", &a, &b, "--ledger", "--list"]));
    for (number, (verdict, ..)) in cases.iter().enumerate() {
        let hash = warchain::urlkey::hash(&format!("https://a.example/{number:02}")).to_string();
        assert_eq!(rows.iter().find(|row| row["url_hash"] == hash).unwrap()["verdict"], *verdict, "{number}");
    }
}

pub fn changed(passages: &Value, change: &str) -> String {
    let segments = passages.as_array().unwrap().iter().flat_map(|passage| passage.as_array().unwrap());
    segments.filter(|segment| segment["change"] == change).map(|segment| text(&segment["text"])).collect()
}

#[test]
fn a_diff_shows_the_article_and_apart_from_it_all_other_text() {
    let place = Place::new();
    let after = html(page(&STORY.replace("4.2", "6.9 \u{1b}[2J"), "Bargains"));
    let [a, b] = put_cases(
        &place,
        &[becomes("edited", after), ("edited", vec![file("image/png", "1")], vec![file("image/png", "2")])],
    );
    let rows = place.rows(&["compare", &a, &b, "--list"]);
    let arguments = |row: usize| ["diff", text(&rows[row]["before"]), text(&rows[row]["after"])];
    let diff = place.json(&arguments(0));
    assert_eq!(
        [changed(&diff["article"], "removed"), changed(&diff["other"], "added")]
            .map(|it| it.trim().to_owned()),
        ["4.2", "Bargains"]
    );
    assert!(
        changed(&diff["article"], "added").starts_with("6.9")
            && diff["removed_words"] == 1
            && diff["verdict"] == "edited"
    );
    let shown = place.run(&arguments(0)).exits(0).text();
    assert!(
        shown.contains("will cost [-4.2-]{+6.9")
            && shown.contains("[-Offers-]{+Bargains+}")
            && !shown.contains('\u{1b}'),
        "{shown}"
    );
    assert!(place.run(&arguments(1)).exits(0).text().contains("no words to compare"));
    place.run(&["diff", &a, &b]).exits(2).says("whole crawl");
}

#[test]
fn a_diff_shows_text_in_drawings_and_says_when_a_page_has_none() {
    let place = Place::new();
    let chart = |figure| html(page(&format!("{STORY}<svg><text>{figure}</text></svg>"), "x"));
    let shell = |script| html(format!("<div id=app></div><script src={script}></script>"));
    let cases = [
        ("furniture", vec![chart("12")], vec![chart("13")]),
        ("edited", vec![shell("a.js")], vec![shell("b.js")]),
    ];
    let [a, b] = put_cases(&place, &cases);
    let rows = place.rows(&["compare", &a, &b, "--list"]);
    let diff = place.json(&["diff", text(&rows[0]["before"]), text(&rows[0]["after"])]);
    assert_eq!(changed(&diff["other"], "added"), "13\n");
    assert!(rows[1]["verdict"] == "edited" && text(&rows[1]["reason"]).contains("no text"), "{}", rows[1]);
}

#[test]
fn reports_put_the_largest_edit_first_and_keep_page_text_as_text() {
    let place = Place::new();
    let hostile = "&lt;script&gt;alert(1)&lt;/script&gt; &lt;img src=x onerror=alert(2)&gt;";
    let pages = |date, stories: [&str; 3]| -> Vec<u8> {
        let urls = ["https://a.example/small", "https://a.example/<b>large", "=cmd|a:b"];
        urls.iter()
            .zip(stories)
            .flat_map(|(url, story)| answer(url, date, "", 200, HTML, page(story, "x").as_bytes()))
            .collect()
    };
    let a = place.put("a.warc", pages(DATE, [STORY; 3]));
    let b =
        place.put("b.warc", pages(LATER, [&STORY.replace("4.2", "5"), &format!("{STORY} {hostile}"), STORY]));

    let sum = place.json(&["compare", &a, &b, "-o", "report.HTML"]);
    assert_eq!(sum["largest_edits"][0]["url"], "https://a.example/<b>large");
    let report = String::from_utf8(place.read("report.HTML")).unwrap();
    assert!(report.find("large</bdi>").unwrap() < report.find("small</bdi>").unwrap());
    assert!(report.contains("<svg") && report.contains("<del>4.2") && report.contains("alert(1)"));
    assert!(["<script", "<img", "<b>", "href=\"http", "url("].iter().all(|markup| !report.contains(markup)));
    let limited = place.run(&["compare", &a, &b, "--format", "html", "--limit", "1"]).exits(0).text();
    assert!(
        limited.contains("large</bdi>")
            && !limited.contains("small</bdi>")
            && limited.contains("The first 1 are shown")
    );

    let table = place.run(&["compare", &a, &b, "--format", "csv"]).exits(0).stdout;
    let rows: Vec<_> = csv::Reader::from_reader(&table[..]).records().map(Result::unwrap).collect();
    assert!(rows.len() == 3 && rows.iter().any(|row| (&row[0], &row[1]) == ("'=cmd|a:b", "identical")));
    assert_eq!(place.run(&["compare", &a, &b, "--only", "Edited,gone"]).exits(0).text().lines().count(), 2);
    for format in ["csv", "html", "table"] {
        assert_eq!(place.rows(&["compare", &a, &b, "--format", format]).len(), 3);
    }
    assert_eq!(place.json(&["compare", &a, &b, "--format", "csv", "-o", "rows"])["urls"], 3);
    assert_eq!(place.read("rows"), table);
    place.json(&["compare", &a, &b, "-o", "rows.jsonl"]);
    assert_eq!(place.read("rows.jsonl"), place.run(&["compare", &a, &b, "--list", "--json"]).stdout);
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
