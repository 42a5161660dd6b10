//! Credentials stay with the owner and those whom the owner names, and ordinary crawls stay whole.

use super::*;
use crate::ingest::put::zip_of;
use crate::replication::{BRISK, partners, replicate, serve_all};
use crate::support::archives::{DATE, answer, record, request};
use crate::support::server::Serving;

/// Every credential here has this in it.
const KEY: &str = "hunter-made-up";
const SITE: &str = "https://site.example";
const WHOLE: &str = "The pier is open.";

/// A request for `path`, and a page in answer.
fn exchange(path: &str, sent: &str, body: &str, set: &str) -> Vec<u8> {
    let (url, method) = (format!("{SITE}/{path}"), if body.is_empty() { "GET" } else { "POST" });
    [
        request(&url, DATE, method, sent, body),
        response(&url, &format!("{HTML}{set}"), format!("Page {path}.")),
    ]
    .concat()
}

fn sending(path: &str, header: &str) -> Vec<u8> {
    exchange(path, &format!("{header}\r\n"), "", "")
}

fn harmless() -> Vec<u8> {
    response(&format!("{SITE}/pier"), HTML, WHOLE)
}

fn info(text: &str) -> Vec<u8> {
    record("warcinfo", "", DATE, "Content-Type: application/warc-fields\r\n", text.as_bytes())
}

