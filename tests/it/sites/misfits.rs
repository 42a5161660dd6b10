//! Values and names that the target cannot take as they are.

use super::servers::{Database, Vendor};
use super::*;

#[test]
#[ignore = "needs PostgreSQL, MariaDB and sqlite3"]
fn what_a_type_cannot_hold_is_widened_and_named() {
    let place = Place::new();
    let source = Database::new(&place, Vendor::Mariadb);
    source.ask(
        "CREATE TABLE t (id int PRIMARY KEY, note text, day date, huge bigint unsigned UNIQUE, exact decimal(40,20));
         CREATE TABLE child (huge bigint unsigned, FOREIGN KEY (huge) REFERENCES t (huge));
         INSERT INTO t VALUES (1, 'a', '2024-01-01', 1, 1.5),
           (2, 'a' || CHAR(0) || 'b', '0000-00-00', 18446744073709551615, 12345678901234567890.12345678901234567891);
         INSERT INTO child VALUES (1)",
    );
    let root = source.snapshot(&place);
    for (vendor, widened, hex) in [
        (Vendor::Postgresql, ["note BYTEA", "day TEXT", "huge DECIMAL"], "encode(note, 'hex')"),
        (Vendor::Sqlite, ["day TEXT", "huge TEXT", "exact TEXT"], "hex(note)"),
    ] {
        let target = Database::new(&place, vendor);
        let restored = restore(&place, &root, &["--db", &target.url()]).exits(0).json();
        let found = restored["widened"].as_array().unwrap();
        assert!(
            found.iter().all(|it| it["table"] == "t" && it["row"] == "id=2" && it["rows"] == 1),
            "{found:?}"
        );
        assert_eq!(
            Vec::from_iter(found.iter().map(|it| format!("{} {}", text(&it["column"]), text(&it["to"])))),
            widened
        );
        let row = target.ask(&format!("SELECT {hex}, day, huge, exact FROM t WHERE id = 2"));
        assert_eq!(row, "610062|0000-00-00|18446744073709551615|12345678901234567890.12345678901234567891");
        assert_ne!(target.run("INSERT INTO child VALUES (5)").code, 0);
    }
}

#[test]
#[ignore = "needs PostgreSQL and MariaDB"]
fn what_a_server_would_change_or_refuse_is_named() {
    let (place, long) = (Place::new(), "ü".repeat(40));
    sqlite(&place, "site.db", &format!(
        "CREATE TABLE {long}1 (xmin TEXT PRIMARY KEY, \"end \" REAL); CREATE TABLE {long}2 (parent TEXT REFERENCES {long}1);
         INSERT INTO {long}1 VALUES ('a', 1.256), ('A', 2), ('a ', 3); INSERT INTO {long}2 VALUES ('orphan')"
    ));
    let root = snapshot(&place, &["--db", "sqlite:site.db"]);
    let into = |vendor, arguments: &[&str]| {
        restore(&place, &root, &[&["--db", &Database::new(&place, vendor).url()], arguments].concat())
    };
    into(Vendor::Postgresql, &[])
        .exits(0)
        .says("is called \"xmin_2\"")
        .says("ü_2\"")
        .says("holds only for new rows");
    into(Vendor::Mariadb, &[]).exits(0).says("is called \"end_\"");
    let rounded =
        into(Vendor::Mariadb, &["--types", place.write("types.toml", "[mysql]\nreal = 'double(5,2)'")])
            .exits(1)
            .json();
    assert_eq!(
        rounded["problems"],
        json!([format!("table {long}1, row xmin=\"a\", column end : the database changed 1.256 to 1.26")])
    );

    sqlite(
        &place,
        "big.db",
        "CREATE TABLE big (id INTEGER PRIMARY KEY, data BLOB); INSERT INTO big VALUES (1, zeroblob(12000000)), (2, zeroblob(17000000))",
    );
    let (root, target) =
        (snapshot(&place, &["--db", "sqlite:big.db"]), Database::new(&place, Vendor::Mariadb));
    restore(&place, &root, &["--db", &target.url()])
        .exits(2)
        .says("table big, row id=2, column data")
        .says("max_allowed_packet");
    assert_eq!(target.ask("SHOW TABLES"), "");
    super::xml::export_validly(&place, &root, "big.xml");
    assert_eq!(
        restore(&place, "big.xml", &["--db", &Database::new(&place, Vendor::Postgresql).url()])
            .exits(0)
            .json()["rows"],
        2
    );
}

