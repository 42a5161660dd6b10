//! The trustless gateway.

use std::process::{Command, Stdio};

use warchain_network::ipns::{IpnsName, IpnsRecord};
use warchain_store::dag::car::{self, CarReader};
use warchain_store::dag::unixfs::{FileBuilder, Part};
use warchain_store::dag::{BlockSource, directory, links, path};
use warchain_store::{Block, Cid, Error, HashKind};

use crate::ingest::other_tools::{tool, with_kubo};
use crate::ingest::trees::{PROFILE, add, varied_tree, wide_folder};
use crate::support::archives::*;
use crate::support::client::{Answer, Client};
use crate::support::command::{Place, text};
use crate::support::server::{Running, eventually};

const RAW: &str = "application/vnd.ipld.raw";
const CAR: &str = "application/vnd.ipld.car";
const RECORD: &str = "application/vnd.ipfs.ipns-record";
const MIB: usize = 1 << 20;

/// The blocks of a CAR in their order, each checked against its hash.
struct Received(Vec<Block>);

impl Received {
    fn of(car: &[u8]) -> Self {
        let mut reader = CarReader::new(car).unwrap();
        Self(std::iter::from_fn(|| reader.next_block().unwrap()).collect())
    }

    #[track_caller]
    fn from(client: &Client, path: &str, query: &str) -> Self {
        let answer = client.get(&format!("/ipfs/{path}?format=car&{query}")).is(200);
        assert!(answer.is_whole, "{path}?{query}");
        Self::of(&answer.body)
    }

    fn cids(&self) -> Vec<Cid> {
        self.0.iter().map(|block| *block.cid()).collect()
    }
}

impl BlockSource for Received {
    fn block(&self, cid: &Cid) -> Result<Block, Error> {
        self.0.iter().find(|block| block.cid() == cid).cloned().ok_or(Error::Missing((*cid).into()))
    }
}

fn join(parts: &[Part], blocks: &mut Vec<Block>) -> Part {
    let mut file = FileBuilder::new(HashKind::Sha2_256);
    parts.iter().for_each(|part| file.push(*part, blocks).unwrap());
    file.finish(blocks).unwrap()
}

fn import(place: &Place, root: Cid, blocks: &[Block]) -> std::process::Output {
    let mut stream = car::header(&[root]).unwrap();
    blocks.iter().for_each(|block| car::push_section(&mut stream, block));
    place.command(&["import", place.write("made.car", stream)]).output().unwrap()
}

#[test]
fn a_block_comes_as_an_attachment_that_can_be_cached() {
    let place = Place::new();
    let page = format!("<script>alert(1)</script>{}", " ".repeat(100_000));
    let cid = add(&place, &[place.write("a.html", &page)]);
    let serving = place.serve(&[]);
    let (client, target) = (serving.client(), format!("/ipfs/{cid}?format=raw"));
    let negotiated =
        client.with("Accept", &format!("text/html, {CAR};q=0.1, {RAW};q=0.9")).get(&format!("/ipfs/{cid}"));
    assert_eq!([&negotiated.headers["content-location"], &negotiated.headers["vary"]], [&target, "Accept"]);
    assert_eq!(negotiated.inert(RAW), page.as_bytes());
    assert_eq!(client.with("Accept", CAR).get(&target).inert(RAW), page.as_bytes());

    let Answer { headers, body, .. } = client.call("HEAD", &target).is(200);
    assert_eq!((&headers["content-length"], body.len()), (&page.len().to_string(), 0));
    assert_eq!(headers["content-disposition"], format!("attachment; filename=\"{cid}.bin\""));
    assert_eq!(headers["cache-control"], "public, max-age=29030400, immutable");
    assert!(
        client
            .with("If-None-Match", &format!("\"x\", W/{}", headers["etag"]))
            .get(&target)
            .is(304)
            .body
            .is_empty()
    );
    client.with("If-None-Match", &headers["etag"]).get(&format!("/ipfs/{cid}?format=car")).is(200);

    let named = client.get(&format!("{target}&filename=a%22%0d%0aX:%C3%A9")).is(200);
    assert_eq!(
        named.headers["content-disposition"],
        "attachment; filename=\"a___X__\"; filename*=UTF-8''a%22%0D%0AX%3A%C3%A9"
    );
}

