//! The API of a running `serve`.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use warchain_formats::keys::SecretKey;
use warchain_http::{HttpLimits, HttpServer};
use warchain_node::{Server, daemon};

use crate::ingest::other_tools::tool;
use crate::support::archives::*;
use crate::support::client::{Answer, Client, chunk};
use crate::support::command::{Ended, Place, in_project, sha256, text};
use crate::support::server::{LOOPBACK, Serving, wait_until};

const BYTES: &str = "application/octet-stream";
const BRIDGE: &str = "https://gazette.example/bridge";

/// A server with the samples as the collections `march` and `june`, and the two captures of one page.
fn with_samples() -> (Place, Serving, [String; 2]) {
    let place = Place::new();
    let captures = [("sample.warc", "march"), ("sample-later.warc", "june")].map(|(file, collection)| {
        place.json(&["put", in_project("examples").join(file).to_str().unwrap(), "--collection", collection]);
        text(&place.rows(&["ls", collection])[0]["cid"]).to_owned()
    });
    let serving = place.serve(&[]);
    (place, serving, captures)
}

fn spooled(place: &Place) -> usize {
    std::fs::read_dir(place.path("repo/run"))
        .unwrap()
        .filter(|it| it.as_ref().unwrap().path().is_dir())
        .count()
}

fn in_process(place: &Place, adjust: impl FnOnce(&mut HttpLimits)) -> (Server, HttpServer, Client) {
    let server =
        daemon::serve(&warchain_node::Context::new(place.path("repo")), &[LOOPBACK.parse().unwrap()])
            .unwrap();
    let mut limits = HttpLimits::default();
    adjust(&mut limits);
    let mut addresses = warchain_http::HttpAddresses::default();
    (addresses.http, addresses.replay) = (Some("127.0.0.1:0".into()), Some("127.0.0.1:0".into()));
    let http = HttpServer::start(&server, &addresses, limits).unwrap();
    let client = Client::of(&http.url());
    (server, http, client)
}

#[test]
fn answers_are_those_of_the_command_line() {
    let (place, serving, [old, new]) = with_samples();
    let get = |target: &str| serving.client().get(&format!("/api/v1/{target}")).is(200);
    let words = |command: &str| command.split(' ').map(String::from).collect::<Vec<_>>();
    let run = |command: &str| place.run(&Vec::from_iter(words(command).iter().map(String::as_str))).exits(0);
    for (target, command) in [
        ("id".into(), "id".into()),
        ("stats".into(), "stats".into()),
        ("chain".into(), "chain status".into()),
        ("peers".into(), "peers".into()),
        ("ls/march".into(), "ls march".into()),
        ("log/june".into(), "log june".into()),
        ("pins".into(), "pin ls".into()),
        ("verify/june".into(), "verify june".into()),
        (format!("verify//ipfs/{old}"), format!("verify {old}")),
        ("compare?before=march&after=june".into(), "compare march june".into()),
        ("compare?before=march&after=june&list&ledger=1".into(), "compare march june --list --ledger".into()),
        (
            "compare?before=march&after=june&only=gone,edited".into(),
            "compare march june --only gone,edited".into(),
        ),
        (format!("diff?before={old}&after={new}"), format!("diff {old} {new}")),
        (format!("history?url={BRIDGE}"), format!("history {BRIDGE}")),
    ] {
        let expected = run(&format!("{command} --json")).text();
        assert_eq!(String::from_utf8(get(&target).body).unwrap(), expected, "{target}");
    }
    assert_eq!(get(&format!("get/{old}")).inert(BYTES), run(&format!("get {old}")).stdout);
    let article = get(&format!("get/{old}?text=true")).inert("text/plain; charset=utf-8");
    assert_eq!(article, run(&format!("get {old} --text")).stdout);
    assert_eq!(get(&format!("proof/{old}")).inert(BYTES), run(&format!("proof {old} -o -")).stdout);
    for format in ["warc", "car", "cdxj", "csv", "ledger"] {
        let expected = run(&format!("export march --format {format} -o -")).stdout;
        assert!(get(&format!("export/march?format={format}")).inert(BYTES) == expected, "{format}");
    }
    for since in ["2024-01-01", "2025-01-01"] {
        let urls = json!({"urls": [BRIDGE, "https://other.example/"]}).to_string();
        assert_eq!(
            serving.client().post(&format!("/api/v1/seen?since={since}"), urls).is(200).json(),
            place.json(&["seen", BRIDGE, "https://other.example/", "--since", since])
        );
    }
}

