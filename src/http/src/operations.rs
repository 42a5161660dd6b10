//! What each route of the API asks of the node. The JSON is that of the command line.

use std::io;
use std::time::Duration;

use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::json;
use warchain_changes::Seen;
use warchain_common::{Error, Result, Time};
use warchain_ledger::proof::Proof;
use warchain_node::replicas::FixityFormat;
use warchain_node::{Compare, Event, Format, Node, Publish, Request, Verified, Yes};
use warchain_store::parse_cid;

use crate::browsing;
use crate::call::{Call, choice, missing};
use crate::failure::Failure;
use crate::reply::Reply;

const BYTES: &str = "application/octet-stream";
const USUAL_REPORTS: usize = 25;
const MAX_REPORTS: usize = 1000;
const DEFAULT_WITHIN: Duration = Duration::from_secs(3600);

pub(crate) type Outcome = Result<(), Failure>;

pub(crate) fn id(call: &Call, reply: &mut Reply) -> Outcome {
    run(&call.node, Request::Identity, reply)
}

pub(crate) fn stats(call: &Call, reply: &mut Reply) -> Outcome {
    run(&call.node, Request::Stats, reply)
}

pub(crate) fn put(call: &Call, reply: &mut Reply) -> Outcome {
    call.upload.iter().try_for_each(|upload| upload.store(&call.node, |stored| reply.json(&stored)))
}

pub(crate) fn list(call: &Call, reply: &mut Reply) -> Outcome {
    reply.expect_lines();
    run(&call.node, Request::List { name: call.name.clone() }, reply)
}

pub(crate) fn get(call: &Call, reply: &mut Reply) -> Outcome {
    let (node, is_text) = (call.online()?, call.query.flag("text")?);
    let name = if call.query.fetches()? { node.obtain(&call.name)? } else { call.name.clone() };
    let name = node.resolve(&name)?.to_string();
    if is_text {
        reply.attach("text/plain; charset=utf-8", &format!("{name}.txt"));
        return run(&node, Request::GetText { name }, reply);
    }
    reply.attach(BYTES, &call.query.optional("save_as")?.unwrap_or_else(|| format!("{name}.bin")));
    let is_committed = call.query.flag("committed")?;
    run(&node, if is_committed { Request::GetCommitted { name } } else { Request::Get { name } }, reply)
}

pub(crate) fn chain(call: &Call, reply: &mut Reply) -> Outcome {
    run(&call.node, Request::ChainStatus, reply)
}

pub(crate) fn verify(call: &Call, reply: &mut Reply) -> Outcome {
    let (node, chain) = (call.online()?, call.query.one("chain", parse_cid)?);
    let outcome = match call.query.fetches()? {
        true => node.verify_or_fetch(&call.name, chain),
        false => node.resolve(&call.name).and_then(|cid| node.verify(&cid, chain)),
    };
    give_verdict(outcome, reply)
}

pub(crate) fn verify_proof(call: &Call, reply: &mut Reply) -> Outcome {
    let chain = call.query.one("chain", parse_cid)?.ok_or_else(|| missing("chain"))?;
    let check = |proof| Verified::from_proof(&proof, &chain, None::<io::Empty>);
    give_verdict(Proof::from_bytes(&call.body).and_then(check), reply)
}

fn give_verdict(outcome: Result<Verified>, reply: &mut Reply) -> Outcome {
    let error = match outcome {
        Ok(verified) => return Ok(reply.json(&Yes::new(verified))?),
        Err(error) if error.is_negative_answer() => error,
        Err(error) => return Err(error.into()),
    };
    let (is_withheld, Failure { status, message, .. }) = (error.is_withheld(), error.into());
    reply.status = if is_withheld || status == StatusCode::NOT_FOUND {
        status
    } else {
        StatusCode::UNPROCESSABLE_ENTITY
    };
    Ok(reply
        .json(&json!({"verified": false, "reason": message, "height": null, "chain": null, "signers": []}))?)
}

pub(crate) fn proof(call: &Call, reply: &mut Reply) -> Outcome {
    let (chain, name) = (call.query.one("chain", parse_cid)?, call.node.resolve(&call.name)?.to_string());
    reply.attach(BYTES, &format!("{name}.proof"));
    run(&call.node, Request::Prove { name, chain }, reply)
}

pub(crate) fn export(call: &Call, reply: &mut Reply) -> Outcome {
    let format = call.query.one("format", choice)?.ok_or_else(|| missing("format"))?;
    let root = call.node.resolve(&call.name)?;
    if let withheld @ 1.. = call.node.count_withheld(&root)? {
        reply.set("warchain-withheld", &withheld.to_string());
    }
    let name = root.to_string();
    let ending = match format {
        Format::Warc => "warc.gz",
        Format::Wacz => "wacz",
        Format::Car => "car",
        Format::Cdxj => "cdxj",
        Format::Csv => "csv",
        Format::Ledger => "ledger.car",
    };
    reply.attach(BYTES, &format!("{name}.{ending}"));
    run(&call.node, Request::Export { name, format }, reply)
}

pub(crate) fn compare(Call { node, query, .. }: &Call, reply: &mut Reply) -> Outcome {
    let request = Compare {
        before: query.required("before")?,
        after: query.required("after")?,
        only: query.all("only", |list| list.split(',').map(choice).collect::<Result<Vec<_>, _>>())?.concat(),
        ledger_only: query.flag("ledger")?,
        chains: query.all("chain", parse_cid)?,
    };
    if let Some(sample) = query.optional("sample")? {
        return browsing::compare_in_pages(
            node,
            &request,
            query.optional("skip")?.unwrap_or(0),
            sample,
            reply,
        );
    }
    if query.flag("list")? || !request.only.is_empty() {
        reply.expect_lines();
        return Ok(node.compare(&request, |row| reply.json(&row)).map(drop)?);
    }
    run(node, Request::Compare { request, list: false }, reply)
}

