//! Every vendor to every vendor.

use super::servers::{Database, Vendor};
use super::*;

const VENDORS: [Vendor; 3] = [Vendor::Postgresql, Vendor::Mariadb, Vendor::Sqlite];
const BODY: &str = "Zürich 🦀 \"quoted\" it's a\\b\ttab\r\nline <&> %41 ";
const ODD_TABLE: &str = "\"odd \"\"name\"\"; `x` --\"";

/// In each vendor's words: what `common.sql` has in braces.
const WORDS: [(&str, [&str; 3]); 8] = [
    (
        "{COUNTING KEY}",
        ["serial PRIMARY KEY", "int AUTO_INCREMENT PRIMARY KEY", "INTEGER PRIMARY KEY AUTOINCREMENT"],
    ),
    ("{FLOAT}", ["real", "float", "float"]),
    ("{BLOB}", ["bytea", "longblob", "blob"]),
    ("{TIMESTAMP}", ["timestamp(6)", "datetime(6)", "datetime"]),
    ("{INSTANT}", ["timestamptz", "timestamp(6) NULL", "datetime"]),
    ("{SOME BYTES}", ["'\\x00ff275c0a'", "x'00ff275c0a'", "x'00ff275c0a'"]),
    ("{NO BYTES}", ["''", "''", "x''"]),
    ("{CIRCLE}", ["", "", "REFERENCES posts (id)"]),
];

fn in_words_of(vendor: Vendor, sql: &str) -> String {
    let sql = sql.replace("{BODY}", &format!("'{}'", BODY.replace('\'', "''"))).replace("{ODD}", ODD_TABLE);
    WORDS.iter().fold(sql, |sql, (name, words)| sql.replace(name, words[vendor as usize]))
}

pub fn source(place: &Place, vendor: Vendor) -> Database {
    let database = Database::new(place, vendor);
    database.ask(&in_words_of(vendor, include_str!("fixtures/common.sql")));
    if vendor != Vendor::Sqlite {
        database.ask("ALTER TABLE authors ADD FOREIGN KEY (favourite) REFERENCES posts (id)");
    }
    database
}

/// Asks the target itself, so that nothing rests on warchain's own reading.
fn assert_holds_the_site(target: &Database) {
    let count = |condition: &str| {
        target.ask(&in_words_of(target.vendor, &format!("SELECT count(*) FROM {condition}")))
    };
    for condition in [
        "kinds WHERE id = 1 AND flag AND small = -32768 AND big = 9223372036854775807 AND price = 1234567890.12",
        "kinds WHERE id = 1 AND single = 0.15625 AND wide = 0.30000000000000004e0 AND fixed = 'ab' AND label = '🦀 É'",
        "kinds WHERE id = 1 AND body = {BODY} AND data = {SOME BYTES} AND day = '2024-02-29' AND clock = '23:59:59.125'",
        "kinds WHERE id = 1 AND moment = '1901-01-02 03:04:05.678901' AND instant = '2024-10-27 01:30:00'",
        "kinds WHERE id = 2 AND NOT flag AND label = '' AND body = '' AND length(data) = 0 AND price = -0.5 AND wide = 1e308",
        "kinds WHERE id = 3 AND flag IS NULL AND label IS NULL AND body IS NULL AND data IS NULL AND day IS NULL AND doc IS NULL",
        "visits WHERE page = ''",
        "visits WHERE page IS NULL",
        "{ODD} WHERE \"select\" = 'x''); DROP TABLE posts; --' AND \"ä b\" = 2",
        "posts JOIN authors ON authors.id = posts.author AND favourite = posts.id JOIN posts above ON above.id = posts.parent",
    ] {
        assert_eq!(count(condition), "1", "{:?}: {condition}", target.vendor);
    }
    assert_eq!([count("kinds"), count("visits WHERE page = '/'")], ["3", "2"]);
    assert_eq!(target.ask("SELECT doc FROM kinds WHERE id = 1"), "{\"b\": [1,  2], \"a\": null}");
    // The post with the number 3 was deleted, so the next is 4.
    target.ask("INSERT INTO posts (author) VALUES (2)");
    assert_eq!(
        target.ask("SELECT id, status, views FROM posts WHERE author = 2 AND created IS NOT NULL"),
        "4|it's new|0"
    );
    for breach in [
        "INSERT INTO posts (author) VALUES (99)",
        "INSERT INTO posts (author) VALUES (NULL)",
        "INSERT INTO posts (author, parent) VALUES (1, 99)",
        "UPDATE authors SET favourite = 99",
        "INSERT INTO authors (name) VALUES ('first')",
        "INSERT INTO {ODD} VALUES ('y', 1), ('y', 1)",
    ] {
        assert_ne!(
            target.run(&in_words_of(target.vendor, breach)).code,
            0,
            "{:?} allows {breach}",
            target.vendor
        );
    }
    target.ask("DELETE FROM authors WHERE id = 2");
    assert_eq!(count("posts"), "2");
    assert!(target.dump().iter().any(|line| line.contains("posts_by_status")));
}