#[test]
fn a_verification_that_says_no_has_a_status_and_a_reason() {
    let (place, serving, [old, _]) = with_samples();
    let other = Place::new();
    let foreign = other.json(&["put", other.write("a.warc", crawl("a.example", 1))]);
    let (client, own_chain) = (serving.client().owning(&place), place.json(&["id"])["chain"].clone());
    for (status, name, chain) in [(404, text(&foreign["root"]), &own_chain), (422, &old, &foreign["chain"])] {
        let answer =
            client.get(&format!("/api/v1/verify/{name}?fetch&chain={}", text(chain))).is(status).json();
        let mut expected = place.run(&["verify", name, "--chain", text(chain), "--json"]).exits(1).json();
        match status {
            404 => expected["code"] = "not-found".into(),
            _ => expected["other_chain"] = own_chain.clone(),
        }
        assert_eq!(answer, expected);
    }
    let proof = client.get(&format!("/api/v1/proof/{old}")).body;
    let check = |chain: &Value| client.post(&format!("/api/v1/verify?chain={}", text(chain)), &proof);
    assert_eq!(check(&own_chain).is(200).json()["url"], BRIDGE);
    assert_eq!(check(&foreign["chain"]).is(422).json()["verified"], false);
}

#[test]
fn a_put_gives_the_cids_that_the_command_gives() {
    let (place, other) = (Place::new(), Place::new());
    let serving = place.serve(&[]);
    let owner = serving.client().owning(&place);
    let input =
        gzip(&[crawl("a.example", 500), response("https://a.example/film", "", noise(1, 5 << 20))].concat());
    let expected = other.json(&["put", other.write("新 a.warc.gz", &input), "--exact", "--hash", "blake3"]);

    let target = "/api/v1/put?name=%E6%96%B0+a.warc.gz&exact&hash=blake3&collection=news";
    let mut stream = owner.with("Transfer-Encoding", "chunked").begin("POST", target);
    input.chunks(70_001).chain([&[][..]]).for_each(|part| stream.write_all(&chunk(part)).unwrap());
    let stored = Answer::read(stream).is(200).json();
    assert_eq!([&stored["root"], &stored["files"]], [&expected["root"], &expected["files"]]);
    assert_eq!(stored["committed"], true);
    let again = owner.post(target, &input).is(200).json();
    assert_eq!([&again["root"], &again["height"]], [&stored["root"], &stored["height"]]);

    let listing = owner.get("/api/v1/ls/news");
    assert!(listing.is_whole && listing.headers.contains_key("transfer-encoding"));
    assert_eq!((listing.rows().len(), listing.rows()), (501, place.rows(&["ls", "news"])));
    assert!(
        owner.get(&format!("/api/v1/get/{}", text(&stored["files"][0]["original"]))).inert(BYTES) == input
    );

    other.json(&["export", text(&expected["root"]), "--format", "wacz", "-o", "a.wacz"]);
    assert_eq!(owner.post("/api/v1/put", other.read("a.wacz")).is(200).json()["captures"], 501);
    wait_until("the spooled bodies are gone", || spooled(&place) == 0);
}

