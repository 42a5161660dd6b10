//! What a browser's login opens on the replay origin. `tests/browser/closed.py` shows it in Chromium.

use data_encoding::BASE64;

use crate::client::Client;
use crate::command::{Place, text};
use crate::records::*;
use crate::serving::Serving;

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

fn path_of_parts(page: &str) -> String {
    page.split("data-parts=\"").nth(1).unwrap().split('"').next().unwrap().to_owned()
}

#[test]
fn the_key_in_a_closed_pages_address_loads_nothing() {
    let place = Place::new();
    let (serving, login, _) = with_vault(&place);
    let [reader, interface] = [serving.reader(), serving.client()].map(|it| it.with("Authorization", &login));
    let rest = format!("/20240301100000/{CLOSED}");
    let entered = interface.get(&format!("/_closed/web{rest}")).is(303);
    let (tab, keyed) = (as_browser(&reader, "document"), reader.local(entered.header("location")));
    let page = tab.get(keyed).is(200).has(SECRET);
    assert!(page.header("content-security-policy").contains("worker-src 'none'; frame-ancestors http"));

    let part = path_of_parts(&page.text()) + &rest;
    for destination in ["empty", "script", "style", "image", "font", "video", "track", "worker", "object"] {
        as_browser(&reader, destination).get(keyed).is(403).has("no page can load from it");
        as_browser(&reader, destination).get(&part).is(200).has(SECRET);
    }
    assert_eq!(tab.get(&part).is(307).header("location"), keyed);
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
        format!("/vault~s{}/2024id_/{CLOSED}", "0".repeat(32)),
        format!("/web/timemap/link/{CLOSED}"),
        "/web/cdx?url=vault.example/*".into(),
        format!("/_warchain/proof/{capture}"),
        format!("/_warchain/capture/{capture}"),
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
    let keyed = reader.local(back.header("location"));
    let page = tab.get(keyed).is(200).has(SECRET);
    assert_eq!([page.header("referrer-policy"), page.header("cache-control")], ["origin", "no-store"]);
    let unrewritten = tab.get(&keyed.replace("100000/", "100000id_/")).has(SECRET);
    assert!(unrewritten.header("content-security-policy").ends_with("; sandbox allow-downloads"));

    let open = keyed.replace(CLOSED, OPEN);
    for destination in ["script", "empty", "worker", "object"] {
        let part = format!("{}/20240301100000/{OPEN}", path_of_parts(&page.text()));
        as_browser(&reader, destination).get(&part).is(404);
    }
    as_browser(&reader, "iframe").get(&open).is(403).has("cannot be shown inside a closed one");
    assert_eq!(tab.get(&open).is(302).header("location"), format!("/web/20240301100000/{OPEN}"));

    let described = interface.get(&format!("/api/v1/captures/{capture}")).is(200).json();
    let framed = as_browser(&reader, "iframe").get(reader.local(text(&described["replay"]))).is(302);
    as_browser(&reader, "iframe").get(framed.header("location")).is(200).has(SECRET);
    let (listing, typed) = ("/web/cdx?url=vault.example/*", tab.with("Sec-Fetch-Site", "none"));
    assert_eq!(typed.get(listing).has(CLOSED).header("cache-control"), "no-store");
    assert_eq!(tab.get(listing).is(200).text(), "");
    place.json(&["access", "close", "vault", "--revoke", "clerk"]);
    tab.follow(keyed).is(404);
}

#[test]
fn no_open_page_is_shown_at_an_address_with_the_key() {
    let place = Place::new();
    let (serving, login, _) = with_vault(&place);
    let (interface, plain) =
        (serving.client().with("Authorization", &login), format!("/web/20240301100000/{OPEN}"));
    let entered = interface.get(&format!("/_closed{plain}")).is(303);
    assert_eq!(entered.header("cross-origin-opener-policy"), "same-origin");
    let tab = as_browser(&serving.reader(), "document");
    let keyed = tab.local(entered.header("location"));

    // This browser is signed in on the interface alone.
    assert_eq!(tab.get(keyed).is(307).header("location"), plain);
    let from_open_page = tab.with("Referer", &format!("http://{}{plain}", tab.authority));
    assert_eq!(from_open_page.with("Authorization", &login).get(keyed).is(302).header("location"), plain);
    for name in ["_warchain", "web~fr", "?/"] {
        assert!(interface.get(&format!("/_closed/{name}/2024/{OPEN}")).header("location").is_empty());
    }
}
