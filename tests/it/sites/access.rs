//! A snapshot on the chain and among peers: closed, unless it is opened on purpose.

use super::*;

#[test]
fn a_snapshot_is_committed_and_closed_to_all_but_those_named() {
    let (place, friend) = (small_site(3), Place::new());
    let taken = place.json(&["site", "snapshot", "--files", "www", "--db", "sqlite:site.db"]);
    let (root, chain) = (text(&taken["root"]), text(&taken["chain"]));
    assert_eq!(
        [&taken["collection"], &taken["closed"], &taken["committed"]],
        [&json!("site-site.db"), &json!(true), &json!(true)]
    );
    let file = place.rows(&["site", "ls", root]).into_iter().find(|it| it["path"] == "index.php").unwrap();
    assert_eq!(place.get(&file["cid"]), place.read("www/index.php"));
    let server = place.serve(&[]);
    for target in [
        format!("/ipfs/{root}?format=car"),
        format!("/ipfs/{}?format=raw", text(&file["cid"])),
        format!("/api/v1/snapshot/{root}"),
        format!("/api/v1/snapshot-files/{root}"),
        format!("/api/v1/snapshot-rows/{root}?table=users"),
        format!("/api/v1/snapshot-diff?before={root}&after={root}"),
    ] {
        server.client().get(&target).is(404);
        server.client().owning(&place).get(&target).is(200);
    }
    let pin = ["pin", "add", root, "--peer", server.address()];
    friend.run(&pin).exits(1);
    place.json(&["access", "close", "site-site.db", "--peer", text(&friend.json(&["id"])["peer"])]);
    friend.run(&pin).exits(0);
    friend.json(&["gc"]);
    let verified = friend.json(&["verify", root, "--chain", chain]);
    assert_eq!(
        [&verified["kind"], &verified["files"], &verified["rows"]],
        [&json!("snapshot"), &json!(2), &json!(4)]
    );
    assert_eq!(export(&friend, root), export(&place, root));
}

#[test]
fn only_open_opens_it_even_in_an_open_collection() {
    let place = small_site(1);
    let open = snapshot(&place, &["--files", "www", "--collection", "public", "--open"]);
    place.write("www/config.php", "a password");
    let closed = place
        .run(&["site", "snapshot", "--files", "www", "--collection", "public", "--json"])
        .exits(0)
        .says("--open")
        .json();
    let secret =
        place.rows(&["site", "ls", "public"]).into_iter().find(|it| it["path"] == "config.php").unwrap();
    let server = place.serve(&[]);
    server.client().get(&format!("/api/v1/snapshot/{}", text(&closed["root"]))).is(404);
    server.client().get(&format!("/ipfs/{}?format=raw", text(&secret["cid"]))).is(404);
    assert_eq!(server.client().get("/api/v1/snapshot/public").is(200).json()["root"], *open);
    let stranger = Place::new();
    stranger.json(&["pin", "add", &open, "--peer", server.address()]);
    restore(&stranger, &open, &["--files", "www"]).exits(0);
}

#[test]
fn a_damaged_or_erased_file_costs_only_itself() {
    let place = small_site(3);
    place.write("www/video", crate::support::archives::noise(3, 2_000_000));
    let root = snapshot_of_small_site(&place);
    let photo =
        place.rows(&["site", "ls", &root]).into_iter().find(|it| it["path"] == "uploads/photo.jpg").unwrap();
    place.json(&["access", "erase", text(&photo["cid"]), "--yes"]);
    place
        .run(&["site", "export", &root, "-o", "site.xml"])
        .exits(0)
        .says("uploads/photo.jpg is exported without its content");
    let (pack, video) = (&place.packs()[0], place.read("www/video"));
    let mut bytes = std::fs::read(pack).unwrap();
    let middle = memchr::memmem::find(&bytes, &video[1_000_000..1_000_016]).unwrap();
    bytes[middle] ^= 1;
    std::fs::write(pack, bytes).unwrap();
    place.run(&["verify", &root]).exits(1);
    let restored = restore(&place, &root, &["--files", "copy", "--db", "sqlite:copy.db"]).exits(1).json();
    let lost = restored["problems"].as_array().unwrap().iter().map(|it| text(it).split(':').next().unwrap());
    assert_eq!(Vec::from_iter(lost), ["file uploads/photo.jpg is lost", "file video is lost"]);
    assert_eq!([&restored["files"], &restored["rows"]], [1, 4]);
}

#[test]
fn neither_a_car_nor_the_file_system_gives_a_closed_snapshot_away() {
    let (place, other) = (small_site(1), Place::new());
    let (root, car) = (snapshot_of_small_site(&place), place.path("site.car").display().to_string());
    place.json(&["export", &root, "--format", "car", "-o", &car]);
    other.run(&["import", &car]).exits(0).says("is closed");
    restore(&other, &root, &["--db", "sqlite:copy.db"]).exits(0);
    for path in [place.path("repo"), place.path("site.car"), other.path("repo"), other.path("copy.db")] {
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o007, 0, "{path:?}");
    }
    let server = other.serve(&[]);
    server.client().get(&format!("/api/v1/snapshot/{root}")).is(404);
    other.json(&["access", "rm", &root]);
    server.client().get(&format!("/api/v1/snapshot/{root}")).is(200);
}
