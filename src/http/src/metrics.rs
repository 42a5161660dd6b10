//! Counting, timing and logging requests.

use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use prometheus_client::encoding::text::encode_registry;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

/// The values of the label `origin`. Both replay origins count as one.
pub(crate) const INTERFACE: &str = "http";
pub(crate) const REPLAY: &str = "replay";
const STATUS_CLASSES: [&str; 4] = ["2xx", "3xx", "4xx", "5xx"];
const BUCKET_SECONDS: [f64; 10] = [0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0, 300.0];

type Labels = [(&'static str, &'static str); 2];

/// Clones share their figures.
#[derive(Clone)]
pub(crate) struct RequestMetrics {
    responses: Family<Labels, Counter>,
    durations: Family<Labels, Histogram>,
}

impl RequestMetrics {
    pub fn new() -> Self {
        let metrics = Self {
            responses: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new(BUCKET_SECONDS)),
        };
        // Prometheus sees the first increase of a series only if it was there before.
        for origin in [INTERFACE, REPLAY] {
            for status in STATUS_CLASSES {
                let labels = [("origin", origin), ("status", status)];
                drop((metrics.responses.get_or_create(&labels), metrics.durations.get_or_create(&labels)));
            }
        }
        metrics
    }

    fn record(&self, origin: &'static str, status: StatusCode, duration: Duration) {
        let class = STATUS_CLASSES[usize::from(status.as_u16() / 100).clamp(2, 5) - 2];
        let labels = [("origin", origin), ("status", class)];
        self.responses.get_or_create(&labels).inc();
        self.durations.get_or_create(&labels).observe(duration.as_secs_f64());
    }

    /// In version 0.0.4 of Prometheus's text format.
    pub fn to_text(&self) -> String {
        let (mut registry, mut text) = (Registry::with_prefix("warchain_http"), String::new());
        registry.register("responses", "Responses of each origin", self.responses.clone());
        registry.register(
            "request_duration_seconds",
            "Time from a request's head to its response's head",
            self.durations.clone(),
        );
        _ = encode_registry(&mut text, &registry);
        // The encoder writes OpenMetrics, where the HELP and TYPE lines of a counter lack `_total`.
        text.replace(" warchain_http_responses ", " warchain_http_responses_total ")
    }
}

/// The middleware around all routes of one origin.
pub(crate) async fn observe(
    State((metrics, origin)): State<(RequestMetrics, &'static str)>,
    request: Request,
    next: Next,
) -> Response {
    let (start, method, uri) = (Instant::now(), request.method().clone(), request.uri().clone());
    let response = next.run(request).await;
    let (status, elapsed) = (response.status(), start.elapsed());
    metrics.record(origin, status, elapsed);
    tracing::debug!(origin, %method, route = route_of(uri.path()), status = status.as_u16(), ?elapsed, "HTTP request");
    response
}

/// The start of a path. The rest may hold a reader's key or a withheld URL, which the log must not have.
fn route_of(path: &str) -> &str {
    let segments = if path.starts_with("/api/v1/") { 3 } else { 1 };
    let end = path.match_indices('/').nth(segments).map_or(path.len(), |(at, _)| at);
    path[..end].split(['~', '%']).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_gets_no_key_and_no_url() {
        assert_eq!(route_of("/web~s0a1b/2024/https://a.example/"), "/web");
        assert_eq!(route_of("/_login/web~s0a1b/2024/https://a.example/"), "/_login");
        assert_eq!(route_of("/api/v1/ls/news"), "/api/v1/ls");
    }

    #[test]
    fn a_request_is_counted_and_timed() {
        let metrics = RequestMetrics::new();
        metrics.record(REPLAY, StatusCode::NOT_FOUND, Duration::from_millis(500));
        let text = metrics.to_text();
        for line in [
            "# TYPE warchain_http_responses_total counter",
            r#"warchain_http_responses_total{origin="replay",status="4xx"} 1"#,
            r#"warchain_http_responses_total{origin="http",status="5xx"} 0"#,
            r#"warchain_http_request_duration_seconds_sum{origin="replay",status="4xx"} 0.5"#,
        ] {
            assert!(text.lines().any(|it| it == line), "{line} is not in {text}");
        }
    }
}