#[test]
fn a_document_is_put_under_its_url_and_never_served_as_its_type() {
    let place = Place::new();
    let serving = place.serve(&[]);
    let (owner, page) = (serving.client().owning(&place), "<script>alert(1)</script>");
    for (declared, query, expected) in [
        ("image/svg+xml", "", "image/svg+xml"),
        (BYTES, "", "application/pdf"),
        ("text/plain", "&media_type=text/html", "text/html"),
    ] {
        let target = format!("/api/v1/put?url=https://a.example/x.pdf%3Fa=b&time=2024-05-01{query}");
        let stored = owner.with("Content-Type", declared).post(&target, page).is(200).json();
        let row = place.rows(&["ls", text(&stored["root"])]).remove(0);
        assert_eq!(
            ["url", "time", "media_type", "body_sha256"].map(|field| text(&row[field])),
            ["https://a.example/x.pdf?a=b", "2024-05-01T00:00:00Z", expected, &sha256(page.as_bytes())]
        );
        assert_eq!(owner.get(&format!("/api/v1/get/{}", text(&row["cid"]))).inert(BYTES), page.as_bytes());
    }
}

#[test]
fn a_body_that_is_cut_off_stores_nothing() {
    let place = Place::new();
    let serving = place.serve(&[]);
    let (owner, input) = (serving.client().owning(&place), crawl("a.example", 20));
    let framings = [
        (owner.with("Content-Length", &(input.len() + 1).to_string()), input.clone()),
        (owner.with("Transfer-Encoding", "chunked"), chunk(&input)),
        (owner.with("Transfer-Encoding", "chunked"), [&chunk(&input)[..], b"zz\r\n"].concat()),
    ];
    for (client, sent) in framings {
        let mut stream = client.begin("POST", "/api/v1/put");
        stream.write_all(&sent).and_then(|()| stream.shutdown(Shutdown::Write)).unwrap();
        Answer::read(stream).fails(400, "cut off");
    }
    assert_eq!((place.json(&["stats"])["blocks"].clone(), spooled(&place)), (json!(0), 0));

    let damaged = owner.post("/api/v1/put?name=a.warc", &input[..input.len() - 99]).is(200).json();
    assert!(damaged["damaged"] == true && text(&damaged["warnings"][0]).starts_with("a.warc"), "{damaged}");
}

#[test]
fn bad_requests_get_json_that_names_the_cause() {
    let (place, serving, [old, _]) = with_samples();
    let (owner, input) = (serving.client().owning(&place), crawl("a.example", 1));
    let absent = Place::new().put("a.warc", &input);
    let get = |target: &str| owner.get(&format!("/api/v1/{target}"));
    get("nothing").fails(404, "no such route");
    get("put").fails(405, "GET");
    get("ls/nonsense").fails(400, "nonsense");
    get("ls/%ff").fails(400, "UTF-8");
    get(&format!("ls/{absent}")).fails(404, "not in this repository");
    get("get/march").fails(400, "whole crawl");
    get(&format!("get/{old}?text=maybe")).fails(400, "true or false");
    get("export/march").fails(400, "format is missing");
    get("export/march?format=zip").fails(400, "warc, wacz");
    get("export/march?format=csv&format=car").fails(400, "more than once");
    get("history?url=https://other.example/").fails(404, "no capture");
    get(&format!("history?url={BRIDGE}&within=-1")).fails(400, "seconds");
    owner.call("DELETE", "/api/v1/peers/x").fails(400, "peer id");
    owner.post("/api/v1/seen", "[").fails(400, "urls");
    owner.post("/api/v1/seen", vec![b' '; 5 << 20]).fails(413, "limit");
    assert_eq!(owner.with("Cookie", &"x".repeat(70_000)).get("/api/v1/id").status, 431);

    let put = |query: &str| owner.post(&format!("/api/v1/put?{query}"), &input);
    put("path=examples/sample.warc").fails(400, "not a parameter");
    for name in ["../escaped", "/escaped", "..", "", "a%00", &"a".repeat(256)] {
        put(&format!("name={name}")).fails(400, "file name");
    }
    put("collection=../x").fails(400, "cannot be a name");
    put("time=2024").fails(400, "needs url");
    put("url=a.example").fails(400, "whole URL");
    put("url=https://a.example/%0d%0aX:y").fails(400, "whole URL");
    owner.call("POST", "/api/v1/put").fails(411, "Content-Length");
    owner.with("Content-Length", &(1u64 << 60).to_string()).call("POST", "/api/v1/put").fails(507, "no room");
    owner.with("Content-Encoding", "gzip").post("/api/v1/put", gzip(&input)).fails(415, "Content-Encoding");
    owner
        .with("Content-Type", "multipart/form-data; boundary=x")
        .post("/api/v1/put", &input)
        .fails(415, "form");
    let refusal = owner.post("/api/v1/put", "hello").fails(400, "not a WARC").json();
    assert!(text(&refusal["error"]).starts_with("upload: "), "{refusal}");
    assert_eq!(get("stats").json()["crawls"], 2);
}

