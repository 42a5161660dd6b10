//! Copying from a peer that keeps credentials back: asking which blocks hold them, and doing without those.
//!
//! No word of a peer's is taken for more than this: a block that it names, that the DAG links to and that
//! nobody gives is noted as left out, and the pin says so.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use warchain_common::text::counted;
use warchain_common::{Digest, Error, Result};
use warchain_network::PeerId;
use warchain_repository::access::{Credentials, LeftOut};
use warchain_store::dag::cbor;
use warchain_store::{Cid, Codec};

use crate::copy::Copier;
use crate::evidence::MAX_SUBJECTS;
use crate::repository::Repository;
use crate::tombstones::as_raw;

/// An answer with this many blocks has a sequel.
const PAGE_BLOCKS: usize = 16_384;
/// One fetch reads no more of all answers. Blocks beyond these count as missing.
const MAX_TOLD_BLOCKS: usize = 1 << 21;
const ANSWER_TIME: Duration = Duration::from_secs(15);
/// For peers that have given nothing so far.
const BYSTANDERS_TIME: Duration = Duration::from_secs(3);
const STRAGGLERS_TIME: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
struct Question {
    /// Crawls, captures or files.
    credentials_in: Vec<Cid>,
    /// The block of the first of those after which to go on.
    after: Option<Cid>,
}

#[derive(Serialize, Deserialize)]
struct Answer {
    /// The place of a subject in the question, a block, and whether the asker is refused it.
    credentials: Vec<(usize, Cid, bool)>,
}

pub(crate) fn answer(repository: &Repository, question: &[u8]) -> Result<Vec<u8>> {
    let Question { credentials_in, mut after } = cbor::decode(question)?;
    let mut credentials = Vec::new();
    for (place, subject) in credentials_in.iter().take(MAX_SUBJECTS).enumerate() {
        for block in repository.credentials_in(subject, after.take(), PAGE_BLOCKS - credentials.len())? {
            credentials.push((place, block, repository.withholds_as_credentials(&block)?));
        }
    }
    Ok(cbor::encode(&Answer { credentials })?)
}

/// What peers have said.
#[derive(Default)]
struct Told {
    /// The blocks of each subject that hold credentials.
    blocks: BTreeMap<Cid, BTreeSet<Cid>>,
    /// How many of the peers refuse each.
    refusals: HashMap<Cid, usize>,
    peers: usize,
}

