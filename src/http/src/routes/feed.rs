//! The changes that watching crawls have found, as an Atom feed (RFC 4287 and 5005).

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, Uri};
use axum::response::Response;
use axum::routing::get;
use warchain_common::{Error, Result, Time};
use warchain_node::{FeedPage, jobs};

use crate::api;
use crate::failure::Failure;
use crate::message::query::Parameters;
use crate::state::ServerState;

#[derive(Template)]
#[template(
    ext = "xml",
    source = r#"<?xml version="1.0" encoding="utf-8"?>
<feed xmlns="http://www.w3.org/2005/Atom">
  <id>{{ base }}/changes.atom</id>
  <title>Edits and removals</title>
  <author><name>warchain</name></author>
  <updated>{{ updated }}</updated>
  <link rel="self" href="{{ base }}/changes.atom"/>
  <link rel="alternate" type="text/html" href="{{ base }}/changes"/>
{%- if let Some(next) = page.next %}
  <link rel="next" href="{{ base }}/changes.atom?before={{ next }}"/>
{%- endif %}
{%- for change in page.changes %}
  <entry>
    <id>ipfs://{{ change.after }}</id>
    <title>{{ change.verdict|capitalize }}: {{ change.url }}</title>
    <updated>{{ change.after_time }}</updated>
    <category term="{{ change.verdict }}"/>
    <summary>{{ change.summary() }}, between {{ change.before_time.whole_seconds() }} and {{ change.after_time.whole_seconds() }}.</summary>
    <link rel="alternate" type="text/html" href="{{ base }}/diff?before={{ change.before }}&amp;after={{ change.after }}"/>
    <link rel="via" href="{{ change.url }}"/>
    <link rel="enclosure" title="The proof of the earlier capture" href="{{ base }}/api/v1/proof/{{ change.before }}"/>
    <link rel="enclosure" title="The proof of the later capture" href="{{ base }}/api/v1/proof/{{ change.after }}"/>
  </entry>
{%- endfor %}
</feed>
"#
)]
struct Feed {
    base: String,
    updated: Time,
    page: FeedPage,
}

pub(crate) fn routes() -> Router<Arc<ServerState>> {
    Router::new().route("/changes.atom", get(feed))
}

async fn feed(
    State(state): State<Arc<ServerState>>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Failure> {
    let (before, node) = (Parameters::of(&uri)?.optional::<String>("before")?, state.node_for(&headers));
    let (base, slot) =
        (state.origins.interface.url_as_requested(&headers), state.admit(&state.pools.readers).await?);
    let response = state.respond(slot, move |_, reply| {
        let page = jobs::change_feed(&node, before.as_deref(), api::DEFAULT_CHANGES)?;
        let updated = page.changes.first().map(|it| it.after_time).unwrap_or_default();
        reply.set("content-type", "application/atom+xml; charset=utf-8");
        reply
            .set_body(Feed { base, updated, page }.render().map_err(|it| Error::Output(it.into_io_error()))?);
        Ok(())
    });
    Ok(response.await)
}
