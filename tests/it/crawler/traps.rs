//! Sites and bodies that never end.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::*;
use crate::support::archives::gzip;
use crate::support::command::sha256;

#[test]
fn each_trap_is_bounded_and_logged_and_the_rest_is_captured() {
    let (sessions, place) = (AtomicU64::new(0), Place::new());
    let site = Site::new(move |hit| {
        let (id, path) = (sha256(&sessions.fetch_add(1, Relaxed).to_be_bytes()), &hit.path[..]);
        let count = path.rsplit(['=', '/']).next().unwrap().parse::<i64>().unwrap_or(0);
        match path.split(['/', '?']).nth(1).unwrap() {
            "" => html(links(["calendar?month=0", "shop", "forum", "ping", "chain/0", "deep/", "story"])),
            "calendar" => {
                let month = ["January", "February", "March"][count.rem_euclid(3) as usize];
                html(format!(
                    "<h1>{month} {count}</h1>No events.{}",
                    links([-1, 1].map(|step| format!("?month={}", count + step)))
                ))
            }
            "shop" => html(links([format!("/shop?PHPSESSID={id}"), format!("/shop/item;jsessionid={id}")])),
            "forum" => html(links([format!("/forum?v={id}")])),
            "ping" => redirect(302, "/pong", ""),
            "pong" => redirect(302, "/ping", ""),
            "chain" => redirect(301, &format!("/chain/{}", count + 1), ""),
            "deep" => html(format!("{id}{}", links(["deep/"]))),
            "story" => html("The story."),
            _ => missing(),
        }
    });
    let crawled = crawl(&place, &[&site.url, "--max-similar", "20", "--log", "log"]).exits(0).json();
    let fetched = |start: &str| site.paths().iter().filter(|path| path.starts_with(start)).count();
    assert_eq!(["/forum", "/p", "/chain", "/deep", "/story"].map(fetched), [12, 2, 11, 3, 1]);
    // Each of its two pages is fetched in two sessions, and more may be under way by then.
    assert!((5..20).contains(&fetched("/shop")), "{:?}", site.paths());
    assert!(
        (20..30).contains(&fetched("/calendar")) && crawled["finished"] == true,
        "{}",
        fetched("/calendar")
    );
    let reasons = logged(&place, "trap").join("\n");
    for cause in ["no new words", "only in an id", "form a loop", "10 redirects", "repeats a part"] {
        assert!(reasons.contains(cause), "{cause} is not in {reasons}");
    }
}

#[test]
fn endless_slow_and_explosive_bodies_are_cut_off_and_logged() {
    let (bomb, place) = (gzip(&vec![b' '; 1 << 20]).repeat(1024), Place::new());
    let bomb = gzip(&bomb);
    let flow = |output: &mut dyn Write, piece: &[u8], pause| {
        output.write_all(b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n\r\n")?;
        (0..20_000).try_for_each(|_| output.write_all(piece).map(|()| std::thread::sleep(pause)))
    };
    let site = Site::start(
        "127.0.0.1",
        None,
        Arc::new(move |hit, _, output| match &hit.path[..] {
            "/" => output.write_all(&html(links(["endless", "slow", "silent", "bomb", "noise"]))),
            "/endless" => flow(output, &[b'x'; 8192], Duration::ZERO),
            "/slow" => flow(output, b"x", Duration::from_millis(50)),
            "/silent" => Ok(()),
            "/bomb" => output.write_all(&reply(
                200,
                "Content-Type: text/html\r\nContent-Encoding: gzip, gzip\r\n",
                &bomb,
            )),
            "/noise" => output.write_all(b"220 ready\r\n"),
            _ => output.write_all(&missing()),
        }),
    );
    let crawled =
        crawl(&place, &[&site.url, "--max-body", "3MB", "--patience", "2", "--log", "log"]).exits(0).json();
    let rows = captures(&place, &crawled["root"]);
    assert_eq!(
        ["/endless", "/slow", "/bomb"].map(|path| capture(&rows, path)["truncated"] == true),
        [true, true, false]
    );
    assert!(
        capture(&rows, "/endless")["size"] == 3_000_000 && number(&capture(&rows, "/bomb")["size"]) < 1 << 20
    );
    for (cause, words) in [
        ("cut-short", "/endless cut short: its body is longer than the limit"),
        ("cut-short", "/slow cut short: it was too slow"),
        ("slow", "/silent it was silent"),
        ("undecodable", "more than the limit"),
        ("unreachable", "/noise its answer is not HTTP"),
    ] {
        assert!(
            logged(&place, cause).join("\n").contains(words),
            "{words} is not in {:?}",
            logged(&place, cause)
        );
    }
    assert_eq!((&crawled["damaged"], &place.json(&["check"])["clean"]), (&false.into(), &true.into()));
}
