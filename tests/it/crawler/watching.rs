//! From an edit on a watched site to the feed and the webhook.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::*;
use crate::support::archives::{HTML, page, response};
use crate::support::command::sha256;

/// Its stories change when the stage becomes 1, and its adverts with each request.
fn newspaper(stage: Arc<AtomicUsize>) -> Site {
    let adverts = AtomicUsize::new(0);
    Site::new(move |hit| {
        let (is_later, advert) =
            (stage.load(Relaxed) > 0, format!("Offer {}", adverts.fetch_add(1, Relaxed)));
        match (&hit.path[..], is_later) {
            ("/", _) => {
                let stories = ["edited?a=1&amp;b='2'", "removed", "same", "failing"]
                    .into_iter()
                    .chain(is_later.then_some("new"));
                html(links(stories) + &links((0..10).map(|it| format!("http://127.0.0.3/{it}"))))
            }
            (path, false) if path.starts_with("/edited") => {
                html(page("The minister knew of the plan.", &advert))
            }
            (path, true) if path.starts_with("/edited") => {
                html(page("The minister never knew of the plan.", &advert))
            }
            ("/failing", true) => reply(500, "", "Sorry."),
            ("/removed", false) | ("/same" | "/failing" | "/new", _) => {
                html(page(&format!("This is {}.", hit.path), &advert))
            }
            _ => missing(),
        }
    })
}

#[test]
fn an_edit_and_a_removal_reach_the_feed_and_the_webhook_with_both_proofs() {
    let (stage, calls, place, reader) =
        (Arc::<AtomicUsize>::default(), Arc::<Mutex<Vec<Value>>>::default(), Place::new(), Place::new());
    let (site, heard, tries) = (newspaper(stage.clone()), calls.clone(), AtomicUsize::new(0));
    let hook = Site::start(
        "127.0.0.1",
        None,
        Arc::new(move |_, body, output| {
            let is_up = tries.fetch_add(1, Relaxed) > 0;
            heard.lock().unwrap().extend(is_up.then(|| serde_json::from_slice(body).unwrap()));
            output.write_all(&reply(if is_up { 200 } else { 503 }, "", ""))
        }),
    );
    let server = place.serve(&[]);
    let arguments =
        [&QUICK[..], &[&site.url, "--watch", "--interval", "0.5", "--webhook", &hook.url]].concat();
    let first = start(&place, &arguments);
    wait_until("each page was fetched again", || {
        ["/same", "/removed", "/failing"].iter().all(|path| site.hits_of(path).len() > 1)
    });
    assert!(!server.client().get("/changes.atom").is(200).text().contains("<entry>"));
    drop(first);
    stage.store(1, Relaxed);
    let process = start(&place, &arguments);
    wait_until("both are posted, and the seed", || {
        calls.lock().unwrap().len() == 3 && !site.hits_of("/new").is_empty()
    });
    let asked = site.hits_of("/failing").len();
    wait_until("the outage is captured", || site.hits_of("/failing").len() >= asked + 3);
    process.signal("INT");
    let (crawled, calls) = (end(&place, process).exits(0).json(), calls.lock().unwrap().clone());

    let (listed, feed) =
        (server.client().get("/api/v1/changes").json(), server.client().get("/changes.atom").is(200).text());
    assert_eq!((&listed, feed.matches("<entry>").count()), (&place.json(&["changes"]), 3), "{feed}");
    let (edited, removed) = (capture(&calls, "b=%272%27"), capture(&calls, "/removed"));
    assert_eq!(
        (&edited["verdict"], &edited["added_words"], &removed["verdict"]),
        (&"edited".into(), &1.into(), &"gone".into())
    );
    assert!(feed.contains("<title>Edited: ") && !feed.contains("&b="), "{feed}");
    for (change, side) in [edited, removed].into_iter().flat_map(|it| [(it, "before"), (it, "after")]) {
        let address = format!("/api/v1/proof/{}", text(&change[side]));
        assert!(feed.contains(&format!("{address}\"/>")));
        let posted = data_encoding::BASE64.decode(text(&change[format!("{side}_proof")]).as_bytes()).unwrap();
        for proof in [posted, server.client().get(&address).is(200).body] {
            let verified = reader.json(&[
                "verify",
                "--proof",
                reader.write("proof", proof),
                "--chain",
                text(&crawled["chain"]),
            ]);
            assert_eq!((&verified["cid"], &verified["url"]), (&change[side], &change["url"]));
        }
    }

    let first_page = place.json(&["changes", "--limit", "1"]);
    assert_eq!(
        place.json(&["changes", "--before", text(&first_page["next"])])["changes"][0],
        listed["changes"][1]
    );
    place.json(&["access", "block", text(&removed["url"])]);
    assert!(!server.client().get("/changes.atom").has("Edited: ").text().contains("/removed"));
}

