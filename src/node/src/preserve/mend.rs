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
use warchain_network::bitswap::Keeper;
use warchain_store::dag::Walk;
use warchain_store::dag::cbor::{self, Node as _};
use warchain_store::{Cid, Codec, Store};

use super::audit::PROOF_TIME;
use super::poll::Circle;
use crate::copy::Copier;
use crate::evidence::CRAWLS_PER_QUESTION;
use crate::replicas::{Answer, DamagedCapture, Fixity, MAX_ASKED, Question, unpack_blocks};
use crate::repository::{BULLETINS, ORIGINALS, PINS, RECEIPTS, Repository, WANTED, named_cids};
use crate::whole::is_whole;
use crate::{Checked, Node};

const ANSWER_TIME: Duration = Duration::from_secs(15);
const AUDIT_PAUSE: Duration = Duration::from_millis(50);
/// Bitswap is not tried further once this many lots in a row have brought nothing.
const MAX_VAIN_TRIES: u32 = 3;
/// How many pins a repair looks for providers of.
const MAX_HINTS: usize = 16;

/// A walk over all that is kept, which stops at what is not here.
struct Gaps<'a> {
    store: &'a Store,
    walk: Walk,
    /// The walk repeats leaves.
    given: HashSet<Cid>,
}

impl<'a> Gaps<'a> {
    fn new(store: &'a Store) -> Result<Self> {
        let (roots, mut walk) = (store.roots(), Walk::default().repeating_leaves());
        for kind in roots.kinds()?.iter().filter(|kind| *kind != WANTED) {
            for name in roots.names(kind)? {
                // A damaged root file is for the check to report, and must not keep the rest from repair.
                match roots.get(kind, &name) {
                    Err(error) if error.is_io_failure() => return Err(error.into()),
                    root => root.into_iter().flatten().for_each(|root| walk.push(root)),
                }
            }
        }
        Ok(Self { store, walk, given: HashSet::new() })
    }

    /// Up to `count` further blocks that cannot be read.
    fn next(&mut self, count: usize, require_running: &dyn Fn() -> Result<()>) -> Result<Vec<Cid>> {
        let mut gaps = Vec::new();
        while gaps.len() < count
            && let Some(cid) = self.walk.next_cid()
        {
            require_running()?;
            gaps.extend((!self.pass(&cid)? && self.given.insert(cid)).then_some(cid));
        }
        Ok(gaps)
    }

    /// Goes on below a block, and tells whether it could.
    fn pass(&mut self, cid: &Cid) -> Result<bool> {
        if self.store.is_erased(cid)? {
            return Ok(true);
        }
        if Codec::of(cid) == Some(Codec::Raw) {
            return Ok(self.store.has(cid)?);
        }
        let block = Error::if_available(self.store.get(cid))?;
        Ok(block.map(|block| drop(self.walk.descend(&block))).is_some())
    }
}

impl Repository {
    /// The kept captures whose node, head or payload is one of `blocks`.
    fn captures_among(&self, blocks: &HashSet<Cid>) -> Result<Vec<DamagedCapture>> {
        let mut found = Vec::new();
        for root in self.crawls()? {
            let crawl = Error::if_available(Crawl::read(&self.store, &root))?;
            for read in crawl.iter().flat_map(|crawl| crawl.read_captures(&self.store)) {
                let Some((cid, capture)) = Error::if_available(read)? else { continue };
                if [cid, capture.head, capture.payload].iter().any(|part| blocks.contains(part)) {
                    found.push(DamagedCapture::of(&self.store, cid, root));
                }
            }
        }
        Ok(found)
    }

    pub(super) fn has_gaps(&self, require_running: &dyn Fn() -> Result<()>) -> Result<bool> {
        Ok(!Gaps::new(&self.store)?.next(1, require_running)?.is_empty())
    }
}

