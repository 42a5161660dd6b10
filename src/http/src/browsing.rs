//! The routes of the API that a reader's browser needs. Every listing here is paged.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;
use warchain_changes::{Compared, Pairing, Verdict};
use warchain_node::{Compare, Described, Node};
use warchain_replay::Search;
use warchain_store::parse_cid;

use crate::call::{Call, choice, missing};
use crate::failure::Failure;
use crate::operations::Outcome;
use crate::reply::Reply;

const USUAL_BLOCKS: u64 = 20;
const MAX_SAMPLE: u64 = 1000;
/// One comparison answers for the pages that start within this many rows of each verdict.
const ROWS_AT_ONCE: u64 = 10_000;

pub(crate) fn site(call: &Call, reply: &mut Reply) -> Outcome {
    Ok(reply.json(&json!({"replay": call.replay, "version": env!("CARGO_PKG_VERSION")}))?)
}

pub(crate) fn blocks(Call { node, query, .. }: &Call, reply: &mut Reply) -> Outcome {
    let limit = query.optional("limit")?.unwrap_or(USUAL_BLOCKS);
    Ok(reply.json(&node.chain_blocks(query.optional("before")?, limit)?)?)
}

pub(crate) fn changes(Call { node, query, .. }: &Call, reply: &mut Reply) -> Outcome {
    let (before, limit) = (query.optional::<String>("before")?, query.optional("limit")?);
    Ok(reply.json(&node.changes(before.as_deref(), limit.unwrap_or(crate::feed::USUAL_CHANGES))?)?)
}

pub(crate) fn search(Call { node, query, .. }: &Call, reply: &mut Reply) -> Outcome {
    let search = Search {
        url: query.optional("url")?.unwrap_or_default(),
        matching: query.one("match", choice)?.unwrap_or_default(),
        collection: query.optional("collection")?,
        after: query.optional("after")?,
        limit: query.optional("limit")?.unwrap_or(Search::default().limit),
    };
    Ok(reply.json(&node.search(&search)?)?)
}

pub(crate) fn capture(call: &Call, reply: &mut Reply) -> Outcome {
    #[derive(Serialize)]
    struct Answer {
        #[serde(flatten)]
        capture: Described,
        replay: String,
    }
    let capture = call.node.describe(&parse_cid(&call.name)?)?;
    let replay = call.replay_url_of(&capture.cid)?;
    Ok(reply.json(&Answer { capture, replay })?)
}

pub(crate) fn find(call: &Call, reply: &mut Reply) -> Outcome {
    let sha256 = call.sha256.or(call.query.optional("sha256")?).ok_or_else(|| missing("sha256"))?;
    Ok(reply.json(&call.node.find(sha256)?)?)
}

pub(crate) fn hints(Call { node, query, .. }: &Call, reply: &mut Reply) -> Outcome {
    let at = query.one("at", warchain_replay::timestamp::moment_of)?;
    Ok(reply.json(&node.holders(&query.required("url")?, at)?)?)
}

pub(crate) fn mementomap(Call { node, query, .. }: &Call, reply: &mut Reply) -> Outcome {
    reply.set("content-type", "text/plain; charset=utf-8");
    reply.set_body(node.mementomap(query.optional("key")?)?.1);
    Ok(())
}

/// The sum, with `sample` rows of each verdict that follow its first `skip`.
pub(crate) fn compare_in_pages(
    node: &Node,
    request: &Compare,
    skip: u64,
    sample: u64,
    reply: &mut Reply,
) -> Outcome {
    #[derive(Serialize)]
    struct Answer<'a> {
        #[serde(flatten)]
        sum: &'a Compared,
        rows: BTreeMap<Verdict, Vec<&'a Pairing>>,
    }
    if sample > MAX_SAMPLE {
        return Err(Failure::bad_request(format!("a sample has at most {MAX_SAMPLE} rows of each verdict")));
    }
    let (first, roots) =
        (skip - skip % ROWS_AT_ONCE, [&request.before, &request.after].map(|it| node.resolve(it).ok()));
    let compared = node.remembering(format!("{request:?} {roots:?} {first}"), || {
        let (mut counts, mut rows) = (BTreeMap::<_, u64>::new(), BTreeMap::<_, Vec<_>>::new());
        let sum = node.compare(request, |row| {
            let count = counts.entry(row.verdict).or_default();
            if (first..first.saturating_add(ROWS_AT_ONCE + MAX_SAMPLE)).contains(count) {
                rows.entry(row.verdict).or_default().push(row);
            }
            *count += 1;
            Ok(())
        })?;
        Ok((sum, rows))
    })?;
    let pages = compared.1.iter().map(|(verdict, rows)| {
        (*verdict, Vec::from_iter(rows.iter().skip((skip - first) as usize).take(sample as usize)))
    });
    Ok(reply
        .json(&Answer { sum: &compared.0, rows: pages.filter(|(_, page)| !page.is_empty()).collect() })?)
}