#[test]
fn the_probe_answers_and_bad_requests_are_refused() {
    let (place, other) = (Place::new(), Place::new());
    place.write("folder/file", "x");
    let (root, absent) = (add(&place, &["folder"]), add(&other, &[other.write("a", "y")]));
    let serving = place.serve(&[]);
    let client = serving.client();
    assert!(client.get("/ipfs/bafkqaaa?format=raw").inert(RAW).is_empty());
    let probe = client
        .with("Accept", CAR)
        .get("/ipfs/bafkqaaa")
        .inert(&format!("{CAR}; version=1; order=dfs; dups=n"));
    assert_eq!(probe, car::header(&["bafkqaaa".parse().unwrap()]).unwrap());
    assert!(client.call("HEAD", "/ipfs/bafkqaaa?format=car").is(200).body.is_empty());

    for format in ["raw", "car"] {
        let target = format!("/ipfs/{absent}?format={format}");
        assert_eq!(client.get(&target).fails(404, &absent).headers["cache-control"], "no-store");
        client.call("HEAD", &target).is(404);
        client.with("Cache-Control", "only-if-cached").get(&target).is(412);
    }
    client.get("/ipfs/nonsense?format=raw").fails(400, "not a CID");
    for (rest, status, cause) in [
        ("", 400, "format=raw or format=car"),
        ("?format=tar", 400, "format=raw or format=car"),
        ("/file?format=raw", 400, "only a CAR"),
        ("/absent?format=car", 404, "no entry"),
        ("/file%2F?format=car", 404, "no entry"),
        ("/file/below?format=car", 404, "not a directory"),
        ("/%2e%2e?format=car", 400, "climbs"),
        ("?format=car&dag-scope=some", 400, "dag-scope"),
        ("?format=car&entity-bytes=9:1", 400, "FROM:TO"),
        ("?format=car&entity-bytes=x", 400, "FROM:TO"),
        ("?format=car&entity-bytes=0:1&dag-scope=all", 400, "entity"),
        ("?format=car&car-version=2", 406, "version 1"),
    ] {
        client.with("Accept", "text/html, */*").get(&format!("/ipfs/{root}{rest}")).fails(status, cause);
    }
    client.with("Accept", &format!("{CAR}; order=bfs")).get(&format!("/ipfs/{root}")).is(406);
    client.call("POST", &format!("/ipfs/{root}")).is(405);
}

#[test]
fn a_range_brings_only_the_blocks_that_prove_it() {
    let (place, mut blocks) = (Place::new(), Vec::new());
    let [a, b, c] =
        ["aaaa", "bbbb", "cccc"].map(|it| Part::leaf(it.into(), HashKind::Sha2_256, &mut blocks).unwrap());
    let pair = join(&[a, b], &mut blocks);
    let file = join(&[pair, pair, c], &mut blocks);
    assert!(import(&place, file.cid, &blocks).status.success());
    let serving = place.serve(&[]);
    let (client, root) = (serving.client(), file.cid.to_string());
    let mut tags = std::collections::HashSet::new();
    for (query, expected) in [
        ("", &[file, pair, a, b, c][..]),
        ("car-dups=y", &[file, pair, a, b, pair, a, b, c]),
        ("dag-scope=block", &[file]),
        ("dag-scope=entity", &[file, pair, a, b, c]),
        ("entity-bytes=0:3", &[file, pair, a]),
        ("entity-bytes=3:4", &[file, pair, a, b]),
        ("entity-bytes=7:8", &[file, pair, b, a]),
        ("entity-bytes=7:8&car-dups=y", &[file, pair, b, pair, a]),
        ("entity-bytes=-4:*", &[file, c]),
        ("entity-bytes=12:-5", &[file, pair, b]),
        ("entity-bytes=-9223372036854775808:0", &[file, pair, a]),
        ("entity-bytes=19:9223372036854775807", &[file, c]),
        ("entity-bytes=20:*", &[file]),
        ("entity-bytes=10:-15", &[file]),
    ] {
        assert_eq!(
            Received::from(&client, &root, query).cids(),
            Vec::from_iter(expected.iter().map(|it| it.cid)),
            "{query}"
        );
        assert!(tags.insert(
            client.call("HEAD", &format!("/ipfs/{root}?format=car&{query}")).headers["etag"].clone()
        ));
    }
    let choosy = client.with("Accept", &format!("{CAR};order=foo, {CAR}; order=dfs; dups=y; q=0.5"));
    let answer = choosy.get(&format!("/ipfs/{root}"));
    assert_eq!(answer.headers["content-location"], format!("/ipfs/{root}?format=car&car-dups=y"));
    assert_eq!(Received::of(&answer.inert(&format!("{CAR}; version=1; order=dfs; dups=y"))).0.len(), 8);
    assert_eq!(Received::from(&choosy, &root, "car-dups=n").0.len(), 5);
    let version_0 = Cid::new_v0(*file.cid.hash()).unwrap();
    assert_eq!(Received::from(&client, &version_0.to_string(), "dag-scope=block").cids(), [version_0]);
}

