//! The letters of a shared job, in which peers tell each other their status and their new facts.
//!
//! A fact stays in this peer's log, so one that cannot be delivered is sent later, or to an heir.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use warchain_common::text::counted;
use warchain_common::{Digest, Result};
use warchain_formats::keys::PublicKey;
use warchain_store::dag::cbor;

use crate::frontier::{Entry, Stage};
use crate::link::{self, Key, Link};
use crate::sharing::{Handover, Phase, Sharing, Status};
use crate::state::{Desk, State};

const VERSION: u8 = 1;
/// With the largest link after it, a letter stays within what a question may have.
const FULL_LETTER_BYTES: usize = 48 << 10;
const MAX_FACTS_READ: usize = 10_000;
const ROUND: Duration = Duration::from_millis(50);
/// How long partners that do not answer are waited for at the start, and at the end.
const GATHERING_TIME: Duration = Duration::from_secs(3);
const LEAVING_TIME: Duration = Duration::from_secs(5);

/// The way to the peers.
pub trait Post: Sync {
    /// Those that may take part, without this one.
    fn admitted(&self) -> Result<Vec<PublicKey>>;

    /// Sends each its letter, and returns the replies that came in time.
    fn exchange(&self, letters: Vec<(PublicKey, Vec<u8>)>) -> HashMap<PublicKey, Vec<u8>>;
}

/// A reply is a letter without facts.
#[derive(Serialize, Deserialize)]
struct Letter {
    crawl: String,
    v: u8,
    terms: Digest,
    status: Status,
    facts: Vec<(Link, Option<PublicKey>)>,
}

impl Desk {
    /// Takes a letter from an admitted peer, and returns the reply; `None` if it is for no job of this name.
    pub fn answer(&self, peer: PublicKey, letter: &[u8]) -> Option<Vec<u8>> {
        let (letter, mut state) = (cbor::decode::<Letter>(letter).ok()?, self.state.lock());
        state.sharing.as_ref().filter(|sharing| sharing.name == letter.crawl)?;
        let outcome = state.read_letter(peer, letter);
        state.note_failure(outcome);
        self.work.notify_one();
        cbor::encode(&state.letter(Vec::new())?).ok().filter(|_| state.failure.is_none())
    }

    /// Exchanges letters until `farewell` gives the phase to leave in.
    pub(crate) fn correspond(&self, post: &dyn Post, farewell: impl Fn() -> Option<Phase>) -> Result<()> {
        let (start, mut quiet, mut leaving_since, mut has_warned) = (Instant::now(), None, None, false);
        loop {
            let admitted = post.admitted()?;
            let (has_news, replies) = self.round(post, &admitted)?;
            let mut state = self.state.lock();
            if admitted.is_empty() && !std::mem::replace(&mut has_warned, true) {
                state.report.notices.push("no other peer is admitted; join a chain with them, or name them as `partners` in config.toml".into());
            }
            state.review(admitted.len(), start.elapsed())?;
            self.work.notify_one();

            // If all were idle twice over and learnt nothing between, no link is on its way.
            let (status, everyone) = (state.status(), state.sharing.iter().flat_map(|it| &it.members));
            let statuses = Vec::from_iter(
                everyone.map(|(key, it)| replies.contains(key).then_some(it.status)).chain([status]),
            );
            let is_quiet = statuses.iter().all(|it| it.is_some_and(|it| it.phase == Phase::Idle));
            let is_over = is_quiet && quiet.as_ref() == Some(&statuses);
            quiet = is_quiet.then_some(statuses);
            let has_told_all = state.has_told_all();
            let Some(sharing) = &mut state.sharing else { return Ok(()) };
            sharing.is_finished |= is_over;

            if let Some(phase) = farewell()
                && (phase == Phase::Finished
                    || has_told_all
                    || leaving_since.get_or_insert_with(Instant::now).elapsed() > LEAVING_TIME)
            {
                sharing.farewell = Some(phase);
                drop(state);
                return self.round(post, &admitted).map(drop);
            }
            drop(state);
            std::thread::sleep(if has_news { Duration::ZERO } else { ROUND });
        }
    }

