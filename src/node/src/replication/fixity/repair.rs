//! Fetching again, by CID, the blocks that something kept needs and the packs no longer have.

use std::collections::{BTreeSet, HashSet};
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;
use warchain_common::text::counted;
use warchain_common::{Error, Result, Time};
use warchain_formats::archive::Crawl;
use warchain_formats::keys::PublicKey;
use warchain_network::fetch::FetchTarget;
use warchain_repository::chain::state::home_chain;
use warchain_repository::handle::RootKind;
use warchain_repository::handle::completeness::is_whole;
use warchain_repository::handle::indexing::index_roots;
use warchain_repository::handle::kept::{all_crawls, mark_released, named_cids};
use warchain_repository::integrity::check::{Checked, survey};
use warchain_repository::integrity::damage::DamagedCapture;
use warchain_repository::integrity::gaps::{MissingBlocks, captures_among};
use warchain_store::dag::cbor::{self, TypedNode as _};
use warchain_store::{Cid, PackScan, bases};

use super::report::Fixity;
use crate::access::enforce::enforce_erasures_again;
use crate::chain::handle::ChainHandle;
use crate::context::Context;
use crate::replication::audit::PROOF_TIME;
use crate::replication::partners::PartnerSession;
use crate::replication::records::message::{MAX_ASKED, PartnerAnswer, PartnerQuestion, unpack_blocks};
use crate::replication::state::{ReplicationState, replication_state};
use crate::transfer::copier::{Copier, go_online, has_peers};
use crate::transfer::evidence::CRAWLS_PER_QUESTION;
use crate::transfer::need::copy_receipts;
use crate::transfer::originals::copy_originals;

const ANSWER_TIME: Duration = Duration::from_secs(15);
const AUDIT_PAUSE: Duration = Duration::from_millis(50);
/// Bitswap is not tried further after this many requests in a row that brought nothing.
const MAX_EMPTY_TRIES: u32 = 3;
/// How many pins a repair looks for providers of.
const MAX_HINTS: usize = 16;

/// Repairs what `found` names, from peers, and notes in `report` what came of that. Returns what is left.
pub(crate) fn repair_from_peers(context: &Context, found: Checked, report: &mut Fixity) -> Result<Checked> {
    let (blocks, moved) = (report.summary.repaired_blocks, report.summary.moved_bytes);
    let mut gaps_met = HashSet::new();
    let is_changed = !found.clean && has_peers(context) && fetch_again(context, report, &mut gaps_met)?;
    let left = if is_changed { survey_again(context, &found)? } else { found.clone() };
    let lost = HashSet::<_>::from_iter(left.damaged_captures.iter().map(|it| it.cid));
    let earlier = std::mem::replace(&mut report.lost, left.damaged_captures.clone());
    let mut seen = HashSet::<_>::from_iter(report.repaired.iter().map(|it| it.cid));
    let repository = context.reading_unfiltered()?;
    // The captures of a crawl whose list was lost could not be named until now.
    let was_list_lost = is_changed && !found.problems.is_empty();
    let unnamed = if was_list_lost { captures_among(&repository, &gaps_met)? } else { Vec::new() };
    let repaired = found
        .damaged_captures
        .into_iter()
        .chain(earlier)
        .chain(unnamed)
        .filter(|it| !lost.contains(&it.cid) && seen.insert(it.cid));
    // A capture whose own node was lost has its URL again.
    let repaired = repaired.map(|it| DamagedCapture::of(&repository.store, it.cid, it.crawl));
    // One that has none was not repaired: a rebuilt index no longer knows of it.
    report.repaired.extend(repaired.filter(|it| it.url.is_some()));
    (report.problems, report.summary.surveyed) = (left.problems.clone(), Some(Time::now()));
    let (blocks, moved) = (report.summary.repaired_blocks - blocks, report.summary.moved_bytes - moved);
    if let Some(server) = context.server.as_ref().filter(|_| blocks > 0) {
        server.state::<ReplicationState>().counters.repaired_blocks.fetch_add(blocks, Relaxed);
        server.state::<ReplicationState>().counters.moved_bytes.fetch_add(moved, Relaxed);
        let fields = json!({"report": report.summary.id, "blocks": blocks, "moved_bytes": moved});
        context.observer.record("repaired", &format!("fetched {} again", counted(blocks, "block")), &fields);
        server.state::<ChainHandle>().request_ledger_check();
    }
    Ok(left)
}

