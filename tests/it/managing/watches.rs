//! Watches inside `serve`.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::*;
use crate::crawler::site::{Site, html, missing, redirect, reply};
use crate::support::archives::noise;

/// A webhook that takes a call if `is_up` says so.
pub struct Hook {
    pub site: Site,
    calls: Arc<Mutex<Vec<Value>>>,
}

impl Hook {
    pub fn new(is_up: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        let calls = Arc::<Mutex<Vec<Value>>>::default();
        let heard = calls.clone();
        let site = Site::start(
            "127.0.0.1",
            None,
            Arc::new(move |_, body, output| {
                let is_up = is_up();
                heard.lock().unwrap().extend(is_up.then(|| serde_json::from_slice(body).unwrap()));
                output.write_all(&reply(if is_up { 200 } else { 503 }, "", ""))
            }),
        );
        Self { site, calls }
    }

    pub fn calls(&self) -> Vec<Value> {
        self.calls.lock().unwrap().clone()
    }
}

pub fn watch(place: &Place, arguments: &[&str]) -> Value {
    place.json(&[&["watch", "add", "--allow-private", "--delay", "0"], arguments].concat())
}

pub fn wait_for_success(place: &Place) {
    wait_until("every page is stored", || {
        place.rows(&["watch", "ls"]).iter().all(|it| it["last_success"].is_string())
    });
}

#[test]
fn a_watch_outlives_restarts_renames_and_changes_of_the_list_with_its_undelivered_alerts() {
    let (is_edited, is_up, place) =
        (Arc::<AtomicBool>::default(), Arc::<AtomicBool>::default(), Place::new());
    let (edited, up) = (is_edited.clone(), is_up.clone());
    let site = Site::new(move |hit| match &hit.path[..] {
        "/short" => redirect(302, "/story", ""),
        "/story" if edited.load(Relaxed) => {
            html(page("The mayor denied &lt;!channel&gt; the plan.", "Offers"))
        }
        "/story" | "/other" => html(page("The mayor backed the plan.", "Offers")),
        _ => missing(),
    });
    let (hook, [short, other]) =
        (Hook::new(move || up.load(Relaxed)), ["short", "other"].map(|it| format!("{}/{it}", site.url)));
    let secret_hook = format!("{}/hooks/secret", hook.site.url);
    let added = watch(&place, &[&short, "--interval", "0.5", "--webhook", &secret_hook]);
    assert!(text(&added["warnings"][0]).contains("only while `warchain serve` runs"));
    let server = place.serve(&[]);
    wait_for_success(&place);
    place.run(&["collection", "delete", "watches", "--yes"]).exits(2).says("`warchain watch rm` stops them");
    place.json(&["collection", "rename", "watches", "council"]);

    is_edited.store(true, Relaxed);
    let listed = eventually("the edit is found", || {
        place.rows(&["watch", "ls"]).pop().filter(|it| it["last_change"].is_string())
    });
    assert_eq!(
        [&listed["collection"], &listed["interval"], &listed["alerts_to"]],
        [&json!("council"), &json!(0.5), &json!([hook.site.url])]
    );
    watch(&place, &[&other, "--interval", "0.5", "--collection", "council", "--webhook", &secret_hook]);
    place.json(&["watch", "rm", &short]);
    place.run(&["watch", "rm", &short]).exits(1).says("is not watched");
    assert_eq!(server.stop(), 0);
    assert_eq!(place.rows(&["watch", "alerts"])[0]["alerts"], 1);

    is_up.store(true, Relaxed);
    let server = place.serve(&[]);
    wait_until("the alert is delivered", || place.rows(&["watch", "alerts"]).is_empty());
    let [call] = &hook.calls()[..] else { panic!("{:?}", hook.calls()) };
    let link = format!(
        "{}/diff?before={}&after={}",
        text(&server.ready["http"]),
        text(&call["before"]),
        text(&call["after"])
    );
    assert_eq!((&call["removed"], &call["added"]), (&json!(["backed"]), &json!(["denied <!channel>"])));
    let message = text(&call["text"]);
    assert!(
        message.contains("mayor [backed] the")
            && message.contains("[denied ‹!channel›]")
            && message.ends_with(&link),
        "{message}"
    );
    wait_for_success(&place);
    assert_eq!(column(&place.rows(&["collection", "ls"]), "name"), ["council"]);
    assert!(!place.run(&["activity"]).text().contains("secret") && !place.log().contains("secret"));
}

