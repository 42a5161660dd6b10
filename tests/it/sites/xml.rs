//! The export: its form, and what damage costs.

use std::collections::BTreeSet;

use warchain_sites::{DatabaseUrl, Restore};

use super::*;
use crate::support::command::{in_project, sha256};

pub fn export_validly(place: &Place, root: &str, file: &str) {
    place.json(&["site", "export", root, "-o", file]);
    let schema = place.write("site.xsd", place.run(&["site", "schema"]).exits(0).stdout);
    Ended::of(
        Command::new("xmllint").arg("--noout").arg("--schema").args([schema, file].map(|it| place.path(it))),
    )
    .exits(0);
}

/// An element with its checksum, made as the format's document says.
fn sealed(start: &str, rest: &str) -> String {
    let mut words = Vec::from_iter(start.split(' '));
    words[1..].sort();
    format!("{start} check=\"{}\"{rest}\n", &sha256((words.join(" ") + rest).as_bytes())[..32])
}

#[test]
fn it_is_printable_and_deterministic_and_a_changed_row_changes_one_line() {
    let place = small_site(50);
    let root = snapshot_of_small_site(&place);
    let before = export(&place, &root);
    assert!(
        before == export(&place, &root)
            && before.bytes().all(|it| it == b'\n' || (b' '..=b'~').contains(&it))
    );
    assert!(before.contains(&sealed("<row table=\"users\"", "><t>admin</t><t>secret-hash</t></row>")));
    sqlite(&place, "site.db", "UPDATE posts SET title = 'Edited' WHERE id = 70");
    let after = export(&place, &snapshot_of_small_site(&place));
    let changed = before
        .lines()
        .zip(after.lines())
        .filter(|(a, b)| a != b)
        .map(|(line, _)| line.split(' ').next().unwrap());
    assert_eq!(Vec::from_iter(changed), ["<metadata", "<table", "<row", "<metadata", "<table"]);
    assert_eq!(
        place.run(&["site", "schema"]).stdout,
        std::fs::read(in_project("src/sites/src/xml/site.xsd")).unwrap()
    );
}

#[test]
fn it_restores_however_it_was_saved_and_needs_no_repository() {
    let place = small_site(5);
    let (xml, bare) = (export(&place, &snapshot_of_small_site(&place)), Place::new());
    let saved = [
        format!("\u{feff}{}", xml.replace('\n', "\r\n")),
        xml.replace('\n', ""),
        xml.replace("\n<", "\n\n  <").replace("</i><", "</i>\n\t<"),
    ];
    for (number, xml) in saved.iter().enumerate() {
        let (folder, url) = (format!("copy{number}"), format!("sqlite:{number}.db"));
        bare.run_with_input(&["site", "restore", "-", "--files", &folder, "--db", &url], xml.as_bytes())
            .exits(0);
        assert_eq!(super::files::listing(&bare.path(&folder)), super::files::listing(&place.path("www")));
        assert_eq!(sqlite(&bare, &format!("{number}.db"), "SELECT title FROM titles").len(), 5);
    }
    assert!(!bare.path("repo").exists());
}

#[test]
fn a_damaged_byte_loses_only_its_own_element_and_is_reported() {
    let place = small_site(3);
    place.write("www/uploads/photo.jpg", "a small photo");
    let xml = export(&place, &snapshot_of_small_site(&place)).into_bytes();
    let all = ["Post 1", "Post 2", "Post 3", "admin", "index.php", "uploads/photo.jpg"];
    let (mut losses, start) = (BTreeSet::new(), memchr::memmem::find(&xml, b"<metadata").unwrap());
    for (at, byte) in (start..xml.len())
        .step_by(13)
        .zip([b'<', 0, b'x', b'"', 0xff, b'>', b'&'].into_iter().cycle())
        .filter(|(at, byte)| xml[*at] != *byte)
    {
        let (target, mut damaged, mut request) = (Place::new(), xml.clone(), Restore::default());
        damaged[at] = byte;
        (request.files, request.database) = (
            Some(target.path("www")),
            Some(DatabaseUrl::new(&format!("sqlite:{}", target.path("db").display()))),
        );
        let restored = request.from_xml(&damaged[..], &target.path(""), &()).unwrap();
        let rows = sqlite(&target, "db", "SELECT title FROM titles UNION ALL SELECT name FROM users");
        let is_whole = |it: &str| {
            rows.iter().any(|row| row == it)
                || std::fs::read(target.path("www").join(it))
                    .is_ok_and(|bytes| bytes == place.read(&format!("www/{it}")))
        };
        let lost = Vec::from_iter(all.into_iter().filter(|it| !is_whole(it)));
        let context = format!(
            "{byte} at {:?}: {lost:?}, {:?}",
            String::from_utf8_lossy(&xml[at - 30..xml.len().min(at + 30)]),
            restored.problems
        );
        assert!(lost.len() <= 1 && !restored.verified && restored.native, "{context}");
        assert!(lost.is_empty() || restored.problems.iter().any(|it| it.contains("lost")), "{context}");
        losses.extend(lost);
    }
    assert_eq!(losses, BTreeSet::from(all));
}

