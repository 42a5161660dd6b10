//! What the vendors' own dumps keep comes back, or is named.

use super::servers::{Database, Vendor};
use super::*;

#[test]
#[ignore = "needs PostgreSQL and xmllint"]
fn the_details_that_pg_dump_keeps_come_back_and_the_rest_is_named() {
    let place = Place::new();
    let [live, copy, later] = [(); 3].map(|()| Database::new(&place, Vendor::Postgresql));
    live.ask(include_str!("fixtures/postgresql-details.sql"));
    let root = live.snapshot(&place);
    for flags in [&[][..], &["--force"]] {
        let restored = restore(&place, &root, &[&["--db", &copy.url()], flags].concat()).exits(0).json();
        assert_eq!(restored["warnings"], json!([]));
        let (before, after) = (live.dump(), copy.dump());
        let differing = Vec::from_iter(
            before.iter().chain(&after).filter(|it| !before.contains(it) || !after.contains(it)),
        );
        assert!(before == after, "{differing:#?}");
    }

    live.ask(&format!(
        "CREATE AGGREGATE total (int) (SFUNC = int4pl, STYPE = int); CREATE CAST (berth AS int) WITH INOUT;
         CREATE PUBLICATION news; GRANT SELECT ON boats TO PUBLIC; SELECT lo_create(0);
         ALTER DATABASE {} SET work_mem = '9MB'",
        live.name
    ));
    super::xml::export_validly(&place, &live.snapshot(&place), "site.xml");
    let restored = restore(&place, "site.xml", &["--db", &later.url()]).exits(0);
    let named = [
        "aggregate public.total",
        "cast (public.berth",
        "publication news",
        "grants of these",
        "large objects",
        "work_mem was 9MB",
    ];
    named.iter().fold(restored, |it, words| it.says(words));
    restore(&place, &root, &["--db", "sqlite:copy.db"])
        .exits(0)
        .says("partition public.calls_2020 is left out")
        .says("event trigger frozen is left out")
        .says("table boats is restored without the collations");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_rows_that_users_add_to_an_extensions_table_come_back() {
    let place = Place::new();
    let [live, copy] = [(); 2].map(|()| Database::new(&place, Vendor::Postgresql));
    // No extension that comes with the server has such a table, so one is given it on both sides.
    for database in [&live, &copy] {
        database.ask(
            "CREATE EXTENSION citext; CREATE TABLE settings (name text PRIMARY KEY, is_own bool);
             INSERT INTO settings VALUES ('built in', false); ALTER EXTENSION citext ADD TABLE settings;
             UPDATE pg_extension SET extconfig = ARRAY['settings'::regclass::oid], extcondition = '{WHERE is_own}' WHERE extname = 'citext'",
        );
    }
    live.ask("INSERT INTO settings VALUES ('tide', true)");
    let root = live.snapshot(&place);
    assert_eq!(restore(&place, &root, &["--db", &copy.url()]).exits(0).json()["rows"], 1);
    restore(&place, &root, &["--db", &copy.url()]).exits(2).says("--force");
    restore(&place, &root, &["--db", &copy.url(), "--force"]).exits(0);
    assert_eq!(copy.ask("SELECT name FROM settings ORDER BY name"), "built in\ntide");
    let without =
        restore(&place, &root, &["--db", &Database::new(&place, Vendor::Postgresql).url()]).exits(1);
    assert!(without.text().contains("table settings is not restored"));
}

fn in_no_encoding(beside: &Database, ending: &str) -> Database {
    let name = format!("{}_{ending}", beside.name);
    beside.ask(&format!("CREATE DATABASE {name} ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0"));
    Database { name, vendor: Vendor::Postgresql, port: beside.port.clone() }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn definitions_in_no_encoding_keep_their_bytes() {
    let place = Place::new();
    let [utf8, widened] = [(); 2].map(|()| Database::new(&place, Vendor::Postgresql));
    let [live, copy, broken] = ["live", "copy", "broken"].map(|ending| in_no_encoding(&utf8, ending));
    live.ask(
        r"CREATE TYPE season AS ENUM (E'\xe9t\xe9', E'\xe8t\xe8', E'it''s \\\xe9');
          CREATE FUNCTION marked(text) RETURNS text LANGUAGE sql IMMUTABLE AS E'SELECT $1 || ''\\\xe9'' ';
          CREATE TABLE t (s season, word text DEFAULT E'\\caf\xe9' CHECK (word <> E'\xe8'));
          CREATE INDEX ON t (marked(word)); COMMENT ON TABLE t IS E'caf\xe9'",
    );
    restore(&place, &live.snapshot(&place), &["--db", &utf8.url()]).exits(0).says("in place of its bytes");
    assert_eq!(utf8.ask("SELECT obj_description('t'::regclass)"), r"caf\xe9");

    live.ask(r"INSERT INTO t (s) VALUES (E'\xe9t\xe9'), (E'\xe8t\xe8')");
    let root = live.snapshot(&place);
    assert_eq!(restore(&place, &root, &["--db", &copy.url()]).exits(0).json()["warnings"], json!([]));
    let question = "SELECT md5(concat(enum_range(s), t, marked(''), obj_description('t'::regclass),
        (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef))) FROM t ORDER BY s";
    assert_eq!(copy.ask(question), live.ask(question));
    restore(&place, &root, &["--db", &widened.url()]).exits(0).says("without the default of column word");

    // The server's refusal to fill this view quotes the bytes.
    live.ask(
        r"CREATE TABLE words (word text); CREATE MATERIALIZED VIEW numbers AS SELECT word::int FROM words;
          INSERT INTO words VALUES (E'\xe9')",
    );
    let restored = restore(&place, &live.snapshot(&place), &["--db", &broken.url()]).exits(1).json();
    assert!(text(&restored["problems"][0]).contains("in words that are not UTF-8"), "{restored}");
    assert_eq!(broken.ask(question), live.ask(question));
}

