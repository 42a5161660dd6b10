//! Tokens for staff, their limits, and privileged reads.

use super::*;
use crate::support::command::sha256;

#[test]
fn a_token_is_kept_as_a_hash_and_stops_at_once_when_it_is_revoked_or_expires() {
    let place = Place::new();
    let server = place.serve(&[]);
    let token = text(&place.json(&["token", "add", "Ana", "--role", "Curator"])["token"]).to_owned();
    let files =
        walkdir::WalkDir::new(place.path("repo")).into_iter().flatten().filter(|it| it.file_type().is_file());
    let texts = Vec::from_iter(
        files.map(|it| String::from_utf8_lossy(&std::fs::read(it.path()).unwrap_or_default()).into_owned()),
    );
    assert!(
        texts.iter().all(|it| !it.contains(&token))
            && texts.iter().any(|it| it.contains(&sha256(token.as_bytes())))
    );
    place.run(&["token", "add", "ana", "--role", "reader"]).exits(2).says("Ana has a token already");
    place.run(&["token", "add", "owner", "--role", "reader"]).exits(2).says("choose another name");
    place
        .run(&["token", "add", "root", "--role", "admin", "--collection", "news"])
        .exits(2)
        .says("choose the role curator");

    let bearer = server.client().with("Authorization", &format!("Bearer {token}"));
    let signed_in = bearer.post("/_session", "").is(200);
    let browser = server.client().with("Cookie", signed_in.header("set-cookie").split(';').next().unwrap());
    let with_key = browser.with("warchain-upload-key", text(&signed_in.json()["upload_key"]));
    let statuses = || [&bearer, &browser, &with_key].map(|client| client.get("/api/v1/watches").status);
    assert_eq!(statuses(), [200, 401, 200]);
    place.json(&["token", "rm", "ana"]);
    assert_eq!(statuses(), [401; 3]);

    // On a busy machine, a near end may have passed before the token is made.
    let (end, token) = eventually("a brief token is made", || {
        let end = warchain_common::Time::now().plus(std::time::Duration::from_secs(3));
        let made = place.run(&[
            "token",
            "add",
            "brief",
            "--role",
            "curator",
            "--json",
            "--expires",
            &end.to_string(),
        ]);
        (made.code == 0).then(|| (end, made.json()["token"].clone()))
    });
    let brief = server.client().with("Authorization", &format!("Bearer {}", text(&token)));
    wait_until("the token has expired", || brief.get("/api/v1/watches").status == 401);
    assert!(warchain_common::Time::now() >= end);
}