#[test]
fn a_page_that_changes_is_fetched_more_often_than_one_whose_adverts_do() {
    let (requests, place) = (AtomicUsize::new(0), Place::new());
    let site = Site::new(move |hit| match (&hit.path[..], requests.fetch_add(1, Relaxed)) {
        ("/", _) => html(links(["live", "still"])),
        ("/live", count) => html(page(&format!("The count stands at {count}."), "Offers")),
        ("/still", count) => html(page("The count is over.", &format!("Offer {count}"))),
        _ => missing(),
    });
    let _process = start(&place, &[&QUICK[..], &[&site.url, "--watch", "--interval", "1"]].concat());
    wait_until("the one is well ahead", || site.hits_of("/live").len() >= site.hits_of("/still").len() + 6);
    let changes = place.json(&["changes"]);
    assert!(
        changes["changes"].as_array().unwrap().iter().all(|it| text(&it["url"]).ends_with("/live"))
            && changes["changes"][0].is_object()
    );
}

/// A site whose pages say what `pages` gives for the stage, which starts at 0.
fn staged(pages: fn(&str, usize) -> Vec<u8>) -> (Site, Arc<AtomicUsize>) {
    let stage = Arc::<AtomicUsize>::default();
    let now = stage.clone();
    (Site::new(move |hit| pages(&hit.path, now.load(Relaxed))), stage)
}