#[test]
fn the_report_names_what_is_lost() {
    let place = small_site(3);
    let xml = export(&place, &snapshot_of_small_site(&place));
    let problems = |xml: &str| {
        let target = Place::new();
        restore(&target, target.write("site.xml", xml), &["--files", "www", "--db", "sqlite:db"])
            .exits(1)
            .json()["problems"]
            .to_string()
    };
    let line = xml.lines().position(|it| it.contains("Post 2")).unwrap() + 1;
    assert!(
        problems(&xml.replace("Post 2", "Past 2"))
            .contains(&format!("line {line}: table posts, row id=20 is damaged and lost; it follows id=10"))
    );
    assert!(problems(&xml.replace("<data>PD9w", "<data>PD9x")).contains("file index.php is lost"));
    assert!(
        problems(&xml.replace(xml.lines().nth(line - 1).unwrap(), ""))
            .contains("table posts has 2 rows, and 3 were recorded")
    );
    assert!(problems(&xml[..xml.find("<row table=\"users\"").unwrap()]).contains("cut short"));
    let row = xml.lines().nth(line - 1).unwrap();
    assert_eq!(
        problems(&xml.replace(row, &row.repeat(2))),
        format!("[\"line {line}: table posts, row id=20 is there twice; the first is kept\"]")
    );
    let short = place.write("short.xml", xml.replace(row, ""));
    restore(&place, short, &["--db", "sqlite:site.db", "--force"]).exits(2).says("replaces no table");
    assert_eq!(sqlite(&place, "site.db", "SELECT title FROM posts").len(), 3);
}

#[test]
fn no_export_can_write_outside_or_expand_an_entity() {
    let place = small_site(1);
    let xml = export(&place, &snapshot_of_small_site(&place));
    place.write("outside/kept", "kept");
    let (outside, stamp) =
        (place.path("outside").display().to_string(), "mode=\"0777\" modified=\"2024-01-01T00:00:00Z\"");
    let file = |path: &str| {
        sealed(&format!("<file path=\"{path}\" {stamp} size=\"0\" sha256=\"{}\"", sha256(b"")), "/>")
    };
    let link = |kind: &str, path: &str, target: &str| {
        sealed(&format!("<{kind} path=\"{path}\" {stamp} target=\"{target}\""), "/>")
    };
    let entries = [
        file("../outside/a"),
        file(&format!("{outside}/b")),
        link("symlink", "door", &outside),
        file("door/c"),
        link("symlink", "gate", &outside),
        link("symlink", "gate/d", "x"),
        link("hardlink", "e", "../outside/kept"),
        link("hardlink", "f", "gate/kept"),
        sealed(&format!("<directory path=\"gate/..\" {stamp}"), "/>"),
    ];
    let attach = sealed(
        "<statement makes=\"view\" name=\"v\"",
        &format!(">COMMIT; /* */ Attach '{outside}/g' AS g; CREATE TABLE g.t (a); BEGIN</statement>"),
    );
    let hostile = xml
        .replace("</files>", &(entries.concat() + "</files>"))
        .replace("</database>", &(attach + "</database>"));
    let before = super::files::listing(&place.path("outside"));
    let problems =
        restore(&place, place.write("hostile.xml", hostile), &["--files", "copy", "--db", "sqlite:copy.db"])
            .exits(1)
            .json()["problems"]
            .to_string();
    assert!(
        problems.contains("does not lead into the folder") && problems.contains("beyond the database"),
        "{problems}"
    );
    assert_eq!(super::files::listing(&place.path("outside")), before);

    let with_entity = xml.replace("<t>admin</t>", "<t>&e;</t>");
    let declared = with_entity
        .replace("<site ", &format!("<!DOCTYPE site [<!ENTITY e SYSTEM \"{outside}/kept\">]><site "));
    restore(&place, place.write("declared.xml", declared), &["--db", "sqlite:a.db"]).exits(2).says("DOCTYPE");
    restore(&place, place.write("entity.xml", with_entity), &["--db", "sqlite:b.db"]).exits(1);
    assert!(sqlite(&place, "b.db", "SELECT name FROM users").is_empty());
    restore(&place, "www/uploads/photo.jpg", &["--files", "none"]).exits(2).says("no export of a site");
    let later = format!("<site>{}", sealed("<metadata format=\"2\"", "/>"));
    restore(&place, place.write("later.xml", later), &["--files", "none"]).exits(2).says("version 2");
}

#[test]
#[ignore = "needs xmllint"]
fn it_restores_after_an_xml_tool_has_rewritten_it() {
    let place = small_site(3);
    place.json(&["site", "export", &snapshot_of_small_site(&place), "-o", "site.xml"]);
    for way in ["c14n", "format"] {
        let rewritten =
            Ended::of(Command::new("xmllint").arg(format!("--{way}")).arg(place.path("site.xml")))
                .exits(0)
                .stdout;
        let restored = restore(
            &place,
            place.write("again.xml", rewritten),
            &["--files", way, "--db", &format!("sqlite:{way}.db")],
        );
        assert_eq!(restored.exits(0).json()["rows"], 4);
    }
}