#[test]
fn staff_work_only_on_their_collections() {
    let place = Place::new();
    let stored = three_files(&place);
    place.json(&["access", "close", "secret"]);
    let secret = place.json(&[
        "put",
        place.write("secret.warc", crawl("secret.example", 1)),
        "--collection",
        "secret",
    ]);
    let server = place.serve(&[]);
    let depositor = staff(&place, &server, "robot", &["--role", "depositor", "--collection", "secret"]);
    let limited = staff(&place, &server, "ana", &["--role", "curator", "--collection", "sport"]);
    let general = staff(&place, &server, "ben", &["--role", "curator"]);

    depositor.post("/api/v1/put?collection=secret", crawl("d.example", 1)).is(200);
    depositor.post("/api/v1/put?collection=news", crawl("e.example", 1)).fails(403, "only on secret");
    depositor.post("/api/v1/put", crawl("e.example", 1)).fails(403, "limited to secret");
    for client in [&depositor, &limited, &general] {
        client.get("/api/v1/ls/secret").is(400);
        client.get(&format!("/api/v1/ls/{}?files", text(&secret["root"]))).is(404);
        assert_eq!(column(&client.get("/api/v1/collections").rows(), "name"), ["news"]);
    }
    for client in [&limited, &general] {
        client.call("DELETE", "/api/v1/collections/secret").is(403);
        client.call("DELETE", "/api/v1/pins/secret").is(403);
        client.post("/api/v1/names?target=secret", "").is(403);
        client.post(&format!("/api/v1/collections/sport/add?cid={}", text(&secret["root"])), "").is(404);
        client
            .post(
                "/api/v1/watches",
                r#"{"urls":["http://127.0.0.1:9/"],"collection":"sport","allow_private":true}"#,
            )
            .fails(403, "only an admin");
    }
    let token = place.json(&["token", "add", "rita", "--role", "reader", "--collection", "secret"]);
    let replay = Client::of(text(&server.ready["replay"]));
    let page = "/web/20240301100000id_/https://secret.example/00000";
    replay.get(page).is(404);
    replay.with("Authorization", &format!("Bearer {}", text(&token["token"]))).get(page).is(200);
    let add = format!("/api/v1/collections/sport/add?cid={}", text(&stored["files"][0]["cid"]));
    limited.post(&add, "").is(404);
    general.post(&add, "").is(200);
    limited.post("/api/v1/collections/sport/rename?to=news", "").fails(409, "choose another name");
    limited.send("PATCH", "/api/v1/collections/sport", r#"{"title":"Sport"}"#).is(200);

    // A curator still manages a collection that is under embargo, but does not read it.
    place.json(&["access", "embargo", "sport", "--until", "2200-01-01"]);
    assert_eq!(limited.get("/api/v1/collections/sport").is(200).json()["title"], "Sport");
    assert_eq!(column(&limited.get("/api/v1/ls/sport?files").rows(), "name"), ["a.warc"]);
    limited.get("/api/v1/ls/sport").fails(403, "embargo");
    server.client().get("/api/v1/collections/sport").fails(403, "embargo");
}

#[test]
fn named_staff_read_what_is_withheld_only_on_a_request_that_is_recorded() {
    let (place, court) = (Place::new(), Place::new());
    let (stored, captures) = (three_files(&place), place.rows(&["ls", "news"]));
    let (blocked, excluded, erased) =
        (text(&captures[0]["cid"]), text(&captures[2]["cid"]), text(&captures[5]["cid"]));
    let body = place.get(&captures[0]["cid"]);
    place.json(&["access", "block", blocked]);
    place.json(&["access", "exclude", excluded]);
    place.json(&["access", "erase", erased, "--yes"]);
    let server = place.serve(&[]);
    let lawyer = staff(&place, &server, "lea", &["--role", "reader"]);
    let elsewhere = staff(&place, &server, "sam", &["--role", "reader", "--collection", "sport"]);
    let ask = |client: &Client, route: &str, name: &str| {
        client.get(&format!("/api/v1/{route}/{name}?privileged=Case+12"))
    };

    lawyer.get(&format!("/api/v1/get/{blocked}")).is(451);
    lawyer.get(&format!("/api/v1/get/{blocked}?privileged=+")).fails(400, "needs a reason");
    ask(&elsewhere, "get", blocked).fails(403, "only in sport");
    ask(&lawyer, "get", erased).is(410);
    court.write("body", ask(&lawyer, "get", blocked).is(200).body);
    court.write("proof", ask(&lawyer, "proof", blocked).is(200).body);
    court.json(&["verify", "--proof", "proof", "--file", "body", "--chain", text(&stored["chain"])]);
    assert_eq!(ask(&lawyer, "info", "https:%2F%2Fb.example%2F00000").is(200).json()["cid"], excluded);
    assert_eq!(place.run(&["get", blocked, "--privileged", "Case 13"]).exits(0).stdout, body);
    server.client().get(&format!("/api/v1/get/{blocked}")).is(451);

    let reads = place.rows(&["activity", "--action", "privileged"]);
    // The second is the attempt on what was erased.
    assert_eq!(
        column(&reads, "action"),
        [
            "privileged-refused",
            "privileged-get",
            "privileged-get",
            "privileged-proof",
            "privileged-info",
            "privileged-get"
        ]
    );
    assert_eq!([&reads[2]["actor"], &reads[2]["target"], &reads[2]["detail"]], ["lea", blocked, "Case 12"]);
    assert!(text(&reads[5]["actor"]).starts_with("user:"));
}
