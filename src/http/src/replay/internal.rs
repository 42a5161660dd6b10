//! Replay's own routes, under `/_warchain/`: its script, the reading view's frame, and a capture's proof
//! and status.

use axum::http::StatusCode;
use serde_json::json;
use warchain_common::Result;
use warchain_node::{Verified, reading};
use warchain_replay::{Variant, timemap};
use warchain_store::{Cid, parse_cid};

use super::path::{ALL_COLLECTIONS, CollectionSegment};
use super::reading::address_of_capture;
use super::request::{ReplayRequest, redirect};
use super::script::SCRIPT;
use crate::auth::reader::PathKey;
use crate::error::HttpError;
use crate::failure::{Failure, Outcome};
use crate::message::reply::Reply;

pub(super) fn answer(request: &ReplayRequest, path: &str, reply: &mut Reply) -> Outcome {
    match Vec::from_iter(path.split('/'))[..] {
        ["script", _] => {
            reply.set("content-type", "text/javascript; charset=utf-8");
            reply.set("cache-control", "max-age=31536000, immutable");
            reply.set_body(SCRIPT);
            Ok(())
        }
        ["proof", cid] => {
            let cid = parse_cid(cid)?;
            reply.set_body(reading::prove(&request.node, &cid)?.to_bytes()?);
            reply.attach("application/octet-stream", &format!("{cid}.proof"));
            Ok(())
        }
        ["capture", cid] => redirect_to_capture(request, cid, "", reply),
        ["capture", cid, variant] => redirect_to_capture(request, cid, variant, reply),
        ["read", cid] => super::reading::answer(request, cid, "", reply),
        ["read", cid, variant] => super::reading::answer(request, cid, variant, reply),
        ["status", collection, cid] => {
            status(request, CollectionSegment(collection), &parse_cid(cid)?, reply)
        }
        _ => Err(Failure::new(StatusCode::NOT_FOUND, HttpError::NoSuchRoute, "there is no such route")),
    }
}

fn redirect_to_capture(request: &ReplayRequest, segment: &str, variant: &str, reply: &mut Reply) -> Outcome {
    let (cid, key) = PathKey::split(segment);
    let cid = &parse_cid(cid)?;
    request.with_view(CollectionSegment(ALL_COLLECTIONS), |view| {
        let address = address_of_capture(request, view, cid, variant)?;
        redirect(reply, StatusCode::FOUND, &format!("/{ALL_COLLECTIONS}{key}/{address}"))
    })
}

/// The banner asks for this after the page has loaded, since verifying takes longer than replay.
fn status(request: &ReplayRequest, collection: CollectionSegment, cid: &Cid, reply: &mut Reply) -> Outcome {
    request.with_view(collection, |view| {
        let (row, capture) = reading::row_by_cid(&request.node, view, cid)?;
        let (verified, self_attested, proof) = match reading::verify(&request.node, cid, None) {
            Ok(verified) => (
                verified.standing.warnings.is_empty(),
                verified.attestation.self_attested,
                proof_summary(&verified),
            ),
            Err(error) if error.is_negative_answer() => (false, false, "Not proven".into()),
            Err(error) => return Err(error.into()),
        };
        let describe = |(language, other): (String, _)| {
            let mut address = timemap::address_of(view, &other, &capture.url)?;
            address.variant = Variant::of_language(Some(language.clone()));
            let path = format!("{}/{address}", collection.path());
            let (cid, shown) = (other.cid.to_string(), other.cid == *cid);
            Ok(json!({"language": language, "path": path, "cid": cid, "shown": shown}))
        };
        let languages = warchain_replay::translations(view, &row)?
            .into_iter()
            .map(describe)
            .collect::<Result<Vec<_>>>()?;
        Ok(reply.json(&json!({
            "verified": verified, "self_attested": self_attested, "proof": proof, "languages": languages,
        }))?)
    })
}

fn proof_summary(verified: &Verified) -> String {
    let (signers, all) = (verified.attestation.signers.len(), verified.attestation.validators.len());
    let words = match (verified.standing.warnings.is_empty(), verified.attestation.self_attested) {
        (false, _) => "Committed, with a warning".into(),
        (true, true) => "Unaltered, on one validator's word".into(),
        (true, false) => format!("Unaltered, signed by {signers} of {all} validators"),
    };
    match &verified.subject {
        warchain_node::Subject::Capture(capture) if capture.supplied_as_file => {
            format!("Supplied as a file. {words}")
        }
        _ => words,
    }
}