/// Tells whether anything is different afterwards.
fn fetch_again(context: &Context, report: &mut Fixity, gaps_met: &mut HashSet<Cid>) -> Result<bool> {
    let is_known = context
        .reading_unfiltered()
        .and_then(|it| replication_state(context, &it)?.known_keys(&it))
        .is_ok_and(|it| !it.is_empty());
    let identified = Context { needs_own_key: is_known, ..context.clone() };
    let online = go_online(&identified)?;
    let (repository, replication) = (&online.repository, replication_state(&identified, &online.repository)?);
    let (session, partners) =
        (PartnerSession { online: &online, replication: &replication }, replication.known_keys(repository)?);
    session.connect(&partners)?;
    // Partners that hold copies are asked first, since every question costs bytes.
    let mut partners = Vec::from_iter(partners);
    partners.sort_by_cached_key(|key| {
        replication.roster.read().heard.get(key).is_none_or(|it| it.status.holdings.is_empty())
    });
    let (pins, before) = (named_cids(&repository.store, RootKind::Pins)?, report.summary.repaired_blocks);
    let subject = pins.first().copied().or(home_chain(repository)?).unwrap_or_default();
    let (is_changed, transfer) = online.copy(&subject, |copier| {
        pins.iter().take(MAX_HINTS).for_each(|pin| copier.session.hint(*pin));
        let mut repairer = Repairer { session: &session, copier, report, partners, empty_tries: 0, gaps_met };
        repairer.fetch_bases()?;
        repairer.fill_gaps()?;
        repairer.replace_what_was_made_here()
    })?;
    report.summary.repaired_blocks += transfer.blocks;
    report.summary.moved_bytes += transfer.bytes + transfer.duplicate_bytes;
    report.sources =
        BTreeSet::from_iter(report.sources.drain(..).chain(transfer.providers.into_iter().map(|it| it.peer)))
            .into_iter()
            .collect();
    let is_changed = is_changed || report.summary.repaired_blocks > before;
    if is_changed {
        let writable = online.writing()?;
        enforce_erasures_again(&identified, &writable)?;
        index_roots(&writable, &*context.observer)?;
    }
    Ok(is_changed)
}

struct Repairer<'a, 'b> {
    session: &'a PartnerSession<'a>,
    copier: &'a mut Copier<'b>,
    report: &'a mut Fixity,
    /// The likeliest first.
    partners: Vec<PublicKey>,
    empty_tries: u32,
    gaps_met: &'a mut HashSet<Cid>,
}

impl Repairer<'_, '_> {
    /// These come first, since each brings back all its deltas, which the peers may not have.
    fn fetch_bases(&mut self) -> Result<()> {
        for lacking in bases::lost(&self.session.online.repository.store)?.chunks(MAX_ASKED) {
            let rest = self.ask_partners(lacking.to_vec())?;
            self.ask_anyone(&rest)?;
            self.gaps_met.extend(lacking);
        }
        // No peer may have kept a base, and yet have its versions.
        self.empty_tries = 0;
        self.copier.sink.flush()
    }

    fn fill_gaps(&mut self) -> Result<()> {
        let online = self.session.online;
        let (store, mut gaps) = (&online.repository.store, MissingBlocks::new(&online.repository.store)?);
        let (receipts, mut lost_receipts) = (named_cids(store, RootKind::Receipts)?, Vec::new());
        loop {
            let mut lacking = gaps.next(8 * MAX_ASKED, &|| online.network.require_running())?;
            let mut rest = Vec::new();
            if !lacking.is_empty() {
                for some in lacking.chunks(MAX_ASKED) {
                    rest.extend(self.ask_partners(some.to_vec())?);
                }
                lost_receipts.extend(rest.extract_if(.., |cid| receipts.contains(cid)));
            } else if !lost_receipts.is_empty() {
                // They come last, since they are asked for by crawl, and the crawls may have been lost too.
                lacking = std::mem::take(&mut lost_receipts);
                rest = lacking.clone();
                self.ask_for_receipts(&mut rest)?;
            } else {
                return Ok(());
            }
            self.ask_anyone(&rest)?;
            self.copier.sink.flush()?;
            self.gaps_met.extend(&lacking);
            lacking.iter().try_for_each(|cid| gaps.pass(cid).map(drop))?;
        }
    }

