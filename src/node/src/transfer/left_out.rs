//! Copying from a peer that withholds credentials: asking which blocks hold them, and doing without those.
//!
//! A peer's claim has only one effect: a linked block that it names and that nobody gives is recorded as left out,
//! and the pin says so.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use warchain_common::text::counted;
use warchain_common::{Digest, ErrorKind, Result};
use warchain_network::PeerId;
use warchain_repository::access::{Credentials, LeftOut};
use warchain_repository::handle::Repository;
use warchain_repository::handle::rule_scope::mark_loose;
use warchain_repository::rules::credentials::{self, search_for_credentials, withholds_as_credentials};
use warchain_repository::rules::tombstones::as_raw;
use warchain_store::dag::cbor;
use warchain_store::{Cid, Codec};

use super::copier::Copier;
use super::evidence::MAX_SUBJECTS;

/// An answer with this many blocks has a next page.
const PAGE_BLOCKS: usize = 16_384;
/// One fetch reads no more of all answers. Blocks beyond these count as missing.
const MAX_CLAIMED_BLOCKS: usize = 1 << 21;
const ANSWER_TIME: Duration = Duration::from_secs(15);
/// For peers that have given nothing so far.
const OTHER_PEERS_TIME: Duration = Duration::from_secs(3);
const LATE_ANSWER_TIME: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
struct Question {
    /// Crawls, captures or files.
    credentials_in: Vec<Cid>,
    /// Continue after this block of the first subject.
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
        for block in
            credentials::credentials_in(repository, subject, after.take(), PAGE_BLOCKS - credentials.len())?
        {
            credentials.push((place, block, withholds_as_credentials(repository, &block)?));
        }
    }
    Ok(cbor::encode(&Answer { credentials })?)
}

/// What peers have said.
#[derive(Default)]
struct PeerClaims {
    /// The blocks of each subject that hold credentials.
    blocks: BTreeMap<Cid, BTreeSet<Cid>>,
    /// How many of the peers refuse each.
    refusals: HashMap<Cid, usize>,
    peers: usize,
}

/// Runs `fetch`, which gets all under `subjects`, without the credentials that peers keep back.
pub(crate) fn copy_without_withheld(
    copier: &mut Copier,
    subjects: &[Cid],
    fetch: impl FnOnce(&mut Copier) -> Result<()>,
) -> Result<()> {
    let (repository, mut claims) = (&copier.online.repository, ask_for_credentials(copier, subjects)?);
    let mut may_lack = HashSet::from_iter(claims.refusals.keys().copied());
    for subject in subjects {
        let listed = LeftOut::listed(&repository.store, subject)?;
        may_lack.extend(&listed);
        listed.into_iter().for_each(|block| _ = claims.blocks.entry(*subject).or_default().insert(block));
    }
    hide_until_searched(copier, &claims)?;
    copier.sink.may_lack = Some(may_lack);
    let fetched = fetch(copier).and_then(|()| fetch_contested(copier, &claims));
    copier.sink.may_lack = None;
    fetched?;
    if claims.blocks.is_empty() { Ok(()) } else { note_left_out(copier, &claims) }
}

fn ask_for_credentials(copier: &Copier, subjects: &[Cid]) -> Result<PeerClaims> {
    let (peers, time) = match copier.session.providers() {
        providers if providers.is_empty() => (copier.online.network.evidence_peers()?, OTHER_PEERS_TIME),
        providers => (providers, ANSWER_TIME),
    };
    let mut claims = PeerClaims { peers: peers.len(), ..PeerClaims::default() };
    let mut room = MAX_CLAIMED_BLOCKS;
    for mut rest in subjects.chunks(MAX_SUBJECTS).filter(|_| !peers.is_empty()) {
        let mut after = None;
        while room > 0 {
            let answers = ask_all(copier, &peers, &Question { credentials_in: rest.to_vec(), after }, time)?;
            room = room.saturating_sub(answers.iter().map(Vec::len).sum());
            let order = |(place, block, _): &(usize, Cid, bool)| (*place, block.to_bytes());
            // The next page starts where the first of the full ones ends.
            let end =
                answers.iter().filter_map(|it| it.get(PAGE_BLOCKS - 1)).min_by_key(|it| order(it)).copied();
            for answer in &answers {
                let mut refused = HashSet::new();
                for row in answer.iter().filter(|row| end.is_none_or(|end| order(row) <= order(&end))) {
                    let Some(subject) = rest.get(row.0) else { continue };
                    claims.blocks.entry(*subject).or_default().insert(row.1);
                    if row.2 && refused.insert(row.1) {
                        *claims.refusals.entry(row.1).or_default() += 1;
                    }
                }
            }
            let Some((place, block, _)) = end.filter(|end| end.0 < rest.len()) else { break };
            (rest, after) = (&rest[place..], Some(block));
        }
    }
    Ok(claims)
}

