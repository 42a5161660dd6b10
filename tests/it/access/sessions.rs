//! What a browser's session opens, and what it does not. `tests/browser/verifying.py` shows it in browsers.

use serde_json::{Value, json};

use super::*;
use crate::support::client::Client;
use crate::support::server::Serving;

const ANNEX: &str = "https://annex.example/";

/// Two closed collections, and a reader's token for `vault`.
fn closed_archive(place: &Place) -> String {
    let token =
        text(&place.json(&["access", "close", "vault", "--token", "clerk"])["tokens"][0]["token"]).into();
    place.json(&["access", "close", "collection:annex"]);
    put_sensitive(place);
    place.json(&["put", place.write("annex.warc", response(ANNEX, HTML, "Annex")), "--collection", "annex"]);
    token
}

fn owners_token(place: &Place) -> String {
    String::from_utf8(place.read("repo/http-token")).unwrap().trim().into()
}

/// The session's cookie, and the account.
fn sign_in(serving: &Serving, token: &str) -> (String, Value) {
    let answer =
        serving.client().with("Authorization", &format!("Bearer {token}")).post("/_session", "").is(200);
    let (cookie, attributes) = answer.header("set-cookie").split_once(';').unwrap();
    assert!(attributes.contains("HttpOnly") && !cookie.contains(token));
    (cookie.into(), answer.json())
}

/// A client for the origin of `url`, and the rest of `url`.
fn at<'a>(url: &'a str, cookie: &str) -> (Client, &'a str) {
    let (origin, target) = url.split_at(url.match_indices('/').nth(2).unwrap().0);
    (Client::of(origin).with("Cookie", cookie), target)
}

#[test]
fn a_readers_session_lasts_until_it_is_ended_or_the_token_is_revoked() {
    let place = Place::new();
    let (token, serving) = (closed_archive(&place), place.serve(&[]));
    serving.client().with("Authorization", "Bearer wrong").post("/_session", "").is(401);
    let (cookie, account) = sign_in(&serving, &token);
    assert_eq!(
        [&account["label"], &account["collections"], &account["upload_key"]],
        [&json!("clerk"), &json!(["vault"]), &Value::Null]
    );
    let browser = serving.client().with("Cookie", &format!("other=1; {cookie}"));
    browser.get("/api/v1/ls/vault").is(200).has(URL);
    browser.get("/api/v1/ls/annex").is(400);
    let block = browser.get(&format!("/ipfs/{}?format=raw", capture_of(&place, "vault", URL))).is(200);
    assert!(block.header("cache-control").starts_with("private"));

    browser.get("/_logout").is(303);
    browser.get("/api/v1/ls/vault").is(400);
    let browser = serving.client().with("Cookie", &sign_in(&serving, &token).0);
    assert_eq!(browser.get("/_session").json()["label"], "clerk");
    place.json(&["access", "close", "vault", "--revoke", "clerk"]);
    assert_eq!(browser.get("/_session").json(), Value::Null);
}

#[test]
fn the_owners_cookie_only_reads_and_its_key_only_uploads() {
    let place = Place::new();
    let (token, serving) = (closed_archive(&place), place.serve(&[]));
    let (cookie, account) = sign_in(&serving, &owners_token(&place));
    let with_key = serving.client().with("Warchain-Upload-Key", text(&account["upload_key"]));
    let (browser, uploader) = (serving.client().with("Cookie", &cookie), with_key.with("Cookie", &cookie));
    browser.get("/api/v1/ls/annex").is(200).has(ANNEX);
    assert_eq!(browser.get("/_session").json()["upload_key"], Value::Null);
    browser.post("/_session", "").is(401);

    let reader = with_key.with("Cookie", &sign_in(&serving, &token).0);
    for client in [&browser, &with_key, &reader, &browser.with("Warchain-Upload-Key", "guess")] {
        client.post("/api/v1/put", crawl("new.example", 1)).is(401);
    }
    uploader.post("/api/v1/put", crawl("new.example", 1)).is(200);
    uploader.get("/api/v1/get/annex?fetch").is(401);
    uploader.call("DELETE", "/api/v1/pins/annex").is(401);
}

