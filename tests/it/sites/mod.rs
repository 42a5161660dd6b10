//! Snapshots of database-driven sites.

mod access;
mod changes;
mod confined;
mod files;
mod losses;
mod misfits;
mod pairs;
mod servers;
mod wordpress;
mod xml;

use std::process::Command;

use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, ConnectOptions, Row};

use crate::support::command::{Ended, Place, text};

/// Runs statements on an SQLite file, and returns the first column of their rows, which must be text.
fn sqlite(place: &Place, file: &str, sql: &str) -> Vec<String> {
    let options = sqlx::sqlite::SqliteConnectOptions::new()
        .filename(place.path(file))
        .create_if_missing(true)
        .foreign_keys(false);
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let mut connection = options.connect().await.unwrap();
        let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut connection).await.unwrap();
        sqlx::Connection::close(connection).await.unwrap();
        rows.iter().map(|row| row.get(0)).collect()
    })
}

/// A folder `www` with two files, and `site.db` with `posts` rows of posts.
fn small_site(posts: u32) -> Place {
    let place = Place::new();
    place.write("www/index.php", "<?php echo 'the front page';");
    place.write("www/uploads/photo.jpg", crate::support::archives::noise(1, 10_000));
    sqlite(&place, "site.db", &format!(
        "CREATE TABLE posts (id INTEGER PRIMARY KEY, title TEXT, body TEXT);
         WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {posts})
         INSERT INTO posts SELECT 10 * i, 'Post ' || i, 'Ünïcode ' || hex(i * 2654435761 % 4294967291) FROM n;
         CREATE TABLE users (name TEXT PRIMARY KEY, hash TEXT); INSERT INTO users VALUES ('admin', 'secret-hash');
         CREATE VIEW titles AS SELECT title FROM posts"
    ));
    place
}

fn snapshot(place: &Place, arguments: &[&str]) -> String {
    text(&place.json(&[&["site", "snapshot"], arguments].concat())["root"]).to_owned()
}

fn snapshot_of_small_site(place: &Place) -> String {
    snapshot(place, &["--files", "www", "--db", "sqlite:site.db"])
}

fn restore(place: &Place, source: &str, arguments: &[&str]) -> Ended {
    place.run(&[&["site", "restore", source, "--json"], arguments].concat())
}

fn export(place: &Place, root: &str) -> String {
    place.run(&["site", "export", root, "-o", "-"]).exits(0).text()
}
