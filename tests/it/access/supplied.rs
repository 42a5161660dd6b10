//! Archives that `add` and `put --url` store as they are.

use super::*;
use crate::ingest::put::zip_of;
use crate::support::archives::{DATE, record, request};
use crate::support::server::Serving;

/// `warc` after damage, and in each container.
fn forms_of(warc: &[u8]) -> Vec<Vec<u8>> {
    let first = String::from_utf8(record("resource", MIRROR, DATE, "", b"0123456789")).unwrap();
    let package = zip_of(&[("archive/a.warc.gz", &gzip(warc))]);
    vec![
        warc.to_vec(),
        [first.replace("Length: 10", "Length: 8").as_bytes(), warc].concat(),
        [first.as_bytes(), b"\0\0\0\0", warc].concat(),
        [gzip(first.as_bytes()), b"damage".to_vec(), gzip(warc)].concat(),
        zstd::encode_all(warc, 1).unwrap(),
        zip_of(&[("inner.wacz", &package)]),
        package,
    ]
}

fn add(place: &Place, bytes: &[u8]) -> Value {
    place.json(&["add", place.write("given", bytes)])
}

fn status(server: &Serving, cid: &Value) -> u16 {
    server.client().get(&format!("/api/v1/get/{}", text(cid))).status
}

#[test]
fn rules_and_erasures_read_them_as_put_does() {
    let (place, mut files) = (Place::new(), forms_of(&response(URL, HTML, secret_page())));
    let line =
        |url: &str, body: &str| format!("{url} 0.0.0.0 20240301100000 text/plain {}\n{body}\n", body.len());
    files.push([line("filedesc://a.arc", "1 0\n"), line(URL, SECRET)].concat().into_bytes());
    let added = Vec::from_iter(files.iter().map(|it| add(&place, it)));
    let harmless = Vec::from_iter(forms_of(&crawl("open.example", 1)).iter().map(|it| add(&place, it)));
    place.json(&["access", "block", URL]);
    let server = place.serve(&[]);
    assert_eq!(Vec::from_iter(added.iter().map(|it| status(&server, &it["root"]))), [451; 8]);
    assert_eq!(Vec::from_iter(harmless.iter().map(|it| status(&server, &it["root"]))), [200; 7]);
    assert_eq!(server.stop(), 0);
    place.json(&["access", "erase", URL, "--yes"]);
    assert_eq!(files_with_secret(&place), [""; 0]);
}

#[test]
fn one_with_credentials_is_withheld_until_it_is_opened() {
    let place = Place::new();
    let warc =
        [request(URL, DATE, "GET", "Authorization: Basic eDp5\r\n", ""), crawl("open.example", 1)].concat();
    let form = response(URL, HTML, "<input type=password name=word>");
    let posted = [request(URL, DATE, "POST", "", "word=letmein"), form].concat();
    let large = [&warc[..], &crawl("large.example", 4000)].concat();
    let files = forms_of(&warc).into_iter().chain([posted, large.clone()]);
    let added = Vec::from_iter(files.map(|it| add(&place, &it)));
    let supplied = place.json(&["put", place.write("given", gzip(&large)), "--url", MIRROR]);
    std::fs::create_dir(place.path("folder")).unwrap();
    place.write("folder/secret", gzip(&warc));
    place.write("folder/open", crawl("open.example", 2));
    let folder = place.json(&["add", "folder"]);
    for stored in added.iter().chain([&supplied, &folder]) {
        let advice = format!("access credentials {} --public", text(&stored["root"]));
        assert!(stored["warnings"].to_string().contains(&advice), "{stored}");
    }
    std::fs::remove_dir_all(place.path("repo/index")).unwrap();
    assert_eq!(place.json(&["access", "ls"])["credentials"].as_array().unwrap().len(), added.len() + 2);
    let server = place.serve(&[]);
    let in_folder =
        |name| server.client().get(&format!("/ipfs/{}/{name}?format=car", text(&folder["root"]))).status;
    assert_eq!(["secret", "open"].map(in_folder), [403, 200]);
    server.reader().follow(&format!("/web/2200id_/{MIRROR}")).is(403);
    let files = added.iter().map(|it| (&it["root"], &it["root"]));
    for (root, file) in files.chain([(&supplied["root"], &supplied["files"][0]["cid"])]) {
        assert_eq!(status(&server, file), 403);
        place.json(&["access", "credentials", text(root), "--public"]);
        assert_eq!(status(&server, file), 200);
    }
}

#[test]
fn the_plan_of_an_erasure_says_that_they_go_whole() {
    let (place, warc) =
        (Place::new(), [response(URL, HTML, secret_page()), crawl("open.example", 1)].concat());
    place.json(&["put", place.write("given", &warc), "--url", MIRROR]);
    let added = add(&place, &gzip(&warc));
    let erase = ["access", "erase", URL, "--spare-shared"];
    let plan = place.run(&[&erase[..], &["--dry-run"]].concat()).exits(0).text().to_string();
    let (before, after) = plan.split_once("--spare-shared does not spare them").unwrap();
    assert!(
        !before.contains(MIRROR) && after.contains(MIRROR) && after.contains(text(&added["root"])),
        "{plan}"
    );
    place.json(&[&erase[..], &["--yes"]].concat());
    assert_eq!(files_with_secret(&place), [""; 0]);
}
