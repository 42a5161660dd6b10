//! Crawling what peers hold, from `ipfs://` and `ipns://` seeds.

use super::*;
use crate::support::archives::{noise, page};

fn add_folder(place: &Place, folder: &str, flags: &[&str]) -> String {
    text(&place.json(&[&["add", folder], flags].concat())["root"]).to_owned()
}

#[test]
fn it_follows_dag_links_and_links_in_pages_and_skips_what_it_has_seen() {
    let (holder, place, picture) = (Place::new(), Place::new(), Site::new(|_| reply(200, "", "picture")));
    holder.write("other/film.bin", noise(1, 3 << 20));
    let other = add_folder(&holder, "other", &["--profile", "unixfs-v1-2025"]);
    let targets = ["notes/a%20b.txt", &format!("https://gateway.example/ipfs/{other}/"), "absent.html"];
    holder.write("site/index.html", format!("<img src={}/p>{}", picture.url, links(targets)));
    for folder in ["notes", "same notes"] {
        holder.write(&format!("site/{folder}/a b.txt"), "A note.");
    }
    // The same bytes in other chunks have another hash.
    holder.write("site/copy.bin", noise(1, 3 << 20));
    let (root, server) = (add_folder(&holder, "site", &[]), holder.serve(&[]));

    let crawled = crawl(&place, &[&format!("ipfs://{root}"), "--peer", server.address(), "--log", "log"])
        .exits(0)
        .json();
    let rows = captures(&place, &crawled["root"]);
    assert_eq!(body(&place, capture(&rows, "notes/a%20b.txt")), "A note.");
    assert_eq!(capture(&rows, "/index.html")["media_type"], "text/html");
    assert!(
        body(&place, capture(&rows, &format!("{root}/")))
            .contains(&format!("ipfs://{root}/same%20notes\r\n"))
    );
    let films = ["/copy.bin", "/film.bin"].map(|name| capture(&rows, name));
    assert!(
        films[0]["revisit"] != films[1]["revisit"]
            && films.iter().all(|row| place.get(&row["cid"]) == noise(1, 3 << 20))
    );
    assert_eq!((rows.len(), picture.paths()), (8, vec!["/p".into()]), "{rows:?}");
    assert!(
        logged(&place, "seen").iter().any(|it| it.contains("notes it has the same hash"))
            && logged(&place, "unreachable")[0].contains("absent.html")
    );
    assert_eq!(place.json(&["verify", text(&crawled["root"])])["verified"], true);
}

#[test]
fn a_hash_that_no_peer_has_is_named() {
    let (holder, elsewhere) = (Place::new(), Place::new());
    let (cid, server) = (crate::support::server::add(&elsewhere, b"Nobody serves this."), holder.serve(&[]));
    crawl(&Place::new(), &[&format!("/ipfs/{cid}"), "--peer", server.address(), "--patience", "1"])
        .exits(2)
        .says(&cid);
}

#[test]
fn a_watched_name_is_followed_and_its_edits_and_removals_are_reported() {
    let (holder, place) = (Place::new(), Place::new());
    let server = holder.serve(&[]);
    let _own = place.serve(&["--peer", server.address()]);
    let publish = || holder.json(&["name", "publish", &add_folder(&holder, "site", &[])]);
    for (name, story) in
        [("edited", "The vote was close."), ("removed", "The bridge is shut."), ("same", "The tram is late.")]
    {
        holder.write(&format!("site/news/{name}.html"), page(story, "Offers"));
    }
    let seed = format!("ipns://{}", text(&publish()["name"]).trim_start_matches("/ipns/"));
    let process =
        start(&place, &["crawl", &seed, "--watch", "--interval", "1", "--collection", "named", "--json"]);
    wait_until("all is captured", || place.run(&["ls", "named"]).text().matches(".html").count() >= 3);

    holder.write("site/news/edited.html", page("The vote was clear.", "Offers"));
    std::fs::remove_file(holder.path("site/news/removed.html")).unwrap();
    publish();
    let changes = eventually("both are found, and the change of the seed's listing", || {
        place.json(&["changes"])["changes"].as_array().filter(|it| it.len() == 3).cloned()
    });
    assert_eq!(
        [&capture(&changes, "/edited.html")["verdict"], &capture(&changes, "/removed.html")["verdict"]],
        ["edited", "gone"]
    );
    process.signal("INT");
    end(&place, process).exits(0);
}
