//! The API gives the ground on which something is withheld wherever replay does, and nowhere else.

use serde_json::{Value, json};

use super::*;
use crate::support::client::Client;
use crate::support::command::sha256;

/// The API's answers about the secret page, its body, and the file that it came in.
fn answers(client: &Client) -> [Value; 3] {
    let get = |target: String| client.get(&format!("/api/v1/{target}")).is(200).json();
    [
        get(format!("withheld?url={}", URL.trim_start_matches("https://"))),
        get(format!("find?sha256={}", sha256(secret_page().as_bytes()))),
        get(format!("find?sha256={}", sha256(&sensitive_crawl()))),
    ]
}

fn put_plain(place: &Place) -> Value {
    place.json(&["put", place.write("vault.warc", sensitive_crawl()), "--collection", "vault"])
}

#[test]
fn each_open_ground_is_given_by_url_by_cid_and_by_content() {
    let why = |ground, until: Option<&str>, reason: Option<&str>| json!({"ground": ground, "until": until, "reason": reason});
    for (rule, status, ground) in [
        (["block", "--reason", "order 17"], 451, why("blocked", None, Some("order 17"))),
        (["embargo", "--until", "2200-01-01"], 403, why("embargoed", Some("2200-01-01T00:00:00Z"), None)),
        (["erase", "--yes", "--reason=private"], 410, why("erased", None, None)),
    ] {
        let place = Place::new();
        put_plain(&place);
        let capture = capture_of(&place, "vault", URL);
        place.run(&["access", rule[0], URL, "--exact", rule[1], rule[2]]).exits(0);
        let serving = place.serve(&[]);
        let (client, counted) = (serving.client(), |captures: u64| {
            let mut counted = ground.clone();
            counted["captures"] = captures.into();
            json!([counted])
        });

        assert_eq!(serving.reader().get(&format!("/web/2024/{URL}")).is(status).json()["withheld"], ground);
        for route in ["captures/", "verify/", "get/", "proof/", &format!("diff?before={capture}&after=")] {
            let refusal = client.get(&format!("/api/v1/{route}{capture}")).is(status).json();
            assert_eq!((text(&refusal["code"]), &refusal["withheld"]), ("withheld", &ground), "{route}");
        }
        let [by_url, by_body, by_file] = answers(&client);
        assert_eq!(by_url["withheld"], counted(1));
        assert_eq!(client.get(&format!("/api/v1/withheld?url={URL}%3Futm_source=letter")).json(), by_url);
        assert_eq!((&by_body["captures"], &by_body["withheld_captures"]), (&json!([]), &counted(2)));
        assert_eq!(by_file["files"][0]["withheld"], json!([ground]));
    }
}

#[test]
fn excluded_and_closed_content_is_answered_for_as_if_it_had_never_come() {
    let empty = Place::new();
    empty.put("other.warc", crawl("other.example", 1));
    let never_held = answers(&empty.serve(&[]).client());
    for rule in [["exclude", URL], ["close", "vault"], ["exclude", "vault"]] {
        let place = Place::new();
        put_plain(&place);
        place.run(&["access", rule[0], rule[1]]).exits(0);
        let serving = place.serve(&[]);
        assert_eq!(answers(&serving.client()), never_held, "{rule:?}");
        // Nor does an erasure give it away.
        place.run(&["access", "erase", URL, "--exact", "--yes"]).exits(0);
        assert_eq!(answers(&serving.client()), never_held, "{rule:?}");
    }
}

#[test]
fn a_blocked_crawl_gives_its_ground_for_its_file_and_a_prefix_for_any_address() {
    let place = Place::new();
    put_plain(&place);
    place.run(&["access", "block", "vault"]).exits(0);
    place.run(&["access", "block", "sealed.example/"]).exits(0);
    let serving = place.serve(&[]);
    let [.., by_file] = answers(&serving.client());
    assert_eq!((&by_file["files"], text(&by_file["withheld_files"][0]["ground"])), (&json!([]), "blocked"));
    let at =
        |url| serving.client().get(&format!("/api/v1/withheld?url={url}")).is(200).json()["withheld"].clone();
    assert_eq!(
        at("sealed.example/a"),
        json!([{"ground": "blocked", "until": null, "reason": null, "captures": 0}])
    );
    assert_eq!([at("unknown.example"), at("%20")], [json!([]), json!([])]);
}

#[test]
fn a_tab_gets_the_ground_as_a_page_and_a_program_as_json() {
    let place = Place::new();
    put_plain(&place);
    let target = format!("/api/v1/get/{}", capture_of(&place, "vault", URL));
    place.run(&["access", "block", URL, "--reason", "<b>order 17"]).exits(0);
    let serving = place.serve(&[]);
    let client = serving.client().with("Accept", "text/html");
    assert_eq!(client.get(&target).is(451).json()["code"], "withheld");
    for (name, value) in [("Sec-Fetch-Dest", "document"), ("Upgrade-Insecure-Requests", "1")] {
        let page =
            client.with(name, value).get(&target).is(451).has("owner has blocked this").has("order 17");
        assert!(page.header("content-type").starts_with("text/html") && !page.text().contains("<b>"));
    }
}

#[test]
fn only_a_sound_proof_is_said_to_be_for_another_chain() {
    let (place, other) = (Place::new(), Place::new());
    let (own, foreign) = (put_plain(&place)["chain"].clone(), put_plain(&other)["chain"].clone());
    let (serving, capture) = (place.serve(&[]), capture_of(&place, "vault", URL));
    let client = serving.client();
    let check =
        |proof: &[u8]| client.post(&format!("/api/v1/verify?chain={}", text(&foreign)), proof).is(422).json();
    let mut proof = client.get(&format!("/api/v1/proof/{capture}")).is(200).body;
    assert_eq!(check(&proof)["other_chain"], own);
    let held = client.get(&format!("/api/v1/verify/{capture}?chain={}", text(&foreign))).is(422).json();
    assert_eq!((text(&held["code"]), &held["other_chain"]), ("no-trusted-commit", &own));

    let place_of_url = memchr::memmem::find(&proof, b"cases/17").unwrap();
    proof[place_of_url] = b'b';
    assert_eq!(check(&proof)["other_chain"], Value::Null);
}