impl Node {
    /// Mends what `found` names, from peers, and notes in `report` what came of that. Returns what is left.
    pub(crate) fn mend(&self, found: Checked, report: &mut Fixity) -> Result<Checked> {
        let (blocks, moved) = (report.summary.repaired_blocks, report.summary.moved_bytes);
        let mut gaps_met = HashSet::new();
        let is_changed = !found.clean && self.has_peers() && self.fetch_again(report, &mut gaps_met)?;
        let left = if is_changed { self.survey_again(&found)? } else { found.clone() };
        let lost = HashSet::<_>::from_iter(left.damaged_captures.iter().map(|it| it.cid));
        let earlier = std::mem::replace(&mut report.lost, left.damaged_captures.clone());
        let mut seen = HashSet::<_>::from_iter(report.repaired.iter().map(|it| it.cid));
        let repository = self.inspecting()?;
        // The captures of a crawl whose list was lost could not be named until now.
        let was_list_lost = is_changed && !found.problems.is_empty();
        let unnamed = if was_list_lost { repository.captures_among(&gaps_met)? } else { Vec::new() };
        let repaired = found
            .damaged_captures
            .into_iter()
            .chain(earlier)
            .chain(unnamed)
            .filter(|it| !lost.contains(&it.cid) && seen.insert(it.cid));
        // A capture whose own node was lost has its URL again.
        report.repaired.extend(repaired.map(|it| DamagedCapture::of(&repository.store, it.cid, it.crawl)));
        (report.problems, report.summary.surveyed) = (left.problems.clone(), Some(Time::now()));
        let (blocks, moved) = (report.summary.repaired_blocks - blocks, report.summary.moved_bytes - moved);
        if let Some(served) = self.served.as_ref().filter(|_| blocks > 0) {
            served.custody.counters.repaired_blocks.fetch_add(blocks, Relaxed);
            served.custody.counters.moved_bytes.fetch_add(moved, Relaxed);
            let fields = json!({"report": report.summary.id, "blocks": blocks, "moved_bytes": moved});
            self.observer.record("repaired", &format!("fetched {} again", counted(blocks, "block")), &fields);
            served.desk.doubt_ledger();
        }
        Ok(left)
    }

    /// Tells whether anything is different afterwards.
    fn fetch_again(&self, report: &mut Fixity, gaps_met: &mut HashSet<Cid>) -> Result<bool> {
        let is_known = self
            .inspecting()
            .and_then(|it| self.custody(&it)?.acquaintances(&it))
            .is_ok_and(|it| !it.is_empty());
        let node = Node { must_be_known: is_known, ..self.clone() };
        let online = node.online()?;
        let (repository, custody) = (&online.repository, node.custody(&online.repository)?);
        let (circle, partners) =
            (Circle { online: &online, custody: &custody }, custody.acquaintances(repository)?);
        circle.gather(&partners)?;
        // Asking one that has nothing costs bytes too.
        let mut partners = Vec::from_iter(partners);
        partners.sort_by_cached_key(|key| {
            custody.roster.read().heard.get(key).is_none_or(|it| it.status.holdings.is_empty())
        });
        let (pins, before) = (named_cids(&repository.store, PINS)?, report.summary.repaired_blocks);
        let subject = pins.first().copied().or(repository.home_chain()?).unwrap_or_default();
        let (is_changed, transfer) = online.copy(&subject, &|| Ok(()), |copier| {
            pins.iter().take(MAX_HINTS).for_each(|pin| copier.session.hint(*pin));
            let mut mending = Mending { circle: &circle, copier, report, partners, vain_tries: 0, gaps_met };
            mending.fill_gaps()?;
            mending.replace_what_was_made_here()
        })?;
        report.summary.repaired_blocks += transfer.blocks;
        report.summary.moved_bytes += transfer.bytes + transfer.duplicate_bytes;
        report.sources = BTreeSet::from_iter(
            report.sources.drain(..).chain(transfer.providers.into_iter().map(|it| it.peer)),
        )
        .into_iter()
        .collect();
        let is_changed = is_changed || report.summary.repaired_blocks > before;
        if is_changed {
            let turn = online.turn()?;
            node.clear_again(&turn)?;
            turn.index_roots(&*self.observer)?;
        }
        Ok(is_changed)
    }
}

struct Mending<'a, 'b> {
    circle: &'a Circle<'a>,
    copier: &'a mut Copier<'b>,
    report: &'a mut Fixity,
    /// The likeliest first.
    partners: Vec<PublicKey>,
    vain_tries: u32,
    gaps_met: &'a mut HashSet<Cid>,
}

