//! Peers that share a job, each a real process.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use super::*;
use crate::replication::{Partner, partners, serve_all, validators};
use crate::support::server::LOOPBACK;

/// Hosts whose pages form a tree each. A last page is linked only from the host before.
struct Web {
    sites: Vec<Site>,
    pages: usize,
}

impl Web {
    fn new(hosts: usize, pages: usize) -> Self {
        let urls = Arc::<OnceLock<Vec<String>>>::default();
        let site = |host: usize| {
            let urls = urls.clone();
            Site::new(move |hit| {
                let Ok(page) = format!("0{}", &hit.path[1..]).parse::<usize>() else { return missing() };
                let (own, next) = (
                    (2 * page + 1..pages - 1).take(2).map(|it| format!("/{it}")),
                    &urls.get().unwrap()[(host + 1) % hosts],
                );
                let foreign = (page == pages / 3).then(|| format!("{next}/{}", pages - 1));
                html(format!("<p>Page {page} of host {host}</p>{}", links(own.chain(foreign))))
            })
        };
        let sites = Vec::from_iter((0..hosts).map(site));
        urls.set(sites.iter().map(|site| site.url.clone()).collect()).unwrap();
        Self { sites, pages }
    }

    /// Each peer names itself in its requests.
    fn start(&self, partner: &Partner, flags: &[&str]) -> Running {
        let (seeds, agent) = (
            Vec::from_iter(self.sites.iter().map(|site| &site.url[..])),
            format!("warchain {}", partner.key),
        );
        let usual = ["crawl", "--json", "--allow-private", "--job", "portal", "--user-agent", &agent];
        start(&partner.place, &[&usual, flags, &seeds].concat())
    }

    fn size(&self) -> usize {
        self.sites.len() * self.pages
    }

    fn fetches(&self) -> usize {
        self.sites.iter().map(|site| site.paths().len()).sum()
    }

    /// For each host, the peers that fetched from it, each turn once.
    fn turns(&self) -> Vec<Vec<String>> {
        let turns = |site: &Site| {
            let mut agents = Vec::from_iter(
                site.hits().iter().map(|hit| hit.header("User-Agent")["warchain ".len()..].to_owned()),
            );
            agents.dedup();
            agents
        };
        self.sites.iter().map(turns).collect()
    }

    /// How many peers have captured each URL.
    fn captured(&self, all: &[Partner]) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for partner in all.iter().filter(|it| it.place.path("repo/roots/collections/portal").exists()) {
            let urls = BTreeSet::from_iter(
                captures(&partner.place, &"portal".into()).iter().map(|row| text(&row["url"]).to_owned()),
            );
            urls.into_iter().for_each(|url| *counts.entry(url).or_default() += 1);
        }
        counts
    }
}

fn serving<const N: usize>() -> [Partner; N] {
    let mut all = partners(|_, _| "scrub_seconds = 0".into());
    serve_all(&mut all);
    all
}

#[test]
fn three_peers_on_thirty_hosts_lose_no_page_when_one_is_killed() {
    let (web, mut all) = (Web::new(30, 60), serving::<3>());
    let mut crawls = Vec::from_iter(
        all.iter().map(|it| web.start(it, &["--delay", "0.8", "--wait-for", "3", "--grace", "5"])),
    );
    wait_until("half is fetched", || web.fetches() > web.size() / 2);
    let (turns, lost) = (
        web.turns(),
        (0..3).max_by_key(|it| web.turns().iter().filter(|turns| turns[0] == all[*it].key).count()).unwrap(),
    );
    all[lost].server = None;
    drop(crawls.remove(lost));
    for (partner, process) in all.iter().filter(|it| it.server.is_some()).zip(crawls) {
        let crawled =
            end(&partner.place, process).exits(0).says(&format!("{} is lost", all[lost].key)).json();
        assert_eq!(partner.place.json(&["verify", "portal"])["captures"], crawled["captures"]);
    }
    let twice = web.fetches() - web.size();
    println!("{twice} of {} pages were fetched twice", web.size());
    assert_eq!(web.captured(&all).len(), web.size());
    assert!(20 * twice < web.size());
    for (before, after) in turns.iter().zip(web.turns()) {
        assert_eq!((before.len(), after.len()), (1, if before[0] == all[lost].key { 2 } else { 1 }));
    }
}

