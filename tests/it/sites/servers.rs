//! New databases on the servers that `tests/databases.sh` starts, seen through each vendor's own client.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::*;

const PASSWORD: &str = "s3cr3t/pw";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Vendor {
    Postgresql,
    Mariadb,
    Sqlite,
}

pub struct Database {
    pub vendor: Vendor,
    /// For SQLite, its path.
    pub name: String,
    pub port: String,
}

impl Database {
    pub fn new(place: &Place, vendor: Vendor) -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let name = format!("site_{}_{}", std::process::id(), MADE.fetch_add(1, Relaxed));
        let (variable, first) = match vendor {
            Vendor::Postgresql => ("WARCHAIN_POSTGRESQL_PORT", "postgres"),
            Vendor::Mariadb => ("WARCHAIN_MARIADB_PORT", "mysql"),
            Vendor::Sqlite => {
                return Self { vendor, name: place.path(&name).display().to_string(), port: String::new() };
            }
        };
        let server = Self {
            vendor,
            name: first.into(),
            port: std::env::var(variable).expect("tests/databases.sh runs this test"),
        };
        server.ask(&format!("CREATE DATABASE {name}"));
        Self { name, ..server }
    }

    pub fn url(&self) -> String {
        let address =
            format!("keeper:{}@127.0.0.1:{}/{}", PASSWORD.replace('/', "%2F"), self.port, self.name);
        match self.vendor {
            Vendor::Postgresql => format!("postgres://{address}"),
            Vendor::Mariadb => format!("mysql://{address}"),
            Vendor::Sqlite => format!("sqlite://{}", self.name),
        }
    }

    fn client(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        match self.vendor {
            Vendor::Postgresql => command
                .env("PGPASSWORD", PASSWORD)
                .env("PGTZ", "UTC")
                .env("PGCLIENTENCODING", "UTF8")
                .args(["-h127.0.0.1", "-Ukeeper", "-p", &self.port]),
            Vendor::Mariadb => command.env("MYSQL_PWD", PASSWORD).args([
                "--no-defaults",
                "--default-character-set=utf8mb4",
                "-h127.0.0.1",
                "-ukeeper",
                "-P",
                &self.port,
            ]),
            Vendor::Sqlite => &mut command,
        };
        command.arg(&self.name);
        command
    }

    /// All three take double quotes around names here, and no escapes in text.
    pub fn run(&self, sql: &str) -> Ended {
        let modes =
            "SET sql_mode = 'ANSI_QUOTES,PIPES_AS_CONCAT,NO_BACKSLASH_ESCAPES,NO_AUTO_VALUE_ON_ZERO';";
        match self.vendor {
            Vendor::Postgresql => Ended::of(self.client("psql").args(["-XqAt", "-c", sql])),
            Vendor::Mariadb => Ended::of(self.client("mariadb").args([
                "-BNr",
                "--binary-mode",
                "--delimiter=$$",
                "-e",
                &format!("{modes}$$ {sql}"),
            ])),
            Vendor::Sqlite => {
                Ended::of(self.client("sqlite3").args(["-bail", &format!("PRAGMA foreign_keys = ON; {sql}")]))
            }
        }
    }

    /// The rows on lines, with `|` between their values.
    #[track_caller]
    pub fn ask(&self, sql: &str) -> String {
        self.run(sql).exits(0).text().trim_end().replace('\t', "|")
    }

    /// The lines of the vendor's own dump, in no order.
    pub fn dump(&self) -> Vec<String> {
        let dump = match self.vendor {
            Vendor::Postgresql => Ended::of(&mut self.client("pg_dump")),
            Vendor::Mariadb => Ended::of(self.client("mariadb-dump").args([
                "--compact",
                "--routines",
                "--events",
                "--hex-blob",
                "--skip-extended-insert",
            ])),
            Vendor::Sqlite => Ended::of(self.client("sqlite3").arg(".dump")),
        };
        let dump = String::from_utf8_lossy(&dump.exits(0).stdout).replace(&self.name, "NAME");
        // pg_dump draws a new key for these lines each time.
        let mut lines = Vec::from_iter(dump.lines().filter(|it| !it.contains("restrict ")).map(String::from));
        lines.sort();
        lines
    }

    pub fn snapshot(&self, place: &Place) -> String {
        snapshot(place, &["--db", &self.url(), "--collection", "site"])
    }
}