#[test]
#[ignore = "needs PostgreSQL, MariaDB, sqlite3 and xmllint"]
fn all_nine_pairs_round_trip_from_the_repository_and_from_xml() {
    for from in VENDORS {
        let place = Place::new();
        let root = source(&place, from).snapshot(&place);
        super::xml::export_validly(&place, &root, "site.xml");
        for (to, way) in VENDORS
            .into_iter()
            .flat_map(|to| [vec![&*root], vec!["site.xml"], vec![&*root, "--standard"]].map(|way| (to, way)))
        {
            if way.len() > 1 && from != to {
                continue;
            }
            let target = Database::new(&place, to);
            let restored =
                restore(&place, way[0], &[&["--db", &target.url()], &way[1..]].concat()).exits(0).json();
            assert_eq!(
                [&restored["tables"], &restored["rows"], &restored["widened"], &restored["warnings"]],
                [&json!(5), &json!(12), &json!([]), &json!([])],
                "{from:?} to {to:?}"
            );
            assert_eq!(restored["native"], from == to && way.len() == 1);
            // And back again, by way of a snapshot of the copy.
            let returned = Database::new(&place, from);
            restore(&place, &target.snapshot(&place), &["--db", &returned.url()]).exits(0);
            [target, returned].iter().for_each(assert_holds_the_site);
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL, MariaDB, sqlite3 and xmllint"]
fn on_its_own_vendor_a_database_gives_the_same_dump_and_on_the_others_all_its_rows() {
    for (from, own) in VENDORS.into_iter().zip([
        include_str!("fixtures/postgresql.sql"),
        include_str!("fixtures/mariadb.sql"),
        include_str!("fixtures/sqlite.sql"),
    ]) {
        let place = Place::new();
        let source = source(&place, from);
        source.ask(own);
        let taken = place.json(&["site", "snapshot", "--db", &source.url()]);
        assert_eq!(taken["warnings"], json!([]));
        super::xml::export_validly(&place, text(&taken["root"]), "site.xml");
        for to in VENDORS {
            let target = Database::new(&place, to);
            let restored = restore(&place, "site.xml", &["--db", &target.url()]).exits(0);
            assert_eq!(restored.json()["rows"], taken["rows"]);
            if from != to {
                restored.says("is left out: it is source text");
                continue;
            }
            let (before, after) = (source.dump(), target.dump());
            let only_in =
                |a: &[String], b: &[String]| Vec::from_iter(a.iter().filter(|it| !b.contains(it)).cloned());
            assert!(
                before == after,
                "{from:?} lost {:#?} and gained {:#?}",
                only_in(&before, &after),
                only_in(&after, &before)
            );
            let again = snapshot(&place, &["--db", &target.url()]);
            assert_eq!(place.json(&["site", "diff", text(&taken["root"]), &again])["changes"], json!([]));
        }
    }
}