#[test]
fn a_fourth_peer_takes_hosts_over_and_no_page_is_fetched_twice() {
    let (web, mut all) = (Web::new(30, 30), serving::<4>());
    // It has no server, and so starts its own.
    all[3].server = None;
    let mut crawls =
        Vec::from_iter(all[..3].iter().map(|it| web.start(it, &["--delay", "0.5", "--wait-for", "3"])));
    wait_until("a fifth is fetched", || web.fetches() > web.size() / 5);
    let peers = all[..3].iter().flat_map(|it| ["--peer", it.serving().address()]);
    crawls.push(
        web.start(
            &all[3],
            &Vec::from_iter(["--delay", "0.5", "--listen", LOOPBACK].into_iter().chain(peers)),
        ),
    );
    all.iter().zip(crawls).for_each(|(partner, process)| assert!(end(&partner.place, process).code <= 1));

    let moved = Vec::from_iter(web.turns().into_iter().filter(|turns| turns.len() > 1));
    println!("{} of 30 hosts moved", moved.len());
    // Keys and ports are drawn anew each time. The ring's own test has the share over many hosts.
    assert!(moved.len() < 20 && moved.iter().all(|turns| turns[1..] == [all[3].key.clone()]), "{moved:?}");
    assert!(
        said(&all[3].place).contains(&format!("this one has {} of the 30 hosts", moved.len())),
        "{}",
        said(&all[3].place)
    );
    assert_eq!((web.captured(&all).len(), web.fetches()), (web.size(), web.size()));
}

#[test]
fn links_for_a_peer_that_is_down_are_kept_and_delivered_when_it_is_back() {
    let (web, mut all, flags) =
        (Web::new(20, 12), serving::<2>(), ["--delay", "0.3", "--wait-for", "2", "--grace", "600"]);
    let crawls = [0, 1].map(|number| web.start(&all[number], &flags));
    wait_until("both have begun", || web.sites.iter().all(|site| !site.paths().is_empty()));
    all[1].server = None;
    let ([first, second], owners) = (crawls, web.turns());
    drop(second);
    let mut own = web.sites.iter().zip(&owners).filter(|(_, turns)| turns[0] == all[0].key);
    own.by_ref().for_each(|(site, _)| {
        wait_until("the first has done its own", || site.paths().len() >= web.pages - 1)
    });

    serve_all(&mut all);
    let second = web.start(&all[1], &flags);
    all.iter().zip([first, second]).for_each(|(partner, process)| _ = end(&partner.place, process).exits(0));
    assert_eq!((web.captured(&all).len(), web.turns()), (web.size(), owners));
}

#[test]
fn a_peer_that_is_stopped_hands_its_hosts_over_at_once() {
    let (web, all) = (Web::new(20, 12), serving::<2>());
    let [first, second] = [0, 1]
        .map(|number| web.start(&all[number], &["--delay", "0.3", "--wait-for", "2", "--grace", "600"]));
    wait_until("both have begun", || web.sites.iter().all(|site| site.paths().len() > 1));
    second.signal("TERM");
    assert_eq!(end(&all[1].place, second).exits(3).json()["committed"], true);
    end(&all[0].place, first).exits(0).says(&format!("{} has left", all[1].key));
    assert_eq!(Vec::from_iter(web.captured(&all).into_values()), vec![1; web.size()]);
}

#[test]
fn neither_an_outsider_nor_a_peer_with_other_terms_takes_part() {
    let (web, all, mut outsider) = (Web::new(8, 6), serving::<2>(), Partner::new());
    outsider.place.configure(&format!("partners = [{:?}]", all[0].key));
    outsider.serve(&[all[0].serving().address().into()]);
    let waiting = ["--delay", "0", "--wait-for", "2"];
    let _others =
        [web.start(&outsider, &waiting), web.start(&all[1], &[&waiting[..], &["--depth", "1"]].concat())];
    let process = web.start(&all[0], &["--delay", "0.3"]);
    end(&all[0].place, process)
        .exits(0)
        .says(&format!("{} runs a job of this name and takes no part", all[1].key));
    assert_eq!((web.turns(), web.fetches()), (vec![vec![all[0].key.clone()]; 8], web.size()));
}

#[test]
fn with_two_witnesses_the_ledger_has_two_institutions_for_each_page() {
    let (web, mut all) = (Web::new(12, 4), validators::<3>("scrub_seconds = 0"));
    serve_all(&mut all);
    let crawls = Vec::from_iter(
        all.iter().map(|it| web.start(it, &["--delay", "0.1", "--witnesses", "2", "--wait-for", "3"])),
    );
    all.iter().zip(crawls).for_each(|(partner, process)| _ = end(&partner.place, process).exits(0));
    assert_eq!(
        (Vec::from_iter(web.captured(&all).into_values()), web.fetches()),
        (vec![2; web.size()], 2 * web.size())
    );
    let again = Vec::from_iter(
        all.iter().map(|it| web.start(it, &["--delay", "0", "--witnesses", "2", "--wait-for", "3"])),
    );
    all.iter().zip(again).for_each(|(partner, process)| {
        assert_eq!(end(&partner.place, process).exits(0).json()["revisits"], 0)
    });
    all[0].place.json(&["chain", "sync"]);
    for row in captures(&all[0].place, &"portal".into()).iter().take(8) {
        assert_eq!(all[0].place.json(&["verify", text(&row["cid"])])["independent_crawlers"], 2, "{row}");
    }
}