    /// Returns whether a full letter was delivered, and who replied.
    fn round(&self, post: &dyn Post, admitted: &[PublicKey]) -> Result<(bool, Vec<PublicKey>)> {
        let (mut letters, mut reaches) = (Vec::new(), HashMap::new());
        let state = self.state.lock();
        let (view, count) = (state.sharing.as_ref().map(|it| it.view), state.frontier.fact_count);
        for peer in admitted {
            let (letter, reach) = state.letter_to(peer)?;
            letters.push((*peer, cbor::encode(&letter)?));
            reaches.extend(reach.map(|reach| (*peer, reach)));
        }
        drop(state);
        let (replies, mut replied, mut has_news) = (post.exchange(letters), Vec::new(), false);
        let mut state = self.state.lock();
        for (peer, reply) in replies {
            let Ok(reply) = cbor::decode::<Letter>(&reply) else { continue };
            state.read_letter(peer, reply)?;
            let member = state
                .sharing
                .as_mut()
                .filter(|it| Some(it.view) == view)
                .and_then(|it| it.members.get_mut(&peer));
            if let Some((member, reach)) = member.zip(reaches.get(&peer)) {
                (member.cursor, has_news) = (*reach, has_news || *reach < count);
                replied.push(peer);
            }
        }
        Ok((has_news, replied))
    }
}

impl State {
    fn has_told_all(&self) -> bool {
        let is_delivered = self.sharing.as_ref().is_none_or(|it| it.delivered() >= self.frontier.fact_count);
        is_delivered && self.announcing.is_empty() && self.segments.unstored.is_empty()
    }

    fn status(&self) -> Option<Status> {
        let sharing = self.sharing.as_ref()?;
        let phase = match sharing.handover {
            Handover::Done
                if sharing.is_settled()
                    && !self.job.watch
                    && self.has_nothing_to_fetch()
                    && self.has_told_all() =>
            {
                Phase::Idle
            }
            Handover::Done => Phase::Working,
            _ => Phase::HandingOver,
        };
        let phase = sharing.farewell.unwrap_or(if sharing.is_finished { Phase::Finished } else { phase });
        Some(Status { life: sharing.life, view: sharing.view, phase, facts: self.frontier.fact_count })
    }

    fn letter(&self, facts: Vec<(Link, Option<PublicKey>)>) -> Option<Letter> {
        let Sharing { name, terms, .. } = self.sharing.as_ref()?;
        Some(Letter { crawl: name.clone(), v: VERSION, terms: *terms, status: self.status()?, facts })
    }

    /// Also returns how far it takes a member.
    fn letter_to(&self, peer: &PublicKey) -> Result<(Option<Letter>, Option<u64>)> {
        let (mut facts, mut bytes) = (Vec::new(), 0);
        let Some((sharing, mut position)) =
            self.sharing.as_ref().and_then(|it| Some((it, it.members.get(peer)?.cursor)))
        else {
            return Ok((self.letter(facts), None));
        };
        for fact in self.frontier.facts_from(position).take(MAX_FACTS_READ) {
            let fact = fact?;
            if sharing.concerns(peer, fact.host.as_deref(), position) {
                let told = (self.frontier.require_entry(&fact.key)?.link, fact.done_by);
                bytes += cbor::encode(&told)?.len();
                facts.push(told);
            }
            position += 1;
            if bytes >= FULL_LETTER_BYTES {
                break;
            }
        }
        Ok((self.letter(facts), Some(position)))
    }