#[test]
fn a_path_comes_with_the_blocks_that_prove_it() {
    let place = Place::new();
    wide_folder(&place, "top/wide");
    place.write("top/新 +", "x");
    let (root, crawl) = (add(&place, &["top"]), place.put("a.warc", crawl("a.example", 2)));
    let serving = place.serve(&[]);
    let (client, cid) = (serving.client(), root.parse().unwrap());
    let name = format!("wide/{:0150}", 77);
    for (escaped, name, content, most) in [(&*name, &*name, "77", 5), ("%E6%96%B0%20+/", "新 +", "x", 2)] {
        let received = Received::from(&client, &format!("{root}/{escaped}"), "");
        assert_eq!(received.block(&path::resolve(&received, &cid, name).unwrap()).unwrap().data(), content);
        assert!(received.0.len() <= most);
    }
    let listing = Received::from(&client, &format!("{root}/wide"), "dag-scope=entity");
    let entries = directory::entries(&listing, &path::resolve(&listing, &cid, "wide").unwrap()).unwrap();
    assert!(entries.len() == 1500 && entries.iter().all(|entry| listing.block(&entry.cid).is_err()));
    assert_eq!(Received::from(&client, &root, "entity-bytes=0:5").cids(), [cid]);

    let (whole, files) =
        (Received::from(&client, &crawl, ""), Received::from(&client, &format!("{crawl}/files"), ""));
    assert!(whole.0.iter().flat_map(|block| links(block).unwrap()).all(|cid| whole.block(&cid).is_ok()));
    let capture = text(&place.rows(&["ls", &crawl])[0]["cid"]).parse().unwrap();
    assert!(whole.block(&capture).is_ok() && files.block(&capture).is_err() && files.0.len() > 2);
}

#[test]
fn a_car_with_a_block_missing_is_broken_off() {
    let (place, mut blocks) = (Place::new(), Vec::new());
    let here = Part::leaf("here".into(), HashKind::Sha2_256, &mut blocks).unwrap();
    let absent = Part::leaf("absent".into(), HashKind::Sha2_256, &mut Vec::new()).unwrap();
    let file = join(&[here, absent], &mut blocks);
    import(&place, file.cid, &blocks);
    let serving = place.serve(&[]);
    let answer = serving.client().get(&format!("/ipfs/{}?format=car", file.cid)).is(200);
    assert_eq!((answer.is_whole, Received::of(&answer.body).cids()), (false, vec![file.cid, here.cid]));
}

