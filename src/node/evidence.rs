//! What no link leads to from an archive: the receipts that prove it, and the originals of its
//! revisits. A peer is asked for them, and nothing that it says is taken on trust.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::car::check_receipt;
use super::copy::Copier;
use super::repository::{RECEIPTS, Repository};
use crate::archive::Capture;
use crate::ledger::{Commitment, Entries, HASH, Receipt, Recorded};
use crate::net::PeerId;
use crate::net::bitswap::Keeper;
use crate::store::dag::cbor::{self, Node as _};
use crate::store::{Block, Cid, Codec};
use crate::{Digest, Error, Result};

/// The most CIDs in one question.
pub(super) const MAX_SUBJECTS: usize = 1024;
/// Few enough that the receipts of crawls with a million captures each fit in one answer.
pub(super) const CRAWLS_PER_QUESTION: usize = 4;
const MAX_RECEIPT_BYTES: usize = 3 << 20;
/// Once one peer has something to say, the others are waited for only this long.
const STRAGGLERS_TIME: Duration = Duration::from_millis(500);
const ANSWER_TIME: Duration = Duration::from_secs(15);

#[derive(Serialize, Deserialize)]
struct Question {
    /// Crawls, files or captures.
    about: Vec<Cid>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Answer {
    /// Receipt nodes, for the subjects and the originals.
    receipts: Vec<ByteBuf>,
    /// Pairs of a revisit and its original.
    pub originals: Vec<(Cid, Cid)>,
}

impl Answer {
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
        self.receipts.is_empty() && self.originals.is_empty()
    }
}

/// Answers a peer. A validator that holds no content still knows the receipts.
pub(super) fn answer(repository: &Repository, question: &[u8]) -> Result<Vec<u8>> {
    let mut about = cbor::decode::<Question>(question)?.about;
    about.truncate(MAX_SUBJECTS);
    let (catalog, ledger) = (repository.catalog(), repository.ledger());
    let (mut answer, mut batches) = (Answer::default(), Vec::new());
    for cid in &about {
        for crawl in
            [*cid].into_iter().chain(catalog.crawls_with_file(cid)?.into_iter().take(CRAWLS_PER_QUESTION))
        {
            if batches.len() < MAX_SUBJECTS {
                batches.extend(ledger.batches_of(&crawl)?);
            }
        }
        if let Ok(capture) = Capture::read(&repository.store, cid) {
            answer.originals.extend(catalog.original_of(&capture)?.map(|original| (*cid, original.cid)));
        }
    }
    let captures = about.iter().chain(answer.originals.iter().map(|(_, original)| original));
    batches.extend(ledger.batches_with(&Vec::from_iter(captures.map(Digest::in_cid)))?);
    let (mut bytes, mut seen) = (0, HashSet::new());
    for Recorded { chain, commitment } in batches {
        let receipt = Receipt::new(chain, &commitment)?.to_block(HASH)?;
        if bytes + receipt.data().len() <= MAX_RECEIPT_BYTES && seen.insert(*receipt.cid()) {
            bytes += receipt.data().len();
            answer.receipts.push(receipt.data().to_vec().into());
        }
    }
    Ok(cbor::encode(&answer)?)
}

impl Copier<'_> {
    /// Asks the session's providers or, if they know nothing, every connected peer.
    pub fn ask_about(&self, about: &[Cid]) -> Result<Answer> {
        let answer = self.ask_within(about, ANSWER_TIME)?;
        if answer.is_empty() {
            self.online.require_time_left("asking for commits and originals")?;
        }
        Ok(answer)
    }

    pub fn ask_within(&self, about: &[Cid], time: Duration) -> Result<Answer> {
        let (network, providers) = (&self.online.network, self.session.providers());
        let question = cbor::encode(&Question { about: about.to_vec() })?;
        let groups: (Vec<PeerId>, _) =
            network.witnesses()?.into_iter().partition(|peer| providers.contains(peer));
        let mut all = Answer::default();
        for peers in [groups.0, groups.1] {
            let answers = network.ask(&peers, question.clone());
            let mut until = self.online.deadline.into_iter().fold(Instant::now() + time, Instant::min);
            while let Ok(bytes) = answers.recv_deadline(until) {
                let Some(answer) = cbor::decode::<Answer>(&bytes).ok().filter(|it| !it.is_empty()) else {
                    continue;
                };
                until = until.min(Instant::now() + STRAGGLERS_TIME);
                all.receipts.extend(answer.receipts.into_iter().take(2 * MAX_SUBJECTS));
                all.originals.extend(answer.originals.into_iter().take(about.len()));
            }
            if !all.is_empty() {
                break;
            }
        }
        Ok(all)
    }

    /// Keeps those of an answer's receipts that are new, check out, and commit one of `subjects`:
    /// a crawl, or a capture.
    pub fn take_receipts(
        &mut self,
        answer: &Answer,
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
            // What a stranger can make us fetch stays in proportion to what was asked.
            let is_relevant =
                if of_captures { offered.len() < 8 + 2 * subjects.len() } else { subjects.contains(&root) };
            if !is_known && is_relevant && commitment.batch.check().is_ok() {
                self.intake.keep(&block)?;
                links.extend(crate::store::dag::links(&block)?);
                offered.push((*block.cid(), commitment.batch.statement));
            }
        }
        if offered.is_empty() {
            return Ok(());
        }
        self.fetch_extras(&links, "part of the evidence")?;
        let digests: HashSet<_> = subjects.iter().map(Digest::in_cid).collect();
        let turn = self.online.turn()?;
        for (receipt, statement) in offered {
            match check_receipt(&turn.store, &receipt) {
                Ok(_) => {
                    let entries = Entries::read(&turn.store, &statement)?;
                    if !of_captures || entries.iter().flatten().any(|entry| digests.contains(&entry.capture))
                    {
                        turn.keep(RECEIPTS, &receipt)?;
                    }
                }
                Err(error) if error.is_io_failure() => return Err(error),
                Err(error) => self.warnings.push(format!("a peer's receipt {receipt} is ignored: {error}")),
            }
        }
        turn.index_roots(&*self.online.node().observer)
    }

    /// Fetches DAGs that the copy can do without, and makes what came durable.
    pub fn fetch_extras(&mut self, roots: &[Cid], what: &str) -> Result<()> {
        self.session.stop_insisting();
        match self.dags(roots) {
            Err(error @ (Error::NotFound(_) | Error::Store(crate::store::Error::Invalid(_)))) => {
                self.online.require_time_left(&format!("fetching {what}"))?;
                self.warnings.push(format!("{what} could not be fetched: {error}"));
            }
            outcome => outcome?,
        }
        self.intake.flush()
    }
}