    fn read_letter(&mut self, peer: PublicKey, letter: Letter) -> Result<()> {
        let is_idle = self.status().is_some_and(|it| it.phase == Phase::Idle);
        let Some(sharing) = self.sharing.as_mut().filter(|it| !it.is_finished && it.farewell.is_none())
        else {
            return Ok(());
        };
        if (letter.v, letter.terms) != (VERSION, sharing.terms) {
            if !sharing.strangers.contains(&peer) {
                sharing.strangers.push(peer);
                let differences = "its seeds, scope, depth, language, --witnesses, --watch or version differ";
                self.report
                    .notices
                    .push(format!("{peer} runs a job of this name and takes no part, since {differences}"));
            }
            return Ok(());
        }
        if letter.status.phase == Phase::Finished && is_idle && letter.status.view == sharing.view {
            sharing.is_finished = true;
            return Ok(());
        }
        if sharing.hear(peer, letter.status) {
            let change = if sharing.members.contains_key(&peer) { "has joined" } else { "has left" };
            self.report.notices.push(format!("{peer} {change}"));
            self.reassign();
        }
        letter.facts.into_iter().try_for_each(|(link, done_by)| self.learn(link, done_by))
    }

    fn learn(&mut self, mut link: Link, done_by: Option<PublicKey>) -> Result<()> {
        let Some(url) = link::fetchable(link.url) else { return Ok(()) };
        (link.via, link.url) = (link.via.and_then(|via| url::Url::parse(&via).ok()).map(String::from), url);
        let key = Key::of(&link.url);
        if !self.remembers(&key, link.depth) || link.is_named() {
            self.admit(key, link)?;
        }
        let Some((peer, mut entry)) = done_by.zip(done_by.map_or(Ok(None), |_| self.frontier.entry(&key))?)
        else {
            return Ok(());
        };
        if entry.done_by.contains(&peer) || entry.done_by.len() >= 2 * self.job.witnesses {
            return Ok(());
        }
        entry.done_by.push(peer);
        self.tell(key, &entry.link, done_by)?;
        let is_enough = entry.done_by.len() >= self.job.witnesses
            || self.sharing.as_ref().is_some_and(|it| it.own == peer);
        let stage = if is_enough && self.take_from_queue(&key, &entry)? { Stage::Done } else { entry.stage };
        self.frontier.save(&key, &Entry { stage, ..entry })
    }

    fn reassign(&mut self) {
        let Some(sharing) = &self.sharing else { return };
        self.hosts.all.iter_mut().for_each(|(name, host)| host.is_ours = sharing.is_ours(name));
        Vec::from_iter(self.hosts.all.keys().cloned())
            .iter()
            .for_each(|name| self.hosts.wake(name, Instant::now()));
    }

    /// Moves the view, the handover and the stored URLs on as far as they can go.
    fn review(&mut self, partners: usize, age: Duration) -> Result<()> {
        self.announce()?;
        let Some(sharing) = self.sharing.as_mut().filter(|it| !it.is_finished) else { return Ok(()) };
        let lost = sharing.drop_the_lost();
        self.report
            .notices
            .extend(lost.iter().map(|peer| format!("{peer} is lost, and its hosts move to the others")));
        if !lost.is_empty() {
            self.reassign();
            return Ok(());
        }

        let (present, needed) = (sharing.members.len() + 1, self.job.peers_needed());
        let is_gathered = present > partners || age >= GATHERING_TIME;
        if !sharing.has_begun && is_gathered && (present >= needed || self.frontier.note("begun")?) {
            sharing.has_begun = true;
            self.frontier.set_note("begun", &true)?;
        }
        let owes =
            || self.hosts.all.values().any(|host| !host.is_ours && (host.active > 0 || host.unannounced > 0));
        match sharing.handover {
            Handover::Storing if owes() => self.segments.is_pressing = true,
            Handover::Storing => sharing.handover = Handover::Telling(self.frontier.fact_count),
            Handover::Telling(position) if sharing.delivered() >= position => {
                sharing.handover = Handover::Done
            }
            _ => {}
        }
        if sharing.try_to_settle() {
            self.reassign();
            let (own, all) =
                (self.hosts.all.values().filter(|host| host.is_ours).count(), self.hosts.all.len() as u64);
            let peers = counted(present as u64, "peer");
            self.report.notices.push(format!(
                "the job has {peers}, and this one has {own} of the {} that it knows",
                counted(all, "host")
            ));
        }
        Ok(())
    }
}
