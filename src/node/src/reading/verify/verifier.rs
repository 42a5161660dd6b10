//! Checking stored captures and crawls against their entries, and those against a trusted chain.

use rayon::iter::{IntoParallelRefIterator as _, ParallelIterator as _};
use warchain_common::text::{excerpt, printable};
use warchain_common::{Code, Digest, Error, ErrorKind, Observer, Result};
use warchain_formats::archive::{Capture, Crawl, document};
use warchain_ledger::chain::{Chain, Entries, Entry, ValidatorHistory};
use warchain_ledger::index::{CommittedBatch, TrustedChains};
use warchain_ledger::proof::{self, Attestation, Inclusion, Proof, ProvenCapture};
use warchain_repository::catalog::segments::warnings_of_segments;
use warchain_repository::chain::commits::{ChainShare, earlier_commit_of_capture};
use warchain_repository::chain::seals::required_seal_of;
use warchain_repository::chain::standing::{self, CommitStanding};
use warchain_repository::chain::trust;
use warchain_repository::handle::Repository;
use warchain_repository::handle::captures::{capture_node, require_shown};
use warchain_repository::handle::completeness::require_whole;
use warchain_sites::Snapshot;
use warchain_store::Cid;
use warchain_store::dag::Walk;
use warchain_store::dag::cbor::TypedNode as _;

use super::report::{CheckedCrawl, Subject, Verified};
use super::segments::check_segments;
use crate::error::NodeError;

pub(crate) struct Verifier<'a> {
    pub repository: &'a Repository,
    pub trust: TrustedChains,
    pub observer: &'a dyn Observer,
}

