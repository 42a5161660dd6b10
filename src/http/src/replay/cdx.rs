//! The CDX API's parameters.

use warchain_replay::cdx::{self, COUNTERS, CdxQuery, Collapse, Dialect, Filter, Sort};
use warchain_replay::{View, timestamp};

use super::path::CollectionSegment;
use super::request::ReplayRequest;
use crate::failure::{Failure, Outcome};
use crate::message::query::{Parameters, choice};
use crate::message::reply::Reply;

/// Where the Internet Archive has its CDX API. Here it lists all collections.
pub(super) const WAYBACK_PATH: &str = "/cdx/search/cdx";

const MAX_FILTERS: usize = 16;
const MAX_FIELDS: usize = 32;
/// The parameter that asks for each of [`COUNTERS`].
const COUNTER_PARAMETERS: [&str; COUNTERS.len()] = ["showDupeCount", "showSkipCount", "lastSkipTimestamp"];
/// Hints about how to answer, which change nothing here.
const HINTS: [&str; 3] = ["gzip", "fastLatest", "allowFuzzy"];
const PARAMETERS: [&str; 22] = [
    "url",
    "matchType",
    "from",
    "from_ts",
    "to",
    "closest",
    "sort",
    "reverse",
    "limit",
    "offset",
    "filter",
    "fl",
    "fields",
    "output",
    "collapse",
    "collapseTime",
    "resolveRevisits",
    "page",
    "pageSize",
    "showNumPages",
    "resumeKey",
    "showResumeKey",
];

pub(super) fn answer(
    request: &ReplayRequest,
    view: &View,
    collection: CollectionSegment,
    reply: &mut Reply,
) -> Outcome {
    let (uri, origin) = (&request.head.uri, &request.origin);
    let given = Parameters::of(uri)?;
    let query = read_query(&given, uri.path() == WAYBACK_PATH)?;
    let answer = match given.flag("showNumPages")? {
        true => cdx::count_pages(view, &query)?,
        false => cdx::query(view, &query, &format!("{origin}{}", collection.path()))?,
    };
    if let Some(next) = answer.next {
        let path = if uri.path() == WAYBACK_PATH { WAYBACK_PATH.into() } else { collection.path() + "/cdx" };
        let kept = uri.query().unwrap_or_default().split('&').filter(|it| !it.starts_with("resumeKey="));
        let kept = Vec::from_iter(kept).join("&");
        reply.set("link", &format!("<{origin}{path}?{kept}&resumeKey={}>; rel=\"next\"", hex::encode(next)));
    }
    reply.set("content-type", answer.media_type);
    reply.set_body(answer.text);
    Ok(())
}

fn read_query(given: &Parameters, is_at_wayback_path: bool) -> Result<CdxQuery, Failure> {
    given.allow_only(&[&PARAMETERS[..], &COUNTER_PARAMETERS, &HINTS].concat())?;
    // pywb has no such parameter, so the client was written for the Internet Archive.
    let shows_resume_key = given.flag("showResumeKey")?;
    let dialect = if is_at_wayback_path || shows_resume_key { Dialect::Wayback } else { Dialect::Pywb };
    let (from, to) = (text(given, "from")?.or(text(given, "from_ts")?), text(given, "to")?);
    let query = CdxQuery::new(&given.required("url")?, given.one("matchType", choice)?, dialect)?
        .between(from.as_deref(), to.as_deref())?;

    let filters = given.all("filter", |filter| Filter::parse(filter, dialect))?;
    let mut collapses: Vec<Collapse> = given.all("collapse", str::parse)?;
    if filters.len().max(collapses.len()) > MAX_FILTERS {
        let message = format!("a query has at most {MAX_FILTERS} filters, and collapses on as many fields");
        return Err(Failure::bad_request(message));
    }
    collapses.extend(given.optional("collapseTime")?.map(Collapse::by_time_and_status));

    let (sort, limit) = (read_sort(given)?, given.optional::<isize>("limit")?.unwrap_or(0));
    let (resume, offset) = (given.one("resumeKey", |key| hex::decode(key))?, given.optional("offset")?);
    if limit < 0 && (dialect == Dialect::Pywb || sort != Sort::Ascending || offset.is_some()) {
        return Err(Failure::bad_request(format!(
            "a negative limit works only at {WAYBACK_PATH} or with showResumeKey, and without sort and offset"
        )));
    }
    let mut counters = Vec::new();
    for (parameter, counter) in COUNTER_PARAMETERS.into_iter().zip(COUNTERS) {
        counters.extend(given.flag(parameter)?.then_some(counter));
    }
    Ok(CdxQuery {
        resolves_revisits: given.flag("resolveRevisits")?,
        filters,
        collapses,
        sort,
        // Clients repeat it with each key, but it was applied before the first.
        offset: offset.filter(|_| resume.is_none()).unwrap_or(0),
        limit: (limit != 0).then_some(limit.unsigned_abs()),
        takes_last: limit < 0,
        fields: text(given, "fields")?
            .or(text(given, "fl")?)
            .map(|names| names.split(',').take(MAX_FIELDS).map(cdx::field_named).collect())
            .transpose()?,
        counters,
        output: given.one("output", choice)?.unwrap_or(query.output),
        // A negative number means no pages.
        page: given.optional::<isize>("page")?.and_then(|page| page.try_into().ok()),
        page_size: given.optional("pageSize")?,
        resume,
        shows_resume_key,
        ..query
    })
}

fn read_sort(given: &Parameters) -> Result<Sort, Failure> {
    match (text(given, "closest")?, text(given, "sort")?.as_deref()) {
        (Some(closest), None | Some("closest" | "reverse")) => {
            Ok(Sort::Closest(timestamp::target(&closest)?))
        }
        (None, None | Some("regular")) if !given.flag("reverse")? => Ok(Sort::Ascending),
        (None, None | Some("reverse")) => Ok(Sort::Reverse),
        _ => Err(Failure::bad_request("sort is either reverse, or closest with closest=TIMESTAMP")),
    }
}

/// As in pywb, an empty parameter is one that was not given.
fn text(given: &Parameters, name: &str) -> Result<Option<String>, Failure> {
    Ok(given.optional::<String>(name)?.filter(|it| !it.is_empty()))
}