#[test]
fn what_the_document_guards_needs_the_token() {
    let place = Place::new();
    let serving = place.serve(&[]);
    let (client, token) = (serving.client(), String::from_utf8(place.read("repo/http-token")).unwrap());
    let document = client.get("/api/v1/openapi.json").is(200).json();
    let wrong = [&token[..63], &format!("{}0", token.trim()), ""].map(|it| format!("Bearer {it}"));
    let mut guarded = 0;
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let (method, target) = (
                method.to_uppercase(),
                format!(
                    "/api/v1{}",
                    path.replace("{name}", "x").replace("{collection}", "x").replace("{by}", "year")
                ),
            );
            let target = match operation["security"].as_array().map(Vec::len) {
                None => {
                    // An empty archive has published no hints, and has no report.
                    let is_absent = ["/mementomap", "/fixity-findings/{name}"].contains(&&**path);
                    let answers: &[u16] = if is_absent { &[404] } else { &[200, 400] };
                    assert!(answers.contains(&client.call(&method, &target).status), "{target}");
                    continue;
                }
                Some(1) => target,
                Some(_) if operation["parameters"].to_string().contains("\"fetch\"") => {
                    format!("{target}?fetch")
                }
                Some(_) => format!("{target}?privileged=why"),
            };
            assert_eq!(
                client.call(&method, &target).fails(401, "Bearer").headers["www-authenticate"],
                "Bearer"
            );
            for guess in &wrong {
                client.with("Authorization", guess).call(&method, &target).fails(401, "http-token");
            }
            guarded += 1;
        }
    }
    assert_eq!(guarded, 27);
    // The refusal reaches a client that sends all of its body first.
    client.post("/api/v1/put", noise(1, 8 << 20)).is(401);

    assert_eq!(place.path("repo/http-token").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!serving.ready.to_string().contains(token.trim()));
    assert_eq!(serving.stop(), 0);
    assert_eq!(place.serve(&[]).stop(), 0);
    assert!(place.read("repo/http-token") == token.as_bytes() && !place.log().contains(token.trim()));
    place.write("repo/http-token", "\n");
    place.run(&["serve", "--listen", LOOPBACK, "--http", "127.0.0.1:0"]).exits(2).says("not a token");
}

#[test]
fn only_the_token_makes_the_node_fetch_pin_and_publish() {
    let (source_place, source, [old, new]) = with_samples();
    let place = Place::new();
    let serving = place.serve(&["--peer", source.address()]);
    let (client, owner) = (serving.client(), serving.client().owning(&place));
    let chain = source_place.json(&["id"])["chain"].clone();
    for target in
        [format!("/api/v1/get/{old}"), format!("/api/v1/verify/{old}"), format!("/ipfs/{old}?format=raw")]
    {
        client.get(&target).is(404);
    }
    client.get(&format!("/api/v1/get/{old}?peer={}", source.address())).is(401);
    assert_eq!(place.json(&["stats"])["blocks"], 0);
    assert_eq!(owner.get(&format!("/api/v1/get/{old}?fetch")).inert(BYTES), source_place.get(&json!(old)));
    owner.get(&format!("/api/v1/verify/{new}?chain={}&peer={}", text(&chain), source.address())).is(200);

    let published =
        source.client().owning(&source_place).call("POST", "/api/v1/names?target=march").is(200).json();
    let name = text(&published["name"]);
    assert_eq!(
        owner.get(&format!("/api/v1/names/{name}?timeout=100")).is(200).json()["value"],
        published["value"]
    );
    let record = |client: Client| client.get(&format!("/ipns/{name}?format=ipns-record")).is(200).body;
    assert_eq!(record(client.clone()), record(source.client()));
    assert_eq!(owner.call("POST", &format!("/api/v1/pins/{name}")).is(200).json()["captures"], 4);
    assert_eq!(client.get("/api/v1/pins").rows()[0]["name"], name);
    owner.call("DELETE", &format!("/api/v1/pins/{name}")).is(200);
    assert!(client.get("/api/v1/pins").is(200).rows().is_empty());
    owner.call("DELETE", &format!("/api/v1/peers/{}", source.peer())).is(200);
}