#[test]
#[ignore = "needs MariaDB"]
fn rows_keep_the_emoji_among_their_choices() {
    let place = Place::new();
    let [live, copy] = [(); 2].map(|()| Database::new(&place, Vendor::Mariadb));
    live.ask(
        "CREATE TABLE t (id int PRIMARY KEY, one ENUM('ok', '👍', 'it''s 😀', 'why?') DEFAULT '👍',
           two ENUM('👍', '?', '👎', '🙂'), many SET('🚢', 'a', '🐟') DEFAULT 'a') COLLATE utf8mb4_bin;
         INSERT INTO t VALUES (1, '👍', '👎', '🐟'), (2, 'it''s 😀', '👍', '🚢,a,🐟'), (3, 'why?', '?', ''), (4, 'ok', NULL, 'a')",
    );
    live.ask("CREATE TABLE raw (b ENUM('a', X'ff') CHARSET binary DEFAULT X'ff'); INSERT INTO raw VALUES ()");
    restore(&place, &live.snapshot(&place), &["--db", &copy.url()])
        .exits(0)
        .says("column two: the choices with emoji or raw bytes are taken from its rows; check their order");
    let question = "INSERT INTO t (id) VALUES (5); SELECT *, one + 0 FROM t ORDER BY id;
        INSERT INTO raw VALUES (); SELECT hex(b) FROM raw";
    assert_eq!(copy.ask(question), live.ask(question));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn text_in_no_encoding_keeps_its_bytes() {
    let place = Place::new();
    let utf8 = Database::new(&place, Vendor::Postgresql);
    let [live, copy] = ["live", "copy"].map(|ending| in_no_encoding(&utf8, ending));
    live.ask(
        "CREATE TABLE t (id int PRIMARY KEY, word text); INSERT INTO t VALUES (1, E'caf\\xe9'), (2, 'é')",
    );
    let root = live.snapshot(&place);
    assert_eq!(restore(&place, &root, &["--db", &copy.url()]).exits(0).json()["native"], true);
    assert_eq!(
        copy.ask("SELECT encode(convert_to(word, 'SQL_ASCII'), 'hex') FROM t ORDER BY id"),
        "636166e9\nc3a9"
    );
    let widened =
        restore(&place, &root, &["--db", &utf8.url()]).exits(0).says("encoding was SQL_ASCII").json();
    assert_eq!(widened["widened"][0]["to"], "BYTEA");
    assert_eq!(utf8.ask("SELECT encode(word, 'hex') FROM t ORDER BY id"), "636166e9\nc3a9");
}