#[test]
fn the_owner_replays_each_closed_collection_under_a_key_of_its_own() {
    let place = Place::new();
    closed_archive(&place);
    let serving = place.serve(&[]);
    let cookie = sign_in(&serving, &owners_token(&place)).0;
    let entered = serving.client().with("Cookie", &cookie).get(&format!("/_closed/web/2024/{URL}")).is(303);
    let (closed, keyed) = at(entered.header("location"), &cookie);
    closed.follow(keyed).is(200).has(SECRET);

    let script = closed.with("Sec-Fetch-Site", "same-origin").with("Sec-Fetch-Dest", "empty");
    let base = keyed.split("/2024/").next().unwrap();
    script.get(&keyed.replace(URL, ANNEX)).is(404);
    assert_eq!(script.get(&format!("{base}/cdx?url=annex.example/*")).is(200).text(), "");
    script.get(&format!("/_warchain/status{base}/{}", capture_of(&place, "annex", ANNEX))).is(404);
    // On the origin of open pages, any script could have sent the cookie.
    serving.reader().with("Cookie", &cookie).get(&format!("/web/2024id_/{URL}")).is(404);
}

#[test]
fn a_ticket_takes_the_session_to_another_host_once() {
    let place = Place::new();
    place.configure("http_url = 'https://archive.example'\nreplay_url = 'https://replay.example'");
    let (token, serving) = (closed_archive(&place), place.serve(&[]));
    let browser = serving.client().with("Cookie", &sign_in(&serving, &token).0);
    for (next, destination) in [("/search", "/search"), ("https://elsewhere.example/", "/sign-in")] {
        let stop = browser.get(&format!("/_login?next={next}")).is(303);
        let ticket = stop.header("location").strip_prefix("https://replay.example").unwrap();
        let taken = serving.reader().get(ticket).is(303);
        assert_eq!(taken.header("location"), format!("https://archive.example{destination}"));
        assert!(taken.header("set-cookie").starts_with("__Host-"));
        assert_eq!(serving.reader().get(ticket).header("set-cookie"), "");
    }
    serving.client().with("Authorization", "Session made-up").get("/_login").is(401);
}

#[test]
fn over_tls_only_a_cookie_that_the_host_itself_has_set_counts() {
    let place = Place::new();
    place.configure("http_url = 'https://archive.example'\nreplay_url = 'https://replay.example'");
    let (token, serving) = (closed_archive(&place), place.serve(&[]));
    let cookie = sign_in(&serving, &token).0;
    let id = cookie.strip_prefix("__Host-warchain=").unwrap();
    let label =
        |cookie: &str| serving.client().with("Cookie", cookie).get("/_session").json()["label"].clone();
    assert_eq!(label(&cookie), "clerk");
    let port = serving.client().authority.rsplit(':').next().unwrap().to_owned();
    assert_eq!(label(&format!("warchain-{port}={id}")), Value::Null);
    let claimed = serving.client().with("Authorization", &format!("Session {id}"));
    assert_eq!(claimed.get("/_session").json(), Value::Null);
}

#[test]
fn a_page_of_another_origin_gets_nothing_by_the_cookie() {
    let place = Place::new();
    closed_archive(&place);
    let serving = place.serve(&[]);
    let browser = serving.client().with("Cookie", &sign_in(&serving, &owners_token(&place)).0);
    let block = format!("/ipfs/{}?format=raw", capture_of(&place, "vault", URL));
    browser.get(&block).is(200);
    for site in ["same-site", "cross-site"] {
        let script = browser.with("Sec-Fetch-Site", site).with("Sec-Fetch-Dest", "empty");
        script.get(&block).is(404);
        for target in ["/api/v1/ls/vault", "/_session", "/_login", "/changes.atom", "/metrics"] {
            script.get(target).is(403);
        }
    }
    // Over plain HTTP, only this tells of the page.
    browser.with("Origin", "http://elsewhere.example").get(&block).is(404);
}