#[test]
fn a_page_that_fails_or_is_forbidden_for_too_long_raises_one_alert_and_shows_in_health_and_metrics() {
    let (is_down, place, hook) = (Arc::new(AtomicBool::new(true)), Place::new(), Hook::new(|| true));
    let down = is_down.clone();
    let site = Site::new(move |hit| match &hit.path[..] {
        "/robots.txt" => reply(200, "", "User-agent: *\nDisallow: /private\n"),
        "/broken" if down.load(Relaxed) => reply(403, "", "No."),
        _ => html(page("All is well.", "Offers")),
    });
    let ([broken, private, fine], server) =
        (["broken", "private", "fine"].map(|it| format!("{}/{it}", site.url)), place.serve(&[]));
    watch(
        &place,
        &[&broken, &private, &fine, "--interval", "0.5", "--alert-after", "1", "--webhook", &hook.site.url],
    );
    let reported = || {
        let pages =
            hook.calls().into_iter().flat_map(|call| call["pages"].as_array().cloned().unwrap_or_default());
        Vec::from_iter(pages.map(|it| format!("{} {}", text(&it["url"]), text(&it["cause"]))))
    };
    wait_until("both are reported, and listed", || {
        reported().len() >= 2 && column(&place.rows(&["watch", "ls"]), "overdue") == [true, false, true]
    });
    let health = server.client().get("/health?strict").is(503).has("2 watched pages cannot be fetched");
    assert!(!health.text().contains("private"));
    server.client().get("/metrics").has("warchain_watched_pages_failing 2").has("warchain_watched_pages 3");

    is_down.store(false, Relaxed);
    place.json(&["watch", "rm", &private]);
    wait_until("all is well again", || server.client().get("/health?strict").status == 200);
    let expected =
        [format!("{broken} it answers with status 403"), format!("{private} robots.txt forbids it")];
    assert_eq!((reported().len(), BTreeSet::from_iter(reported())), (2, expected.into()));
}

#[test]
#[ignore = "takes minutes"]
fn every_edit_of_a_thousand_pages_is_delivered_and_no_other_despite_kills_and_a_failing_webhook() {
    const PAGES: usize = 1000;
    const ROUNDS: usize = 3;
    // In each round, about one page in sixteen is edited.
    let edits = Arc::new(Vec::from_iter(noise(17, PAGES * ROUNDS).into_iter().map(|byte| byte < 16)));
    let version_in = |edits: &[bool], page: usize, round: usize| {
        edits[page * ROUNDS..][..round].iter().filter(|it| **it).count()
    };
    let (round, place, tries) = (Arc::<AtomicUsize>::default(), Place::new(), AtomicUsize::new(0));
    let (planted, now) = (edits.clone(), round.clone());
    let site = Site::new(move |hit| match hit.path[1..].parse() {
        Ok(page_number) => {
            let version = version_in(&planted, page_number, now.load(Relaxed));
            html(page(&format!("Report {page_number} counts version{version} objections."), "Offers"))
        }
        Err(_) => missing(),
    });
    let outages = noise(18, 4096);
    let hook = Hook::new(move || outages[tries.fetch_add(1, Relaxed) % outages.len()] > 64);
    let urls = Vec::from_iter((0..PAGES).map(|page| format!("{}/{page}", site.url)));
    watch(
        &place,
        &Vec::from_iter(
            ["--interval", "5", "--alert-after", "3600", "--webhook", &hook.site.url]
                .into_iter()
                .chain(urls.iter().map(String::as_str)),
        ),
    );
    let mut server = place.serve(&[]);
    wait_for_success(&place);

    let (mut expected, mut moments) = (BTreeSet::new(), noise(19, 64).into_iter());
    let delivered = || {
        BTreeSet::from_iter(
            hook.calls().iter().map(|it| format!("{} {} {}", text(&it["url"]), it["removed"], it["added"])),
        )
    };
    for number in 1..=ROUNDS {
        round.store(number, Relaxed);
        for page in (0..PAGES).filter(|page| edits[page * ROUNDS + number - 1]) {
            let new = version_in(&edits, page, number);
            expected.insert(format!("{} [\"version{}\"] [\"version{new}\"]", urls[page], new - 1));
        }
        for moment in moments.by_ref().take(4) {
            std::thread::sleep(Duration::from_millis(20 * u64::from(moment)));
            drop(server);
            server = place.serve(&[]);
        }
        wait_until("every edit is delivered", || delivered().is_superset(&expected));
    }
    wait_until("no alert waits", || place.rows(&["watch", "alerts"]).is_empty());
    assert_eq!(server.stop(), 0);
    let ids = BTreeSet::from_iter(hook.calls().iter().map(|it| text(&it["id"]).to_owned()));
    println!("{} edits in {} calls", expected.len(), hook.calls().len());
    assert!(expected.len() > 100);
    assert_eq!((delivered(), ids.len()), (expected.clone(), expected.len()));
    let changed = place.rows(&["watch", "ls"]).iter().filter(|it| it["last_change"].is_string()).count();
    assert_eq!(changed, (0..PAGES).filter(|page| version_in(&edits, *page, ROUNDS) > 0).count());
    assert_eq!(place.json(&["check"])["clean"], true);
}
