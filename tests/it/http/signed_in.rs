//! What a browser's login opens on the replay origins. `tests/browser/closed.py` shows it in Chromium.

use data_encoding::BASE64;

use crate::support::archives::*;
use crate::support::client::Client;
use crate::support::command::{Place, text};
use crate::support::server::Serving;

const SECRET: &str = "The minutes of the board";
const CLOSED: &str = "https://vault.example/minutes";
const OPEN: &str = "https://open.example/";

/// A server, the Authorization header of a reader of `vault`, and the CID of its capture.
fn with_vault(place: &Place) -> (Serving, String, String) {
    let closed = place.json(&["access", "close", "vault", "--token", "clerk"]);
    for (collection, url, body) in [("vault", CLOSED, SECRET), ("open", OPEN, "Hello")] {
        place.json(&["put", place.write("a.warc", response(url, HTML, body)), "--collection", collection]);
    }
    let pair = format!("anyone:{}", text(&closed["tokens"][0]["token"]));
    let capture = text(&place.rows(&["ls", "vault"])[0]["cid"]).to_owned();
    (place.serve(&[]), format!("Basic {}", BASE64.encode(pair.as_bytes())), capture)
}

fn as_browser(client: &Client, destination: &str) -> Client {
    client.with("Sec-Fetch-Site", "same-origin").with("Sec-Fetch-Dest", destination)
}

/// A client for the origin of `url` that sends `login`, and the rest of `url`.
fn at<'a>(login: &str, url: &'a str) -> (Client, &'a str) {
    let (origin, target) = url.split_at(url.match_indices('/').nth(2).unwrap().0);
    (Client::of(origin).with("Authorization", login), target)
}

#[test]
fn a_key_opens_nothing_on_the_origin_of_open_pages() {
    let place = Place::new();
    let (serving, login, _) = with_vault(&place);
    let [reader, interface] = [serving.reader(), serving.client()].map(|it| it.with("Authorization", &login));
    let entered = interface.get(&format!("/_closed/web/20240301100000/{CLOSED}")).is(303);
    assert_eq!(entered.header("cross-origin-opener-policy"), "same-origin");
    let (closed, keyed) = at(&login, entered.header("location"));
    assert!(![&reader.authority, &interface.authority].contains(&&closed.authority));
    let page = closed.get(keyed).is(200).has(SECRET);
    let own = format!("default-src http://{}/{}/ ", closed.authority, keyed.split('/').nth(1).unwrap());
    assert!(page.header("content-security-policy").starts_with(&own));
    at("", entered.header("location")).0.get(keyed).is(401);

    let mut senders = Vec::from(["document", "iframe", "empty", "script"].map(|it| as_browser(&reader, it)));
    senders.push(reader.with("User-Agent", "Mozilla/5.0"));
    for sender in senders {
        assert_eq!(sender.get(keyed).is(307).header("location"), entered.header("location"));
    }
    for name in ["_warchain", "web~fr", "?/"] {
        assert!(interface.get(&format!("/_closed/{name}/2024/{OPEN}")).header("location").is_empty());
    }
}

#[test]
fn behind_a_proxy_closed_pages_need_an_origin_of_their_own() {
    let place = Place::new();
    place.configure("http_url = 'https://archive.example'\nreplay_url = 'https://replay.example'");
    let (serving, login, _) = with_vault(&place);
    let entry = format!("/_closed/web/2024/{CLOSED}");
    serving.client().with("Authorization", &login).get(&entry).is(403).has("--closed-url");
    drop(serving);

    let serving = place.serve(&["--closed-replay", "127.0.0.1:0", "--closed-url", "https://closed.example"]);
    let entered = serving.client().with("Authorization", &login).get(&entry).is(303);
    assert!(entered.header("location").starts_with("https://closed.example/web~s"));
    let signed_in = serving.reader().with("Authorization", &login).get("/_login").is(303);
    assert_eq!(signed_in.header("location"), "https://closed.example/_login");
}