#[test]
fn web_pages_cannot_reach_a_loopback_server() {
    let place = Place::new();
    let serving = place.serve(&[]);
    let client = serving.client();
    for target in ["/api/v1/id", "/ipfs/bafkqaaa?format=raw"] {
        for host in ["rebound.example", "rebound.example:80", "localhost.example", "127.0.0.1.example:80"] {
            client.with("Host", host).get(target).fails(403, "Host");
        }
        for host in ["localhost", "LOCALHOST:9", "[::1]:9", "[::1]", "127.0.0.1"] {
            let headers = client.with("Host", host).get(target).is(200).headers;
            assert_eq!(headers.contains_key("access-control-allow-origin"), target.starts_with("/ipfs/"));
        }
        let foreign = client.with("Sec-Fetch-Site", "same-site");
        foreign.with("Sec-Fetch-Dest", "script").get(target).fails(403, "another origin");
        foreign.with("Sec-Fetch-Dest", "document").get(target).is(200);
    }
}

#[test]
#[ignore = "needs ip, curl and network namespaces"]
fn a_server_on_all_addresses_answers_only_to_its_own_names() {
    let (place, host) = (Place::new(), crate::support::namespaces::Host::first());
    place.configure("http_url = \"https://archive.example\"\nreplay_url = \"https://replay.example\"");
    let _serving =
        host.serve(&place, &["--listen", LOOPBACK, "--http", "0.0.0.0:80", "--replay", "0.0.0.0:81"]);
    let machine = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    for (target, public) in
        [("80/api/v1/id", "archive.example"), ("81/web/cdx?url=a.example", "replay.example")]
    {
        let status = |name: &str| {
            let mut curl = host.command("curl");
            curl.args([
                "--noproxy",
                "*",
                "-so",
                "/dev/null",
                "-w",
                "%{http_code}",
                "-H",
                &format!("Host: {name}"),
            ]);
            Ended::of(curl.arg(format!("http://127.0.0.1:{target}"))).exits(0).text()
        };
        assert_eq!(["rebound.example:8470", "localhost.example"].map(status), ["403"; 2]);
        assert_eq!(
            ["127.0.0.1:8470", "192.0.2.1", "localhost", machine.trim(), public].map(status),
            ["200"; 5]
        );
    }
}

#[test]
fn the_address_comes_from_the_flag_the_file_or_the_default() {
    let place = Place::new();
    let without_flag = || Serving::start(&place, place.command(&["serve", "--json", "--listen", LOOPBACK]));
    // If this fails the port is taken all the same.
    let _default = TcpListener::bind("127.0.0.1:8470");
    let authority = without_flag().client().authority;
    assert!(authority.starts_with("127.0.0.1:") && !authority.ends_with(":8470"), "{authority}");

    place.configure("http = \"127.0.0.2:0\"");
    assert!(without_flag().client().authority.starts_with("127.0.0.2:"));
    assert!(place.serve(&["--http", "127.0.0.3:0"]).client().authority.starts_with("127.0.0.3:"));
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    for (address, cause) in
        [(&*taken.local_addr().unwrap().to_string(), "in use"), ("8470", "a host and a port")]
    {
        place.run(&["serve", "--listen", LOOPBACK, "--http", address]).exits(2).says(cause);
    }
}

