//! A restore, and the use of its copy, leave all else on the server alone.

use super::servers::{Database, Vendor};
use super::*;

/// Gives a statement of an export other SQL, under a right checksum. The SQL has none of `%<>&`.
fn with_sql(export: &str, makes: &str, sql: &str) -> String {
    let start = format!("<statement makes=\"{makes}\"");
    let line = export.lines().find(|it| it.starts_with(&start)).unwrap();
    let head = line.split(" check=\"").next().unwrap();
    let check = &crate::support::command::sha256(format!("{head}>{sql}</statement>").as_bytes())[..32];
    export.replace(line, &format!("{head} check=\"{check}\">{sql}</statement>"))
}

#[test]
#[ignore = "needs MariaDB"]
fn a_copy_names_itself_where_the_live_database_did_and_no_other() {
    let place = Place::new();
    let [live, other, copy] = [(); 3].map(|()| Database::new(&place, Vendor::Mariadb));
    let (here, there) = (&live.name, &other.name);
    other.ask(
        "CREATE TABLE owners (id int PRIMARY KEY); CREATE TABLE log (id int NOT NULL) ENGINE=MyISAM; CREATE SEQUENCE numbers NOCACHE;
         INSERT INTO owners VALUES (1); INSERT INTO log VALUES (7)",
    );
    live.ask(&format!(
        "CREATE TABLE old (id int NOT NULL) ENGINE=MyISAM; CREATE TABLE recent LIKE old; INSERT INTO old VALUES (1); INSERT INTO recent VALUES (2);
         CREATE TABLE calls (id int NOT NULL) ENGINE=MERGE UNION=(old, recent) INSERT_METHOD=LAST;
         CREATE TABLE wide (id int NOT NULL) ENGINE=MERGE UNION=(old, {there}.log) INSERT_METHOD=LAST;
         CREATE TABLE boats (id int DEFAULT NEXTVAL({there}.numbers), owner int, FOREIGN KEY (owner) REFERENCES {there}.owners (id));
         CREATE TABLE {here} (id int, day date, note text); INSERT INTO {here} VALUES (1, '2020-01-01', '');
         CREATE TRIGGER own AFTER INSERT ON boats FOR EACH ROW
           UPDATE old, {here}.{here} SET {here}.id = EXTRACT(YEAR FROM {here}.day), note = '{here}.x' /* {there}.log */;
         CREATE TRIGGER logging AFTER INSERT ON boats FOR EACH ROW INSERT INTO {there}.log VALUES (1);
         CREATE PROCEDURE clear() DELETE FROM `{here}` . old;
         CREATE PROCEDURE built() EXECUTE IMMEDIATE 'DELETE FROM {here}.old';
         CREATE VIEW theirs AS SELECT id FROM {there}.owners"
    ));
    let (root, before) = (live.snapshot(&place), [live.dump(), other.dump()]);
    let restored = restore(&place, &root, &["--db", &copy.url()]).exits(0);
    let said = [
        "table wide is a plain table",
        "FOREIGN KEY (`owner`)",
        "without DEFAULT nextval",
        "`logging` is left out",
        "`built` is left out",
        "`theirs` is left out",
    ];
    assert_eq!(
        said.iter().fold(restored, |it, words| it.says(words)).json()["warnings"].as_array().unwrap().len(),
        6
    );
    copy.ask("INSERT INTO calls VALUES (3); INSERT INTO wide VALUES (4); INSERT INTO boats (owner) VALUES (9); CALL clear()");
    assert_eq!(copy.ask("SELECT id FROM calls UNION ALL SELECT sum(id) FROM wide"), "2\n3\n12");
    assert_eq!(copy.ask(&format!("SELECT id, note FROM {here}")), format!("2020|{here}.x"));
    assert_eq!([live.dump(), other.dump()], before);

    // In the original's place it keeps its ties, though no row goes through them.
    restore(&place, &root, &["--db", &live.url(), "--force"]).exits(0).says("table wide is a plain table");
    assert_eq!([live.ask("SELECT id FROM theirs"), other.ask("SELECT id FROM log")], ["1", "7"]);
}

