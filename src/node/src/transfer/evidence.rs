//! Asking peers for what no link leads to: the receipts that prove an archive, and the originals of its revisits.
//! Every answer is checked.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use warchain_common::{Digest, Error, ErrorKind, Result};
use warchain_formats::archive::Capture;
use warchain_formats::urlkey;
use warchain_ledger::chain::{Commitment, Entries, HASH, Receipt};
use warchain_ledger::index::CommittedBatch;
use warchain_ledger::proof::Checkpoint;
use warchain_network::PeerId;
use warchain_network::fetch::FetchTarget;
use warchain_repository::chain::checkpoints::{keep_peer_checkpoint, latest_checkpoint};
use warchain_repository::chain::receipts::check_receipt;
use warchain_repository::chain::seals::keep_matching_seals;
use warchain_repository::chain::state::chain_end;
use warchain_repository::handle::indexing::{index_chains, index_roots};
use warchain_repository::handle::kept::{keep_root, named_cids};
use warchain_repository::handle::{Repository, RootKind};
use warchain_store::dag::cbor::{self, TypedNode as _};
use warchain_store::{Block, Cid, Codec, MAX_BLOCK_BYTES};

use super::copier::Copier;
use super::terms::{AccessTerms, take_terms, terms_of};

/// A peer that is slow to give a hint must not hold up one that has the block.
const HINT_TIME: Duration = Duration::from_millis(1500);
/// The most CIDs in one question.
pub(crate) const MAX_SUBJECTS: usize = 1024;
/// Few enough that the receipts of crawls with a million captures each fit in one answer.
pub(crate) const CRAWLS_PER_QUESTION: usize = 4;
/// Each costs the asker a batch's entries.
const MAX_WITNESSES: usize = 7;
const MAX_CHECKPOINTS: usize = 8;
const MAX_RECEIPT_BYTES: usize = 3 << 20;
/// Once one peer has something to say, the others are waited for only this long.
const LATE_ANSWER_TIME: Duration = Duration::from_millis(500);
const ANSWER_TIME: Duration = Duration::from_secs(15);

#[derive(Serialize, Deserialize)]
struct Question {
    /// Crawls, files, captures or chains.
    about: Vec<Cid>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct EvidenceAnswer {
    /// Receipt nodes, for the subjects and the originals.
    receipts: Vec<ByteBuf>,
    /// Pairs of a revisit and its original.
    pub originals: Vec<(Cid, Cid)>,
    /// A checkpoint of each of the receipts' chains, for the keys that it shows as revoked.
    #[serde(rename = "bulletins", default)]
    checkpoints: Vec<ByteBuf>,
    /// Pairs of a chain that was asked about, and the certificate of its last block.
    #[serde(default)]
    pub ends: Vec<(Cid, Cid)>,
    #[serde(default)]
    pub terms: AccessTerms,
}

impl EvidenceAnswer {
    /// The receipts that can be read, each once. None is checked yet.
    pub fn receipts(&self) -> Vec<(Block, Commitment)> {
        let open = |bytes: &ByteBuf| {
            let block = Block::new(Codec::DagCbor, HASH, bytes.to_vec()).ok()?;
            let commitment = Receipt::from_block(&block).ok()?.open().ok()?;
            Some((*block.cid(), (block, commitment)))
        };
        BTreeMap::from_iter(self.receipts.iter().filter_map(open)).into_values().collect()
    }

