//! Verifying content, and making and checking proofs.

use std::io;

use axum::http::StatusCode;
use serde::Serialize;
use serde_json::json;
use utoipa::ToSchema;
use warchain_common::{Code, Result};
use warchain_formats::keys::PublicKey;
use warchain_ledger::LedgerError;
use warchain_ledger::proof::Proof;
use warchain_node::reading::withheld::Withholding;
use warchain_node::{VerificationClaims, Verified, reading};
use warchain_store::{Cid, parse_cid};

use super::request::ApiRequest;
use super::schemas::{ChainParam, CidText, FetchParam, File, NameParam, PeerParams, ReadParams};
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
    /// The code of the error that `reason` describes.
    code: String,
    /// With the code `withheld`, the ground.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    withheld: Option<Withholding>,
    #[serde(flatten)]
    remedy: Remedy,
    height: Option<u64>,
    #[schema(format = "cid")]
    chain: Option<String>,
    signers: Vec<PublicKey>,
}

/// What else a verification could be tried against.
#[derive(Default, Serialize, ToSchema)]
struct Remedy {
    /// The chain that the proof or capture is for, if no fault was found but that it is not the trusted one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(format = "cid", nullable = false)]
    other_chain: Option<String>,
    /// Whether the proof starts from a checkpoint, and so cannot be checked against a chain's id.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    needs_checkpoint: bool,
}

impl Remedy {
    fn for_proof(proof: &Proof, trusted: Option<Cid>) -> Self {
        let is_other = |own: &Cid| Some(*own) != trusted && proof.verify(own).is_ok();
        let other_chain = proof.chain().ok().filter(is_other).map(|own| own.to_string());
        Self { other_chain, needs_checkpoint: proof.anchor.is_some() }
    }
}

/// Rehash content, and check that a chain commits it
#[utoipa::path(
    get, path = "/verify/{name}", security((), ("token" = [])),
    params(NameParam, ChainParam, ReadParams, FetchParam, PeerParams),
    responses(
        (status = 200, body = VerificationClaims, description = "Yes"),
        (status = 404, body = NotVerified, description = NOT_VERIFIED),
        (status = 422, body = NotVerified, description = NOT_VERIFIED),
    ),
)]
pub(super) fn verify(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    let (node, chain) = (request.networked_node()?, request.query.one("chain", parse_cid)?);
    let target = request.target()?;
    let outcome = match request.privileged("verify")? {
        Some((node, cid)) => reading::verify(&node, &cid, chain),
        None if request.query.fetches()? => reading::verify_or_fetch(&node, &request.name, chain),
        None => target.resolve(&node).and_then(|cid| reading::verify(&node, &cid, chain)),
    };
    let remedy = |code: &str| {
        let prove = || target.resolve(&node).and_then(|cid| reading::prove(&node, &cid)).ok();
        let proof = (code == LedgerError::NotCommitted.name()).then(prove).flatten();
        proof.map(|proof| Remedy::for_proof(&proof, chain))
    };
    send_verification(outcome, remedy, reply)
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
    let read = || Proof::from_bytes(&request.body);
    let remedy = |_: &str| read().ok().map(|proof| Remedy::for_proof(&proof, Some(chain)));
    send_verification(read().and_then(check), remedy, reply)
}

/// A proof for one capture
#[utoipa::path(
    get, path = "/proof/{name}", security((), ("token" = [])),
    params(NameParam, ChainParam, ReadParams),
    responses(
        (status = 200, content((inline(File) = "application/octet-stream")),
            description = "The proof's file"),
    ),
)]
pub(super) fn proof(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    let (chain, (node, cid)) = (request.query.one("chain", parse_cid)?, request.resolved("proof")?);
    let proof = reading::prove_on(&node, &cid, chain)?;
    // A proof that does not hold is not handed out.
    Verified::from_proof(&proof, &proof.chain()?, None::<io::Empty>)?;
    reply.attach(OCTET_STREAM, &format!("{cid}.proof"));
    Ok(reply.write(&proof.to_bytes()?)?)
}

/// `remedy` is called with the code of a negative answer.
fn send_verification(
    outcome: Result<Verified>,
    remedy: impl FnOnce(&str) -> Option<Remedy>,
    reply: &mut Reply,
) -> Outcome {
    let error = match outcome {
        Ok(verified) => return Ok(reply.json(&VerificationClaims::new(verified))?),
        Err(error) if error.is_negative_answer() => error,
        Err(error) => return Err(error.into()),
    };
    let (is_withheld, Failure { status, message, code, withheld, .. }) = (error.is_withheld(), error.into());
    reply.status = if is_withheld || status == StatusCode::NOT_FOUND {
        status
    } else {
        StatusCode::UNPROCESSABLE_ENTITY
    };
    let (remedy, withheld) = (remedy(&code).unwrap_or_default(), withheld.map(|it| *it));
    Ok(reply.json(&json!(NotVerified { reason: message, code, withheld, remedy, ..Default::default() }))?)
}