#[test]
fn a_stop_ends_uploads_fetches_and_readers_that_would_never_end() {
    let place = Place::new();
    let file = crate::ingest::trees::add(&place, &[place.write("large", noise(1, 24 << 20))]);
    let absent = Place::new().put("a.warc", crawl("a.example", 1));
    let serving = place.serve(&[]);
    let owner = serving.client().owning(&place);
    let upload = owner.with("Content-Length", "1000").begin("POST", "/api/v1/put");
    let pin = owner.begin("POST", &format!("/api/v1/pins/{absent}?timeout=9999"));
    let (_idle, mut unread) = (owner.connect(), owner.begin("GET", &format!("/api/v1/get/{file}")));
    unread.read_exact(&mut [0]).unwrap();
    wait_until("all have begun", || spooled(&place) == 1 && place.rows(&["pin", "ls"]).len() == 2);
    // An upload that is still coming keeps no writer waiting.
    place.put("b.warc", crawl("b.example", 1));

    assert_eq!(serving.stop(), 0);
    Answer::read(upload).fails(503, "stopping");
    Answer::read(pin).fails(503, "stopping");
    assert!(place.json(&["check"])["clean"] == true && !place.log().contains("panicked"), "{}", place.log());
}

#[test]
fn a_listing_that_fails_midway_is_broken_off() {
    let place = Place::new();
    for (name, count) in [("a.example", 3), ("b.example", 600), ("c.example", 3)] {
        let packs = if place.path("repo/packs").exists() { place.packs() } else { Vec::new() };
        place.json(&["put", place.write("a.warc", crawl(name, count)), "--collection", "news"]);
        if name == "c.example" {
            let pack = place.packs().into_iter().find(|pack| !packs.contains(pack)).unwrap();
            std::fs::remove_file(pack).unwrap();
        }
    }
    let serving = place.serve(&[]);
    let listing = serving.client().get("/api/v1/ls/news").is(200);
    let rows = listing.rows();
    assert!(!listing.is_whole && rows.len() == 604 && rows[603]["error"].is_string(), "{:?}", rows.last());
}

#[test]
fn clients_that_stall_are_dropped_and_give_their_place_up() {
    let place = Place::new();
    let file = crate::ingest::trees::add(&place, &[place.write("large", noise(1, 24 << 20))]);
    let (server, http, client) = in_process(&place, |limits| {
        (limits.connections, limits.idle_time) = (1, Duration::from_secs(2));
    });
    let mut silent = client.connect();
    let upload = client.owning(&place).with("Content-Length", "1000").begin("POST", "/api/v1/put");
    Answer::read(upload).fails(408, "gave up");
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
    let unread = client.begin("GET", &format!("/api/v1/get/{file}"));
    client.get("/api/v1/id").is(200);
    assert!(!Answer::read(unread).is(200).is_whole);
    http.stop(server);
}

#[test]
fn strangers_who_fill_the_server_leave_room_for_its_owner() {
    let place = Place::new();
    let (server, http, client) = in_process(&place, |limits| {
        (limits.readers, limits.queue_time) = (0, Duration::from_millis(500));
    });
    for target in ["/api/v1/id", "/ipfs/bafkqaaa?format=raw"] {
        assert!(client.get(target).fails(429, "busy").headers.contains_key("retry-after"));
    }
    client.owning(&place).get("/api/v1/id").is(200);
    client.owning(&place).post("/api/v1/put", crawl("a.example", 1)).is(200);
    http.stop(server);
}

