//! The entries of the batches that may be committed: each is fetched once, and checked once.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::{Duration, Instant};

use bytes::Bytes;
use warchain_common::{Result, Time};
use warchain_store::{Block, Cid, Codec};

use crate::chain::{Entries, HASH, Statement, Submission};
use crate::consensus::LinkId;

/// Enough for a full batch at 100 kB/s. A slower answer is still taken.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// Kept low, since votes queue behind the answers on a link.
const MAX_ASKED_PER_LINK: usize = 4;

struct Wanted {
    statement: Statement,
    /// Who has them. The first is asked.
    holders: VecDeque<LinkId>,
    asked: Option<Instant>,
    /// The lowest is asked for first.
    order: u64,
}

/// By the CID of the batch.
#[derive(Default)]
pub(crate) struct EntryPool {
    /// Checked entries, with their latest capture time.
    held: HashMap<Cid, (Entries, Option<Time>)>,
    wanted: BTreeMap<Cid, Wanted>,
    arrivals: u64,
}

impl EntryPool {
    pub fn get(&self, batch: &Cid) -> Option<&Entries> {
        self.held.get(batch).map(|(entries, _)| entries)
    }

    pub fn latest_time(&self, submission: &Submission) -> Option<Time> {
        self.held.get(&submission.cid())?.1
    }

    pub fn entries(&self, submission: &Submission) -> Option<&Entries> {
        self.get(&submission.cid())
    }

    pub fn is_complete(&self, submission: &Submission) -> bool {
        submission.batch().is_none() || self.held.contains_key(&submission.cid())
    }

    /// Whether there is anyone to ask for a batch's entries.
    pub fn is_coming(&self, batch: &Cid) -> bool {
        self.wanted.get(batch).is_some_and(|wanted| !wanted.holders.is_empty())
    }

    /// Takes the entries that came with a submission, or notes that `holder` has them. A block's
    /// are `urgent`. Fails if they are wrong.
    pub fn add(
        &mut self,
        submission: &Submission,
        inline: Option<Bytes>,
        holder: Option<LinkId>,
        urgent: bool,
    ) -> Result<()> {
        let (cid, Some(batch)) =
            (submission.cid(), submission.batch().filter(|_| !self.is_complete(submission)))
        else {
            return Ok(());
        };
        self.arrivals += 1;
        let wanted = self.wanted.entry(cid).or_insert_with(|| Wanted {
            statement: batch.statement.clone(),
            holders: VecDeque::new(),
            asked: None,
            order: self.arrivals,
        });
        wanted.holders.extend(holder.filter(|link| !wanted.holders.contains(link)));
        wanted.order *= u64::from(!urgent);
        inline.map_or(Ok(()), |bytes| self.receive(&cid, bytes))
    }

    /// Fails if the entries are wrong. Those that nobody asked for are dropped unread.
    pub fn receive(&mut self, batch: &Cid, bytes: Bytes) -> Result<()> {
        let Some(Wanted { statement, .. }) = self.wanted.get(batch) else { return Ok(()) };
        let entries = Entries::new(Block::new(Codec::Raw, HASH, bytes)?, statement)?;
        let latest = entries.check(statement)?;
        self.wanted.remove(batch);
        self.held.insert(*batch, (entries, latest));
        Ok(())
    }

    /// Stops counting on `link` for one batch, or for all.
    pub fn give_up_on(&mut self, link: LinkId, batch: Option<&Cid>) {
        for (_, wanted) in self.wanted.iter_mut().filter(|(cid, _)| batch.is_none_or(|it| it == *cid)) {
            wanted.asked.take_if(|_| wanted.holders.front() == Some(&link));
            wanted.holders.retain(|holder| *holder != link);
        }
    }

    /// The requests to send now. A slow holder is replaced by the next.
    pub fn requests(&mut self, now: Instant) -> Vec<(LinkId, Cid)> {
        let mut open = HashMap::<LinkId, usize>::new();
        for wanted in self.wanted.values_mut() {
            let has_choice = wanted.holders.len() > 1;
            if wanted.asked.take_if(|asked| has_choice && now > *asked + ANSWER_TIMEOUT).is_some() {
                wanted.holders.rotate_left(1);
            }
            if let Some(link) = wanted.asked.and(wanted.holders.front()) {
                *open.entry(*link).or_default() += 1;
            }
        }
        let mut unasked = Vec::from_iter(self.wanted.iter_mut().filter(|(_, wanted)| wanted.asked.is_none()));
        unasked.sort_by_key(|(_, wanted)| wanted.order);
        let ask = |(cid, wanted): (&Cid, &mut Wanted)| {
            let load = |at: &usize| open.get(&wanted.holders[*at]).copied().unwrap_or_default();
            let idlest =
                (0..wanted.holders.len()).min_by_key(load).filter(|at| load(at) < MAX_ASKED_PER_LINK)?;
            wanted.holders.rotate_left(idlest);
            wanted.asked = Some(now);
            *open.entry(wanted.holders[0]).or_default() += 1;
            Some((wanted.holders[0], *cid))
        };
        unasked.into_iter().filter_map(ask).collect()
    }

    pub fn retain(&mut self, is_needed: impl Fn(&Cid) -> bool) {
        self.held.retain(|cid, _| is_needed(cid));
        self.wanted.retain(|cid, _| is_needed(cid));
    }
}
