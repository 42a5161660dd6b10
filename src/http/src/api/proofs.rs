//! Verifying content, and making and checking proofs.

use std::io;

use axum::http::StatusCode;
use serde::Serialize;
use serde_json::json;
use utoipa::ToSchema;
use warchain_common::Result;
use warchain_formats::keys::PublicKey;
use warchain_ledger::proof::Proof;
use warchain_node::{VerificationClaims, Verified, names, reading};
use warchain_store::parse_cid;

use super::request::ApiRequest;
use super::schemas::{ChainParam, CidText, FetchParam, File, NameParam, PeerParams};
use crate::failure::{Failure, Outcome};
use crate::message::query::missing;
use crate::message::reply::{OCTET_STREAM, Reply};

const NOT_VERIFIED: &str =
    "No: with 404 it is not here, with 403, 410 or 451 it is withheld, and with 422 it does not hold";

/// A verification that failed. It has the main fields of one that succeeded, but empty.
#[derive(Default, Serialize, ToSchema)]
struct NotVerified {
    verified: bool,
    reason: String,
    height: Option<u64>,
    #[schema(format = "cid")]
    chain: Option<String>,
    signers: Vec<PublicKey>,
}

/// Rehash content, and check that a chain commits it
#[utoipa::path(
    get, path = "/verify/{name}", security((), ("token" = [])),
    params(NameParam, ChainParam, FetchParam, PeerParams),
    responses(
        (status = 200, body = VerificationClaims, description = "Yes"),
        (status = 404, body = NotVerified, description = NOT_VERIFIED),
        (status = 422, body = NotVerified, description = NOT_VERIFIED),
    ),
)]
pub(super) fn verify(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    let (node, chain) = (request.networked_node()?, request.query.one("chain", parse_cid)?);
    let outcome = match request.query.fetches()? {
        true => reading::verify_or_fetch(&node, &request.name, chain),
        false => names::resolve(&node, &request.name).and_then(|cid| reading::verify(&node, &cid, chain)),
    };
    send_verification(outcome, reply)
}

/// Check a proof of up to 2 MiB
#[utoipa::path(
    post, path = "/verify", operation_id = "verifyProof",
    params(("chain" = inline(CidText), Query, description = "The id of the chain that you trust")),
    request_body(content = inline(File), content_type = "application/octet-stream"),
    responses(
        (status = 200, body = VerificationClaims, description = "Yes"),
        (status = 422, body = NotVerified, description = NOT_VERIFIED),
    ),
)]
pub(super) fn verify_proof(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    let chain = request.query.one("chain", parse_cid)?.ok_or_else(|| missing("chain"))?;
    let check = |proof| Verified::from_proof(&proof, &chain, None::<io::Empty>);
    send_verification(Proof::from_bytes(&request.body).and_then(check), reply)
}

/// A proof for one capture
#[utoipa::path(
    get, path = "/proof/{name}",
    params(NameParam, ChainParam),
    responses(
        (status = 200, content((inline(File) = "application/octet-stream")),
            description = "The proof's file"),
    ),
)]
pub(super) fn proof(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    let (chain, cid) =
        (request.query.one("chain", parse_cid)?, names::resolve(&request.node, &request.name)?);
    let proof = reading::prove_on(&request.node, &cid, chain)?;
    // A proof that does not hold is not handed out.
    Verified::from_proof(&proof, &proof.chain()?, None::<io::Empty>)?;
    reply.attach(OCTET_STREAM, &format!("{cid}.proof"));
    Ok(reply.write(&proof.to_bytes()?)?)
}

fn send_verification(outcome: Result<Verified>, reply: &mut Reply) -> Outcome {
    let error = match outcome {
        Ok(verified) => return Ok(reply.json(&VerificationClaims::new(verified))?),
        Err(error) if error.is_negative_answer() => error,
        Err(error) => return Err(error.into()),
    };
    let (is_withheld, Failure { status, message, .. }) = (error.is_withheld(), error.into());
    reply.status = if is_withheld || status == StatusCode::NOT_FOUND {
        status
    } else {
        StatusCode::UNPROCESSABLE_ENTITY
    };
    Ok(reply.json(&json!(NotVerified { reason: message, ..Default::default() }))?)
}
