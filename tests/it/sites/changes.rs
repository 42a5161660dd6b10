//! What differs between snapshots, and what a small change costs.

use super::*;
use crate::support::server::number;

fn counts(added: u64, changed: u64, removed: u64) -> Value {
    json!({"added": added, "changed": changed, "removed": removed})
}

fn in_words(diff: &Value) -> Vec<String> {
    let line = |it: &Value| {
        format!(
            "{} {} {} {}",
            text(&it["change"]),
            text(&it["what"]),
            text(&it["name"]),
            it["key"].as_str().unwrap_or("-")
        )
    };
    diff["changes"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn diff_and_log_show_files_and_rows_and_only_those_are_stored() {
    let place = small_site(30_000);
    let first =
        place.json(&["site", "snapshot", "--files", "www", "--db", "sqlite:site.db", "--collection", "news"]);
    place.write("www/index.php", "<?php echo 'another page';");
    std::fs::rename(place.path("www/uploads/photo.jpg"), place.path("www/photo.jpg")).unwrap();
    sqlite(
        &place,
        "site.db",
        "INSERT INTO posts VALUES (150005, 'New', NULL); UPDATE posts SET title = '' WHERE id = 150010; DELETE FROM posts WHERE id = 150020",
    );
    let second =
        place.json(&["site", "snapshot", "--files", "www", "--db", "sqlite:site.db", "--collection", "news"]);
    assert!(number(&second["added_bytes"]) * 4 < number(&first["added_bytes"]), "{first} {second}");
    let roots = [text(&first["root"]), text(&second["root"])];
    let diff = place.json(&["site", "diff", roots[0], roots[1]]);
    assert_eq!(
        in_words(&diff),
        [
            "changed file index.php -",
            "added file photo.jpg -",
            "removed file uploads/photo.jpg -",
            "added row posts id=150005",
            "changed row posts id=150010",
            "removed row posts id=150020",
        ]
    );
    assert_eq!(diff["changes"][4]["fields"], json!([{"name": "title", "before": "Post 15001", "after": ""}]));
    assert!(
        place
            .run(&["site", "diff", roots[0], "news"])
            .exits(0)
            .text()
            .contains("title: \"Post 15001\" -> \"\"")
    );
    let log = place.rows(&["log", "news"]);
    assert_eq!(
        [&log[0]["changes"]["files"], &log[0]["changes"]["rows"], &log[1]["changes"]],
        [&counts(1, 1, 1), &counts(1, 1, 1), &Value::Null]
    );
    assert_eq!(log[1]["snapshot"]["rows"], 30_001);

    let server = place.serve(&[]);
    let (owner, mut keys, mut from) = (server.client().owning(&place), Vec::new(), json!(0));
    while !from.is_null() {
        let page = owner
            .get(&format!("/api/v1/snapshot-rows/{}?table=posts&limit=500&from={from}", roots[0]))
            .is(200)
            .json();
        keys.extend(page["rows"].as_array().unwrap().iter().map(|it| number(&it["values"][0])));
        from = page["next"].clone();
    }
    assert!(keys.into_iter().eq((1..=30_000).map(|it| it * 10)));
    let page = owner
        .get(&format!("/api/v1/snapshot-diff?before={}&after=news&from=3&limit=2", roots[0]))
        .is(200)
        .json();
    assert_eq!((in_words(&page), &page["next"]), (in_words(&diff)[3..5].to_vec(), &json!(5)));
}

#[test]
fn a_new_column_changes_its_table_and_not_every_row() {
    let place = small_site(4);
    sqlite(&place, "site.db", "CREATE TABLE hits (page TEXT); INSERT INTO hits VALUES ('a'), ('a'), ('b')");
    let before = snapshot_of_small_site(&place);
    sqlite(&place, "site.db",
        "ALTER TABLE posts ADD seen INT DEFAULT 1; UPDATE posts SET body = NULL WHERE id = 20; DROP TABLE users; DROP VIEW titles;
         CREATE TABLE tags (name TEXT); INSERT INTO tags VALUES ('x'); DELETE FROM hits WHERE rowid = 1");
    let after = snapshot_of_small_site(&place);
    assert_eq!(
        in_words(&place.json(&["site", "diff", &before, &after])),
        [
            "removed view \"titles\" -",
            "removed row hits page=\"a\"",
            "changed table posts -",
            "changed row posts id=20",
            "added table tags -",
            "added row tags name=\"x\"",
            "removed table users -",
            "removed row users name=\"admin\"",
        ]
    );
    assert_eq!(place.json(&["site", "diff", &before, &after, "--summary"])["rows"], counts(1, 1, 2));
}

#[test]
fn every_edit_of_a_long_value_is_shown_and_the_value_can_be_read_whole() {
    let (place, middle) = (small_site(1), " and so on".repeat(1000));
    let take = |body: &str| {
        sqlite(&place, "site.db", &format!("UPDATE posts SET body = '{body}'"));
        snapshot_of_small_site(&place)
    };
    let (old, new) = (format!("Yes{middle} innocent"), format!("No{middle} guilty"));
    let (before, after) = (take(&old), take(&new));
    let printed = place.run(&["site", "diff", &before, &after]).exits(0).text();
    assert!(
        printed.contains("[-Yes-]{+No+} and") && printed.contains("on [-innocent-]{+guilty+}"),
        "{printed}"
    );

    let server = place.serve(&[]);
    let get =
        |target: String| server.client().owning(&place).get(&format!("/api/v1/{target}")).is(200).json();
    let field = |more: &str| {
        get(format!("snapshot-diff?before={before}&after={after}{more}"))["changes"][0]["fields"][0].clone()
    };
    let (cut, whole) = (field(""), field("&whole=true"));
    assert_eq!((&cut["after"]["bytes"], &whole["after"]), (&json!(new.len()), &json!(new)));
    assert_eq!((&cut["edits"], cut["edits"]["passages"].as_array().unwrap().len()), (&whole["edits"], 2));
    assert_eq!(get(format!("snapshot-rows/{before}?table=posts&whole=true"))["rows"][0]["values"][2], old);
}