impl Verifier<'_> {
    pub fn capture(&self, cid: &Cid) -> Result<Verified> {
        let store = &self.repository.store;
        require_shown(store, cid)?;
        let (proof, commits) = self.proof(cid)?;
        let mut proven = proof.verify(&proof.chain()?)?;
        require_whole(store, &mut Walk::from_root(*cid), true)?;
        let hashes = proven.content().map(|capture| document::measure_stored(capture, store)).transpose()?;
        let content_checked = hashes.map(|hashes| proven.check_hashes(&hashes)).transpose()?.is_some();
        let as_read = proven.content().map(|capture| capture.corrected(store)).transpose()?;
        proven.capture.truncated |= as_read.is_some_and(|capture| capture.truncated);
        let same_chain = trust::trust(self.repository, Some(proof.chain()?))?;
        let check = |content| check_segments(self.repository, content, &proven.attestation, &same_chain);
        let joined = proven.content().map_or(Ok(None), check)?;
        proven.capture.truncated &= !joined.as_ref().is_some_and(|it| it.committed && it.fault.is_none());
        let (chain_view, mut standing) =
            (standing::chain_view(self.repository, &proof.chain()?)?, CommitStanding::default());
        standing.in_history = true;
        chain_view.judge(&commits, &mut standing)?;
        if joined.as_ref().is_some_and(|it| !it.committed) {
            standing.warnings.push("it goes on in segments that its crawler has not committed here".into());
        }
        let entry = Entry::from_bytes(&proof.subject.entry)
            .map(|it| Entry { document: proven.capture.document_hash, ..it });
        standing.seen_by =
            chain_view.witnesses(entry.as_slice())?.into_iter().flat_map(|it| it.into_values()).collect();
        standing.independent_crawlers = Some(standing.seen_by.len() as u64);
        standing.earliest_commit = earlier_commit_of_capture(self.repository, cid, &proven.attestation)?;
        let supplied_as_file = proven.content().map_or(Ok(false), |it| proof::is_supplied_in(store, it))?;
        let subject = Subject::Capture(ProvenCapture { supplied_as_file, ..proven.capture }.into());
        Ok(Verified { subject, attestation: proven.attestation, content_checked, joined, standing })
    }

    /// A proof, and the commits that it is made of.
    pub fn proof(&self, cid: &Cid) -> Result<(Proof, Vec<CommittedBatch>)> {
        let (store, capture) = (&self.repository.store, capture_node(&self.repository.store, cid)?);
        let (recorded, subject) = self.inclusion(cid)?;
        let same_chain = Verifier { trust: trust::trust(self.repository, Some(recorded.chain))?, ..*self };
        let (other, original) =
            match self.repository.catalog().original_of(&capture)?.map(|it| same_chain.inclusion(&it.cid)) {
                None => None,
                Some(Err(error)) if error.kind() == Some(ErrorKind::Unproven) => None,
                Some(found) => Some(found?),
            }
            .unzip();
        let (chain, commits) =
            (Chain::read(store, &recorded.chain)?, Vec::from_iter([recorded].into_iter().chain(other)));
        let latest = commits.iter().max_by_key(|it| it.commitment.block.header.height);
        let history = ValidatorHistory::read(store, latest.and_then(|it| it.set_changes))?;
        Ok((Proof::new(&chain, history, subject, original), commits))
    }

    fn inclusion(&self, cid: &Cid) -> Result<(CommittedBatch, Inclusion)> {
        let store = &self.repository.store;
        let found = self.repository.ledger().entries_of_capture(&Digest::in_cid(cid))?;
        let (recorded, index, entry) =
            self.trust.select(cid, found, |(recorded, ..)| recorded)?.swap_remove(0);
        let path = Entries::read(store, &recorded.commitment.batch.statement)?.path(index);
        let salt = required_seal_of(self.repository, &recorded.commitment.batch.statement)?
            .map(|it| it.key.salt(&entry.capture));
        let (entry, capture) = (entry.to_bytes().to_vec().into(), store.get(cid)?.data().to_vec().into());
        let commitment = recorded.commitment.clone();
        Ok((recorded, Inclusion { commitment, index, path, entry, capture, salt }))
    }

    /// Of the crawls that hold a file, the one that was committed first.
    pub fn crawl_with_file(&self, file: &Cid) -> Result<Cid> {
        let mut found = Vec::new();
        for root in self.repository.catalog().crawls_with_file(file)? {
            if self.repository.store.hides(&root)? {
                continue;
            }
            found.extend(
                self.repository.ledger().batches_of(&root)?.into_iter().map(|recorded| (recorded, root)),
            );
        }
        found.sort_by_key(|(recorded, _)| recorded.commitment.block.header.time);
        Ok(self.trust.select(file, found, |(recorded, _)| recorded)?[0].1)
    }

    pub fn crawl(
        &self,
        root: &Cid,
        checked: &mut CheckedCrawl,
        standing: &mut CommitStanding,
    ) -> Result<Vec<Attestation>> {
        let store = &self.repository.store;
        let crawl = Crawl::read(store, root)?;
        let batches = self.repository.ledger().whole_commit(root, &self.trust)?;
        let chain = Chain::read(store, &batches[0].chain)?;
        let chain_view = standing::chain_view(self.repository, &chain.id())?;
        chain_view.judge(&batches, standing)?;
        let (mut captures, mut done, mut attestations) = (crawl.captures.iter(store), 0, Vec::new());
        for CommittedBatch { commitment, set_changes, .. } in &batches {
            let history = ValidatorHistory::read(store, *set_changes)?;
            history.check(&chain)?;
            let set = history.validators_at(&chain, commitment.block.header.height);
            attestations.push(Attestation::of(&chain.id(), set, commitment)?);
            let statement = &commitment.batch.statement;
            let entries = Entries::read(store, statement)?;
            entries.check(statement)?;
            let (mut pairs, seal) = (Vec::new(), required_seal_of(self.repository, statement)?);
            for entry in entries.iter() {
                let cid = captures.next().ok_or_else(|| {
                    NodeError::NotProven.because(format!("{root} has more entries than captures"))
                })??;
                let entry = entry?;
                if store.is_omitted(&cid)? {
                    NodeError::NotProven
                        .unless(entry.capture == Digest::in_cid(&cid), &format!("{cid} is not committed"))?;
                    continue;
                }
                let capture = Capture::read(store, &cid)?;
                let opened =
                    seal.as_ref().map(|seal| entry.opened(&seal.key.salt(&entry.capture), &cid, &capture));
                checked.supplied_files += u64::from(proof::is_supplied_in(store, &capture)?);
                checked.erased +=
                    u64::from(store.is_erased(&capture.head)? && !store.is_omitted(&capture.head)?);
                pairs.push((
                    store.pack_order(&capture.head)?,
                    cid,
                    capture,
                    opened.flatten().unwrap_or(entry),
                ));
            }
            if chain_view.may_have_others() {
                let witnesses =
                    chain_view.witnesses(&Vec::from_iter(pairs.iter().map(|(.., entry)| *entry)))?;
                let by_another =
                    witnesses.iter().filter(|it| it.keys().any(|member| *member != commitment.author.0));
                checked.corroborated += by_another.count() as u64;
            }
            pairs.sort_by_key(|(order, ..)| *order);
            for some in pairs.chunks(1024) {
                let rehash =
                    |(_, cid, capture, entry): &_| self.rehash(cid, capture, entry, statement.extractor);
                let originals: Vec<_> =
                    some.par_iter().map(rehash).collect::<Vec<_>>().into_iter().collect::<Result<_>>()?;
                let chains =
                    self.repository.ledger().chains_of(&Vec::from_iter(originals.into_iter().flatten()))?;
                let revisits = some.iter().filter(|(_, _, capture, _)| capture.is_revisit()).count();
                let proven = chains.iter().filter(|chains| chains.contains(&chain.id())).count();
                checked.revisits_without_original += (revisits - proven) as u64;
                done += some.len() as u64;
                self.observer.advance("verifying", done, crawl.captures.count);
            }
        }
        NodeError::NotProven
            .unless(captures.next().is_none(), &format!("{root} has captures that are not committed"))?;
        standing.warnings.extend(warnings_of_segments(self.repository.catalog(), root)?);
        checked.left_out += warchain_repository::access::LeftOut::absent(store, root)?.len() as u64;
        for file in crawl.files.iter(store) {
            self.observer.advance("verifying files", checked.files, crawl.files.count);
            let file = file?;
            require_whole(store, &mut Walk::from_root(file), true)?;
            self.check_packages((root, &file), checked, standing)?;
            checked.files += 1;
        }
        if let Some(Snapshot { about, .. }) = Error::if_available(Snapshot::open(store, root))?.flatten() {
            // A snapshot's one file is its description, which is not counted.
            checked.files = (checked.files - 1).saturating_add(about.files);
            checked.rows = checked.rows.saturating_add(about.rows);
        }
        checked.captures += done;
        ChainShare::add(&mut checked.chains, &attestations, done);
        Ok(attestations)
    }

    /// Checks a capture against its entry, and returns its original if it is a revisit.
    fn rehash(&self, cid: &Cid, capture: &Capture, entry: &Entry, extractor: u16) -> Result<Option<Cid>> {
        let store = &self.repository.store;
        let check = || {
            NodeError::NotProven.unless(entry.describes(cid, capture), "its entry does not describe it")?;
            let request =
                capture.request.iter().flat_map(|request| [Some(request.head), request.payload]).flatten();
            let unread_payload = capture.is_revisit().then_some(capture.payload);
            let mut walk = Walk::from_root(capture.head);
            request.chain(unread_payload).for_each(|cid| walk.push(cid));
            require_whole(store, &mut walk, true)?;
            if capture.is_revisit() {
                return Ok(self.repository.catalog().original_of(capture)?.map(|original| original.cid));
            }
            match document::measure_stored(capture, store) {
                Err(error) if error.is_withheld() => Ok(None),
                hashes => proof::check_hashes(capture, entry, extractor, &hashes?).map(|()| None),
            }
        };
        check().map_err(|error: Error| match error.is_negative_answer() {
            true => NodeError::NotProven
                .because(format!("capture {cid} of {}: {error}", printable(&excerpt(&capture.url)))),
            false => error,
        })
    }
}