impl Copier<'_> {
    /// Runs `fetch`, which gets all under `subjects`, without the credentials that peers keep back.
    pub fn minding_credentials(
        &mut self,
        subjects: &[Cid],
        fetch: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let (repository, mut told) = (&self.online.repository, self.ask_for_credentials(subjects)?);
        let mut may_lack = HashSet::from_iter(told.refusals.keys().copied());
        for subject in subjects {
            let listed = LeftOut::listed(&repository.store, subject)?;
            may_lack.extend(&listed);
            listed.into_iter().for_each(|block| _ = told.blocks.entry(*subject).or_default().insert(block));
        }
        self.hide_until_searched(&told)?;
        self.intake.may_lack = Some(may_lack);
        let fetched = fetch(self).and_then(|()| self.fetch_contested(&told));
        self.intake.may_lack = None;
        fetched?;
        if told.blocks.is_empty() { Ok(()) } else { self.note_left_out(&told) }
    }

    fn ask_for_credentials(&self, subjects: &[Cid]) -> Result<Told> {
        let (peers, time) = match self.session.providers() {
            providers if providers.is_empty() => (self.online.network.witnesses()?, BYSTANDERS_TIME),
            providers => (providers, ANSWER_TIME),
        };
        let mut told = Told { peers: peers.len(), ..Told::default() };
        let mut room = MAX_TOLD_BLOCKS;
        for mut rest in subjects.chunks(MAX_SUBJECTS).filter(|_| !peers.is_empty()) {
            let mut after = None;
            while room > 0 {
                let answers =
                    self.ask_all(&peers, &Question { credentials_in: rest.to_vec(), after }, time)?;
                room = room.saturating_sub(answers.iter().map(Vec::len).sum());
                let order = |(place, block, _): &(usize, Cid, bool)| (*place, block.to_bytes());
                // The next page starts where the first of the full ones ends.
                let end = answers
                    .iter()
                    .filter_map(|it| it.get(PAGE_BLOCKS - 1))
                    .min_by_key(|it| order(it))
                    .copied();
                for answer in &answers {
                    let mut refused = HashSet::new();
                    for row in answer.iter().filter(|row| end.is_none_or(|end| order(row) <= order(&end))) {
                        let Some(subject) = rest.get(row.0) else { continue };
                        told.blocks.entry(*subject).or_default().insert(row.1);
                        if row.2 && refused.insert(row.1) {
                            *told.refusals.entry(row.1).or_default() += 1;
                        }
                    }
                }
                let Some((place, block, _)) = end.filter(|end| end.0 < rest.len()) else { break };
                (rest, after) = (&rest[place..], Some(block));
            }
        }
        Ok(told)
    }

    fn ask_all(
        &self,
        peers: &[PeerId],
        question: &Question,
        time: Duration,
    ) -> Result<Vec<Vec<(usize, Cid, bool)>>> {
        let (now, mut pages) = (Instant::now(), Vec::new());
        // A silent peer must leave time for the fetch itself.
        let mut until =
            now + self.online.deadline.map_or(time, |it| time.min(it.saturating_duration_since(now) / 2));
        let answers = self.online.network.ask(peers, cbor::encode(question)?);
        while let Ok(bytes) = answers.recv_deadline(until) {
            let Ok(Answer { mut credentials }) = cbor::decode(&bytes) else { continue };
            credentials.truncate(PAGE_BLOCKS);
            pages.push(credentials);
            until = until.min(Instant::now() + STRAGGLERS_TIME);
        }
        Ok(pages)
    }

    /// What a peer entrusts to this node must not be passed on before the search here has found it.
    fn hide_until_searched(&self, told: &Told) -> Result<()> {
        let (repository, mut coming) = (&self.online.repository, Vec::new());
        for (subject, blocks) in &told.blocks {
            let mut keys = HashSet::new();
            for block in blocks.iter().filter(|block| told.is_offered(block)) {
                keys.extend((!repository.store.has(block)?).then(|| Digest::in_cid(block).short_key()));
            }
            if !keys.is_empty() {
                repository.access.veil.arriving.write().entry(veil_of(subject)).or_default().extend(keys);
                coming.push(*subject);
            }
        }
        repository.mark_loose(&Vec::from_iter(
            coming.iter().copied().filter(|it| Codec::of(it) == Some(Codec::DagPb)),
        ))?;
        Credentials(repository.catalog()).expect(coming.into_iter())
    }

    /// Tries for the blocks that were passed over, unless every peer has refused them.
    fn fetch_contested(&mut self, told: &Told) -> Result<()> {
        let contested =
            Vec::from_iter(self.intake.passed_over.borrow().iter().copied().filter(|it| told.is_offered(it)));
        if contested.is_empty() {
            return Ok(());
        }
        self.intake.flush()?;
        self.intake.may_lack.iter_mut().for_each(|may_lack| may_lack.retain(|block| !told.is_offered(block)));
        self.session.start_over();
        self.session.stop_insisting();
        match self.dags(&contested) {
            Err(Error::NotFound(_)) => self.online.require_time_left("asking for credentials"),
            fetched => fetched,
        }
    }

    fn note_left_out(&mut self, told: &Told) -> Result<()> {
        self.intake.flush()?;
        let (turn, passed_over, mut absent) =
            (self.online.turn()?, self.intake.passed_over.take(), HashSet::new());
        for (subject, blocks) in &told.blocks {
            LeftOut::keep(
                &turn.store,
                subject,
                blocks.iter().copied().filter(|it| passed_over.contains(it)),
            )?;
            turn.search_for_credentials(subject)?;
            turn.access.veil.arriving.write().remove(&veil_of(subject));
            absent.extend(LeftOut::absent(&turn.store, subject)?);
        }
        self.warnings.extend((!absent.is_empty()).then(|| {
            format!(
                "{} with credentials withheld by the peer, and left out; once its owner names this node, `pin add` gets the rest",
                counted(absent.len() as u64, "block")
            )
        }));
        Ok(())
    }
}

impl Told {
    fn is_offered(&self, block: &Cid) -> bool {
        self.refusals.get(block).copied().unwrap_or(0) < self.peers
    }
}

/// A pin under rules has a veil under its own CID, which must outlast this one.
fn veil_of(subject: &Cid) -> Cid {
    as_raw(&Digest::in_cid(subject))
}
