//! Every way out against every kind of rule.

use warchain_formats::archive::Capture;
use warchain_store::Store;
use warchain_store::dag::cbor::TypedNode as _;

use super::*;
use crate::support::server::{Serving, eventually};

/// The arguments of `access`, with CID for the capture's, and the status that a reader then gets.
const RULES: [(&[&str], u16); 13] = [
    (&["block", "court.example/cases/"], 451),
    (&["block", "CID"], 451),
    (&["block", "vault"], 451),
    (&["exclude", "*.court.example"], 404),
    (&["exclude", "CID"], 404),
    (&["exclude", "vault"], 404),
    (&["embargo", "HTTP://www.Court.example/cases/17", "--exact", "--until", "2200-01-01"], 403),
    (&["embargo", "CID", "--until", "2200-01-01"], 403),
    (&["embargo", "vault", "--until", "2200-01-01"], 403),
    (&["close", "vault"], 404),
    (&["erase", "court.example", "--yes"], 410),
    (&["erase", "CID", "--yes"], 410),
    (&["erase", "vault", "--yes"], 410),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Door {
    Replay,
    Http,
    /// A peer's command, which has the blocks by Bitswap.
    Peer,
    /// The owner's command.
    Command,
}

/// A way out: its door, its request, the words that would show a leak, and whether it has the rule's status.
type Way = (Door, String, String, bool);

struct Archive {
    place: Place,
    server: Serving,
    capture: String,
    ways: Vec<Way>,
}

impl Archive {
    fn new() -> Self {
        let place = Place::new();
        let (stored, earlier) = (
            put_sensitive(&place),
            place.put(
                "earlier.warc",
                response(URL.replace("court", "other").as_str(), HTML, page("Nothing yet.", "Offers")),
            ),
        );
        let (root, file, original) =
            (text(&stored["root"]), text(&stored["files"][0]["cid"]), text(&stored["files"][0]["original"]));
        let ([capture, mirror], other) = (
            [URL, MIRROR].map(|url| capture_of(&place, root, url)),
            text(&place.rows(&["ls", &earlier])[0]["cid"]).to_owned(),
        );
        let store = Store::open_for_reading(&place.path("repo")).unwrap().unwrap();
        let [payload, encoded] = [&capture, &mirror]
            .map(|cid| Capture::read(&store, &cid.parse().unwrap()).unwrap().payload.to_string());
        let (hash, mut ways) = (crate::support::command::sha256(secret_page().as_bytes()), Vec::new());
        let mut add = |door, words: &str, has_status, requests: &[String]| {
            ways.extend(requests.iter().map(|it| (door, it.clone(), words.to_owned(), has_status)))
        };
        add(
            Door::Replay,
            SECRET,
            true,
            &[
                format!("/web/20240301100000/{URL}"),
                format!("/web/2024id_/{URL}"),
                format!("/web/{URL}"),
                format!("/vault/2024/{URL}"),
                format!("/web/2024/{MIRROR}"),
                format!("/_warchain/capture/{capture}"),
                format!("/_warchain/read/{capture}"),
            ],
        );
        add(
            Door::Replay,
            "2024",
            true,
            &["link", "json", "cdxj"].map(|format| format!("/web/timemap/{format}/{URL}")),
        );
        add(
            Door::Replay,
            "20240301",
            false,
            &[
                format!("/web/cdx?url={URL}"),
                "/web/cdx?url=court.example&matchType=domain".into(),
                "/vault/cdx?url=mirror.example/*".into(),
            ],
        );
        add(Door::Replay, URL, true, &[format!("/_warchain/proof/{capture}")]);
        add(
            Door::Http,
            SECRET,
            true,
            &[&payload[..], &encoded, original].map(|cid| format!("/ipfs/{cid}?format=raw")),
        );
        add(Door::Http, SECRET, false, &[root, file, &capture].map(|cid| format!("/ipfs/{cid}?format=car")));
        add(
            Door::Http,
            SECRET,
            true,
            &[&capture[..], &format!("{capture}?text"), &mirror, &payload, original]
                .map(|name| format!("/api/v1/get/{name}")),
        );
        add(Door::Http, SECRET, false, &[format!("/api/v1/get/{file}")]);
        add(
            Door::Http,
            SECRET,
            false,
            &["warc", "wacz", "car"].map(|format| format!("/api/v1/export/{root}?format={format}")),
        );
        add(Door::Http, "Alder", true, &[format!("/api/v1/diff?before={other}&after={capture}")]);
        add(
            Door::Http,
            URL,
            true,
            &["proof", "verify", "captures"].map(|route| format!("/api/v1/{route}/{capture}")),
        );
        add(
            Door::Http,
            URL,
            false,
            &[
                format!("/api/v1/ls/{root}"),
                format!("/api/v1/export/{root}?format=cdxj"),
                "/api/v1/export/vault?format=csv".into(),
                "/api/v1/search".into(),
                "/api/v1/search?url=court.example".into(),
                format!("/api/v1/find?sha256={hash}"),
                format!("/api/v1/compare?before={earlier}&after={root}&list"),
            ],
        );
        add(Door::Http, &capture, false, &[format!("/api/v1/history?url={URL}")]);
        add(Door::Http, "court", false, &["/api/v1/mementomap".into()]);
        add(Door::Http, "timegate", false, &[format!("/api/v1/hints?url={URL}")]);
        add(
            Door::Peer,
            SECRET,
            false,
            &[&capture[..], &payload, &encoded, file, original].map(|cid| format!("get {cid}")),
        );
        add(Door::Peer, SECRET, false, &[format!("pin add {root}")]);
        add(
            Door::Command,
            SECRET,
            false,
            &[&capture[..], &mirror, file, original].map(|cid| format!("get {cid}")),
        );
        add(
            Door::Command,
            SECRET,
            false,
            &["warc", "car"].map(|format| format!("export {root} --format {format} -o -")),
        );
        add(
            Door::Command,
            URL,
            false,
            &[format!("ls {root}"), "duplicates".into(), format!("compare {earlier} {root} --list")],
        );
        add(Door::Command, "court.example", false, &[format!("bias {root}")]);
        Self { server: place.serve(&[]), place, capture, ways }
    }

    /// Whether the words came out, and with which status.
    fn try_way(&self, (door, request, words, _): &Way) -> (bool, u16) {
        let arguments = Vec::from_iter(request.split(' '));
        let answer = match door {
            Door::Replay => self.server.reader().follow(request),
            Door::Http => self.server.client().get(request),
            Door::Command => return (reveals(&self.place.run(&arguments).stdout, words), 0),
            Door::Peer => {
                let peer = Place::new();
                let ended = peer.run(&[&arguments[..], &["--peer", self.server.address()]].concat());
                return (reveals(&ended.stdout, words) || !files_with_secret(&peer).is_empty(), 0);
            }
        };
        (reveals(&answer.body, words), answer.status)
    }

    /// The ways that do not behave as `is_right` says.
    fn faults(&self, is_right: impl Fn(&Way, bool, u16) -> bool + Sync) -> Vec<String> {
        let fault = |way: &Way| {
            Some(self.try_way(way))
                .filter(|it| !is_right(way, it.0, it.1))
                .map(|it| format!("{:?} {}: {it:?}", way.0, way.1))
        };
        // Hints are signed anew a moment after a change.
        let hints = self.ways.iter().filter(|way| way.1.contains("hints") || way.1.contains("mementomap"));
        eventually("the hints follow", || hints.clone().all(|way| fault(way).is_none()).then_some(()));
        std::thread::scope(|scope| {
            let tries = Vec::from_iter(
                self.ways.chunks(6).map(|ways| scope.spawn(|| Vec::from_iter(ways.iter().filter_map(fault)))),
            );
            tries.into_iter().flat_map(|it| it.join().unwrap()).collect()
        })
    }
}

#[test]
fn no_way_out_passes_any_rule_and_each_is_open_without_one() {
    let (mut archive, none) = (Archive::new(), Vec::<String>::new());
    assert_eq!(archive.faults(|_, leaks, _| leaks), none);
    for (rule, expected) in RULES {
        let arguments = rule.iter().map(|it| if *it == "CID" { &archive.capture[..] } else { it });
        let ruled = archive.place.json(&Vec::from_iter(["access"].into_iter().chain(arguments)));
        let is_right = |(door, _, _, has_status): &Way, leaks: bool, status| {
            leaks == (*door == Door::Command && rule[0] == "close") && (!has_status || status == expected)
        };
        assert_eq!(archive.faults(is_right), none, "{rule:?}");
        archive.server.reader().follow("/web/2024/https://other.example/cases/17").is(200);
        let is_whole_collection = rule[1] == "vault";
        assert_eq!(
            archive.server.reader().follow("/web/2024/https://open.example/00001").status == 200,
            !is_whole_collection,
            "{rule:?}"
        );
        match ruled["rule"]["id"].as_str() {
            Some(id) => _ = archive.place.json(&["access", "rm", id]),
            None => archive = Archive::new(),
        }
        archive.server.reader().follow(&format!("/web/2024/{URL}")).has(SECRET);
    }
}
