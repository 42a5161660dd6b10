//! What a machine is told: metrics, health and the log.

use super::*;
use crate::ingest::other_tools::tool;
use crate::support::archives::crawl;
use crate::support::server::wait_until;

fn with_copies() -> [Partner; 2] {
    let mut all = partners(|_, _| BRISK.into());
    serve_all(&mut all);
    let stored = all[0].put("news", crawl("a.example", 4));
    replicate(&all[0], "news", 2);
    all[0].proven(&stored["collection"], 2);
    all
}

#[test]
fn metrics_health_and_the_log_follow_the_copies() {
    let [owner, holder] = with_copies();
    let (client, labels) =
        (owner.serving().client(), format!("{{collection=\"news\",sponsor=\"{}\"}}", owner.key));
    owner.serving().reader().get("/web/2024/https://b.example/").is(404);
    wait_until("the metrics say so", || {
        client.get("/metrics").text().contains(&format!("\nwarchain_copies_proven{labels} 2\n"))
    });
    (client
        .get("/metrics")
        .is(200)
        .has("\nwarchain_captures 4\n")
        .has("# TYPE warchain_audits_passed_total counter\n"))
    .has("warchain_http_responses_total{origin=\"replay\",status=\"4xx\"} 1\n");
    wait_until("it is healthy", || client.get("/health?strict").status == 200);
    drop(holder);
    wait_until("the loss is logged", || {
        owner.events("copies").last().is_some_and(|it| it["proven"] == 1)
            && client.get("/health?strict").status == 503
    });
    client.get("/health").is(200).has("too few copies are proven of 1 collection");
    let line = owner.events("copies").pop().unwrap();
    assert!(
        line["level"] == "info"
            && line["target"] == 2
            && text(&line["time"]).parse::<warchain_common::Time>().is_ok()
    );

    owner.place.json(&["access", "close", "news"]);
    for route in ["/metrics", "/api/v1/copies"] {
        assert!(!client.get(route).is(200).text().contains("news"));
        client.owning(&owner.place).get(route).has("news");
    }
}

#[test]
#[ignore = "needs promtool"]
fn prometheus_takes_the_metrics() {
    let [owner, _holder] = with_copies();
    owner.place.write("metrics", owner.serving().client().get("/metrics").is(200).body);
    tool(&owner.place, "sh", &["-c", "promtool check metrics < metrics"]).exits(0);
}

#[test]
fn a_json_log_has_only_json_also_when_the_server_cannot_start() {
    let ended = Place::new().configure("quota = [").run(&["serve", "--log-format", "json"]).exits(2);
    let lines = Vec::from_iter(ended.stderr.lines().map(|it| serde_json::from_str::<Value>(it).unwrap()));
    assert_eq!(lines.last().unwrap()["level"], "error");
    assert!(text(&lines.last().unwrap()["message"]).contains("config.toml"));
}