#[test]
fn a_name_gives_its_signed_record() {
    let place = Place::new();
    let root = add(&place, &[place.write("a", "x")]);
    let published = place.json(&["name", "publish", &root]);
    let serving = place.serve(&[]);
    let (client, name) = (serving.client().with("Accept", RECORD), text(&published["name"]));
    let Some((IpnsName::Key(key), _)) = IpnsName::parse(name) else { panic!("{name}") };
    let answer = client.get(&format!("/ipns/{name}"));
    assert_eq!(answer.headers["cache-control"], "public, max-age=60");
    client.with("If-None-Match", &answer.headers["etag"]).get(&format!("/ipns/{key}")).is(304);
    assert_eq!(IpnsRecord::open(&key, &answer.inert(RECORD)).unwrap().value, format!("/ipfs/{root}"));

    client.get(&format!("/ipns/{}", text(&Place::new().json(&["id"])["peer"]))).fails(404, "no peer has");
    client.get("/ipns/not_a_key").fails(400, "not an IPNS key");
    client.get(&format!("/ipns/{name}/path")).is(400);
    serving.client().get(&format!("/ipns/{name}?format=car")).fails(400, "format=ipns-record");
}

#[test]
#[ignore = "needs ipfs and WARCHAIN_SHARED"]
fn kubo_imports_our_car_and_verifies_our_record() {
    let (place, input) = (with_kubo(), crawl("a.example", 300));
    let stored = place.json(&["put", place.write("a.warc", &input), "--collection", "news"]);
    let published = place.json(&["name", "publish", "news"]);
    let serving = place.serve(&[]);
    let (name, value) = (text(&published["name"]), text(&published["value"]));
    let ipfs = |arguments: &[&str]| tool(&place, "ipfs", &[&["--offline"], arguments].concat()).exits(0);
    let download = |file, target: String| place.write(file, serving.client().get(&target).is(200).body);

    let imported = ipfs(&["dag", "import", download("a.car", format!("{value}?format=car"))]).text();
    assert!(imported.contains(&value["/ipfs/".len()..]) && imported.contains("success"), "{imported}");
    assert!(ipfs(&["cat", text(&stored["files"][0]["cid"])]).stdout == input);
    let record = download("record", format!("/ipns/{name}?format=ipns-record"));
    let inspected = ipfs(&["name", "inspect", "--enc=json", "--verify", name, record]).json();
    assert!(inspected["Validation"]["Valid"] == true && inspected["Entry"]["Value"] == value, "{inspected}");
}

#[test]
#[ignore = "needs ipfs and WARCHAIN_SHARED"]
fn kubos_gateway_sends_the_same_blocks_in_the_same_order() {
    let place = with_kubo();
    varied_tree(&place, "top");
    wide_folder(&place, "top/wide");
    place.write("top/repeats", [noise(3, MIB).repeat(2), noise(4, MIB + 5)].concat());
    let (root, crawl) = (add(&place, &["top", PROFILE]), place.put("a.warc", crawl("a.example", 3)));
    for cid in [&root, &crawl] {
        place.json(&["export", cid, "--format", "car", "-o", "a.car"]);
        tool(&place, "ipfs", &["--offline", "dag", "import", "a.car"]).exits(0);
    }
    let mut daemon = Command::new("ipfs");
    daemon.args(["daemon", "--offline"]).env("IPFS_PATH", place.path("kubo")).stdout(Stdio::null());
    let _daemon = Running(daemon.spawn().unwrap());
    let url = || std::fs::read_to_string(place.path("kubo/gateway")).ok().filter(|url| !url.is_empty());
    let (kubo, serving) = (Client::of(eventually("Kubo listens", url).trim()), place.serve(&[]));

    let inside = ["", "/a", "/a/b/c/deep", "/to-folder", "/repeats", "/wide", &format!("/wide/{:0150}", 9)];
    let paths = inside.map(|path| format!("{root}{path}")).into_iter().chain([crawl]);
    let scopes =
        paths.flat_map(|path| ["block", "entity", "all"].map(|it| (path.clone(), format!("dag-scope={it}"))));
    let ranges =
        ["0:0", "0:1048575", "0:1048576", "1048576:*", "-5:*", "-6:*", "1:-6", "1:-5", "2097152:9999999"];
    let ranges = ranges.map(|it| (format!("{root}/repeats"), format!("dag-scope=entity&entity-bytes={it}")));
    let mut differing = Vec::new();
    for (path, query) in scopes.chain(ranges) {
        for dups in ["n", "y"] {
            let accept = format!("{CAR}; version=1; order=dfs; dups={dups}");
            let [ours, theirs] = [&serving.client(), &kubo]
                .map(|it| Received::from(&it.with("Accept", &accept), &path, &query).cids());
            differing.extend(
                (ours != theirs).then(|| format!("{path}?{query} {dups}: {} {}", ours.len(), theirs.len())),
            );
        }
    }
    assert!(differing.is_empty(), "{differing:#?}");
}

