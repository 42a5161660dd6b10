//! The record of who did what.

use super::*;

const FIRST_FILE: &str = "repo/activity/00000000";

#[test]
fn each_act_is_recorded_with_its_actor_whatever_door_it_came_through() {
    let place = Place::new();
    // The actor is the account itself, whatever the environment says.
    let command = |arguments: &[&str]| {
        crate::support::command::Ended::of(
            place.command(arguments).env("USER", "kim").env_remove("SUDO_USER"),
        )
    };
    command(&["put", place.write("a.warc", crawl("a.example", 2)), "--collection", "news"]).exits(0);
    let server = place.serve(&[]);
    let owner = server.client().owning(&place);
    let token =
        owner.post("/api/v1/tokens", r#"{"name":"ana","role":"curator"}"#).is(200).json()["token"].clone();
    let ana = server.client().with("Authorization", &format!("Bearer {}", text(&token)));
    ana.post("/api/v1/put?collection=news", crawl("b.example", 1)).is(200);
    ana.post("/api/v1/collections/news/rename?to=press", "").is(200);
    command(&["access", "embargo", "press", "--until", "2200-01-01", "--reason", "Contract"]).exits(0);
    command(&["access", "close", "press", "--revoke", "nobody"]).exits(2);
    command(&["access", "rm", "press"]).exits(0);
    command(&["access", "erase", "https://a.example/00001", "--yes"]).exits(0);
    owner.call("DELETE", "/api/v1/tokens/ana").is(200);

    let entries = place.rows(&["activity"]);
    let account =
        String::from_utf8(std::process::Command::new("id").arg("-un").output().unwrap().stdout).unwrap();
    let actor = |entry: &Value| text(&entry["actor"]).replace(&format!("user:{}", account.trim()), "account");
    let acts = Vec::from_iter(entries.iter().map(|it| format!("{} {}", actor(it), text(&it["action"]))));
    assert_eq!(
        acts,
        [
            "account put",
            "owner token-add",
            "ana put",
            "ana collection-rename",
            "account access-embargo",
            "account access-close",
            "account failed",
            "account access-rm",
            "account erase",
            "owner token-rm",
        ]
    );
    assert_eq!(
        [&entries[4]["target"], &entries[4]["detail"]],
        ["press", "until 2200-01-01T00:00:00Z; Contract"]
    );
    assert!(entries.windows(2).all(|pair| pair[1]["previous"] == pair[0]["hash"]));
    assert!(
        !json!(entries).to_string().contains("a.example/00001")
            && !json!(entries).to_string().contains(text(&token))
    );
    let page = owner.get("/api/v1/activity?actor=ANA&limit=1").json();
    assert_eq!((&page["entries"][0], &page["next"]), (&entries[3], &json!(4)));

    place.json(&["backup", "backup"]);
    assert_eq!(place.rows(&["--repo", "backup", "activity"]), entries);
}

#[test]
fn check_notices_an_entry_that_was_changed_or_cut_off() {
    let place = Place::new();
    three_files(&place);
    let earlier = place.read(FIRST_FILE);
    place.json(&["collection", "rename", "news", "press"]);
    let (whole, entries) = (String::from_utf8(place.read(FIRST_FILE)).unwrap(), place.rows(&["activity"]));
    let altered = whole.replacen("into news", "into nothing", 1);
    for content in [altered.as_bytes(), &earlier, b""] {
        place.write(FIRST_FILE, content);
        assert!(place.run(&["check"]).exits(1).text().contains("activity/00000000"));
        std::fs::remove_file(place.path(FIRST_FILE)).unwrap();
        place.json(&["check", "--repair"]);
        assert_eq!(place.rows(&["activity"]), entries);
    }

    // With its copy in the inventory gone too, only the hashes tell.
    std::fs::remove_file(place.path("repo/inventory/activity/00000000.record")).unwrap();
    place.write(FIRST_FILE, altered);
    assert!(place.run(&["check"]).exits(1).text().contains("was changed or cut at entry 1"));
    place.run(&["activity"]).exits(1).says("entry 1");
    place.json(&["check", "--repair", "--accept-loss", "activity/00000000"]);
    assert_eq!(place.rows(&["activity"]).last().unwrap()["action"], "accept-loss");
    assert_eq!(column(&place.rows(&["activity"]), "altered"), [json!(true), Value::Null, Value::Null]);
}

#[test]
fn the_chain_of_hashes_goes_on_across_files_and_processes() {
    let place = Place::new();
    three_files(&place);
    std::thread::scope(|scope| {
        for actor in ["one", "two", "three"] {
            let append = |actor| {
                warchain_repository::activity::append(&place.path("repo"), actor, "put", "x", "").unwrap()
            };
            scope.spawn(move || (0..25).for_each(|_| _ = append(actor)));
        }
    });
    assert_eq!(column(&place.rows(&["activity"]), "sequence"), Vec::from_iter(1..=76));
    assert_eq!(place.json(&["check"])["clean"], true);
}
