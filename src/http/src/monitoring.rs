//! The routes for Prometheus and for health checks.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::Response;
use axum::routing::get;

use crate::Site;
use crate::call::Parameters;
use crate::failure::Failure;
use crate::reply::Reply;

#[derive(Clone, Copy)]
pub(crate) enum Side {
    Interface,
    Replay,
}

/// The responses of each origin, by the first digit of their status.
#[derive(Default)]
pub(crate) struct Answered([[AtomicU64; 4]; 2]);

impl Answered {
    pub fn count(&self, side: Side, status: StatusCode) {
        self.0[side as usize][usize::from(status.as_u16() / 100).clamp(2, 5) - 2].fetch_add(1, Relaxed);
    }
}

pub(crate) fn routes() -> Router<Arc<Site>> {
    Router::new().route("/metrics", get(metrics)).route("/health", get(health))
}

async fn metrics(State(site): State<Arc<Site>>, headers: HeaderMap) -> Result<Response, Failure> {
    let place = site.admit(&site.monitors).await?;
    let work = move |site: &Site, reply: &mut Reply| {
        let mut metrics = site.node_for(&headers).metrics()?;
        let counts = ["http", "replay"].iter().zip(&site.answered.0).flat_map(|(origin, counts)| {
            (2..).zip(counts).map(|(class, count)| {
                (vec![("origin", origin.to_string()), ("status", format!("{class}xx"))], count.load(Relaxed))
            })
        });
        metrics.family("http_responses_total", "Responses of each origin.", counts);
        reply.set("content-type", "text/plain; version=0.0.4; charset=utf-8");
        reply.set_body(metrics.0);
        Ok(())
    };
    Ok(site.answer(place, work).await)
}

/// It fails while puts do. Other problems fail it only with `strict`, since the node still works.
async fn health(State(site): State<Arc<Site>>, uri: Uri, headers: HeaderMap) -> Result<Response, Failure> {
    let query = Parameters::of(&uri)?;
    let (is_strict, place) = (
        query.allow_only(&["strict"]).and_then(|()| query.flag("strict"))?,
        site.admit(&site.monitors).await?,
    );
    let work = move |site: &Site, reply: &mut Reply| {
        let health = site.node_for(&headers).health()?;
        // A client that waits for this route may read the token's file next.
        _ = site.token.save();
        if !health.writable || (is_strict && !health.ok) {
            reply.status = StatusCode::SERVICE_UNAVAILABLE;
        }
        Ok(reply.json(&health)?)
    };
    Ok(site.answer(place, work).await)
}