#[test]
#[ignore = "needs MariaDB"]
fn tables_that_stand_on_a_server_or_a_folder_come_back_inside_the_database() {
    let (place, folder) = (Place::new(), tempfile::tempdir().unwrap());
    std::fs::set_permissions(folder.path(), std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    let [live, copy] = [(); 2].map(|()| Database::new(&place, Vendor::Mariadb));
    live.ask(&format!(
        "SET sql_mode = ''; INSTALL SONAME 'ha_federatedx'; CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1);
         CREATE USER {0}@'127.0.0.1' IDENTIFIED BY 'pw'; GRANT ALL ON {0}.* TO {0}@'127.0.0.1';
         CREATE TABLE far (id int) ENGINE=FEDERATED CONNECTION='mysql://{0}:pw@127.0.0.1:{1}/{0}/t';
         CREATE TABLE away (id int) DATA DIRECTORY='{2}'; INSERT INTO away VALUES (5)",
        live.name,
        live.port,
        folder.path().display()
    ));
    restore(&place, &live.snapshot(&place), &["--db", &copy.url()])
        .exits(0)
        .says("ENGINE=FEDERATED would keep them outside")
        .says("table away is restored without DATA DIRECTORY");
    copy.ask("INSERT INTO far VALUES (2)");
    assert_eq!(
        [live.ask("SELECT id FROM t"), copy.ask("SELECT sum(id) FROM far"), copy.ask("SELECT id FROM away")],
        ["1", "3", "5"]
    );
    assert!(!folder.path().join(&copy.name).exists());
}

#[test]
#[ignore = "needs PostgreSQL and MariaDB"]
fn sql_that_is_no_definition_is_not_run() {
    for vendor in [Vendor::Postgresql, Vendor::Mariadb] {
        let place = Place::new();
        let live = Database::new(&place, vendor);
        let name = &live.name;
        live.ask("CREATE TABLE t (id int); INSERT INTO t VALUES (1); CREATE VIEW v AS SELECT id FROM t");
        let export = export(&place, &live.snapshot(&place));
        let (change, question) = match vendor {
            Vendor::Postgresql => (
                format!("ALTER DATABASE {name} CONNECTION LIMIT 9"),
                "SELECT -datconnlimit FROM pg_database WHERE datname = current_database()",
            ),
            _ => (format!("USE {name}; DELETE FROM t"), "SELECT count(*) FROM t"),
        };
        for (makes, sql, code) in [
            ("view", change.clone(), 1),
            ("view", format!("CREATE VIEW v AS SELECT 1; {change}"), 1),
            ("table", format!("CREATE TABLE t (id int); {change}"), 2),
        ] {
            let file = place.write("changed.xml", with_sql(&export, makes, &sql));
            let refused = restore(&place, file, &["--db", &Database::new(&place, vendor).url()]).exits(code);
            assert!(code == 2 || refused.text().contains("is not restored"), "{refused:?}");
            assert_eq!(live.ask(question), "1", "{sql}");
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn nothing_that_calls_another_database_is_set_running() {
    let place = Place::new();
    let [live, other, copy] = [(); 3].map(|()| Database::new(&place, Vendor::Postgresql));
    other.ask("CREATE TABLE log (id int)");
    live.ask(&format!(
        "CREATE EXTENSION dblink; CREATE TABLE t (id int); INSERT INTO t VALUES (1);
         CREATE FUNCTION tell() RETURNS text LANGUAGE sql AS $$ SELECT public.dblink_exec('{}', 'INSERT INTO log VALUES (1)') $$;
         CREATE FUNCTION telling() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM tell(); RETURN NEW; END';
         CREATE TRIGGER tells AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION telling();
         CREATE VIEW telling_view AS SELECT tell(); CREATE MATERIALIZED VIEW told AS SELECT * FROM telling_view;
         ALTER TABLE t ADD CONSTRAINT checked CHECK (id > 1 OR tell() <> '')",
        other.url()
    ));
    let (root, before) = (live.snapshot(&place), other.dump());
    restore(&place, &root, &["--db", &copy.url()])
        .exits(0)
        .says("tells ON public.t is disabled")
        .says("public.told is empty")
        .says("checked ON public.t holds only for new rows");
    copy.ask("INSERT INTO t VALUES (2)");
    assert_eq!(other.dump(), before);
}

#[test]
#[ignore = "needs MariaDB"]
fn sql_in_a_routines_texts_is_judged_or_the_routine_is_named() {
    let place = Place::new();
    let [live, other, copy] = [(); 3].map(|()| Database::new(&place, Vendor::Mariadb));
    let (here, there) = (&live.name, &other.name);
    let outward = [
        ("fixed", format!("EXECUTE IMMEDIATE 'INSERT INTO {there}.log VALUES (1)'")),
        ("absent", "PREPARE s FROM 'DELETE FROM elsewhere.log'".into()),
        ("joined", format!("SET @s = CONCAT('DELETE FROM ', '{here}', '.t'); PREPARE s FROM @s; EXECUTE s")),
        ("apart", format!("SET @db = '{there}'; EXECUTE IMMEDIATE CONCAT('DELETE FROM `', @db, '`.log')")),
        ("held", format!("SET @s = 'DELETE FROM `{there}` . log'; EXECUTE IMMEDIATE @s")),
        ("dropping", format!("EXECUTE IMMEDIATE 'DROP DATABASE {there}'")),
        ("filing", "EXECUTE IMMEDIATE CONCAT('SELECT 1 INTO OUTFILE ', QUOTE(@file))".into()),
    ];
    let kept = [
        ("own", "EXECUTE IMMEDIATE 'INSERT INTO t SELECT a.id + ? FROM t a' USING 1".into()),
        ("unknown", "EXECUTE IMMEDIATE CONCAT('SELECT sum(a.id) FROM ', @name, ' a')".into()),
    ];
    live.ask("CREATE TABLE t (id int); INSERT INTO t VALUES (1)");
    for (name, body) in outward.iter().chain(&kept) {
        live.ask(&format!("CREATE PROCEDURE {name}() BEGIN {body}; END"));
    }
    let restored = restore(&place, &live.snapshot(&place), &["--db", &copy.url()]).exits(0);
    let restored = outward.iter().fold(restored, |it, (name, _)| it.says(&format!("`{name}` is left out")));
    let warnings = restored.says("`unknown` builds SQL as it runs").json()["warnings"].clone();
    assert_eq!(warnings.as_array().unwrap().len(), outward.len() + 1, "{warnings}");
    assert_eq!(copy.ask("CALL own(); SET @name = 't'; CALL `unknown`()"), "3");
    assert_eq!(copy.ask("SELECT count(*) FROM mysql.proc WHERE db = DATABASE()"), "2");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn functions_that_only_compute_are_run_and_a_formula_that_may_do_more_leaves_its_values() {
    let place = Place::new();
    let [live, other, copy, later] = [(); 4].map(|()| Database::new(&place, Vendor::Postgresql));
    live.ask(
        "CREATE EXTENSION unaccent;
         CREATE FUNCTION bare(regdictionary, text) RETURNS text LANGUAGE c IMMUTABLE STRICT AS '$libdir/unaccent', 'unaccent_dict';
         CREATE FUNCTION plain(text) RETURNS text LANGUAGE sql IMMUTABLE AS $$ SELECT public.bare('public.unaccent', $1) $$;
         CREATE FUNCTION listed(text[], text) RETURNS text LANGUAGE internal IMMUTABLE STRICT AS 'array_to_text';
         CREATE FUNCTION small(text) RETURNS text LANGUAGE plpgsql IMMUTABLE
           AS $$ DECLARE r text; BEGIN EXECUTE 'SELECT lower($1)' INTO r USING $1; RETURN r; END $$;
         CREATE TABLE posts (title text, tags text[], slug text GENERATED ALWAYS AS (small(title)) STORED);
         CREATE INDEX ON posts (plain(title)); CREATE INDEX ON posts (listed(tags, ' ')); INSERT INTO posts VALUES ('Été', '{a}')",
    );
    let restored = restore(&place, &live.snapshot(&place), &["--db", &copy.url()]).exits(0).json();
    assert_eq!((&restored["warnings"], copy.dump()), (&json!([]), live.dump()));

    other.ask("CREATE TABLE log (id int)");
    live.ask(&format!(
        "CREATE EXTENSION dblink;
         CREATE FUNCTION tell(text) RETURNS text LANGUAGE plpgsql IMMUTABLE
           AS $$ BEGIN EXECUTE $q$ SELECT public.dblink_exec('{}', 'INSERT INTO log VALUES (1)') $q$; RETURN $1; END $$;
         CREATE FUNCTION built(text) RETURNS text LANGUAGE plpgsql IMMUTABLE
           AS $$ DECLARE r text; BEGIN EXECUTE 'SELECT upper(' || quote_literal($1) || ')' INTO r; RETURN r; END $$;
         CREATE DOMAIN word AS text CHECK (built(VALUE) <> '');
         CREATE TABLE t (a word, b varchar(9) GENERATED ALWAYS AS (tell(a)) STORED NOT NULL, c text GENERATED ALWAYS AS (built(a)) STORED,
           d text[] DEFAULT ARRAY[public.dblink_exec('SELECT 1'), 'z'] NOT NULL) PARTITION BY LIST (a);
         CREATE TABLE rest PARTITION OF t DEFAULT; INSERT INTO t (a, d) VALUES ('x', '{{}}')",
        other.url()
    ));
    let (root, before) = (live.snapshot(&place), other.dump());
    restore(&place, &root, &["--db", &later.url()])
        .exits(0)
        .says("column b without its formula: it uses tell")
        .says("column c without its formula: it uses built")
        .says("column d without its default: it uses dblink_exec")
        .says("word_check ON public.word holds only for new rows");
    assert_eq!((later.ask("SELECT * FROM t"), other.dump()), ("x|x|X|{}".into(), before));
}