    fn is_empty(&self) -> bool {
        self.receipts.is_empty() && self.originals.is_empty() && self.ends.is_empty() && self.terms.is_empty()
    }
}

/// Answers a peer. A validator that holds no content still knows the receipts.
pub(crate) fn answer(repository: &Repository, question: &[u8]) -> Result<Vec<u8>> {
    let mut about = cbor::decode::<Question>(question)?.about;
    about.truncate(MAX_SUBJECTS);
    index_chains(repository, &())?;
    let (catalog, ledger, chains) =
        (repository.catalog(), repository.ledger(), named_cids(&repository.store, RootKind::Chains)?);
    let (mut answer, mut batches) = (EvidenceAnswer::default(), Vec::new());
    for cid in &about {
        for crawl in
            [*cid].into_iter().chain(catalog.crawls_with_file(cid)?.into_iter().take(CRAWLS_PER_QUESTION))
        {
            if batches.len() < MAX_SUBJECTS && !repository.store.hides(&crawl)? {
                batches.extend(ledger.batches_of(&crawl)?);
            }
        }
        if chains.contains(cid) {
            answer.ends.push((*cid, chain_end(repository, cid)?));
        }
        if let Ok(capture) = Capture::read(&repository.store, cid) {
            answer.originals.extend(catalog.original_of(&capture)?.map(|original| (*cid, original.cid)));
        }
    }
    let captures = about.iter().chain(answer.originals.iter().map(|(_, original)| original));
    batches.extend(ledger.batches_with(&Vec::from_iter(captures.map(Digest::in_cid)))?);
    if let [capture] = &about[..] {
        batches.extend(witnesses_of(repository, capture)?);
    }
    answer.terms = terms_of(repository, &about, &batches)?;
    let (mut bytes, mut seen) = (cbor::encode(&answer.terms)?.len(), HashSet::new());
    for chain in BTreeSet::from_iter(batches.iter().map(|it| it.chain)).iter().take(MAX_CHECKPOINTS) {
        let checkpoint = Error::if_available(latest_checkpoint(repository, chain))?.flatten();
        let checkpoint =
            checkpoint.filter(|it| it.membership.members.len() > 1 || !it.membership.revocations.is_empty());
        let encoded =
            checkpoint.and_then(|it| it.to_bytes().ok()).filter(|it| bytes + it.len() <= MAX_BLOCK_BYTES);
        bytes += encoded.as_ref().map_or(0, Vec::len);
        answer.checkpoints.extend(encoded.map(ByteBuf::from));
    }
    for recorded in batches {
        let receipt = recorded.receipt()?;
        if bytes + receipt.data().len() <= MAX_RECEIPT_BYTES && seen.insert(*receipt.cid()) {
            bytes += receipt.data().len();
            answer.receipts.push(receipt.data().to_vec().into());
        }
    }
    Ok(cbor::encode(&answer)?)
}

/// One batch of each of a few other crawlers that committed a capture's document.
fn witnesses_of(repository: &Repository, capture: &Cid) -> Result<Vec<CommittedBatch>> {
    let own = repository.ledger().entries_of_capture(&Digest::in_cid(capture))?;
    let (Some((first, _, entry)), mut found) = (own.first(), BTreeMap::new()) else { return Ok(Vec::new()) };
    repository.ledger().for_each_entry_of(&[entry.url], |recorded, hits| {
        let is_own = |it: &CommittedBatch| {
            (it.chain, it.commitment.author.0) == (recorded.chain, recorded.commitment.author.0)
        };
        let is_on_its_chain = own.iter().any(|(it, ..)| it.chain == recorded.chain);
        if is_on_its_chain && !is_own(first) && hits.iter().any(|hit| hit.entry.agrees_with(entry)) {
            found.entry((recorded.chain, recorded.commitment.author.0)).or_insert_with(|| recorded.clone());
        }
        Ok(())
    })?;
    Ok(found.into_values().take(MAX_WITNESSES).collect())
}

impl Copier<'_> {
    /// Asks the session's providers or, if they know nothing, every connected peer.
    pub fn ask_about(&self, about: &[Cid]) -> Result<EvidenceAnswer> {
        let answer = self.ask_within(about, ANSWER_TIME)?;
        if answer.is_empty() {
            self.online.require_time_left("asking for commits and originals")?;
        }
        Ok(answer)
    }

    pub fn ask_within(&self, about: &[Cid], time: Duration) -> Result<EvidenceAnswer> {
        let (network, providers) = (&self.online.network, self.session.providers());
        let question = cbor::encode(&Question { about: about.to_vec() })?;
        let groups: (Vec<PeerId>, _) =
            network.evidence_peers()?.into_iter().partition(|peer| providers.contains(peer));
        let mut all = EvidenceAnswer::default();
        for peers in [groups.0, groups.1] {
            let answers = network.ask(&peers, question.clone());
            let mut until = self.online.deadline.into_iter().fold(Instant::now() + time, Instant::min);
            while let Ok(bytes) = answers.recv_deadline(until) {
                let Some(answer) = cbor::decode::<EvidenceAnswer>(&bytes).ok().filter(|it| !it.is_empty())
                else {
                    continue;
                };
                until = until.min(Instant::now() + LATE_ANSWER_TIME);
                all.receipts.extend(answer.receipts.into_iter().take(2 * MAX_SUBJECTS));
                all.originals.extend(answer.originals.into_iter().take(about.len()));
                all.checkpoints.extend(answer.checkpoints.into_iter().take(MAX_CHECKPOINTS));
                all.ends.extend(answer.ends.into_iter().take(about.len()));
                all.terms.include(answer.terms);
            }
            if !all.is_empty() {
                break;
            }
        }
        Ok(all)
    }

    /// Keeps those of an answer's receipts that are new, check out, and commit one of `subjects`:
    /// a crawl, or a capture or its URL. Also keeps any later state of their chains.
    pub fn take_receipts(
        &mut self,
        answer: &EvidenceAnswer,
        subjects: &HashSet<Cid>,
        of_captures: bool,
    ) -> Result<()> {
        take_terms(self, &answer.terms)?;
        self.take_new_receipts(answer, subjects, of_captures)?;
        let statements = Vec::from_iter(answer.receipts().into_iter().map(|(_, it)| it.batch.statement));
        keep_matching_seals(&self.online.repository, &answer.terms.seals, &statements)?;
        self.take_checkpoints(answer)
    }

