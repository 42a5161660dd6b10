//! TimeMaps.

use warchain_common::Time;
use warchain_replay::timemap::{self, TimeMapFormat};
use warchain_replay::{Address, View, timestamp};

use super::memento::{link_relations, not_archived};
use super::path::CollectionSegment;
use super::request::ReplayRequest;
use crate::failure::{Failure, Outcome};
use crate::message::query::choice;
use crate::message::reply::Reply;

pub(super) fn timemap(
    request: &ReplayRequest,
    view: &View,
    collection: CollectionSegment,
    rest: &str,
    reply: &mut Reply,
) -> Outcome {
    let (format, rest) = rest.split_once('/').unwrap_or((rest, ""));
    let format: TimeMapFormat = choice(format)
        .map_err(|cause| Failure::bad_request(format!("the TimeMap's format is wrong: {cause}")))?;
    let (base, address) = (format!("{}{}", request.origin, collection.path()), Address::parse(rest)?);
    let from = address.time.map(|_| rest.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default());
    let from = from.map(timestamp::moment_of).transpose()?;
    let Some(map) = timemap::timemap(view, &base, &address.url, from)? else {
        request.require_open(view, &address.url, Time::now(), false)?;
        return Err(request.refusal_of_url(&address.url)?.unwrap_or_else(|| not_archived(&address.url, "")));
    };
    let next = map.next_page(format).map(|page| format!(", <{page}>; rel=\"next\"")).unwrap_or_default();
    reply.set("link", &(link_relations(&base, &address.url) + &next));
    reply.set("content-type", format.media_type());
    reply.set_body(map.render(format));
    Ok(())
}
