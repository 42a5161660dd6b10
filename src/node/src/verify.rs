//! Verifying what a repository holds, and gathering proofs.

use std::collections::BTreeSet;

use warchain_common::{Digest, Error, Result};
use warchain_formats::archive::{self, Capture, Commit, Crawl};
use warchain_ledger::chain::Trust;
use warchain_ledger::proof::{Attestation, Proof};
use warchain_sites::Snapshot;
use warchain_store::Cid;
use warchain_store::dag::cbor::{self, Node as _};

use crate::repository::{CHAINS, PENDING, Repository, named_cids};
use crate::verifier::Verifier;
use crate::{CheckedCrawl, Node, Standing, Subject, Verified};

impl Node {
    /// Rehashes a capture, file, crawl or collection, and checks its path to the genesis block of
    /// `chain`, or by default of a chain that is this repository's own.
    pub fn verify(&self, cid: &Cid, chain: Option<Cid>) -> Result<Verified> {
        let repository = self.reading_ledger()?;
        let verifier =
            Verifier { repository: &repository, trust: repository.trust(chain)?, observer: &*self.observer };
        let (subject, crawls): (fn(_) -> _, _) = match cbor::type_of(&repository.store.get(cid)?).as_deref() {
            Some(Capture::TYPE) => return verifier.capture(cid),
            Some(Crawl::TYPE) if Snapshot::open(&repository.store, cid)?.is_some() => {
                (Subject::Snapshot, vec![*cid])
            }
            Some(Crawl::TYPE) => (Subject::Crawl, vec![*cid]),
            Some(Commit::TYPE) => (Subject::Collection, archive::shown_crawls_under(&repository.store, cid)?),
            _ => (Subject::File, vec![verifier.crawl_with_file(cid)?]),
        };
        // What is withheld is rehashed too, and only counted.
        let verifier = Verifier { repository: &repository.unscreened(), ..verifier };
        let mut checked = CheckedCrawl { cid: *cid, ..CheckedCrawl::default() };
        let mut standing = Standing { in_history: true, ..Standing::default() };
        let (mut shown, mut firsts) = (Vec::new(), Vec::new());
        for root in &crawls {
            let last = latest(verifier.crawl(root, &mut checked, &mut standing)?)?;
            let earlier = verifier.repository.earlier_commit_of_crawl(&last)?;
            firsts.push((earlier.as_ref().map_or(last.committed_at, |it| it.committed_at), earlier));
            shown.push(last);
        }
        standing.earliest_commit = firsts.into_iter().max_by_key(|(time, _)| *time).and_then(|(_, it)| it);
        Ok(Verified {
            subject: subject(checked),
            attestation: latest(shown)?,
            content_checked: true,
            standing,
        })
    }

    /// What a proof shows, with the revocations and the earlier commit that are known here.
    pub(crate) fn describe_proof(&self, proof: &Proof) -> Result<Verified> {
        let mut verified = Verified::from_proof(proof, &proof.chain()?, None::<std::io::Empty>)?;
        let Attestation { chain, crawler, signers, .. } = &verified.attestation;
        let repository = self.reading_ledger()?;
        if let Some(latest) = Error::if_available(repository.bulletin(chain))?.flatten() {
            verified.standing.note_revocations(&latest, &[*crawler], signers);
        }
        verified.standing.earliest_commit =
            repository.earlier_commit_of_capture(&verified.subject.cid(), &verified.attestation)?;
        Ok(verified)
    }

    /// The strongest proof for one capture on this repository's chains or, failing that, on those that it came with.
    pub fn prove(&self, capture: &Cid) -> Result<Proof> {
        self.prove_on(capture, None)
    }

    /// As [`Node::prove`], on the named chain if there is one.
    pub fn prove_on(&self, capture: &Cid, chain: Option<Cid>) -> Result<Proof> {
        let repository = self.reading_ledger()?;
        repository.require_shown(capture)?;
        let prove = |trust| {
            let verifier = Verifier { repository: &repository, trust, observer: &*self.observer };
            verifier.proof(capture).map(|(proof, _)| proof)
        };
        let proof = prove(repository.trust(chain)?).or_else(|error| {
            let recorded = repository.ledger().entries_of_capture(&Digest::in_cid(capture))?;
            let chains = BTreeSet::from_iter(recorded.iter().map(|(recorded, ..)| recorded.chain));
            if chain.is_some() || chains.is_empty() {
                return Err(error);
            }
            prove(repository.trust_in(chains.into_iter().collect(), false)?)
        })?;
        proof.verify(&proof.chain()?)?;
        Ok(proof)
    }
}

impl Repository {
    /// The named chain, or else those that are this repository's own.
    pub fn trust(&self, named: Option<Cid>) -> Result<Trust> {
        let chains = named.map_or_else(|| named_cids(&self.store, CHAINS), |chain| Ok(vec![chain]))?;
        self.trust_in(chains, named.is_some())
    }

    fn trust_in(&self, chains: Vec<Cid>, is_named: bool) -> Result<Trust> {
        let mut revoked = Vec::new();
        for chain in &chains {
            let latest = Error::if_available(self.bulletin(chain))?.flatten();
            revoked.extend(latest.iter().flat_map(|it| &it.roll.revocations).map(|it| (*chain, it.key)));
        }
        let home = match self.home_chain() {
            Err(error) if error.is_io_failure() => return Err(error),
            home => home.unwrap_or_default(),
        };
        Ok(Trust {
            chains,
            home,
            revoked,
            is_named,
            has_pending: !self.store.roots().names(PENDING)?.is_empty(),
        })
    }
}

/// The last block. The whole is only as strong as its weakest part.
fn latest(attestations: Vec<Attestation>) -> Result<Attestation> {
    let self_attested = attestations.iter().any(|it| it.self_attested);
    let last = attestations.into_iter().max_by_key(|it| it.committed_at);
    last.map(|last| Attestation { self_attested, ..last })
        .ok_or_else(|| Error::Unproven("nothing is committed".into()))
}