/// One of each kind of credential, between two harmless pages.
fn crawl_with_credentials() -> Vec<u8> {
    let (secret_url, other) = (format!("https://ann:{KEY}-url@site.example/desk"), format!("{SITE}/other"));
    let parts =
        format!("--x\r\nContent-Disposition: form-data; name=\"passwd\"\r\n\r\n{KEY}-parts\r\n--x--\r\n");
    let zipped = [
        &b"POST / HTTP/1.1\r\nContent-Encoding: gzip\r\n\r\n"[..],
        &gzip(format!("pwd={KEY}-gzip").as_bytes()),
    ];
    let as_request = "Content-Type: application/http; msgtype=request\r\n";
    [
        info(&format!("wget-arguments: \"--http-password\" \"{KEY}-wget\"\r\n")),
        harmless(),
        sending("bearer", &format!("authorization: Bearer {KEY}-bearer")),
        sending("proxy", &format!("Proxy-Authorization: Basic {KEY}-proxy")),
        sending("key", &format!("X-Api-Key: {KEY}-key")),
        sending("token", &format!("PRIVATE-TOKEN: {KEY}-token")),
        sending("brought", &format!("Cookie: lang=fr; theme={KEY}-brought")),
        sending("referred", &format!("Referer: {secret_url}")),
        exchange(
            "echo",
            &format!("Cookie: id={KEY}-echo\r\n"),
            "",
            &format!("Set-Cookie: id={KEY}-echo\r\n"),
        ),
        exchange("renewed", &format!("Cookie: s={KEY}-old\r\n"), "", &format!("Set-Cookie: s={KEY}-new\r\n")),
        exchange(
            "login",
            "",
            &format!("user%5Bpassword%5D={KEY}-form"),
            &format!("Set-Cookie: m={KEY}-login\r\n"),
        ),
        sending("members", &format!("Cookie: m={KEY}-login")),
        exchange("parts", "", &parts, ""),
        exchange("json", "", &format!(r#"{{"account": {{"newPassword": "{KEY}-json"}}}}"#), ""),
        record("request", &other, DATE, as_request, &zipped.concat()),
        record(
            "request",
            &other,
            DATE,
            as_request,
            format!("GET http://a:{KEY}-line@b/ HTTP/1.1\r\n\r\n").as_bytes(),
        ),
        request(&secret_url, DATE, "GET", "", ""),
        response(&secret_url, HTML, "The desk."),
        record("metadata", &other, DATE, "", format!("via: {secret_url}\r\n").as_bytes()),
        response(&format!("{SITE}/form?user=ann&password={KEY}-query"), HTML, "The form."),
        response(&format!("{SITE}/quay"), HTML, "The quay is open."),
    ]
    .concat()
}

fn put_credentials(place: &Place) -> Value {
    place.json(&[
        "put",
        place.write("a.warc.gz", gzip(&crawl_with_credentials())),
        "--exact",
        "--collection",
        "desk",
    ])
}

fn export(place: &Place, root: &str) -> crate::support::command::Ended {
    place.run(&["export", root, "--format", "warc", "-o", "-"]).exits(0)
}

fn holds_key(place: &Place) -> bool {
    place.packs().iter().any(|pack| std::fs::read(pack).is_ok_and(|bytes| reveals(&bytes, KEY)))
}

fn pin(place: &Place, root: &str, from: &Serving) -> crate::support::command::Ended {
    place.run(&["pin", "add", root, "--peer", from.address()]).exits(0)
}

fn gives_key(server: &Serving, root: &str) -> bool {
    reveals(&server.client().get(&format!("/ipfs/{root}?format=car")).is(200).body, KEY)
}

fn crawls_with_credentials(place: &Place) -> Vec<String> {
    let listed = place.json(&["access", "ls"]);
    listed["credentials"].as_array().into_iter().flatten().map(|it| text(&it["root"]).to_owned()).collect()
}

#[test]
fn no_way_out_gives_a_stranger_a_credential_and_the_owner_gets_all() {
    let place = Place::new();
    let stored = put_credentials(&place);
    let (root, file) = (text(&stored["root"]), &stored["files"][0]);
    assert!(
        stored["warnings"].to_string().contains("access credentials") && !stored.to_string().contains(KEY)
    );
    assert_eq!(place.get(&file["cid"]), crawl_with_credentials());
    // An earlier release has noted nothing of them.
    std::fs::remove_dir_all(place.path("repo/index")).unwrap();
    let server = place.serve(&[]);
    let (client, reader) = (server.client(), server.reader());
    let exports =
        ["warc", "wacz", "car", "cdxj", "csv"].map(|format| format!("/api/v1/export/{root}?format={format}"));
    for way in exports.iter().chain([&format!("/ipfs/{root}?format=car")]) {
        let answer = client.get(way).is(200);
        assert!(!reveals(&answer.body, KEY) && !answer.header("warchain-withheld").is_empty(), "{way}");
        assert!(reveals(&client.owning(&place).get(way).is(200).body, KEY), "{way}");
    }
    let warc = client.get(&exports[0]).body;
    for page in [WHOLE, "Page bearer.", "Page brought.", "Page json.", "Page members.", "The quay is open."] {
        assert!(reveals(&warc, page), "{page}");
    }
    for way in
        [format!("/api/v1/ls/{root}"), "/api/v1/search?url=site.example".into(), "/api/v1/stats".into()]
    {
        assert!(!reveals(&client.get(&way).is(200).body, KEY), "{way}");
    }
    for cid in [&file["cid"], &file["original"]] {
        client.get(&format!("/api/v1/get/{}", text(cid))).fails(403, "credentials");
    }
    assert!(!reveals(&reader.get("/web/cdx?url=site.example/*").has("/pier").body, KEY));
    reader.follow(&format!("/web/2024/{SITE}/desk")).is(403);
    for path in ["bearer", "brought", "echo", "renewed"] {
        let page = reader.follow(&format!("/web/2024/{SITE}/{path}")).is(200).has(&format!("Page {path}."));
        assert!(
            !page.text().contains(KEY) && !page.header("x-archive-orig-set-cookie").contains(KEY),
            "{path}"
        );
        assert_ne!(page.header("warchain-withheld"), "");
    }
    for name in [root, &capture_of(&place, root, &format!("{SITE}/bearer"))] {
        assert_eq!(client.get(&format!("/api/v1/verify/{name}")).is(200).json()["verified"], true);
    }
}

#[test]
fn a_strangers_copy_is_sound_without_them_and_gets_them_once_it_is_named() {
    let (place, copy, third, importer, visitor) =
        (Place::new(), Place::new(), Place::new(), Place::new(), Place::new());
    let (stored, server) = (put_credentials(&place), place.serve(&[]));
    let (root, chain) = (text(&stored["root"]), text(&stored["chain"]));
    let capture = capture_of(&place, root, &format!("{SITE}/bearer"));
    visitor.json(&["verify", &capture, "--chain", chain, "--peer", server.address()]);
    pin(&copy, text(&stored["collection"]), &server).says("with credentials withheld");
    let onward = copy.serve(&[]);
    onward.reader().follow(&format!("/web/2024/{SITE}/brought")).has("Page brought.");
    pin(&third, root, &onward).says("with credentials withheld");
    let car = server.client().get(&format!("/api/v1/export/{root}?format=car")).body;
    importer.run(&["import", importer.write("a.car", car)]).exits(0).says("with credentials withheld");
    for stranger in [&copy, &third, &importer] {
        stranger.json(&["gc"]);
        assert_eq!(stranger.json(&["check"])["clean"], true);
        assert_ne!(stranger.json(&["verify", root, "--chain", chain])["left_out"], 0);
        assert!(reveals(&export(stranger, root).says("with credentials withheld").stdout, WHOLE));
        assert_eq!(stranger.rows(&["ls", root]).len() + 2, place.rows(&["ls", root]).len());
        stranger.run(&["proof", &capture, "-o", "proof"]).exits(0);
        stranger.json(&["verify", "--proof", "proof", "--chain", chain]);
        assert!(!holds_key(stranger));
    }
    assert!(!holds_key(&visitor));

    place.json(&["access", "credentials", "desk", "--peer", text(&copy.json(&["id"])["key"])]);
    assert!(!pin(&copy, root, &server).stderr.contains("withheld"));
    assert_eq!(copy.get(&stored["files"][0]["cid"]), crawl_with_credentials());
    assert_eq!(copy.rows(&["ls", root]), place.rows(&["ls", root]));
    assert!(!gives_key(&onward, root));
}

#[test]
fn named_readers_get_them_and_one_command_opens_them() {
    let (place, friend) = (Place::new(), Place::new());
    let (stored, server) = (put_credentials(&place), place.serve(&[]));
    let root = text(&stored["root"]);
    let gets_key = |ruled: &Value| {
        let reader =
            server.client().with("Authorization", &format!("Bearer {}", text(&ruled["tokens"][0]["token"])));
        reveals(&reader.get(&format!("/ipfs/{root}?format=car")).body, KEY)
    };
    assert!(!gets_key(&place.json(&["access", "close", "another", "--token", "outsider"])));
    let entrusted = place.json(&["access", "credentials", "desk", "--token", "auditor"]);
    assert!(gets_key(&entrusted) && !gives_key(&server, root));
    place.json(&["access", "credentials", "desk", "--revoke", "auditor"]);
    assert!(!gets_key(&entrusted));
    let closed = place.json(&[
        "access",
        "close",
        "desk",
        "--token",
        "room",
        "--peer",
        text(&friend.json(&["id"])["key"]),
    ]);
    pin(&friend, root, &server);
    assert!(gets_key(&closed) && holds_key(&friend));
    place.json(&["access", "allow", "desk"]);
    assert!(!gives_key(&server, root) && crawls_with_credentials(&place) == [root]);

    place.run(&["access", "credentials", "desk"]).exits(2);
    place.run(&["access", "credentials", "nothing", "--public"]).exits(2).says("is no collection or crawl");
    let opened = place.json(&["access", "credentials", "desk", "--public"]);
    let later = place.write("b.warc", sending("later", &format!("Authorization: {KEY}")));
    let later = place.json(&["put", later, "--collection", "desk"]);
    assert!(gives_key(&server, root) && !gives_key(&server, text(&later["root"])));
    place.json(&["access", "rm", text(&opened["rule"]["id"])]);
    assert!(!gives_key(&server, root));
}

#[test]
fn cookies_that_a_site_gave_its_visitor_are_no_credentials() {
    let (place, copy) = (Place::new(), Place::new());
    let setting =
        |path: &str, cookie: &str| exchange(path, "", "", &format!("Set-Cookie: {cookie}; Path=/\r\n"));
    let using = |path: &str, cookie: &str| sending(path, &format!("Cookie: {cookie}"));
    let renewing = exchange("c", "Cookie: sid=0123456789a\r\n", "", "Set-Cookie: sid=0123456789b\r\n");
    let ordinary = [
        setting("a", "sid=0123456789a"),
        using("b", "sid=0123456789a"),
        renewing,
        using("d", "sid=0123456789b"),
        sending("e", "X-CSRF-Token: 0123456789\r\nSec-WebSocket-Key: 0123456789"),
        exchange("search", "", "q=forgot+my+password&show_password=1&password=", ""),
        response("https://ann@site.example/?key=0123456789&reset_password=1", HTML, "No password."),
    ];
    let files = [
        place.write("1.warc", using("f", "visitor=0123456789c")),
        place.write("2.warc", [&ordinary.concat()[..], &setting("g", "visitor=0123456789c")].concat()),
    ];
    let stored = place.json(&["put", files[0], files[1]]);
    assert_eq!(stored["warnings"], serde_json::json!([]));
    place.put("next.warc", using("h", "sid=0123456789b"));
    place.put("own.warc", [info("software: warchain/0.1.0\r\n"), using("i", "sid=0123456789d")].concat());
    assert_eq!(crawls_with_credentials(&place), [""; 0]);

    let early = place.put("segment-2.warc", using("j", "sid=0123456789e"));
    assert_eq!(crawls_with_credentials(&place), [&early[..]]);
    place.put("segment-1.warc", setting("k", "sid=0123456789e"));
    let elsewhere = place
        .put("other.warc", request("https://other.example/", DATE, "GET", "Cookie: sid=0123456789a\r\n", ""));
    for _with_and_without_the_index in 0..2 {
        assert_eq!(crawls_with_credentials(&place), [&elsewhere[..]]);
        std::fs::remove_dir_all(place.path("repo/index")).unwrap();
    }
    assert!(!pin(&copy, text(&stored["root"]), &place.serve(&[])).stderr.contains("warning"));
    assert_eq!(copy.get(&stored["files"][1]["cid"]), place.read("2.warc"));
}

/// Puts each case as a crawl of a site of its own, and returns the numbers of those that give a stranger the key.
fn leaking(cases: &[Vec<u8>]) -> Vec<usize> {
    let place = Place::new();
    let roots = Vec::from_iter(cases.iter().enumerate().map(|(number, case)| {
        let mut case = case.clone();
        for start in Vec::from_iter(memchr::memmem::find_iter(&case, "site.example")) {
            case[start..start + 4].copy_from_slice(format!("s{number:03}").as_bytes());
        }
        assert!(reveals(&case, KEY), "{number}");
        place.put(&format!("{number}.warc"), case)
    }));
    let server = place.serve(&[]);
    Vec::from_iter((0..roots.len()).filter(|number| gives_key(&server, &roots[*number])))
}

#[test]
fn no_cookie_of_a_site_is_public_once_the_crawl_has_logged_in_there() {
    let (set, sent) = (format!("Set-Cookie: CAKE={KEY}-1a\r\n"), format!("Cookie: CAKE={KEY}-1a\r\n"));
    let (given, used) = (exchange("back?ticket=1", "", "", &set), exchange("me", &sent, "", ""));
    let login = exchange("enter", &sent, "password=letmein", "");
    let provider = "https://provider.example/enter";
    let elsewhere = [
        request(provider, DATE, "POST", "", "password=letmein"),
        answer(provider, DATE, "", 302, &format!("Location: {SITE}/back?ticket=1\r\n"), b""),
    ];
    let cases = [
        [exchange("enter", "", "password=letmein", ""), given.clone(), used.clone()].concat(),
        [elsewhere.concat(), given.clone(), used.clone()].concat(),
        [exchange("a", "Authorization: Basic eDp5\r\n", "", &set), used.clone()].concat(),
        [exchange("a", "Cookie: keep=abcdefghijkl\r\n", "", &set), used.clone()].concat(),
        [given.clone(), login.clone(), used].concat(),
        record("request", SITE, DATE, "", format!("{sent}\r\n").as_bytes()),
    ];
    assert_eq!(leaking(&cases), [0; 0]);

    // The cookie was set in one file, and the login is in another.
    for files in [[&given, &login], [&login, &given]] {
        let place = Place::new();
        let roots = [place.put("1.warc", files[0]), place.put("2.warc", files[1])];
        let visit = [
            exchange("x", "", "", "Set-Cookie: CAKE=abc123def456\r\n"),
            sending("y", "Cookie: CAKE=abc123def456"),
        ];
        let (visit, server) = (place.put("3.warc", visit.concat()), place.serve(&[]));
        assert!(!roots.iter().any(|root| gives_key(&server, root)));
        assert!(!crawls_with_credentials(&place).contains(&visit));
    }
}

#[test]
fn a_posted_password_is_known_by_its_name_its_form_its_address_or_its_place() {
    let post = |path: &str, body: String| exchange(path, "", &body, "");
    let names =
        ["txtPass", "loginpass", "psw", "pswd", "pword", "wachtwoord", "contrase%C3%B1a", "mdp", "pin"];
    let mut cases = Vec::from_iter(names.map(|name| post("a", format!("{name}={KEY}"))));
    let zipped = format!("{HTML}Content-Encoding: gzip\r\n");
    let form = response(SITE, &zipped, gzip(b"<form><INPUT name='f[word]' type=Password></form>"));
    cases.extend([
        post("a", format!("<a>\n  <password>\n    {KEY}\n  </password>\n</a>")),
        post("a", format!("<x:Pwd kind=\"plain\"><![CDATA[{KEY}]]></x:Pwd>")),
        [post("a", format!("f%5Bword%5D={KEY}")), form].concat(),
        post("users/sign_in", format!("a=ann&b={KEY}")),
        post("index.php?action=login", format!("[\"ann\", \"{KEY}\"]")),
        post("a", format!("username=ann&geheim={KEY}-42")),
        post("a", format!(r#"{{"email": "ann@b.example", "sesame": "{KEY}-42"}}"#)),
    ]);
    assert_eq!(leaking(&cases), [0; 0]);
}

#[test]
fn copies_of_a_url_with_a_password_are_withheld() {
    let (query, login) = (format!("{SITE}/a?b=c&password={KEY}"), format!("https://ann:{KEY}@site.example/"));
    let link = format!("<a href=\"{}\">Moved</a>", query.replace('&', "&amp;"));
    let moved = format!("Location: {query}\r\nContent-Encoding: gzip\r\n");
    let cases = [
        answer(SITE, DATE, "", 301, &moved, &gzip(link.as_bytes())),
        response(&query, HTML, &link),
        response(SITE, &format!("Refresh: 0;url={login}\r\n"), "Wait."),
        [harmless(), record("metadata", SITE, DATE, "", format!("via: {login}\r\n").as_bytes())].concat(),
        response(&format!("https://{KEY}-token@site.example/"), HTML, "A token."),
        response(&format!("https://anonymous:{KEY}@site.example/"), HTML, "Not FTP."),
        response(&format!("{SITE}/a?user=ann&pass={KEY}"), HTML, "Beside a name."),
        response(&format!("{SITE}/a?pw={KEY}"), HTML, "No width."),
        response(&format!("{SITE}/a?next=%2Fb%3Fpassword%3D{KEY}"), HTML, "Nested."),
    ];
    assert_eq!(leaking(&cases), [0; 0]);

    let (place, log) = (Place::new(), format!("{{\"seed\": \"{login}\"}}\n"));
    let entries: [(&str, &[u8]); 3] =
        [("archive/a.warc", &harmless()), ("logs/a.log", log.as_bytes()), ("datapackage.json", b"{}")];
    let stored = place.run(&["put", place.write("a.wacz", zip_of(&entries)), "--exact", "--json"]).json();
    assert_eq!(crawls_with_credentials(&place), [text(&stored["root"])]);
    assert!(!gives_key(&place.serve(&[]), text(&stored["root"])));
}

#[test]
fn what_only_resembles_a_password_stays_public() {
    let (place, meeting) = (Place::new(), "https://meet.example/j/1?pwd=abc123def456");
    let paths = ["tickets?pass=season", "i.jpg?pw=640&ph=480", "?forgotpassword=show", "shops?pin=560001"];
    let crawl = [
        info(&format!("wget-arguments: \"{SITE}/tickets?pass=season\"\r\n")),
        paths.map(|path| exchange(path, "", "", "")).concat(),
        response(SITE, HTML, format!("<input type=password name=word><a href={meeting}>Join</a>")),
        record("metadata", SITE, DATE, "", format!("outlink: {meeting} L a/@href\r\n").as_bytes()),
        exchange("search?q=login", "", "q=bridge&word=", "Set-Cookie: sid=0123456789a\r\n"),
        exchange("posts", "Cookie: sid=0123456789a\r\n", "username=ann&cursor=abc123def456", ""),
        exchange("errors", "", r#"{"dsn": "https://0123456789abcdef0123@errors.example/1"}"#, ""),
    ];
    let pages = format!("{{\"url\": \"{SITE}\", \"text\": \"Join \\\"us\\\" at {meeting}\"}}\n");
    let entries: [(&str, &[u8]); 3] = [
        ("archive/a.warc", &crawl.concat()),
        ("pages/pages.jsonl", pages.as_bytes()),
        ("datapackage.json", b"{}"),
    ];
    place.run(&["put", place.write("a.wacz", zip_of(&entries))]);
    assert_eq!(crawls_with_credentials(&place), [""; 0]);
    let server = place.serve(&[]);
    for path in paths {
        server.reader().follow(&format!("/web/2024/{SITE}/{path}")).is(200);
    }
}

#[test]
fn they_are_found_in_packages_damaged_files_and_documents() {
    let place = Place::new();
    let url = format!("https://ann:{KEY}@site.example/");
    let (warc, index) =
        ([harmless(), response(&url, HTML, "The desk.")].concat(), format!("{{\"url\": \"{url}\"}}\n"));
    let entries: [(&str, &[u8]); 4] = [
        ("archive/a.warc", &warc),
        ("indexes/index.cdx.gz", &gzip(index.as_bytes())),
        ("pages/pages.jsonl", index.as_bytes()),
        ("datapackage.json", b"{}"),
    ];
    let too_long =
        String::from_utf8(answer(SITE, DATE, "", 200, "", b"Cut.")).unwrap().replace("Length: ", "Length: 9");
    let arc = format!(
        "filedesc://a.arc 0.0.0.0 20240301100000 text/plain 4\n1 0\n\n{url} 0.0.0.0 20240301100000 text/plain 5\nDesk.\n"
    );
    let damaged = [too_long.into_bytes(), sending("a", &format!("Authorization: {KEY}"))].concat();
    let puts = [
        vec!["put", place.write("a.wacz", zip_of(&entries)), "--exact"],
        vec!["put", place.write("damaged.warc", damaged)],
        vec!["put", place.write("a.arc", arc)],
        vec!["put", place.write("page.html", "The desk."), "--url", &url],
    ];
    let server = place.serve(&[]);
    for put in puts {
        let stored = place.run(&[&put[..], &["--json"]].concat()).json();
        let root = text(&stored["root"]);
        assert!(reveals(&place.run(&["export", root, "--format", "car", "-o", "-"]).stdout, KEY), "{put:?}");
        assert!(!gives_key(&server, root), "{put:?}");
    }
}

#[test]
fn a_list_of_credentials_longer_than_one_answer_comes_whole() {
    let (place, copy) = (Place::new(), Place::new());
    let one = |number| request(SITE, DATE, "GET", &format!("Authorization: {KEY}{number}\r\n"), "");
    let root = place.put("a.warc", Vec::from_iter((0..16_400).flat_map(one).chain(harmless())));
    pin(&copy, &root, &place.serve(&[])).says("16400 blocks with credentials");
    assert_eq!(copy.json(&["check"])["clean"], true);
}

#[test]
fn partners_pass_their_audits_with_or_without_them() {
    let mut all = partners::<3>(|_, _| BRISK.into());
    serve_all(&mut all);
    let [owner, named, other] = &all;
    let stored = put_credentials(&owner.place);
    owner.place.json(&["access", "credentials", "desk", "--peer", &named.key]);
    let warnings = replicate(owner, "desk", 3)["warnings"].to_string();
    assert!(warnings.contains(&other.key) && !warnings.contains(&named.key), "{warnings}");
    all.iter().for_each(|partner| _ = partner.proven(&stored["collection"], 3));
    assert_eq!([holds_key(&named.place), holds_key(&other.place)], [true, false]);
    assert!(!gives_key(named.serving(), text(&stored["root"])));
}

#[test]
#[ignore = "needs ipfs and WARCHAIN_SHARED"]
fn kubo_pins_a_crawl_with_its_own_cookies_and_one_whose_credentials_are_opened() {
    let (place, kubo) =
        (Place::new(), crate::network::kubo_as_peer::Kubo::start(crate::ingest::other_tools::with_kubo()));
    let own =
        [exchange("a", "", "", "Set-Cookie: sid=0123456789\r\n"), sending("b", "Cookie: sid=0123456789")];
    let (root, stored, server) =
        (place.put("own.warc", own.concat()), put_credentials(&place), place.serve(&[]));
    kubo.line(&["swarm", "connect", server.address()]);
    kubo.line(&["pin", "add", &root]);
    assert!(!gives_key(&server, text(&stored["root"])));
    place.json(&["access", "credentials", "desk", "--public"]);
    kubo.line(&["pin", "add", text(&stored["root"])]);
}

#[test]
fn a_parameter_is_secret_if_its_form_says_so_or_it_is_a_token_that_no_page_hands_out() {
    let place = Place::new();
    let page = |path: &str, body: &str| response(&format!("{SITE}/{path}"), HTML, body);
    let form = |method: &str| {
        page("gate", &format!("<form {method} action=enter><input type=password name=word></form>"))
    };
    let (token, entered) =
        (format!("{KEY}-0123456789abcdef"), page(&format!("enter?word={KEY}"), "Welcome."));
    let asked = format!("me?access_token={token}");
    let secret = [
        [form(""), entered, sending("next", &format!("Referer: {SITE}/enter?word={KEY}"))].concat(),
        [exchange(&asked, "", "", ""), harmless()].concat(),
    ];
    let public = [
        [form("method=POST"), page("enter?word=pier", "A word.")].concat(),
        [form(""), page("dictionary?word=quay", "Another word.")].concat(),
        [
            page("tile?access_token=map0123456789abc", "A tile."),
            page("map", "<script>key('map0123456789abc')</script>"),
        ]
        .concat(),
        page("tile?access_token=pk.0123456789abcdef", "A tile."),
    ];
    public.iter().for_each(|warc| _ = place.put("a.warc", warc));
    assert_eq!(crawls_with_credentials(&place), [""; 0]);
    let (roots, server) = (secret.map(|warc| place.put("a.warc", warc)), place.serve(&[]));
    assert!(roots.iter().all(|root| !gives_key(&server, root)));
    assert!(!server.client().get("/api/v1/search").is(200).text().contains(KEY));
}

#[test]
fn an_echo_or_an_answer_to_a_login_does_not_make_a_token_public() {
    let token = format!("production-{KEY}-8f3Kq9");
    let (asked, json) = (format!("me?access_token={token}"), "Content-Type: application/json\r\n");
    let used = response(&format!("{SITE}/{asked}"), json, "{}");
    let giving = |path: &str, sent: &str, body: &str| {
        let (url, method) = (format!("{SITE}/{path}"), if body.is_empty() { "GET" } else { "POST" });
        let given = response(&url, json, format!("{{\"token\": \"{token}\"}}"));
        [given, request(&url, DATE, method, sent, body), used.clone()].concat()
    };
    let form = |start: &str, action: &str| {
        let form = format!("{start}<form action={action}><input type=password name=word></form>");
        response("https://site.example/x/", HTML, form)
    };
    let entered = |address: &str| answer(&format!("{address}?word={KEY}"), DATE, "", 302, json, b"");
    let cases = [
        giving("token", "", "username=ann&password=letmein"),
        giving("feed", "Authorization: Basic eDp5\r\n", ""),
        giving("feed", "Cookie: keep=abcdefghijkl\r\n", ""),
        giving("echo", &format!("Referer: {SITE}/{asked}\r\n"), ""),
        giving("renew?refresh_token=0123456789abcdef", "", ""),
        [response(SITE, HTML, "Our production server."), used.clone()].concat(),
        [form("", "/enter"), entered(&format!("{SITE}/enter"))].concat(),
        [form("<base href=/app/>", "enter"), entered(&format!("{SITE}/app/enter"))].concat(),
        [form("", "https://provider.example/enter"), entered("https://provider.example/enter")].concat(),
    ];
    assert_eq!(leaking(&cases), [0; 0]);
}

#[test]
fn a_token_that_any_visitor_is_given_is_public() {
    let (place, token) = (Place::new(), "Zq81xKd93LmPw7Vt52Hs");
    let (asked, playlist) = (format!("v?access_token={token}"), "Content-Type: application/x-mpegURL\r\n");
    let used = exchange(&asked, "", "", "");
    for giving in [
        answer(SITE, DATE, "", 302, &format!("Location: /{asked}\r\n"), b""),
        response(SITE, playlist, format!("#EXTM3U\n{asked}")),
        response(SITE, HTML, format!("<a href=/go?u=v%3Faccess_token%3D{token}>Watch</a>")),
        response(SITE, HTML, format!("<script>go('v?access_token\\u003d{token}')</script>")),
    ] {
        place.put("a.warc", [giving, used.clone()].concat());
    }
    place.put("a.warc", exchange(&format!("suggest?sessiontoken={token}"), "", "", ""));
    assert_eq!(crawls_with_credentials(&place), [""; 0]);
}

#[test]
fn a_token_that_our_crawler_found_is_public_unless_a_seed_had_it() {
    let (place, own) = (Place::new(), info("software: warchain/0.1.0\r\n"));
    let asked = |path: &str| format!("{path}?access_token={KEY}-0123456789");
    let linked = sending(&asked("next"), &format!("Referer: {SITE}/"));
    let later = place.put("segment-2.warc", [own.clone(), linked].concat());
    assert_eq!(crawls_with_credentials(&place), [""; 0]);
    let first = place.put("segment-1.warc", [own, exchange(&asked("seed"), "", "", "")].concat());
    let server = place.serve(&[]);
    assert!(!gives_key(&server, &first) && !gives_key(&server, &later));
}