#[test]
fn fetches_that_fill_the_server_keep_no_put_waiting() {
    let (place, absent) = (Place::new(), Place::new().put("a.warc", crawl("a.example", 1)));
    let (server, http, client) = in_process(&place, |limits| limits.owners = 1);
    let pin = client.owning(&place).begin("POST", &format!("/api/v1/pins/{absent}?timeout=9999"));
    wait_until("the pin has begun", || !client.get("/api/v1/pins").rows().is_empty());
    client.owning(&place).post("/api/v1/put", crawl("b.example", 1)).is(200);
    http.stop(server);
    Answer::read(pin).is(503);
}

#[test]
#[ignore = "needs curl"]
fn the_example_in_the_manual_runs() {
    let place = Place::new();
    let serving = place.serve(&[]);
    let manual = std::fs::read_to_string(in_project("docs/reference/http.md")).unwrap();
    let example = manual.split("```").find_map(|block| block.strip_prefix("sh\nAPI=")).unwrap();
    let script = format!("API={example}")
        .replace("http://127.0.0.1:8470", text(&serving.ready["http"]))
        .replace("~/.local/share/warchain", "repo");
    place.write("crawl.warc.gz", gzip(&crawl("a.example", 3)));
    place.write("report.pdf", "%PDF-1.7");
    let mut shell = Command::new("bash");
    let ended =
        Ended::of(shell.args(["-ec", &script]).current_dir(place.path("")).env("no_proxy", "*")).exits(0);
    let lines: Vec<Value> = ended.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!([&lines[0]["captures"], &lines[1]["captures"]], [3, 1]);
    assert_eq!(lines[2..5], place.rows(&["ls", "news"]));
    assert_eq!(lines[5]["verified"], true);
}

