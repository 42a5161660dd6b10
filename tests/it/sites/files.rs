//! A site's folder, there and back.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::*;

/// Each path with its type and mode, time, count of names, and content or target.
pub fn listing(folder: &Path) -> Vec<String> {
    let describe = |entry: walkdir::DirEntry| {
        let (path, it) = (entry.path(), entry.metadata().unwrap());
        let content = if it.is_file() {
            crate::support::command::sha256(&fs::read(path).unwrap())
        } else {
            format!("{:?}", fs::read_link(path).ok())
        };
        format!(
            "{:?} {:o} {}.{} {} {content}",
            path.strip_prefix(folder).unwrap(),
            it.mode(),
            it.mtime(),
            it.mtime_nsec(),
            it.nlink()
        )
    };
    walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().map(|it| describe(it.unwrap())).collect()
}

#[test]
fn paths_modes_times_and_links_come_back() {
    let place = small_site(1);
    let www = place.path("www");
    for name in [&b"not \xff utf-8"[..], b"a\nline <&> \"%41\"", b"-rf", b".htaccess", b"uploads.txt"] {
        fs::write(www.join(OsStr::from_bytes(name)), &name[1..]).unwrap();
    }
    place.write("www/empty", "");
    place.write("www/large", crate::support::archives::noise(2, 3_000_000));
    fs::create_dir_all(www.join("nothing/inside")).unwrap();
    fs::hard_link(www.join("large"), www.join("uploads/same")).unwrap();
    for (target, name) in [("uploads/photo.jpg", "latest"), ("absent", "dangling"), ("../site.db", "outward")]
    {
        symlink(target, www.join(name)).unwrap();
    }
    fs::File::open(www.join("empty"))
        .unwrap()
        .set_modified(SystemTime::UNIX_EPOCH - Duration::new(86_400, 5))
        .unwrap();
    for (name, mode) in [("index.php", 0o440), ("large", 0o751), ("uploads", 0o3775)] {
        fs::set_permissions(www.join(name), PermissionsExt::from_mode(mode)).unwrap();
    }
    let taken = place
        .run(&["site", "snapshot", "--files", "www", "--json"])
        .exits(0)
        .says("outward is a link that leads out")
        .json();
    place.json(&["site", "export", text(&taken["root"]), "-o", "site.xml"]);
    assert_eq!(place.path("site.xml").metadata().unwrap().mode() & 0o777, 0o600);
    for (source, folder) in [(text(&taken["root"]), "copy"), ("site.xml", "deep/other")] {
        assert_eq!(restore(&place, source, &["--files", folder]).exits(0).json()["files"], 9);
        assert_eq!(listing(&place.path(folder)), listing(&www));
    }
}

#[test]
fn a_forced_restore_follows_no_link_and_leaves_other_files() {
    let place = small_site(1);
    let root = snapshot_of_small_site(&place);
    place.write("outside/kept", "kept");
    place.write("copy/own", "own");
    symlink("../outside", place.path("copy/uploads")).unwrap();
    fs::hard_link(place.path("outside/kept"), place.path("copy/index.php")).unwrap();
    restore(&place, &root, &["--files", "copy", "--db", "sqlite:copy.db"]).exits(2).says("copy is not empty");
    restore(&place, &root, &["--files", "new", "--db", "sqlite:site.db"])
        .exits(2)
        .says("database is not empty");
    assert!(!place.path("copy.db").exists() && !place.path("new").exists());
    restore(&place, &root, &["--files", "copy", "--force"]).exits(0);
    assert_eq!(fs::read_dir(place.path("outside")).unwrap().count(), 1);
    assert_eq!([place.read("outside/kept"), place.read("copy/own")], [&b"kept"[..], b"own"]);
    assert_eq!(place.read("copy/uploads/photo.jpg"), place.read("www/uploads/photo.jpg"));
}

#[test]
fn a_database_in_the_folder_is_stored_once_and_can_return_there() {
    let place = small_site(2);
    fs::rename(place.path("site.db"), place.path("www/uploads/site.db")).unwrap();
    let server = place.serve(&[]);
    let taken = place.json(&["site", "snapshot", "--files", "www", "--db", "sqlite://www/uploads/site.db"]);
    assert_eq!(
        [&taken["files"], &taken["rows"], &taken["database"]["vendor"]],
        [&json!(2), &json!(3), &json!("sqlite")]
    );
    restore(&place, text(&taken["collection"]), &["--files", "copy", "--db", "sqlite:copy/uploads/site.db"])
        .exits(0);
    assert_eq!(sqlite(&place, "copy/uploads/site.db", "SELECT title FROM titles"), ["Post 1", "Post 2"]);
    server.stop();
}
