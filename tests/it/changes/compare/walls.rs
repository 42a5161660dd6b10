//! Walls, and the edits that resemble them.

use super::*;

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