impl Mending<'_, '_> {
    fn fill_gaps(&mut self) -> Result<()> {
        let online = self.circle.online;
        let (store, mut gaps) = (&online.repository.store, Gaps::new(&online.repository.store)?);
        let (receipts, mut lost_receipts) = (named_cids(store, RECEIPTS)?, Vec::new());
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
            self.copier.intake.flush()?;
            self.gaps_met.extend(&lacking);
            lacking.iter().try_for_each(|cid| gaps.pass(cid).map(drop))?;
        }
    }

    /// Returns the blocks that none of them gave.
    fn ask_partners(&mut self, mut lacking: Vec<Cid>) -> Result<Vec<Cid>> {
        for partner in self.partners.clone() {
            while !lacking.is_empty() {
                let question = |_: &PublicKey| Question::Blocks(lacking.clone());
                let Some((Answer::Blocks(packed), bytes)) = self.ask_between_audits(partner, question)?
                else {
                    self.partners.retain(|it| *it != partner);
                    break;
                };
                self.report.summary.moved_bytes +=
                    (cbor::encode(&question(&partner))?.len() + bytes.len()) as u64;
                let blocks = unpack_blocks(&packed, &lacking);
                blocks.iter().try_for_each(|block| self.copier.intake.keep(block))?;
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
        question: impl Fn(&PublicKey) -> Question,
    ) -> Result<Option<(Answer, Vec<u8>)>> {
        let start = Instant::now();
        loop {
            match self.circle.ask([partner], &question, ANSWER_TIME)?.remove(&partner) {
                Some((Answer::Auditing {}, _)) if start.elapsed() < 2 * PROOF_TIME => {
                    thread::sleep(AUDIT_PAUSE)
                }
                answer => return Ok(answer),
            }
            self.circle.online.network.require_running()?;
        }
    }

    /// A node on the chain makes a receipt when it is asked, and stores none.
    fn ask_for_receipts(&mut self, lacking: &mut Vec<Cid>) -> Result<()> {
        for crawls in self.circle.online.repository.crawls()?.chunks(CRAWLS_PER_QUESTION) {
            for (block, _) in self.copier.ask_about(crawls)?.receipts() {
                if let Some(place) = lacking.iter().position(|cid| cid == block.cid()) {
                    self.copier.intake.keep(&block)?;
                    self.report.summary.repaired_blocks += 1;
                    self.report.summary.moved_bytes += block.data().len() as u64;
                    lacking.swap_remove(place);
                }
            }
        }
        Ok(())
    }

    fn ask_anyone(&mut self, lacking: &[Cid]) -> Result<()> {
        if lacking.is_empty() || self.vain_tries >= MAX_VAIN_TRIES {
            return Ok(());
        }
        let Copier { session, intake, .. } = &mut *self.copier;
        let fetched = session.blocks;
        session.start_over();
        match session.fetch(lacking, intake, &mut |_| Ok(Vec::new())) {
            Err(error) if !error.is_negative_answer() => return Err(error),
            _ => self.vain_tries = if session.blocks > fetched { 0 } else { self.vain_tries + 1 },
        }
        Ok(())
    }

    /// No peer has the bulletins and lists of originals that this node made, but it can make them again.
    fn replace_what_was_made_here(&mut self) -> Result<bool> {
        let (online, mut is_changed) = (self.circle.online, false);
        let (store, roots) = (&online.repository.store, online.repository.store.roots());
        if online.network.witnesses()?.is_empty() {
            return Ok(false);
        }
        for (chain, bulletin) in roots.list(BULLETINS)? {
            if !is_whole(store, &bulletin, false)? {
                online.turn()?.store.roots().remove(BULLETINS, &chain)?;
                self.copier.receipts_of(&online.repository.crawls()?)?;
                is_changed = true;
            }
        }
        for (owner, list) in roots.list(ORIGINALS)? {
            let listed = Crawl::read(store, &list).and_then(|it| {
                it.files.iter(store).chain(it.captures.iter(store)).try_for_each(|it| it.map(drop))
            });
            if let (Ok(owner_cid), None) = (owner.parse(), Error::if_available(listed)?) {
                let turn = online.turn()?;
                turn.mark_released([list])?;
                roots.remove(ORIGINALS, &owner)?;
                turn.index_roots(&*online.node().observer)?;
                drop(turn);
                Error::if_available(self.copier.originals_of(&owner_cid))?;
                is_changed = true;
            }
        }
        Ok(is_changed)
    }
}
