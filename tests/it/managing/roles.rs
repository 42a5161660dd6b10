//! Every route of the API, with every role.

use std::collections::BTreeSet;

use super::*;

/// Each may do all that those before it may.
const CALLERS: [&str; 6] = ["stranger", "reader", "depositor", "curator", "admin", "owner"];

/// The routes that each role is the least for. A new route fails the test until it is entered here.
const ROUTES: [(&str, &[&str]); 4] = [
    (
        "stranger",
        &[
            "GET /blocks",
            "GET /captures/{name}",
            "GET /chain",
            "GET /changes",
            "GET /collections",
            "GET /collections/{collection}",
            "GET /compare",
            "GET /copies",
            "GET /diff",
            "GET /export/{name}",
            "GET /find",
            "POST /find",
            "GET /get/{name}",
            "GET /hints",
            "GET /history",
            "GET /id",
            "GET /info/{name}",
            "GET /log/{name}",
            "GET /ls/{name}",
            "GET /mementomap",
            "GET /peers",
            "GET /pins",
            "GET /proof/{name}",
            "GET /search",
            "POST /seen",
            "GET /site",
            "GET /stats",
            "GET /stats/{by}",
            "GET /urls",
            "POST /verify",
            "GET /verify/{name}",
            "GET /withheld",
            "GET /snapshot/{name}",
            "GET /snapshot-files/{name}",
            "GET /snapshot-rows/{name}",
            "GET /snapshot-diff",
            "GET /fixity",
            "GET /fixity-findings/{name}",
        ],
    ),
    ("depositor", &["POST /put"]),
    (
        "curator",
        &[
            "DELETE /collections/{collection}",
            "PATCH /collections/{collection}",
            "POST /collections/{collection}/add",
            "POST /collections/{collection}/rename",
            "POST /collections/{collection}/rm",
            "POST /collections/{collection}/undo",
            "POST /names",
            "GET /names/{name}",
            "DELETE /pins/{name}",
            "POST /pins/{name}",
            "DELETE /watches",
            "GET /watches",
            "POST /watches",
        ],
    ),
    (
        "admin",
        &[
            "GET /activity",
            "GET /alerts",
            "DELETE /alerts/{name}",
            "GET /fixity/{name}",
            "DELETE /peers/{name}",
            "GET /tokens",
            "POST /tokens",
            "DELETE /tokens/{name}",
        ],
    ),
];

fn rank(role: &str) -> usize {
    CALLERS.iter().position(|it| *it == role).unwrap()
}

#[test]
fn every_route_answers_each_role_as_the_table_says() {
    let place = Place::new();
    three_files(&place);
    let server = place.serve(&[]);
    let clients = CALLERS.map(|role| match role {
        "stranger" => server.client(),
        "owner" => server.client().owning(&place),
        role => staff(&place, &server, role, &["--role", role]),
    });
    let (document, mut walked) = (server.client().get("/api/v1/openapi.json").json(), BTreeSet::new());
    let mut calls = vec![
        ("GET".to_owned(), "/pins".to_owned(), "curator", true),
        ("DELETE".into(), "/pins/none".into(), "curator", true),
    ];
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let (method, route) = (method.to_uppercase(), format!("{} {path}", method.to_uppercase()));
            let least = ROUTES.iter().find(|(_, routes)| routes.contains(&&*route));
            let (least, _) =
                least.unwrap_or_else(|| panic!("decide who may call {route}, and enter it in this test"));
            assert_eq!(operation["x-role"].as_str().unwrap_or("stranger"), *least, "{route}");
            // No name here stands for anything, so a call that is allowed changes nothing and asks no peer.
            let target = ["{name}", "{collection}", "{by}"]
                .iter()
                .fold(format!("/api/v1{path}"), |it, part| it.replace(part, "-"));
            let takes = |name: &str| {
                operation["parameters"].as_array().is_some_and(|all| all.iter().any(|it| it["name"] == name))
            };
            calls
                .extend(takes("fetch").then(|| (method.clone(), format!("{target}?fetch"), "curator", true)));
            calls.extend(takes("privileged").then(|| {
                (
                    method.clone(),
                    format!("{target}?privileged=why{}", if takes("format") { "&format=warc" } else { "" }),
                    "reader",
                    false,
                )
            }));
            calls.push((method, target, least, true));
            walked.insert(route);
        }
    }
    assert_eq!(
        walked.len(),
        ROUTES.iter().map(|(_, routes)| routes.len()).sum::<usize>(),
        "the table has a route that is gone"
    );

    for (method, target, least, is_for_depositors) in calls {
        for (role, client) in CALLERS.iter().zip(&clients) {
            let answer = client.send(&method, &target, "");
            let (status, what) = (answer.status, format!("{method} {target} as {role}: {}", answer.text()));
            match *role {
                "stranger" if least != "stranger" => assert_eq!(status, 401, "{what}"),
                _ if rank(role) < rank(least) || (*role == "depositor" && !is_for_depositors) => {
                    assert!(status == 403 && what.contains("ask an admin"), "{what}")
                }
                _ => assert!(
                    ![401, 403, 405].contains(&status) && status < 500 && !what.contains("no-such-route"),
                    "{what}"
                ),
            }
        }
    }
    assert_eq!(place.rows(&["activity"]).len(), 5, "something was changed");
}