#[test]
fn signing_out_refuses_the_login_on_each_origin_in_turn() {
    let place = Place::new();
    let (serving, login, _) = with_vault(&place);
    let empty = format!("Basic {}", BASE64.encode(b"signed-out:"));
    let mut next = serving.reader().get("/_logout").is(303).header("location").to_owned();
    let mut stops = std::collections::HashSet::new();
    while next.contains("signed-out@") {
        let url = next.replace("signed-out@", "");
        let (signed_in, path) = at(&login, &url);
        signed_in.get(path).is(401);
        next = at(&empty, &url).0.get(path).is(303).header("location").to_owned();
        assert!(stops.insert(url));
    }
    assert_eq!(stops.len(), 3);
    let (interface, path) = at(&empty, &next);
    interface.get(path).is(200).has("You are signed out");
    interface.get("/_login").is(401);
}

#[test]
fn a_login_that_any_page_could_have_sent_opens_nothing() {
    let place = Place::new();
    let (serving, login, capture) = with_vault(&place);
    let reader = serving.reader().with("Authorization", &login);
    let mut senders =
        Vec::from(["empty", "iframe", "script", "image", "worker"].map(|it| as_browser(&reader, it)));
    // Beyond loopback and without TLS, a browser does not mark its requests.
    senders.extend([reader.with("Host", "192.0.2.1"), reader.with("User-Agent", "Mozilla/5.0")]);
    for target in [
        format!("/web/2024id_/{CLOSED}"),
        format!("/vault/{CLOSED}"),
        format!("/web/timemap/link/{CLOSED}"),
        "/web/cdx?url=vault.example/*".into(),
        format!("/_warchain/proof/{capture}"),
        format!("/_warchain/capture/{capture}"),
        format!("/_warchain/read/{capture}"),
        format!("/_warchain/read/{capture}?link={OPEN}"),
        format!("/_warchain/status/web/{capture}"),
    ] {
        let stranger = serving.reader().get(&target);
        for answer in senders.iter().map(|sender| sender.get(&target)) {
            assert_eq!((answer.status, answer.text()), (stranger.status, stranger.text()), "{target}");
        }
    }
}

#[test]
fn a_tab_gets_the_key_from_the_interface_and_no_other_collection_is_shown_under_it() {
    let place = Place::new();
    let (serving, login, capture) = with_vault(&place);
    let [reader, interface] = [serving.reader(), serving.client()].map(|it| it.with("Authorization", &login));
    let tab = as_browser(&reader, "document");
    let away = tab.get(&format!("/web/20240301100000/{CLOSED}")).is(302);
    let entry = interface.local(away.header("location"));
    serving.client().get(entry).is(401);
    let back = interface.get(entry).is(303);
    let (closed, keyed) = at(&login, back.header("location"));
    let page = closed.get(keyed).is(200).has(SECRET);
    assert_eq!(page.header("referrer-policy"), "origin");

    let open = keyed.replace(CLOSED, OPEN);
    for destination in ["script", "empty", "worker", "object"] {
        as_browser(&closed, destination).get(&open.replace("100000/", "100000oe_/")).is(404);
    }
    as_browser(&closed, "iframe").get(&open).is(403).has("cannot be shown inside a closed one");
    let usual = format!("http://{}/web/20240301100000/{OPEN}", reader.authority);
    for sender in [as_browser(&closed, "document"), closed.clone()] {
        assert_eq!(sender.get(&open).is(302).header("location"), usual);
    }
    let under_other_key = format!("/web~s{}/20240301100000/{CLOSED}", "0".repeat(32));
    let with_key = away.header("location").replacen("/web/", &format!("/web~s{}/", "0".repeat(32)), 1);
    assert_eq!(closed.get(&under_other_key).is(303).header("location"), with_key);

    let described = interface.get(&format!("/api/v1/captures/{capture}")).is(200).json();
    let framed = as_browser(&reader, "iframe").get(reader.local(text(&described["replay"]))).is(307);
    as_browser(&closed, "iframe").follow(closed.local(framed.header("location"))).is(200).has(SECRET);
    let (listing, typed) = ("/web/cdx?url=vault.example/*", tab.with("Sec-Fetch-Site", "none"));
    assert_eq!(typed.get(listing).has(CLOSED).header("cache-control"), "no-store");
    assert_eq!(tab.get(listing).is(200).text(), "");
    place.json(&["access", "close", "vault", "--revoke", "clerk"]);
    tab.get(reader.local(closed.get(keyed).is(302).header("location"))).is(404);
    as_browser(&closed, "empty").get(keyed).is(404);
}
