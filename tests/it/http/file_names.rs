//! The names under which browsers save content.

use crate::support::archives::*;
use crate::support::command::{Place, text};

/// The name in a Content-Disposition, which must have nothing but plain characters outside its escapes.
fn saved_name(disposition: &str) -> String {
    let (plain, rest) = disposition.strip_prefix("attachment; filename=\"").unwrap().split_once('"').unwrap();
    assert!(plain.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it)), "{disposition}");
    match rest.strip_prefix("; filename*=UTF-8''") {
        Some(escaped) => {
            let mut parts = escaped.split('%');
            let mut name = parts.next().unwrap().as_bytes().to_vec();
            parts.for_each(|it| {
                name.extend(hex::decode(&it[..2]).unwrap().into_iter().chain(it[2..].bytes()))
            });
            String::from_utf8(name).unwrap()
        }
        None => format!("{plain}{rest}"),
    }
}

#[test]
fn a_download_is_named_after_its_page_with_the_extension_of_its_type() {
    let (long, cut) = ("é".repeat(400), format!("{}.html", "é".repeat(75)));
    let titled = [
        ("Council approves a bridge", "Council approves a bridge.html"),
        ("Мост: да/нет?", "Мост да нет.html"),
        ("../../a\"; filename=\"b.exe&#13;&#10;X: y", "a ; filename= b.exe X y.html"),
        ("bill\u{202e}fdp.exe", "bill fdp.exe.html"),
        ("CON", "_CON.html"),
        (&long, &cut),
    ];
    let attached =
        |name: &str| format!("application/octet-stream\r\nContent-Disposition: attachment; {name}");
    let untitled = [
        ("", "text/html".into(), "a.example.html"),
        ("news/story/", "text/html".into(), "story.html"),
        ("data/2024%20budget.CSV?v=2", "text/csv".into(), "2024 budget.CSV"),
        ("report.php?id=7", "application/pdf".into(), "report.pdf"),
        ("photo.jpeg", "image/jpeg".into(), "photo.jpeg"),
        ("photo.exe", "image/png".into(), "photo.exe.png"),
        ("release-3.11", "application/zip".into(), "release-3.11.zip"),
        ("source.tar.xz", "application/octet-stream".into(), "source.tar.xz"),
        ("blob", "application/x-unheard-of".into(), "blob.bin"),
        ("..%2F..%2F%00.profile.txt", "text/plain".into(), "profile.txt"),
        ("get?1", attached("filename=\"C:\\\\files\\\\minutes.odt\""), "minutes.odt"),
        ("get?2", attached("filename=a.xls; filename*=UTF-8''r%C3%A9sum%C3%A9.xls"), "résumé.xls"),
    ];
    let mut cases = Vec::from_iter(titled.iter().enumerate().map(|(at, (title, name))| {
        (format!("https://a.example/{at}.php"), HTML.to_owned(), format!("<title>{title}</title>"), *name)
    }));
    cases.extend(untitled.map(|(path, kind, name): (_, String, _)| {
        (format!("https://a.example/{path}"), format!("Content-Type: {kind}\r\n"), "x".to_owned(), name)
    }));
    let place = Place::new();
    let warc = Vec::from_iter(cases.iter().flat_map(|(url, headers, body, _)| response(url, headers, body)));
    let rows = place.rows(&["ls", &place.put("a.warc", warc)]);
    let serving = place.serve(&[]);
    let name_of = |url: &str, query: &str| {
        let cid = text(&rows.iter().find(|row| row["url"] == url).unwrap()["cid"]);
        let answer = serving.client().get(&format!("/api/v1/get/{cid}{query}")).is(200);
        saved_name(answer.header("content-disposition"))
    };
    for (url, _, _, name) in &cases {
        assert_eq!([name_of(url, ""), name_of(url, "?committed=true")], [*name; 2]);
    }
    assert_eq!(name_of(&cases[0].0, "?text"), "Council approves a bridge.txt");
    assert_eq!(name_of(&cases[0].0, "?save_as=mine.htm"), "mine.htm");
}