pub(crate) fn diff(Call { node, query, .. }: &Call, reply: &mut Reply) -> Outcome {
    run(node, Request::Diff { before: query.required("before")?, after: query.required("after")? }, reply)
}

pub(crate) fn history(Call { node, query, .. }: &Call, reply: &mut Reply) -> Outcome {
    let (url, chains): (String, _) = (query.required("url")?, query.all("chain", parse_cid)?);
    let within = query.seconds("within")?.unwrap_or(DEFAULT_WITHIN);
    let history = match (query.optional("skip")?.unwrap_or(0), query.optional("limit")?) {
        (0, None) => node.history(&url, within, &chains)?,
        (skip, limit) => node.history_page(&url, within, &chains, skip, limit.unwrap_or(u64::MAX))?,
    };
    Ok(reply.json(&history)?)
}

pub(crate) fn seen(Call { node, query, body, .. }: &Call, reply: &mut Reply) -> Outcome {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Question {
        urls: Vec<String>,
    }
    #[derive(Serialize)]
    struct Answer {
        urls: Vec<Seen>,
        asked: usize,
        held: usize,
        skipped: usize,
        warnings: Vec<String>,
    }
    let Question { urls } = serde_json::from_slice(body)
        .map_err(|cause| Failure::bad_request(format!("the body is not {{\"urls\": [URL, …]}}: {cause}")))?;
    let since: Option<Time> = query.optional("since")?;
    let mut urls = node.seen(&urls, &query.all("chain", parse_cid)?)?;
    urls.iter_mut().for_each(|answer| answer.seen &= answer.last >= since);
    let (asked, held) = (urls.len(), urls.iter().filter(|answer| answer.seen).count());
    Ok(reply.json(&Answer { urls, asked, held, skipped: 0, warnings: Vec::new() })?)
}

pub(crate) fn log(call: &Call, reply: &mut Reply) -> Outcome {
    reply.expect_lines();
    run(&call.node, Request::Log { name: call.name.clone(), changes: false }, reply)
}

pub(crate) fn pins(call: &Call, reply: &mut Reply) -> Outcome {
    reply.expect_lines();
    run(&call.node, Request::Pins, reply)
}

pub(crate) fn pin(call: &Call, reply: &mut Reply) -> Outcome {
    run(&call.online()?, Request::Pin { name: call.name.clone() }, reply)
}

pub(crate) fn unpin(call: &Call, reply: &mut Reply) -> Outcome {
    run(&call.node, Request::Unpin { name: call.name.clone() }, reply)
}

pub(crate) fn publish(call: &Call, reply: &mut Reply) -> Outcome {
    let (key, lifetime) = (call.query.optional("key")?, call.query.seconds("lifetime")?);
    run(
        &call.online()?,
        Request::Publish(Publish { target: call.query.required("target")?, key, lifetime }),
        reply,
    )
}

pub(crate) fn resolve_name(call: &Call, reply: &mut Reply) -> Outcome {
    run(&call.online()?, Request::ResolveName { name: call.name.clone() }, reply)
}

pub(crate) fn copies(call: &Call, reply: &mut Reply) -> Outcome {
    Ok(reply.json(&call.node.copies(&[])?)?)
}

pub(crate) fn fixity_history(call: &Call, reply: &mut Reply) -> Outcome {
    let limit = call.query.optional("limit")?.unwrap_or(USUAL_REPORTS);
    if !(1..=MAX_REPORTS).contains(&limit) {
        return Err(Failure::bad_request(format!("the limit is from 1 to {MAX_REPORTS}")));
    }
    Ok(reply.json(&call.node.fixity_history(limit)?)?)
}

pub(crate) fn fixity(call: &Call, reply: &mut Reply) -> Outcome {
    let format: FixityFormat = call.query.one("format", choice)?.unwrap_or_default();
    let file = call.node.sign_fixity(Some(&call.name), format)?;
    reply.attach(BYTES, &format!("fixity-{}.{format:?}", file.report.summary.id).to_lowercase());
    reply.set_body(file.text);
    Ok(())
}

pub(crate) fn peers(call: &Call, reply: &mut Reply) -> Outcome {
    run(&call.node, Request::Peers { forget: None }, reply)
}

pub(crate) fn forget_peer(call: &Call, reply: &mut Reply) -> Outcome {
    let peer = call.name.parse().map_err(|cause| {
        Error::Refused(format!("that is not a peer id: {cause}; /api/v1/peers lists them"))
    })?;
    run(&call.node, Request::Peers { forget: Some(peer) }, reply)
}

fn run(node: &Node, request: Request, reply: &mut Reply) -> Outcome {
    Ok(node.run(&request, &mut |event| match event {
        Event::Data(bytes) => reply.write(&bytes),
        Event::Listed(row) => reply.json(&row),
        Event::DirectoryEntry(row) => reply.json(&row),
        Event::Version(row) => reply.json(&row),
        Event::Pin(row) => reply.json(&row),
        Event::Identity(report) => reply.json(&report),
        Event::Stats(report) => reply.json(&report),
        Event::ChainStatus(report) => reply.json(&report),
        Event::Compared(report) => reply.json(&report),
        Event::Difference(report) => reply.json(&report),
        Event::Pinned(report) => reply.json(&report),
        Event::Unpinned(report) => reply.json(&report),
        Event::Published(report) => reply.json(&report),
        Event::Resolved(report) => reply.json(&report),
        Event::Peers(report) => reply.json(&report),
        // The report that follows bytes has no place in their body.
        _ => Ok(()),
    })?)
}