#[test]
fn a_mapping_overrides_types_however_it_is_spelled() {
    let place = small_site(3);
    let mapping = "\u{feff}[Standard]\r\nPosts.Title = 'varchar (80)'\r\n\r\n[SQLite]\r\n\"clob\" = 'NTEXT'\r\nnothing = 'BLOB'\r\n";
    let root = snapshot(&place, &["--db", "sqlite:site.db", "--types", place.write("types.toml", mapping)]);
    assert_eq!(
        place.json(&["site", "show", &root])["schema"][0]["columns"][1],
        json!({"name": "title", "sql_type": "VARCHAR(80)", "source_type": "TEXT"})
    );
    restore(&place, &root, &["--db", "sqlite:copy.db", "--types", "types.toml"]).exits(0).says("\"nothing\"");
    assert_eq!(
        sqlite(&place, "copy.db", "SELECT type FROM pragma_table_info('posts')"),
        ["INTEGER", "VARCHAR(80)", "NTEXT"]
    );
    assert_eq!(sqlite(&place, "copy.db", "SELECT title FROM titles").len(), 3);
    for (mapping, cause) in [
        ("[sqlite]\n'posts.title' = 'CHAR(2)'", "table posts, row id=10, column title: CHAR(2)"),
        ("[oracle]\nCLOB = 'x'", "\"oracle\" is not one of its sections"),
        ("[standard]\ntext = 'STRING'", "is no standard type"),
        ("[sqlite]\nclob = 'a'\nCLOB = 'b'", "twice"),
        ("[sqlite]\nclob = TEXT", "line 2"),
    ] {
        restore(&place, &root, &["--db", "sqlite:other.db", "--types", place.write("types.toml", mapping)])
            .exits(2)
            .says(cause);
    }
}

#[test]
fn what_cannot_be_a_site_is_refused_with_its_cause() {
    let place = small_site(1);
    let crawl = place.put("a.warc", crate::support::archives::crawl("a.example", 1));
    for (arguments, cause) in [
        (&[][..], "--files, --db or both"),
        (&["--files", "absent"], "absent"),
        (&["--files", "site.db"], "Not a directory"),
        (&["--files", "repo"], "cannot hold itself"),
        (&["--db", "site.db"], "sqlite:site.db"),
        (&["--db", "sqlite:absent.db"], "absent.db"),
        (&["--db", "sqlite:www/uploads/photo.jpg"], "not a database"),
        (&["--db", "sqlite::memory:"], "names no file"),
        (&["--files", "www", "--collection", "a/b"], "cannot be a name"),
    ] {
        place.run(&[&["site", "snapshot"], arguments].concat()).exits(2).says(cause);
    }
    assert!(!place.path("absent.db").exists() && place.json(&["access", "ls"])["rules"] == json!([]));
    let files = snapshot(&place, &["--files", "www"]);
    restore(&place, &files, &["--db", "sqlite:copy.db"]).exits(2).says("has no database");
    restore(&place, &crawl, &["--files", "copy"]).exits(2).says("holds no snapshot");
}

#[test]
fn a_full_text_index_follows_its_rows_to_their_new_ids() {
    let place = Place::new();
    sqlite(&place, "site.db",
        "CREATE TABLE docs (body TEXT); INSERT INTO docs VALUES ('one'), ('two'), ('three'); DELETE FROM docs WHERE body = 'one';
         CREATE VIRTUAL TABLE search USING fts5(body, content=docs); INSERT INTO search (search) VALUES ('rebuild')");
    restore(&place, &snapshot(&place, &["--db", "sqlite:site.db"]), &["--db", "sqlite:copy.db"]).exits(0);
    assert_eq!(
        sqlite(
            &place,
            "copy.db",
            "SELECT body FROM search('two') UNION ALL SELECT body FROM search('three')"
        ),
        ["two", "three"]
    );
}
