//! Debian's WordPress, wiped and restored.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;

use super::servers::{Database, Vendor};
use super::*;
use crate::support::client::Client;
use crate::support::server::{Running, wait_until};

#[test]
#[ignore = "needs MariaDB, PostgreSQL, PHP and WordPress"]
fn wordpress_serves_the_same_pages_after_a_wipe_and_a_restore() {
    let (place, installed) =
        (Place::new(), std::env::var("WARCHAIN_WORDPRESS").unwrap_or("/usr/share/wordpress".into()));
    let (database, www) = (Database::new(&place, Vendor::Mariadb), place.path("www"));
    Ended::of(Command::new("cp").arg("-a").arg(installed).arg(&www)).exits(0);
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let config = include_str!("fixtures/wp-config.php")
        .replace("{NAME}", &database.name)
        .replace("{PORT}", &database.port)
        .replace("{ADDRESS}", &address);
    place.write("www/wp-config.php", config);
    let install = place.path(place.write("install.php", include_str!("fixtures/wp-install.php")));
    let upload = Ended::of(Command::new("php").arg(install).current_dir(&www)).exits(0).text();

    let pages = [
        "/",
        "/?p=1",
        "/?name=council-minutes-7",
        "/?paged=2",
        "/?s=budget",
        "/?feed=rss2",
        "/?category_name=minutes",
        upload.trim(),
    ];
    let visit = || {
        let _server = Running(
            Command::new("php").args(["-S", &address, "-t"]).arg(&www).stderr(Stdio::null()).spawn().unwrap(),
        );
        wait_until("PHP listens", || TcpStream::connect(&address).is_ok());
        // WordPress numbers some of its styles and fields at random.
        let random =
            regex_lite::Regex::new(r"(wp-container-|modal-|wp-block-search__input-|wp-elements-)[0-9a-f]+")
                .unwrap();
        let body = |page| Client::of(&format!("http://{address}")).get(page).is(200).body;
        pages.map(body).map(|body| {
            String::from_utf8(body)
                .map_or_else(|it| it.into_bytes(), |page| random.replace_all(&page, "$1").as_bytes().into())
        })
    };
    let before = visit();
    let post = String::from_utf8_lossy(&before[2]);
    assert!(
        post.contains("The budget of 7 crowns 🦀")
            && post.contains(upload.trim())
            && post.contains("Well said")
            && before[7].starts_with(b"\x89PNG")
    );

    let (url, files) = (database.url(), super::files::listing(&www));
    let (root, dump) = (snapshot(&place, &["--files", "www", "--db", &url]), database.dump());
    super::xml::export_validly(&place, &root, "site.xml");
    // The last way leads through another vendor, which has no zero dates.
    let elsewhere = Database::new(&place, Vendor::Postgresql);
    restore(&place, &root, &["--db", &elsewhere.url()]).exits(0);
    for (source, is_exact) in [
        (&*root, true),
        ("site.xml", true),
        (&snapshot(&place, &["--files", "www", "--db", &elsewhere.url()]), false),
    ] {
        fs::remove_dir_all(&www).unwrap();
        database.ask(&format!("DROP DATABASE {0}; CREATE DATABASE {0}", database.name));
        restore(&place, source, &["--files", "www", "--db", &url]).exits(0);
        assert!(super::files::listing(&www) == files && (database.dump() == dump) == is_exact);
        for (page, (before, after)) in pages.iter().zip(before.iter().zip(visit())) {
            let same = before.iter().zip(&after).take_while(|(a, b)| a == b).count();
            let around = String::from_utf8_lossy(&after[same.saturating_sub(80)..after.len().min(same + 80)]);
            assert!(*before == after, "{page} differs after a restore from {source}: {around}");
        }
    }
}