#[test]
#[ignore = "needs openapi-spec-validator"]
fn the_document_is_valid_and_describes_the_answers() {
    const CHECK: &str = "
import json, jsonschema
document = json.load(open('openapi.json'))
def forbid_other_fields(node, is_part=False):
    if isinstance(node, list):
        for item in node:
            forbid_other_fields(item, is_part)
    elif isinstance(node, dict):
        for key, value in node.items():
            forbid_other_fields(value, key == 'allOf' or is_part and key in ('anyOf', 'oneOf'))
        if '/schemas/' in node.get('$ref', '') and not is_part:
            node['unevaluatedProperties'] = False
forbid_other_fields(document)
for schema, value in json.load(open('answers.json')):
    forbid_other_fields(schema)
    jsonschema.validate(value, {**schema, 'components': document['components']})
";
    let (place, serving, [old, new]) = with_samples();
    let other = Place::new();
    let peer = other.serve(&["--peer", serving.address()]);
    let owner = serving.client().owning(&place);
    let document = owner.get("/api/v1/").json();
    tool(&place, "openapi-spec-validator", &[place.write("openapi.json", document.to_string())]).exits(0);

    place.write("folder/file", "x");
    let folder = crate::ingest::trees::add(&place, &["folder"]);
    let published = place.json(&["name", "publish", "march"]);
    let proof = owner.get(&format!("/api/v1/proof/{old}")).body;
    let (chain, urls) = (place.json(&["id"])["chain"].clone(), json!({"urls": [BRIDGE]}).to_string());
    let mut answers = Vec::new();
    let mut ask = |method: &str, path: &str, name: &str, query: &str, body: &[u8]| {
        let filled = ["{name}", "{collection}", "{by}"]
            .iter()
            .fold(path.to_owned(), |it, part| it.replace(part, name));
        let target = format!("/api/v1{filled}?{query}");
        let answer =
            if body.is_empty() { owner.call(method, &target) } else { owner.post(&target, body) }.is(200);
        let media_type = &answer.headers["content-type"];
        let schema = &document["paths"][path][method.to_lowercase()]["responses"]["200"]["content"]
            [media_type]["schema"];
        let values = if media_type == "application/json" { vec![answer.json()] } else { answer.rows() };
        assert!(schema.is_object() && !values.is_empty(), "{target}");
        answers.extend(values.into_iter().map(|value| json!([schema, value])));
    };
    for path in ["/id", "/stats", "/peers", "/pins", "/ls/{name}", "/log/{name}", "/verify/{name}"] {
        ask("GET", path, "march", "", b"");
    }
    ask("GET", "/chain", "", "", b"");
    ask("GET", "/ls/{name}", &folder, "", b"");
    ask("GET", "/compare", "", "before=march&after=june", b"");
    ask("GET", "/compare", "", "before=march&after=june&list", b"");
    ask("GET", "/compare", "", "before=march&after=june&sample=2", b"");
    for path in ["/site", "/blocks", "/search", "/captures/{name}"] {
        ask("GET", path, &old, "", b"");
    }
    ask("GET", "/hints", "", &format!("url={BRIDGE}"), b"");
    ask("POST", "/find", "", "", &place.get(&old.as_str().into()));
    ask(
        "POST",
        "/find",
        "",
        "",
        &std::fs::read(crate::support::command::in_project("examples/sample.warc")).unwrap(),
    );
    ask("GET", "/diff", "", &format!("before={old}&after={new}"), b"");
    ask("GET", "/history", "", &format!("url={BRIDGE}&skip=1&limit=1"), b"");
    let noted = json!({"version": 1, "before": old, "after": new, "verdict": "edited", "removed_words": 1, "added_words": 1});
    place.write(&format!("repo/feed/1-{new}"), noted.to_string());
    ask("GET", "/changes", "", "", b"");
    ask("GET", "/names/{name}", text(&published["name"]), "", b"");
    ask("POST", "/put", "", "exact", &crawl("a.example", 1));
    ask("POST", "/verify", "", &format!("chain={}", text(&chain)), &proof);
    ask("POST", "/seen", "", "", urls.as_bytes());
    ask("POST", "/names", "", "target=june", b"");
    ask("POST", "/pins/{name}", &folder, "", b"");
    ask("DELETE", "/pins/{name}", &folder, "", b"");
    ask("DELETE", "/peers/{name}", peer.peer(), "", b"");
    place.json(&["pin", "add", "march", "--copies", "1"]);
    place.json(&["check", "--repair"]);
    ask("GET", "/copies", "", "", b"");
    ask("GET", "/fixity", "", "", b"");
    ask("GET", "/fixity-findings/{name}", text(&place.json(&["fixity"])["id"]), "", b"");
    ask("GET", "/urls", "", "", b"");
    for name in ["march", &old, &folder] {
        ask("GET", "/info/{name}", name, "", b"");
    }
    ask("GET", "/ls/{name}", "march", "files", b"");
    ask("GET", "/stats/{by}", "host", "", b"");
    ask("POST", "/collections/{collection}/add", "both", "cid=march&cid=june", b"");
    ask("GET", "/collections/{collection}", "both", "", b"");
    ask("DELETE", "/collections/{collection}", "both", "", b"");
    ask("POST", "/tokens", "", "", br#"{"name": "ana", "role": "reader"}"#);
    let watch = json!({"urls": [format!("{}/health", text(&peer.ready["http"]))], "allow_private": true});
    ask("POST", "/watches", "", "", watch.to_string().as_bytes());
    for path in ["/collections", "/tokens", "/watches", "/activity"] {
        ask("GET", path, "", "", b"");
    }
    place.json(&["watch", "rm", text(&watch["urls"][0])]);
    // These fill the lists of crawlers and former keys, and take the quorum away.
    let [revoked, crawler, validator] = [1, 2, 3].map(|seed| SecretKey::from_seed([seed; 32]).public());
    for vote in [
        format!("crawler {revoked}"),
        format!("revoke {revoked}"),
        format!("crawler {crawler}:Press"),
        format!("validator {validator}:1 --force"),
    ] {
        place.json(&Vec::from_iter(["chain", "vote"].into_iter().chain(vote.split(' '))));
    }
    ask("GET", "/chain", "", "", b"");
    ask("GET", "/verify/{name}", &old, "", b"");
    place.write("answers.json", json!(answers).to_string());
    tool(&place, "python3", &["-c", CHECK]).exits(0);
}