#[test]
#[ignore = "needs MariaDB"]
fn an_invisible_key_rows_that_break_a_check_and_a_programs_collation_come_back() {
    let place = Place::new();
    let [live, copy] = [(); 2].map(|()| Database::new(&place, Vendor::Mariadb));
    live.ask(
        "CREATE TABLE t (my_row_id bigint unsigned INVISIBLE AUTO_INCREMENT PRIMARY KEY, n int CHECK (n > 0));
         SET check_constraint_checks = 0, collation_connection = utf8mb4_bin; INSERT INTO t VALUES (-1), (2);
         CREATE VIEW v AS SELECT 'a' = 'A' AS same",
    );
    let root = live.snapshot(&place);
    restore(&place, &root, &["--db", &copy.url()]).exits(0);
    assert_eq!(copy.dump(), live.dump());
    assert_eq!(copy.ask("SELECT *, my_row_id FROM v, t"), "0|-1|1\n0|2|2");
    restore(&place, &root, &["--db", "sqlite:copy.db"]).exits(0).says("without the invisibility");
}

#[test]
#[ignore = "needs PostgreSQL and MariaDB"]
fn snapshots_of_the_first_release_are_restored_safely_and_say_what_they_may_lack() {
    let place = Place::new();
    let [postgresql, mariadb] = [Vendor::Postgresql, Vendor::Mariadb].map(|it| Database::new(&place, it));
    let file = place.write("postgresql.xml", include_str!("fixtures/first-postgresql.xml"));
    restore(&place, file, &["--db", &postgresql.url()]).exits(0).says("may lack rows of extensions' tables");
    assert_eq!(postgresql.ask("SELECT sign FROM calls_2020"), "x");
    assert_ne!(postgresql.run("INSERT INTO calls VALUES (2020, 'y')").code, 0);

    let file = place.write("mariadb.xml", include_str!("fixtures/first-mariadb.xml"));
    restore(&place, file, &["--db", &mariadb.url()]).exits(0).says("may lack definers");
    mariadb.ask("INSERT INTO boats VALUES (3)");
    assert_eq!(mariadb.ask("SELECT id FROM calls"), "1\n2\n3");
}

#[test]
#[ignore = "needs Python"]
fn an_sqlite_file_with_its_programs_own_collations_is_restored() {
    let place = Place::new();
    let python = |file: &str, sql: &str| {
        let program = "import sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
order = lambda a, b: (a > b) - (a < b)
db.create_collation('NOCASE_UTF8', lambda a, b: order(a.upper(), b.upper()))
db.create_collation('backward', lambda a, b: order(b, a))
print([row[0] for sql in sys.argv[2].split(';') for row in db.execute(sql)])";
        Ended::of(Command::new("python3").args(["-c", program]).arg(place.path(file)).arg(sql))
            .exits(0)
            .text()
    };
    python(
        "site.db",
        "CREATE TABLE users (name VARCHAR(60) COLLATE NOCASE_UTF8 PRIMARY KEY, uid INTEGER CHECK (uid >= 0));
         CREATE TABLE tags (name TEXT); CREATE INDEX by_name ON tags (name COLLATE \"backward\"); INSERT INTO tags VALUES ('a'), ('b');
         PRAGMA ignore_check_constraints = ON; INSERT INTO users VALUES ('émile', 1), ('Zoe', 2), ('a_b', -3), ('Ärger', 4), ('aab', 5)",
    );
    let root = snapshot(&place, &["--db", "sqlite:site.db"]);
    let restored =
        restore(&place, &root, &["--db", "sqlite:copy.db"]).exits(0).says("collation backward is not known");
    assert_eq!(restored.json()["warnings"].as_array().unwrap().len(), 1);
    restore(&place, &root, &["--db", "sqlite:copy.db", "--force"]).exits(0);
    let checks = "REINDEX backward; PRAGMA ignore_check_constraints = ON; PRAGMA integrity_check; SELECT uid FROM users WHERE name = 'ÉMILE'";
    assert_eq!(python("copy.db", checks).trim(), "['ok', 1]");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_materialized_view_that_is_refreshed_is_named() {
    let place = Place::new();
    let [live, copy] = [(); 2].map(|()| Database::new(&place, Vendor::Postgresql));
    live.ask(
        "CREATE TABLE t (id int); CREATE MATERIALIZED VIEW stale AS SELECT count(*) FROM t;
         CREATE MATERIALIZED VIEW unfilled AS SELECT id FROM t WITH NO DATA; INSERT INTO t VALUES (1)",
    );
    let restored = restore(&place, &live.snapshot(&place), &["--db", &copy.url()]).exits(0);
    assert_eq!(restored.says("public.stale is refreshed").json()["warnings"].as_array().unwrap().len(), 1);
}