fn ask_all(
    copier: &Copier,
    peers: &[PeerId],
    question: &Question,
    time: Duration,
) -> Result<Vec<Vec<(usize, Cid, bool)>>> {
    let (now, mut pages) = (Instant::now(), Vec::new());
    // A silent peer must leave time for the fetch itself.
    let mut until =
        now + copier.online.deadline.map_or(time, |it| time.min(it.saturating_duration_since(now) / 2));
    let answers = copier.online.network.ask(peers, cbor::encode(question)?);
    while let Ok(bytes) = answers.recv_deadline(until) {
        let Ok(Answer { mut credentials }) = cbor::decode(&bytes) else { continue };
        credentials.truncate(PAGE_BLOCKS);
        pages.push(credentials);
        until = until.min(Instant::now() + LATE_ANSWER_TIME);
    }
    Ok(pages)
}

/// Hides incoming credentials from other peers until the local search has found them.
fn hide_until_searched(copier: &Copier, claims: &PeerClaims) -> Result<()> {
    let (repository, mut coming) = (&copier.online.repository, Vec::new());
    for (subject, blocks) in &claims.blocks {
        let mut keys = HashSet::new();
        for block in blocks.iter().filter(|block| claims.is_offered(block)) {
            keys.extend((!repository.store.has(block)?).then(|| Digest::in_cid(block).short_key()));
        }
        if !keys.is_empty() {
            let arriving = &repository.access.temporary.arriving;
            arriving.write().entry(hiding_key_of(subject)).or_default().extend(keys);
            coming.push(*subject);
        }
    }
    let files = Vec::from_iter(coming.iter().copied().filter(|it| Codec::of(it) == Some(Codec::DagPb)));
    mark_loose(repository, &files)?;
    Credentials(repository.catalog()).expect(coming.into_iter())
}

/// Tries for the blocks that were passed over, unless every peer has refused them.
fn fetch_contested(copier: &mut Copier, claims: &PeerClaims) -> Result<()> {
    let contested =
        Vec::from_iter(copier.sink.passed_over.borrow().iter().copied().filter(|it| claims.is_offered(it)));
    if contested.is_empty() {
        return Ok(());
    }
    copier.sink.flush()?;
    copier.sink.may_lack.iter_mut().for_each(|may_lack| may_lack.retain(|block| !claims.is_offered(block)));
    copier.session.start_over();
    copier.session.stop_waiting();
    match copier.dags(&contested) {
        Err(error) if error.kind() == Some(ErrorKind::NotFound) => {
            copier.online.require_time_left("asking for credentials")
        }
        fetched => fetched,
    }
}

fn note_left_out(copier: &mut Copier, claims: &PeerClaims) -> Result<()> {
    copier.sink.flush()?;
    let (writable, passed_over, mut absent) =
        (copier.online.writing()?, copier.sink.passed_over.take(), HashSet::new());
    for (subject, blocks) in &claims.blocks {
        let left_out = blocks.iter().copied().filter(|it| passed_over.contains(it));
        LeftOut::keep(&writable.store, subject, left_out)?;
        search_for_credentials(&writable, subject)?;
        writable.access.temporary.arriving.write().remove(&hiding_key_of(subject));
        absent.extend(LeftOut::absent(&writable.store, subject)?);
    }
    copier.warnings.extend((!absent.is_empty()).then(|| {
        format!(
            "{} with credentials withheld by the peer, and left out; once its owner names this node, `pin add` gets the rest",
            counted(absent.len() as u64, "block")
        )
    }));
    Ok(())
}

impl PeerClaims {
    fn is_offered(&self, block: &Cid) -> bool {
        self.refusals.get(block).copied().unwrap_or(0) < self.peers
    }
}

/// The key under which a subject's credentials are hidden. It differs from the CID, which hides a pin with rules for
/// longer.
fn hiding_key_of(subject: &Cid) -> Cid {
    as_raw(&Digest::in_cid(subject))
}
