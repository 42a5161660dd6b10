//! Targets that can be read in two ways.

use serde_json::json;

use super::capture_of;
use crate::support::archives::{HTML, page, response};
use crate::support::command::{Place, text};

/// Puts one page into `collection`, and returns its capture.
fn put(place: &Place, url: &str, collection: &str) -> String {
    let file = place.write("page.warc", response(url, HTML, page(url, "Offers")));
    capture_of(place, text(&place.json(&["put", file, "--collection", collection])["root"]), url)
}

#[test]
fn a_name_of_both_a_collection_and_a_site_is_refused_with_each_spelling() {
    let place = Place::new();
    for name in ["iana.example", "intranet"] {
        let of_site = put(&place, &format!("http://{name}/about"), "others");
        let of_collection = put(&place, &format!("https://elsewhere.example/{name}"), name);
        let (collection, site) = (format!("collection:{name}"), format!("https://{name}/"));
        let until = ["embargo", "--until", "2090-01-01"];
        for action in [&["block"][..], &["exclude"], &["allow"], &["rm"], &["erase", "--yes"], &until] {
            place.run(&[&["access"], action, &[name]].concat()).exits(2).says(&collection).says(&site);
        }
        assert!(place.run(&["ls", &collection]).exits(0).text().contains("elsewhere.example"));
        assert_eq!(place.json(&["access", "ls"]), json!({"rules": [], "erasures": []}));

        for (target, withheld, open) in
            [(&site, &of_site, &of_collection), (&collection, &of_collection, &of_site)]
        {
            place.json(&["access", "block", target]);
            place.run(&["get", withheld]).exits(1).says("blocked");
            place.run(&["get", open]).exits(0);
            place.json(&["access", "rm", target]);
            place.run(&["get", withheld]).exits(0);
        }
        assert_eq!(place.json(&["pin", "rm", &collection])["collection"], name);
    }
}

#[test]
fn an_embargo_before_the_first_put_is_not_taken_for_a_site() {
    let place = Place::new();
    put(&place, "https://a.example/", "open");
    let embargo = |target| place.run(&["access", "embargo", target, "--until", "2090-01-01"]);
    embargo("papers.old").exits(2).says("collection:papers.old");
    place.run(&["access", "block", "papers.old"]).exits(2).says("collection:papers.old");
    for site in ["later.org", "later.example", "10.0.0.7"] {
        place.run(&["access", "block", site]).exits(0).says("nothing here matches it yet");
    }
    for (target, name) in [("collection:papers.old", "papers.old"), ("letters", "letters")] {
        embargo(target).exits(0).says("from its first put");
        let url = format!("https://b.example/{name}");
        let stored =
            place.json(&["put", place.write("a.warc", response(&url, HTML, name)), "--collection", name]);
        place.run(&["get", text(&stored["files"][0]["cid"])]).exits(1).says("under embargo");
    }
    assert_eq!(embargo("a.example").exits(0).text().matches("1 capture").count(), 1);
}
