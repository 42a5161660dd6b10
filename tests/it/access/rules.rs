//! What a rule names, how long it holds, and where it travels.

use super::*;
use crate::replication::{BRISK, partners, replicate, serve_all};
use crate::support::archives::answer;
use crate::support::server::wait_until;

fn shown(place: &Place, root: &str) -> String {
    Vec::from_iter(
        place.rows(&["ls", root]).iter().map(|it| text(&it["url"]).replace("https://a.example", "")),
    )
    .join(" ")
}

#[test]
fn a_prefix_names_a_folder_and_allow_makes_an_exception_or_lifts() {
    let place = Place::new();
    let paths = ["/news", "/news/a", "/news/b", "/newsletter"];
    let root = place
        .put("a.warc", paths.map(|path| response(&format!("https://a.example{path}"), HTML, path)).concat());
    assert_eq!(place.json(&["access", "block", " http://WWW.a.example/news/ "])["captures"], 3);
    assert_eq!(shown(&place, &root), "/newsletter");
    place.json(&["access", "allow", "a.example/news/a"]);
    assert_eq!(shown(&place, &root), "/news/a /newsletter");
    // The rules are no part of what is derived.
    std::fs::remove_dir_all(place.path("repo/index")).unwrap();
    let later = place.put(
        "b.warc",
        ["/news/c", "/sport"].map(|path| response(&format!("https://a.example{path}"), HTML, path)).concat(),
    );
    assert_eq!([shown(&place, &root), shown(&place, &later)], ["/news/a /newsletter", "/sport"]);
    assert_eq!(
        (&place.json(&["check"])["clean"], &place.json(&["gc"])["packs_removed"].is_u64()),
        (&true.into(), &true)
    );
    place.json(&["access", "allow", "a.example/news/"]);
    assert_eq!(shown(&place, &root), paths.join(" "));
    assert_eq!(place.json(&["access", "ls"])["rules"], serde_json::json!([]));

    place.run(&["access", "block", "nothing"]).exits(2).says("is not a URL, a CID or a collection here");
    place.run(&["access", "embargo", "a.example", "--until", "2001-01-01"]).exits(2).says("is past");
    place.run(&["access", "embargo", "a.example", "--until", "01/02/2040"]).exits(2).says("one way only");
    place.run(&["access", "embargo", "a.example", "--until", "2999-01-01"]).exits(2).says("1678 to 2261");
    place.run(&["access", "rm", "a.example"]).exits(1).says("no rule is for");
    place.run(&["access", "block", "b.example"]).exits(0).says("nothing here matches it yet");
}

#[test]
fn an_embargo_ends_by_itself_and_a_reason_stays_text() {
    let place = Place::new();
    put_sensitive(&place);
    let server = place.serve(&[]);
    place.json(&["access", "block", "open.example/00001", "--reason", "<script>order</script>"]);
    let page = server
        .reader()
        .with("Accept", "text/html")
        .get("/web/2024/https://open.example/00001")
        .is(451)
        .has("order");
    assert!(!page.text().contains("<script>"));
    let until = warchain_common::Time::now().plus(std::time::Duration::from_secs(3));
    let ruled = place.run(&["access", "embargo", URL, "--until", &until.to_string()]);
    wait_until("the embargo ends", || server.reader().follow(&format!("/web/2024/{URL}")).status == 200);
    assert!(warchain_common::Time::now() >= until && (ruled.code == 0 || ruled.stderr.contains("is past")));
}

#[test]
fn a_blocked_capture_is_refused_where_it_is_cited_and_its_other_versions_stay() {
    let place = Place::new();
    let root = place.put(
        "a.warc",
        [("2020", "old"), ("2024", SECRET)]
            .map(|(year, body)| {
                answer(URL, &format!("{year}-01-01T00:00:00Z"), "", 200, HTML, body.as_bytes())
            })
            .concat(),
    );
    place.json(&["access", "block", text(&place.rows(&["ls", &root])[1]["cid"])]);
    let server = place.serve(&[]);
    server.reader().follow(&format!("/web/20240101000000/{URL}")).is(451);
    server.reader().follow(&format!("/web/{URL}")).is(200).has("old");
}

#[test]
fn an_owners_rules_hold_at_its_holders_and_for_nothing_else_there() {
    let mut all = partners::<2>(|_, _| BRISK.into());
    serve_all(&mut all);
    let [owner, holder] = &all;
    let (stored, own_url) = (put_sensitive(&owner.place), "https://court.example/cases/18");
    holder.put("own", response(own_url, HTML, "The keeper's own capture."));
    owner.place.json(&["access", "block", "court.example"]);
    replicate(owner, "vault", 2);
    owner.proven(&stored["collection"], 2);
    let status = |url: &str| holder.serving().reader().follow(&format!("/web/2024/{url}")).status;
    assert_eq!([URL, MIRROR, own_url, "https://open.example/00001"].map(status), [451, 451, 200, 200]);
    assert!(!files_with_secret(&holder.place).is_empty());
    holder
        .place
        .run(&["access", "rm", text(&holder.place.json(&["access", "ls"])["rules"][0]["id"])])
        .exits(2)
        .says("who alone can lift it");
    holder.place.run(&["access", "allow", URL]).exits(0).says("can lift it");
    assert_eq!(status(URL), 451);

    owner.place.json(&["access", "exclude", "open.example"]);
    owner.place.json(&["access", "allow", "court.example"]);
    wait_until("the keeper follows", || [URL, "https://open.example/00001"].map(status) == [200, 404]);
    wait_until("both still pass", || owner.place.run(&["audit"]).exits(0).stderr.is_empty());
}

#[test]
fn neither_an_embargo_nor_an_exception_for_a_twin_lifts_a_block() {
    let place = Place::new();
    let root = text(&put_sensitive(&place)["root"]).to_owned();
    let shown = || [URL, MIRROR].map(|url| place.rows(&["ls", &root]).iter().any(|row| row["url"] == url));
    place.json(&["access", "block", "court.example"]);
    let embargo = place.json(&["access", "embargo", "court.example", "--until", "2200-01-01"]);
    place.json(&["access", "rm", text(&embargo["rule"]["id"])]);
    assert_eq!(shown(), [false, false]);
    assert_eq!(
        place
            .serve(&[])
            .client()
            .get(&format!("/api/v1/export/{root}?format=warc"))
            .header("warchain-withheld"),
        "2"
    );
    place.json(&["access", "allow", MIRROR]);
    assert_eq!(shown(), [false, true]);
}

#[test]
fn extracts_of_a_page_in_other_crawls_go_with_it() {
    use crate::support::archives::{DATE, record};
    let extracts = [("conversion", URL.into()), ("resource", format!("urn:text:{URL}"))];
    for (verb, is_later) in [("block", false), ("block", true), ("erase", false)] {
        let place = Place::new();
        put_sensitive(&place);
        let withhold = || place.run_with_input(&["access", verb, URL], b"yes\n").exits(0);
        is_later.then(withhold);
        let roots = extracts.each_ref().map(|(kind, url)| {
            place.put("extract.warc", record(kind, url, DATE, "", format!("{kind}: {SECRET}").as_bytes()))
        });
        (!is_later).then(withhold);
        for root in roots {
            let exported = place.run(&["export", &root, "--format", "warc", "-o", "-"]).exits(0);
            assert!(!reveals(&exported.stdout, SECRET), "{verb} {is_later}");
        }
    }
}
