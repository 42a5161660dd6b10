//! Verifying what a repository holds, and gathering proofs.

use std::collections::BTreeSet;

use warchain_common::{Code, Digest, Error, Result};
use warchain_formats::archive::{self, Capture, Commit, Crawl};
use warchain_formats::merkle;
use warchain_ledger::proof::{Attestation, Checkpoint, Proof};
use warchain_repository::chain::checkpoints::{header_leaves, latest_checkpoint};
use warchain_repository::chain::commits::{earlier_commit_of_capture, earlier_commit_of_crawl};
use warchain_repository::chain::standing::CommitStanding;
use warchain_repository::chain::trust::{self, trust_in};
use warchain_repository::handle::captures::require_shown;
use warchain_sites::Snapshot;
use warchain_store::Cid;
use warchain_store::dag::cbor::{self, TypedNode as _};

use super::report::{CheckedCrawl, Subject, Verified};
use super::verifier::Verifier;
use crate::context::Context;
use crate::error::NodeError;

/// Rehashes a capture, file, crawl or collection, and checks its path to the genesis block of
/// `chain`, or by default of a chain that is this repository's own.
pub fn verify(context: &Context, cid: &Cid, chain: Option<Cid>) -> Result<Verified> {
    let repository = context.reading_ledger()?;
    let verifier = Verifier {
        repository: &repository,
        trust: trust::trust(&repository, chain)?,
        observer: &*context.observer,
    };
    let (subject, crawls): (fn(_) -> _, _) = match cbor::type_of(&repository.store.get(cid)?).as_deref() {
        Some(Capture::TYPE) => return verifier.capture(cid),
        Some(Crawl::TYPE) if Snapshot::open(&repository.store, cid)?.is_some() => {
            (Subject::Snapshot, vec![*cid])
        }
        Some(Crawl::TYPE) => (Subject::Crawl, vec![*cid]),
        Some(Commit::TYPE) => (Subject::Collection, archive::visible_crawls_under(&repository.store, cid)?),
        _ => (Subject::File, vec![verifier.crawl_with_file(cid)?]),
    };
    // What is withheld is rehashed too, and only counted.
    let verifier = Verifier { repository: &repository.unfiltered(), ..verifier };
    let mut checked = CheckedCrawl { cid: *cid, ..CheckedCrawl::default() };
    let mut standing = CommitStanding { in_history: true, ..CommitStanding::default() };
    let (mut shown, mut firsts) = (Vec::new(), Vec::new());
    for root in &crawls {
        let last = latest(verifier.crawl(root, &mut checked, &mut standing)?)?;
        let earlier = earlier_commit_of_crawl(verifier.repository, &last)?;
        firsts.push((earlier.as_ref().map_or(last.committed_at, |it| it.committed_at), earlier));
        shown.push(last);
    }
    standing.earliest_commit = firsts.into_iter().max_by_key(|(time, _)| *time).and_then(|(_, it)| it);
    Ok(Verified {
        subject: subject(checked),
        attestation: latest(shown)?,
        content_checked: true,
        joined: None,
        standing,
    })
}

/// What a proof shows, with the revocations and the earlier commit that are known here.
pub fn describe_proof(context: &Context, proof: &Proof) -> Result<Verified> {
    let mut verified = Verified::from_proof(proof, &proof.chain()?, None::<std::io::Empty>)?;
    let Attestation { chain, crawler, signers, .. } = &verified.attestation;
    let repository = context.reading_ledger()?;
    if let Some(latest) = Error::if_available(latest_checkpoint(&repository, chain))?.flatten() {
        verified.standing.note_revocations(&latest, &[*crawler], signers);
    }
    verified.standing.earliest_commit =
        earlier_commit_of_capture(&repository, &verified.subject.cid(), &verified.attestation)?;
    Ok(verified)
}

/// The strongest proof for one capture on this repository's chains or, failing that, on those that it came with.
pub fn prove(context: &Context, capture: &Cid) -> Result<Proof> {
    prove_on(context, capture, None)
}

/// As `prove`, on the named chain if there is one.
pub fn prove_on(context: &Context, capture: &Cid, chain: Option<Cid>) -> Result<Proof> {
    let repository = context.reading_ledger()?;
    require_shown(&repository.store, capture)?;
    let prove = |trust| {
        let verifier = Verifier { repository: &repository, trust, observer: &*context.observer };
        verifier.proof(capture).map(|(proof, _)| proof)
    };
    let proof = prove(trust::trust(&repository, chain)?).or_else(|error| {
        let recorded = repository.ledger().entries_of_capture(&Digest::in_cid(capture))?;
        let chains = BTreeSet::from_iter(recorded.iter().map(|(recorded, ..)| recorded.chain));
        if chain.is_some() || chains.is_empty() {
            return Err(error);
        }
        prove(trust_in(&repository, chains.into_iter().collect(), false)?)
    })?;
    proof.verify(&proof.chain()?)?;
    Ok(proof)
}

/// The attestation of the last block. It counts as self-attested if any part is.
fn latest(attestations: Vec<Attestation>) -> Result<Attestation> {
    let self_attested = attestations.iter().any(|it| it.self_attested);
    let last = attestations.into_iter().max_by_key(|it| it.committed_at);
    last.map(|last| Attestation { self_attested, ..last })
        .ok_or_else(|| NodeError::NotProven.because("nothing is committed"))
}

/// A proof that starts from `checkpoint`. This needs the ledger up to there.
pub fn prove_from(context: &Context, capture: &Cid, checkpoint: &Checkpoint) -> Result<Proof> {
    let chain = checkpoint.chain()?;
    let proof = prove_on(context, capture, Some(chain))?;
    let history = header_leaves(&context.reading_ledger()?, &chain, checkpoint.height())?;
    NodeError::NotProven.unless(
        checkpoint.history == Some(merkle::root(&history)),
        "the checkpoint's history is not this ledger's",
    )?;
    Ok(proof.anchored(&history))
}