#[test]
fn answers_say_what_they_are_and_whether_ranges_work() {
    let place = Place::new();
    place.write("top/a", "0123456789");
    let (root, file) = (add(&place, &["top"]), add(&place, &["top/a"]));
    let serving = place.serve(&[]);
    let (client, target) = (serving.client(), format!("/ipfs/{file}?format=raw"));
    let named = |answer: &Answer| {
        ["x-ipfs-path", "x-ipfs-roots", "accept-ranges"].map(|it| answer.header(it).to_owned())
    };
    assert_eq!(named(&client.get(&target)), [format!("/ipfs/{file}"), file.clone(), "bytes".into()]);
    let car = client.get(&format!("/ipfs/{root}/a?format=car&filename=%D1%82-a.car"));
    assert_eq!(named(&car), [format!("/ipfs/{root}/a"), format!("{root},{file}"), "none".into()]);
    assert!(car.header("content-disposition").ends_with("filename*=UTF-8''%D1%82-a.car"));
    for (range, status, given, body) in [
        ("7-", 206, "7-9", "789"),
        ("1-3", 206, "1-3", "123"),
        ("-2", 206, "8-9", "89"),
        ("11-", 416, "*", ""),
    ] {
        let answer = client.with("Range", &format!("bytes={range}")).get(&target).is(status);
        assert_eq!((answer.header("content-range"), &*answer.text()), (&*format!("bytes {given}/10"), body));
    }
    client.with("Range", "bytes=1-3").with("If-Range", "\"other\"").get(&target).is(200);
}

#[test]
fn other_origins_read_what_is_open_and_never_with_a_login() {
    const ALLOWED: &str = "access-control-allow-origin";
    let place = Place::new();
    let open = format!("/ipfs/{}?format=raw", add(&place, &[place.write("a", "open")]));
    let rule = place.json(&["access", "close", "vault", "--token", "reader"]);
    let stored = place.json(&["put", place.write("a.warc", crawl("a.example", 1)), "--collection", "vault"]);
    let closed = format!("/ipfs/{}?format=raw", text(&stored["root"]));
    let serving = place.serve(&[]);
    let reader =
        serving.client().with("Authorization", &format!("Bearer {}", text(&rule["tokens"][0]["token"])));
    assert!(!reader.get(&closed).is(200).headers.contains_key(ALLOWED));

    let over_http = reader.with("Origin", "http://app.example");
    let over_tls = over_http.with("Sec-Fetch-Site", "cross-site").with("Sec-Fetch-Dest", "empty");
    for page in [over_http, over_tls] {
        for (method, target, status) in
            [("GET", &open, 200), ("GET", &closed, 404), ("OPTIONS", &closed, 204)]
        {
            let answer = page.call(method, target).is(status);
            assert_eq!(answer.header(ALLOWED), "*");
            assert!(answer.header("access-control-expose-headers").contains("Retry-After"));
            assert!(!answer.header("access-control-allow-headers").contains("Authorization"));
            assert!(!answer.headers.contains_key("access-control-allow-credentials"));
        }
        assert_eq!(page.call("OPTIONS", "/ipns/any").is(204).header(ALLOWED), "*");
        assert!(!page.get("/api/v1/id").headers.contains_key(ALLOWED));
    }
}