    /// Returns the blocks that none of them gave.
    fn ask_partners(&mut self, mut lacking: Vec<Cid>) -> Result<Vec<Cid>> {
        for partner in self.partners.clone() {
            while !lacking.is_empty() {
                let question = |_: &PublicKey| PartnerQuestion::Blocks(lacking.clone());
                let Some((PartnerAnswer::Blocks(packed), bytes)) =
                    self.ask_between_audits(partner, question)?
                else {
                    self.partners.retain(|it| *it != partner);
                    break;
                };
                self.report.summary.moved_bytes +=
                    (cbor::encode(&question(&partner))?.len() + bytes.len()) as u64;
                let blocks = unpack_blocks(&packed, &lacking);
                blocks.iter().try_for_each(|block| self.copier.sink.put(block))?;
                let (given, count) =
                    (HashSet::<_>::from_iter(blocks.iter().map(|block| *block.cid())), lacking.len());
                lacking.retain(|cid| !given.contains(cid));
                if lacking.len() == count {
                    break;
                }
                self.report.summary.repaired_blocks += (count - lacking.len()) as u64;
                self.report.sources.push(partner.peer_id()?);
                self.partners.sort_by_key(|it| *it != partner);
            }
        }
        Ok(lacking)
    }

    /// An auditor withholds its sample while it waits for proofs, which is no sign that it lacks those blocks.
    fn ask_between_audits(
        &self,
        partner: PublicKey,
        question: impl Fn(&PublicKey) -> PartnerQuestion,
    ) -> Result<Option<(PartnerAnswer, Vec<u8>)>> {
        let start = Instant::now();
        loop {
            match self.session.ask([partner], &question, ANSWER_TIME)?.remove(&partner) {
                Some((PartnerAnswer::Auditing {}, _)) if start.elapsed() < 2 * PROOF_TIME => {
                    thread::sleep(AUDIT_PAUSE)
                }
                answer => return Ok(answer),
            }
            self.session.online.network.require_running()?;
        }
    }

    /// A node on the chain makes a receipt when it is asked, and stores none.
    fn ask_for_receipts(&mut self, lacking: &mut Vec<Cid>) -> Result<()> {
        for crawls in all_crawls(&self.session.online.repository)?.chunks(CRAWLS_PER_QUESTION) {
            for (block, _) in self.copier.ask_about(crawls)?.receipts() {
                if let Some(place) = lacking.iter().position(|cid| cid == block.cid()) {
                    self.copier.sink.put(&block)?;
                    self.report.summary.repaired_blocks += 1;
                    self.report.summary.moved_bytes += block.data().len() as u64;
                    lacking.swap_remove(place);
                }
            }
        }
        Ok(())
    }

    fn ask_anyone(&mut self, lacking: &[Cid]) -> Result<()> {
        if lacking.is_empty() || self.empty_tries >= MAX_EMPTY_TRIES {
            return Ok(());
        }
        let Copier { session, sink, .. } = &mut *self.copier;
        let fetched = session.blocks;
        session.start_over();
        match session.fetch(lacking, sink, &mut |_| Ok(Vec::new())) {
            Err(error) if !error.is_negative_answer() => return Err(error),
            _ => self.empty_tries = if session.blocks > fetched { 0 } else { self.empty_tries + 1 },
        }
        Ok(())
    }

    /// Rebuilds the lost checkpoints and lists of originals. This node made them, so no peer has them.
    fn replace_what_was_made_here(&mut self) -> Result<bool> {
        let (online, mut is_changed) = (self.session.online, false);
        let (store, roots) = (&online.repository.store, online.repository.roots());
        if online.network.evidence_peers()?.is_empty() {
            return Ok(false);
        }
        for (chain, checkpoint) in roots.list(RootKind::PeerCheckpoints)? {
            if !is_whole(store, &checkpoint, false)? {
                online.writing()?.roots().remove(RootKind::PeerCheckpoints, &chain)?;
                copy_receipts(self.copier, &all_crawls(&online.repository)?)?;
                is_changed = true;
            }
        }
        for (owner, list) in roots.list(RootKind::Originals)? {
            let listed = Crawl::read(store, &list).and_then(|it| {
                it.files.iter(store).chain(it.captures.iter(store)).try_for_each(|it| it.map(drop))
            });
            if let (Ok(owner_cid), None) = (owner.parse(), Error::if_available(listed)?) {
                let writable = online.writing()?;
                mark_released(&writable, [list])?;
                roots.remove(RootKind::Originals, &owner)?;
                index_roots(&writable, online.observer())?;
                drop(writable);
                Error::if_available(copy_originals(self.copier, &owner_cid))?;
                is_changed = true;
            }
        }
        Ok(is_changed)
    }
}

/// Finds what is still wrong, now that the damaged packs of `earlier` are set aside.
pub(crate) fn survey_again(context: &Context, earlier: &Checked) -> Result<Checked> {
    let (repository, scan) = (context.reading_unfiltered()?, PackScan::default());
    let Checked { clean, damaged_captures, problems, .. } =
        survey(&context.state_files(), &repository, &scan, Checked::default(), true)?;
    Ok(Checked { clean, damaged_captures, problems, ..earlier.clone() })
}