    /// Only those of chains that something here is committed on.
    fn take_checkpoints(&mut self, answer: &EvidenceAnswer) -> Result<()> {
        let repository = &self.online.repository;
        for bytes in BTreeSet::from_iter(&answer.checkpoints) {
            let chain = Checkpoint::from_bytes(bytes).and_then(|it| it.chain());
            if chain.is_ok_and(|chain| repository.store.has(&chain).unwrap_or(false)) {
                match keep_peer_checkpoint(&self.online.writing()?, bytes) {
                    Err(error) if error.is_io_failure() => return Err(error),
                    taken => self
                        .warnings
                        .extend(taken.err().map(|it| format!("a peer's checkpoint is ignored: {it}"))),
                }
            }
        }
        Ok(())
    }

    fn take_new_receipts(
        &mut self,
        answer: &EvidenceAnswer,
        subjects: &HashSet<Cid>,
        of_captures: bool,
    ) -> Result<()> {
        let repository = &self.online.repository;
        let (mut offered, mut links) = (Vec::new(), Vec::new());
        for (block, commitment) in answer.receipts() {
            let Ok(root) = commitment.batch.statement.root() else { continue };
            let is_known = repository
                .ledger()
                .batches_of(&root)?
                .iter()
                .any(|it| it.commitment.batch == commitment.batch);
            // Limits what a stranger can make this node fetch.
            let is_relevant =
                if of_captures { offered.len() < 8 + 2 * subjects.len() } else { subjects.contains(&root) };
            if !is_known && is_relevant && commitment.batch.check().is_ok() {
                self.sink.put(&block)?;
                links.extend(warchain_store::dag::links(&block)?);
                offered.push((*block.cid(), commitment.batch.statement));
            }
        }
        if offered.is_empty() {
            return Ok(());
        }
        self.fetch_extras(&links, "part of the evidence")?;
        let digests: HashSet<_> = subjects.iter().map(Digest::in_cid).collect();
        let writable = self.online.writing()?;
        let captures = subjects
            .iter()
            .filter(|_| of_captures)
            .filter_map(|cid| Capture::read(&writable.store, cid).ok());
        let urls: HashSet<_> = captures.map(|capture| urlkey::hash(&capture.url)).collect();
        for (receipt, statement) in offered {
            match check_receipt(&writable.store, &receipt) {
                Ok(_) => {
                    let entries = Entries::read(&writable.store, &statement)?;
                    if !of_captures
                        || entries
                            .iter()
                            .flatten()
                            .any(|it| digests.contains(&it.capture) || urls.contains(&it.url))
                    {
                        keep_root(&writable, RootKind::Receipts, &receipt)?;
                    }
                }
                Err(error) if error.is_io_failure() => return Err(error),
                Err(error) => self.warnings.push(format!("a peer's receipt {receipt} is ignored: {error}")),
            }
        }
        index_roots(&writable, self.online.observer())
    }

    /// Fetches DAGs that the copy can do without, and makes what came durable.
    pub fn fetch_extras(&mut self, roots: &[Cid], what: &str) -> Result<()> {
        self.session.stop_waiting();
        match self.dags(roots) {
            Err(error)
                if error.kind() == Some(ErrorKind::NotFound)
                    || matches!(error, Error::Store(warchain_store::Error::Invalid(_))) =>
            {
                self.online.require_time_left(&format!("fetching {what}"))?;
                self.warnings.push(format!("{what} could not be fetched: {error}"));
            }
            outcome => outcome?,
        }
        self.sink.flush()
    }

    /// Nobody announces a single capture, so this looks for the crawls that its entries name, and
    /// returns the first.
    pub fn hint_at_crawls_of(&mut self, cid: &Cid) -> Result<Option<Cid>> {
        let repository = &self.online.repository;
        if Codec::of(cid) != Some(Codec::DagCbor) || repository.store.has(cid)? {
            return Ok(None);
        }
        let known =
            repository.ledger().batches_with(&[Digest::in_cid(cid)])?.into_iter().map(|it| it.commitment);
        let told = self.ask_for_terms(cid)?.receipts().into_iter().map(|(_, commitment)| commitment);
        let crawls =
            Vec::from_iter(known.chain(told).take(8).filter_map(|it| it.batch.statement.root().ok()));
        crawls.iter().for_each(|crawl| self.session.hint(*crawl));
        Ok(crawls.first().copied())
    }

    /// Learns on which terms `cid` is given, before any of it is fetched.
    pub fn ask_for_terms(&mut self, cid: &Cid) -> Result<EvidenceAnswer> {
        let answer = self.ask_within(&[*cid], HINT_TIME)?;
        take_terms(self, &answer.terms).map(|()| answer)
    }
}
