//! Watched pages, and the alerts that wait.

use std::time::Duration;

use serde::Deserialize;
use utoipa::ToSchema;
use warchain_crawler::{Job, ScopeKind};
use warchain_node::jobs::alerts::{self, WaitingAlerts};
use warchain_node::jobs::watches::{self, AddWatches, WatchedPage, WatchesChanged};

use crate::api::request::ApiRequest;
use crate::failure::{Failure, Outcome};
use crate::message::reply::Reply;

/// Pages to watch. Each setting is that of `warchain watch add`, and times are in seconds.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewWatches {
    /// The pages.
    urls: Vec<String>,
    /// The longest time between two fetches; by default an hour.
    #[schema(nullable = false)]
    interval: Option<f64>,
    /// Where the captures go; by default `watches`.
    #[schema(nullable = false)]
    collection: Option<String>,
    /// Which links to follow: `page` for none, which is the default, or `prefix`, `host` or `domain`.
    #[schema(value_type = Option<String>, nullable = false)]
    scope: Option<ScopeKind>,
    /// A URL to which each alert is posted. Only an admin's may have a private address.
    #[schema(nullable = false)]
    webhook: Option<String>,
    /// The addresses that get each alert.
    #[serde(default)]
    email: Vec<String>,
    /// How long a page may fail before that raises an alert; by default three intervals.
    #[schema(nullable = false)]
    alert_after: Option<f64>,
    /// The pause between requests to one host; by default 1.
    #[schema(nullable = false)]
    delay: Option<f64>,
    /// The Accept-Language header.
    #[schema(nullable = false)]
    language: Option<String>,
    /// Ignores robots.txt.
    #[serde(default)]
    ignore_robots: bool,
    /// Connects to private addresses. Only for an admin.
    #[serde(default)]
    allow_private: bool,
}

impl NewWatches {
    fn into_request(self) -> Result<AddWatches, Failure> {
        let seconds = |name: &str, value: Option<f64>| {
            let time = value.map(Duration::try_from_secs_f64).transpose();
            time.map_err(|_| Failure::bad_request(format!("{name} is not a number of seconds")))
        };
        let default = Job::new(self.urls);
        let job = Job {
            interval: seconds("interval", self.interval)?.unwrap_or(default.interval),
            delay: seconds("delay", self.delay)?.unwrap_or(default.delay),
            collection: self.collection,
            reach: self.scope.unwrap_or(ScopeKind::Page),
            webhook: self.webhook,
            language: self.language,
            ignore_robots: self.ignore_robots,
            allow_private: self.allow_private,
            ..default
        };
        Ok(AddWatches { job, email: self.email, alert_after: seconds("alert_after", self.alert_after)? })
    }
}

/// The watched pages, each with its last success and its last change
#[utoipa::path(
    get, path = "/watches", operation_id = "listWatches", security(("token" = [])),
    responses((status = 200, content((WatchedPage = "application/x-ndjson")), description = "One on each line")),
)]
pub(crate) fn list(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    reply.set_json_lines();
    Ok(watches::watches(&request.node)?.iter().try_for_each(|it| reply.json(it))?)
}

/// Watch pages, or give watched pages new settings
#[utoipa::path(
    post, path = "/watches", operation_id = "addWatches", security(("token" = [])),
    request_body(content = NewWatches, content_type = "application/json"),
    responses((status = 200, body = WatchesChanged, description = "What was done")),
)]
pub(crate) fn add(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    Ok(reply.json(&watches::add_watches(&request.node, &request.json::<NewWatches>()?.into_request()?)?)?)
}

/// Stop watching pages
#[utoipa::path(
    delete, path = "/watches", operation_id = "removeWatches", security(("token" = [])),
    params(("url" = Vec<String>, Query, description = "A watched page")),
    responses((status = 200, body = WatchesChanged, description = "What was done")),
)]
pub(crate) fn remove(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    Ok(reply
        .json(&watches::remove_watches(&request.node, &request.query.all("url", str::parse::<String>)?)?)?)
}

/// The alerts that are not delivered yet, by recipient
#[utoipa::path(
    get, path = "/alerts", operation_id = "listAlerts", security(("token" = [])),
    responses((status = 200, content((WaitingAlerts = "application/x-ndjson")), description = "One on each line")),
)]
pub(crate) fn alerts(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    reply.set_json_lines();
    Ok(alerts::waiting_alerts(&request.node)?.iter().try_for_each(|it| reply.json(it))?)
}

/// Give up the alerts that wait for one recipient
#[utoipa::path(
    delete, path = "/alerts/{name}", operation_id = "discardAlerts", security(("token" = [])),
    params(("name" = String, Path, description = "The recipient's `id`")),
    responses((status = 200, body = WaitingAlerts, description = "What was given up")),
)]
pub(crate) fn discard_alerts(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    Ok(reply.json(&alerts::discard_alerts(&request.node, &request.name)?)?)
}