#[test]
#[ignore = "needs PostgreSQL and MariaDB"]
fn credentials_are_neither_stored_nor_printed() {
    for vendor in [Vendor::Postgresql, Vendor::Mariadb] {
        let place = Place::new();
        let database = Database::new(&place, vendor);
        database.ask("CREATE TABLE t (a int); CREATE VIEW v AS SELECT a FROM t");
        let (url, server) = (database.url(), place.serve(&[]));
        let taken = place
            .run(&["site", "snapshot", "--db-file", place.write("url", format!("{url}\r\n")), "--json"])
            .exits(0);
        let mut said = vec![export(&place, text(&taken.json()["root"])), taken.text(), taken.stderr];
        for wrong in [
            url.replace("%2F", "!"),
            url.replace("%2F", "/"),
            format!("{url}_absent"),
            url.replace("://", "x://"),
        ] {
            said.push(place.run(&["site", "snapshot", "--db", &wrong]).exits(2).stderr);
        }
        for slip in [
            &["snapshot", &url][..],
            &["snapshot", "--files", &url],
            &["snapshot", "--db-file", &url],
            &["restore", &url, "--files", "x"],
        ] {
            said.push(place.run(&[&["site"], slip].concat()).exits(2).stderr);
        }
        server.stop();
        said.push(place.log());
        assert!(said.iter().all(|it| !it.contains("s3cr3t") && !it.contains("keeper")), "{said:#?}");
        let stored = walkdir::WalkDir::new(place.path("repo"))
            .into_iter()
            .flatten()
            .filter(|it| it.file_type().is_file());
        assert!(
            stored
                .map(|it| std::fs::read(it.path()).unwrap())
                .all(|it| !crate::access::reveals(&it, "s3cr3t"))
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL, MariaDB and sqlite3"]
fn a_snapshot_sees_one_moment_of_a_database_that_is_being_written() {
    for vendor in [Vendor::Postgresql, Vendor::Mariadb, Vendor::Sqlite] {
        let place = Place::new();
        let database = Database::new(&place, vendor);
        // Reading the table between the two takes long enough for many transfers.
        database.ask(if vendor == Vendor::Sqlite { "PRAGMA journal_mode = WAL" } else { "SELECT 1" });
        database.ask("CREATE TABLE a (n int); CREATE TABLE m (n int); CREATE TABLE z (n int); INSERT INTO a VALUES (0); INSERT INTO z VALUES (0); INSERT INTO m VALUES (1)");
        database.ask(&"INSERT INTO m SELECT n FROM m;".repeat(16));
        let transfers = "BEGIN; UPDATE a SET n = n + 1; UPDATE z SET n = n - 1; COMMIT;"
            .replace("BEGIN", if vendor == Vendor::Sqlite { "BEGIN" } else { "START TRANSACTION" })
            .repeat(50);
        let roots = std::thread::scope(|scope| {
            let taking = scope.spawn(|| [(); 2].map(|()| database.snapshot(&place)));
            while !taking.is_finished() {
                database.run(&transfers);
            }
            taking.join().unwrap()
        });
        let balances = roots.map(|root| {
            ["a", "z"].map(|table| {
                place.rows(&["site", "ls", &root, "--table", table])[0]["values"][0].as_i64().unwrap()
            })
        });
        assert!(
            balances[0] != balances[1] && balances.iter().all(|[a, z]| a + z == 0),
            "{vendor:?}: {balances:?}"
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL, MariaDB and sqlite3"]
fn force_replaces_namesakes_and_leaves_the_rest() {
    for vendor in [Vendor::Postgresql, Vendor::Mariadb, Vendor::Sqlite] {
        let place = Place::new();
        let database = super::pairs::source(&place, vendor);
        database.ask("CREATE VIEW names AS SELECT name FROM authors");
        let (root, url) = (database.snapshot(&place), database.url());
        database.ask("DELETE FROM visits; CREATE TABLE neighbour (n int); INSERT INTO neighbour VALUES (7)");
        restore(&place, &root, &["--db", &url]).exits(2).says("is not empty");
        assert_eq!(database.ask("SELECT count(*) FROM visits"), "0");
        restore(&place, &root, &["--db", &url, "--force"]).exits(0);
        assert_eq!(
            database
                .ask("SELECT (SELECT count(*) FROM visits), (SELECT count(*) FROM names), n FROM neighbour"),
            "4|2|7"
        );
    }
}

#[test]
#[ignore = "needs MariaDB"]
fn a_copy_beside_the_live_database_leaves_that_alone_and_has_every_byte() {
    let place = Place::new();
    let [live, copy] = [(); 2].map(|()| Database::new(&place, Vendor::Mariadb));
    live.ask(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, old text CHARSET cp1250, mood varchar(5) DEFAULT '🦀');
         INSERT INTO t VALUES (1, 'Łódź', ''), (2, CAST('Łódź' AS BINARY), ''), (3, NULL, '');
         CREATE TRIGGER `{0}`.tg BEFORE INSERT ON {0}.t FOR EACH ROW SET NEW.mood = 'fired';
         CREATE EVENT sweep ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DELETE FROM {0}.t",
        live.name
    ));
    let taken = place
        .run(&["site", "snapshot", "--db", &live.url(), "--json"])
        .exits(0)
        .says("column mood: the server shows")
        .json();
    live.ask("DROP TRIGGER tg");
    restore(&place, text(&taken["root"]), &["--db", &copy.url()]).exits(0).says("`sweep` is disabled");
    assert!(!copy.ask("SHOW CREATE EVENT sweep").contains(&format!("{}.", live.name)));
    assert_eq!(live.ask("SHOW TRIGGERS"), "");
    assert!(copy.ask("SHOW TRIGGERS").contains("fired") && copy.ask("SHOW EVENTS").contains("DISABLED"));
    assert_eq!(copy.ask("SELECT hex(old) FROM t ORDER BY id"), "A3F3649F\nC581C3B364C5BA\nNULL");

    live.ask(&format!("CREATE USER {0}@'127.0.0.1'; GRANT SELECT ON {0}.t TO {0}@'127.0.0.1'", live.name));
    let restricted = format!("mysql://{0}@127.0.0.1:{1}/{0}", live.name, live.port);
    place.run(&["site", "snapshot", "--db", &restricted]).exits(0).says("lacks SELECT and TRIGGER and EVENT");
}

#[test]
#[ignore = "needs MariaDB"]
fn routines_that_an_account_cannot_see_are_warned_of_until_it_has_the_documented_rights() {
    let place = Place::new();
    let live = Database::new(&place, Vendor::Mariadb);
    let (name, account) = (&live.name, format!("{}@'127.0.0.1'", live.name));
    live.ask(&format!(
        "CREATE TABLE t (id int); CREATE PROCEDURE tidy() SELECT 1; CREATE USER {account};
         GRANT SELECT, SHOW VIEW, TRIGGER, EVENT ON {name}.* TO {account}"
    ));
    let url = format!("mysql://{name}@127.0.0.1:{}/{name}", live.port);
    place.run(&["site", "snapshot", "--db", &url]).exits(0).says("grant it SELECT ON mysql.proc");
    live.ask(&format!("GRANT SELECT ON mysql.proc TO {account}"));
    let taken = place.json(&["site", "snapshot", "--db", &url]);
    assert_eq!(taken["warnings"], json!([]));
    assert!(export(&place, text(&taken["root"])).contains("tidy"));
}

#[test]
#[ignore = "needs PostgreSQL and MariaDB"]
fn a_servers_refusal_comes_with_the_next_step() {
    let place = small_site(1);
    let [postgresql, mariadb] = [Vendor::Postgresql, Vendor::Mariadb].map(|it| Database::new(&place, it));
    let (name, port) = (&postgresql.name, &postgresql.port);
    postgresql.ask(&format!("CREATE TABLE t (id int); CREATE USER {name}_reader PASSWORD 'pw'"));
    for (url, step) in [
        (postgresql.url().replace(name, ""), "names no database"),
        (postgresql.url() + "x", "CREATE DATABASE"),
        (mariadb.url() + "x", "CREATE DATABASE"),
        (mariadb.url().replace("mysql:", "postgres:"), "scheme"),
        (format!("postgres://keeper@127.0.0.1:{port}/{name}"), "PGPASSWORD"),
        (format!("postgres://{name}_reader:pw@127.0.0.1:{port}/{name}"), "pg_read_all_data"),
    ] {
        place.run(&["site", "snapshot", "--db", &url]).exits(2).says(step);
    }
    let (root, empty) = (snapshot_of_small_site(&place), Database::new(&place, Vendor::Postgresql));
    let types = place.write("types.toml", "[postgresql]\n'posts.title' = 'citext'");
    restore(&place, &root, &["--db", &empty.url(), "--types", types]).says("CREATE EXTENSION");
}
