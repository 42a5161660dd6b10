//! TimeMaps and the CDX API.

use warchain_common::{Result, Time};
use warchain_replay::cdx::{self, CdxQuery, MAX_FILTERS, Sort};
use warchain_replay::timemap::{self, TimeMapFormat};
use warchain_replay::{Address, View, timestamp};

use super::memento::{link_relations, not_archived};
use super::path::CollectionSegment;
use super::request::ReplayRequest;
use crate::failure::{Failure, Outcome};
use crate::message::query::{Parameters, choice};
use crate::message::reply::Reply;

const CDX_PARAMETERS: [&str; 15] = [
    "url",
    "matchType",
    "from",
    "from_ts",
    "to",
    "closest",
    "sort",
    "reverse",
    "limit",
    "filter",
    "fl",
    "fields",
    "output",
    "collapseTime",
    "resumeKey",
];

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

pub(super) fn cdx(
    request: &ReplayRequest,
    view: &View,
    collection: CollectionSegment,
    reply: &mut Reply,
) -> Outcome {
    let (base, query) = (
        format!("{}{}", request.origin, collection.path()),
        read_query(&Parameters::of(&request.head.uri)?)?,
    );
    let page = cdx::query(view, &query, &base)?;
    if let Some(next) = page.next {
        let kept = request
            .head
            .uri
            .query()
            .unwrap_or_default()
            .split('&')
            .filter(|it| !it.starts_with("resumeKey="));
        let kept = Vec::from_iter(kept).join("&");
        reply.set("link", &format!("<{base}/cdx?{kept}&resumeKey={}>; rel=\"next\"", hex::encode(next)));
    }
    reply.set("content-type", query.output.media_type());
    reply.set_body(page.text);
    Ok(())
}

fn read_query(given: &Parameters) -> Result<CdxQuery, Failure> {
    given.allow_only(&CDX_PARAMETERS)?;
    // As in pywb, an empty parameter is one that was not given.
    let text = |name| given.optional::<String>(name).map(|it| it.filter(|it| !it.is_empty()));
    let (from, to) = (text("from")?.or(text("from_ts")?), text("to")?);
    let query = CdxQuery::new(&given.required("url")?, given.one("matchType", choice)?)?
        .between(from.as_deref(), to.as_deref())?;
    let sort = match (text("closest")?, text("sort")?.as_deref()) {
        (Some(closest), None | Some("closest" | "reverse")) => Sort::Closest(timestamp::target(&closest)?),
        (None, None) if !given.flag("reverse")? => Sort::Ascending,
        (None, None | Some("reverse")) => Sort::Reverse,
        _ => return Err(Failure::bad_request("sort is either reverse, or closest with closest=TIMESTAMP")),
    };
    let filters = given.all("filter", str::parse)?;
    if filters.len() > MAX_FILTERS {
        return Err(Failure::bad_request(format!("a query has at most {MAX_FILTERS} filters")));
    }
    Ok(CdxQuery {
        filters,
        sort,
        collapse_digits: given.optional("collapseTime")?,
        limit: given.optional("limit")?.filter(|limit| *limit > 0),
        fields: text("fields")?
            .or(text("fl")?)
            .map(|names| names.split(',').take(32).map(warchain_replay::cdx::field_named).collect())
            .transpose()?,
        output: given.one("output", choice)?.unwrap_or(query.output),
        resume: given.one("resumeKey", |key| hex::decode(key))?,
        ..query
    })
}
