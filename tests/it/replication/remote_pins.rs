//! The IPFS Pinning Service API.

use serde_json::json;

use super::*;
use crate::ingest::other_tools::with_kubo;
use crate::network::kubo_as_peer::Kubo;
use crate::support::archives::noise;
use crate::support::server::{add, pins, wait_until};

#[test]
fn requests_are_fetched_listed_replaced_and_removed() {
    let (service, source) = (Place::new(), Place::new());
    let (own, [first, second]) =
        (add(&service, b"own"), [1, 2].map(|seed| add(&source, &noise(seed, 300_000))));
    let (server, origin) = (service.serve(&[]), source.serve(&[]));
    let client = server.client().owning(&service);
    let request = |path: &str, pin: Value| client.post(path, pin.to_string()).is(202).json();
    let names = |query: &str| {
        let list = client.get(&format!("/pins?{query}")).is(200).json();
        let names = list["results"].as_array().unwrap().iter().map(|it| text(&it["pin"]["name"]));
        format!("{}: {}", list["count"], Vec::from_iter(names).join(" "))
    };
    let queued = request("/pins", json!({"cid": first, "name": "Film", "meta": {"app": "x"}}));
    assert_eq!((&queued["delegates"], names("").as_str()), (&server.ready["addresses"], "0: "));
    assert_eq!(names("status=queued,pinning"), "1: Film");
    let twin =
        request("/pins", json!({"cid": first, "name": "twin", "origins": [origin.address(), "/p2p/x"]}));
    let kept = request("/pins", json!({"cid": own, "name": "own film"}));
    wait_until("all are pinned", || names("") == "3: own film twin Film");
    assert_eq!(names("limit=1"), "3: own film");
    assert_eq!(names(&format!("before={}", text(&kept["created"]))), "2: twin Film");
    assert_eq!(names(&format!("after={}&cid={first},{second}", text(&queued["created"]))), "1: twin");
    assert_eq!(
        [names("name=film"), names("name=film&match=iexact"), names("name=film&match=partial")],
        ["0: ", "1: Film", "1: own film"]
    );
    assert_eq!(names("meta=%7B%22app%22:%22x%22%7D"), "1: Film");

    let path = |status: &Value| format!("/pins/{}", text(&status["requestid"]));
    for gone in [&queued, &kept] {
        client.call("DELETE", &path(gone)).is(202);
        assert_eq!(client.get(&path(gone)).is(404).json()["error"]["reason"], "NOT_FOUND");
    }
    assert_eq!(pins(&service).len(), 2);
    let replaced = request(&path(&twin), json!({"cid": second, "name": "next"}));
    wait_until("the old pin gives way", || {
        names("") == "1: next" && pins(&service).iter().all(|it| it.0 != first)
    });
    client.call("DELETE", &path(&replaced)).is(202);
    assert_eq!(pins(&service), [(own, true)]);

    assert_eq!(server.client().get("/pins").is(401).json()["error"]["reason"], "UNAUTHORIZED");
    for pin in [json!({}), json!({"cid": "x"}), json!({"cid": first, "name": "n".repeat(256)}), json!([1])] {
        assert_eq!(client.post("/pins", pin.to_string()).is(400).json()["error"]["reason"], "BAD_REQUEST");
    }
    for query in ["limit=0", "limit=1001", "status=done", "before=soon", "meta=x", "cid=x"] {
        client.get(&format!("/pins?{query}")).is(400);
    }
    client.get("/pins/..%2Fkey.json").is(404);
}

#[test]
#[ignore = "needs ipfs and WARCHAIN_SHARED"]
fn kubo_adds_lists_and_removes_remote_pins() {
    let (service, kubo, content) = (Place::new(), Kubo::start(with_kubo()), noise(1, 3 << 20));
    let (server, token) = (service.serve(&[]), String::from_utf8(service.read("repo/http-token")).unwrap());
    kubo.line(&["pin", "remote", "service", "add", "library", text(&server.ready["http"]), token.trim()]);
    let remote =
        |arguments: &[&str]| kubo.line(&[&["pin", "remote"], arguments, &["--service=library"]].concat());
    let cid = kubo.line(&["add", "-Q", "--cid-version=0", kubo.place.write("film", &content)]);
    assert!(remote(&["add", "--name=film", &cid]).contains("pinned"));
    assert!(service.run(&["get", &cid]).exits(0).stdout == content);
    // More than the ten of one page.
    for number in 0..12 {
        let small = kubo.line(&["add", "-Q", kubo.place.write("note", number.to_string())]);
        remote(&["add", "--background", "--name=note", &small]);
    }
    wait_until("all are pinned", || remote(&["ls"]).lines().count() == 13);
    assert_eq!(remote(&["ls", &format!("--cid={cid}")]), format!("{cid}\tpinned\tfilm"));
    assert!(kubo.line(&["pin", "remote", "service", "ls", "--stat"]).ends_with("0/0/13/0"));
    remote(&["rm", "--name=note", "--force"]);
    remote(&["rm", &format!("--cid={cid}")]);
    assert_eq!((remote(&["ls"]).as_str(), pins(&service).len()), ("", 0));
}