fn verdicts(place: &Place) -> Vec<String> {
    place.json(&["changes"])["changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| text(&it["verdict"]).into())
        .collect()
}

#[test]
fn an_edit_of_any_page_that_the_user_named_reaches_every_channel() {
    let (site, stage) = staged(|path, stage| {
        let reports = 0..[15, 12][stage];
        match path {
            "/list" | "/current" => html(String::from_iter(
                reports.map(|it| format!("<li><a href=/report/{it}>Report {it} of {path}</a>")),
            )),
            "/latest" => redirect(302, "/current", ""),
            "/feed" => {
                let items =
                    String::from_iter(reports.map(|it| format!("<item><link>/report/{it}</link></item>")));
                reply(200, "Content-Type: application/rss+xml\r\n", format!("<rss>{items}</rss>"))
            }
            _ => missing(),
        }
    });
    let (place, calls) = (Place::new(), Arc::<Mutex<Vec<Value>>>::default());
    let heard = calls.clone();
    let hook = Site::start(
        "127.0.0.1",
        None,
        Arc::new(move |_, body, output| {
            heard.lock().unwrap().push(serde_json::from_slice(body).unwrap());
            output.write_all(&reply(200, "", ""))
        }),
    );
    let (server, seeds) =
        (place.serve(&[]), ["list", "latest", "feed"].map(|it| format!("{}/{it}", site.url)));
    let watching = ["--scope", "page", "--watch", "--interval", "0.5", "--webhook", &hook.url];
    let process = start(&place, &[&QUICK[..], &watching, &seeds.each_ref().map(String::as_str)].concat());
    let edited = ["/list", "/current", "/feed"];
    wait_until("each was fetched again", || edited.iter().all(|path| site.hits_of(path).len() > 1));
    stage.store(1, Relaxed);
    wait_until("each is posted", || calls.lock().unwrap().len() == 3);
    process.signal("INT");
    let (ended, feed) = (end(&place, process).exits(0), server.client().get("/changes.atom").text());
    assert_eq!(verdicts(&place), ["edited"; 3]);
    for path in edited {
        assert_eq!(capture(&calls.lock().unwrap(), path)["verdict"], "edited");
        assert!(
            ended.stderr.contains(&format!("edited: {}{path}", site.url)) && feed.contains(path),
            "{path}"
        );
    }
}

#[test]
fn an_edit_across_a_change_of_scheme_is_reported_and_the_change_itself_is_not() {
    let site = Site::new(|hit| match &hit.path[..] {
        "/edited" => html(page("It costs nine million.", "Offers")),
        "/same" => html(page("It is free.", "Offers") + "<!-- served today -->"),
        _ => missing(),
    });
    let (place, secure) = (Place::new(), site.url.replace("http:", "https:"));
    let earlier = [("edited", "It costs four million."), ("same", "It is free.")]
        .map(|(path, story)| response(&format!("{secure}/{path}"), HTML, page(story, "Offers")));
    place.put("earlier.warc", earlier.concat());
    let visits = AtomicUsize::new(0);
    let forwarding = Site::new(move |hit| match &hit.path[..] {
        "/" if visits.fetch_add(1, Relaxed) == 0 => html(page("It is late.", "Offers")),
        "/" => redirect(301, &format!("https://{}/", hit.header("Host")), ""),
        _ => missing(),
    });
    let seeds = [format!("{}/edited", site.url), format!("{}/same", site.url), forwarding.url.clone()];
    // These sites have no TLS, and a failed connection would pause their host.
    let watching = ["--scope", "page", "--exclude", "^https:", "--watch", "--interval", "0.3"];
    let _process = start(&place, &[&QUICK[..], &watching, &seeds.each_ref().map(String::as_str)].concat());
    // A page is fetched again only once its last capture is stored and compared.
    wait_until("each was compared", || {
        ["/edited", "/same"].iter().all(|path| site.hits_of(path).len() > 2)
            && forwarding.hits_of("/").len() > 3
    });
    let changes = &place.json(&["changes"])["changes"];
    assert_eq!(verdicts(&place), ["edited"], "{changes}");
    assert_eq!(
        [text(&changes[0]["before_url"]), text(&changes[0]["url"])],
        [&format!("{secure}/edited"), &seeds[0]]
    );
}

#[test]
fn an_edit_is_reported_though_the_page_was_gone_meanwhile_or_withheld() {
    let (site, stage) = staged(|path, stage| match (path, stage) {
        ("/", 0 | 2 | 3) => html(page(&format!("The count stands at {stage}."), "Offers")),
        _ => missing(),
    });
    let place = Place::new();
    let _process = start(&place, &[&QUICK[..], &[&site.url, "--watch", "--interval", "0.3"]].concat());
    let go_to = |next| {
        let asked = site.hits_of("/").len();
        stage.store(next, Relaxed);
        // A page is fetched again only once its last capture is stored and compared.
        wait_until("it was captured", || site.hits_of("/").len() > asked + 2);
    };
    (0..3).for_each(go_to);
    assert_eq!(verdicts(&place), ["edited", "gone"]);
    let rule = place.json(&["access", "block", &site.url]);
    go_to(3);
    assert!(verdicts(&place).is_empty());
    place.json(&["access", "rm", text(&rule["rule"]["id"])]);
    assert_eq!(verdicts(&place), ["edited", "edited", "gone"]);
}

#[test]
fn an_edit_is_reported_of_a_seed_that_gets_a_new_session_in_its_url_each_time() {
    let (sessions, place) = (AtomicUsize::new(0), Place::new());
    let site = Site::new(move |hit| match hit.path.split_once("/story;jsessionid=") {
        None if hit.path == "/story" => {
            redirect(302, &format!("/story;jsessionid={}", sessions.fetch_add(1, Relaxed)), "")
        }
        Some((_, "0" | "1")) => html(page("The minister knew of the plan.", "Offers")),
        Some(_) => html(page("The minister never knew of the plan.", "Offers")),
        None => missing(),
    });
    let seed = format!("{}/story", site.url);
    let _process = start(&place, &[&QUICK[..], &[&seed, "--watch", "--interval", "0.3"]].concat());
    wait_until("it was captured five times", || site.hits_of("/story").len() > 5);
    assert_eq!(verdicts(&place), ["edited"]);
}

/// A page with an article and a list, which changes at stage 1 in the way that its path names.
fn reports(path: &str, stage: usize, token: &str) -> Vec<u8> {
    let list = |count: usize, item: &dyn Fn(usize) -> String| String::from_iter((0..count).map(item));
    let fewer = [15, 12][stage];
    let rest = match path.split(';').next().unwrap() {
        "/list" => list(fewer, &|it| format!("<li><a href=/r/{it}>Report {it}</a>")),
        "/moving" if !path.contains(';') => return redirect(302, &format!("/moving;jsessionid={token}"), ""),
        "/moving" | "/targets" => list(15, &|it| format!("<li><a href=/r/{it}-{stage}>Report {it}</a>")),
        "/story-id" => format!("<a href=/story?sid=202001010{stage}>Latest</a>"),
        "/documents" => list(3, &|it| links([format!("/d?sid={}", sha256(&[(it + stage) as u8]))])),
        "/icons" => list(fewer, &|it| format!("<a href=/r/{it}><img src=/icon></a>")),
        "/options" => format!("<select>{}</select>", list(fewer, &|it| format!("<option>Report {it}"))),
        "/hidden" => format!("<ul><li {}><a href=/r>Report</a></li></ul>", ["", "hidden"][stage]),
        "/seized" if stage == 1 => {
            let notice =
                "<p>Diese Seite wurde von der Behörde beschlagnahmt und steht nicht mehr zur Verfügung.</p>";
            return html(format!("<html lang=de><h1>Hinweis</h1>{}", notice.repeat(3)));
        }
        "/late" if stage == 0 => return missing(),
        "/seized" | "/late" => String::new(),
        "/tokens" => format!(
            "<!-- {token} --><script nonce={token}>t='{token}'</script><input type=hidden value={token}>\
             <div hidden>{token}</div><img src=/pixel?r={token}><link rel=stylesheet href=/s?{token}>{}",
            links(["a?sid=", "b;jsessionid=", "c?x=1&amp;_wpnonce=", "d#"].map(|it| format!("/{it}{token}")))
        ),
        "/session" => list(15, &|it| links([format!("/r/{it}?s={token}")])),
        _ => return missing(),
    };
    html(page("Our reports are below.", "Offers").replace("</article>", &format!("</article>{rest}")))
}

#[test]
fn a_seed_is_edited_when_its_text_or_its_links_change_and_not_when_its_tokens_do() {
    let (stage, requests, place) = (Arc::<AtomicUsize>::default(), AtomicUsize::new(0), Place::new());
    let now = stage.clone();
    let site = Site::new(move |hit| {
        reports(&hit.path, now.load(Relaxed), &sha256(&requests.fetch_add(1, Relaxed).to_be_bytes()))
    });
    let changed = "/documents /hidden /icons /late /list /moving /options /seized /story-id /targets";
    let paths = Vec::from_iter(changed.split(' ').chain(["/tokens", "/session"]));
    let seeds = Vec::from_iter(paths.iter().map(|it| format!("{}{it}", site.url)));
    let mut arguments = [&QUICK[..], &["--scope", "page", "--watch", "--interval", "0.5"]].concat();
    arguments.extend(seeds.iter().map(String::as_str));
    let process = start(&place, &[&arguments[..], &["--exclude", "/pixel|/s[?]"]].concat());
    let counts = || paths.iter().map(|it| site.hits_of(it).len());
    wait_until("each was fetched again", || counts().all(|it| it > 1));
    stage.store(1, Relaxed);
    let earlier = Vec::from_iter(counts());
    wait_until("each was fetched since", || counts().zip(&earlier).all(|(now, then)| now > then + 1));
    process.signal("INT");
    end(&place, process);

    let changes = place.json(&["changes"])["changes"].as_array().unwrap().clone();
    let mut listed = Vec::from_iter(
        changes.iter().map(|it| text(&it["url"])[site.url.len()..].split(';').next().unwrap()),
    );
    listed.sort_unstable();
    assert_eq!(listed.join(" "), changed);
    assert_eq!(["/late", "/seized"].map(|it| text(&capture(&changes, it)["verdict"])), ["new", "edited"]);
}
