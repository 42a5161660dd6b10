//! The protocol of a shared job: peers send each other their status and their new log entries.
//!
//! There is no coordinator, and entries are idempotent. Each stays in the log, so one that cannot be delivered is sent
//! later, or to the peer that takes over its host.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use warchain_common::text::counted;
use warchain_common::{Digest, Result};
use warchain_formats::keys::PublicKey;
use warchain_store::dag::cbor;

use super::state::{Desk, State};
use crate::frontier::{Entry, Stage};
use crate::link::{self, Key, Link};
use crate::peers::membership::{Handover, Phase, Sharing, Status};

const VERSION: u8 = 1;
/// Leaves room for one more link of the largest size within the network's limit on a request.
const FULL_LETTER_BYTES: usize = 48 << 10;
const MAX_FACTS_READ: usize = 10_000;
const ROUND: Duration = Duration::from_millis(50);
/// How long to wait for silent peers at the start, and at the end.
const GATHERING_TIME: Duration = Duration::from_secs(3);
const LEAVING_TIME: Duration = Duration::from_secs(5);

/// Carries messages to the other peers of a shared job.
pub trait Post: Sync {
    /// The other peers that may take part.
    fn admitted(&self) -> Result<Vec<PublicKey>>;

    /// Sends each peer its message, and returns the replies that came in time.
    fn exchange(&self, letters: Vec<(PublicKey, Vec<u8>)>) -> HashMap<PublicKey, Vec<u8>>;
}

/// A request or a reply. A reply has no log entries.
#[derive(Serialize, Deserialize)]
struct Letter {
    crawl: String,
    v: u8,
    terms: Digest,
    status: Status,
    facts: Vec<(Link, Option<PublicKey>)>,
}

impl Desk {
    /// Handles a message from an admitted peer, and returns the reply. `None` if it is for another job.
    pub fn answer(&self, peer: PublicKey, letter: &[u8]) -> Option<Vec<u8>> {
        let (letter, mut state) = (cbor::decode::<Letter>(letter).ok()?, self.state.lock());
        state.sharing.as_ref().filter(|sharing| sharing.name == letter.crawl)?;
        let outcome = read_letter(&mut state, peer, letter);
        state.note_failure(outcome);
        self.work.notify_one();
        cbor::encode(&own_letter(&state, Vec::new())?).ok().filter(|_| state.failure.is_none())
    }

    /// Exchanges messages until `final_phase` returns the phase to leave in.
    pub(crate) fn correspond(&self, post: &dyn Post, farewell: impl Fn() -> Option<Phase>) -> Result<()> {
        let (start, mut quiet, mut leaving_since, mut has_warned) = (Instant::now(), None, None, false);
        loop {
            let admitted = post.admitted()?;
            let (has_news, replies) = self.round(post, &admitted)?;
            let mut state = self.state.lock();
            if admitted.is_empty() && !std::mem::replace(&mut has_warned, true) {
                state.report.notices.push("no other peer is admitted; join a chain with them, or name them as `partners` in config.toml".into());
            }
            review(&mut state, admitted.len(), start.elapsed())?;
            self.work.notify_one();

            // If all peers were idle in two rounds with the same status, no link is still in transit.
            let (status, everyone) = (own_status(&state), state.sharing.iter().flat_map(|it| &it.members));
            let statuses = Vec::from_iter(
                everyone.map(|(key, it)| replies.contains(key).then_some(it.status)).chain([status]),
            );
            let is_quiet = statuses.iter().all(|it| it.is_some_and(|it| it.phase == Phase::Idle));
            let is_over = is_quiet && quiet.as_ref() == Some(&statuses);
            quiet = is_quiet.then_some(statuses);
            let has_told_all = has_told_all(&state);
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

    /// Returns whether a peer has more entries to receive, and which peers replied.
    fn round(&self, post: &dyn Post, admitted: &[PublicKey]) -> Result<(bool, Vec<PublicKey>)> {
        let (mut letters, mut reaches) = (Vec::new(), HashMap::new());
        let state = self.state.lock();
        let (view, count) = (state.sharing.as_ref().map(|it| it.view), state.frontier.fact_count);
        for peer in admitted {
            let (letter, reach) = letter_to(&state, peer)?;
            letters.push((*peer, cbor::encode(&letter)?));
            reaches.extend(reach.map(|reach| (*peer, reach)));
        }
        drop(state);
        let (replies, mut replied, mut has_news) = (post.exchange(letters), Vec::new(), false);
        let mut state = self.state.lock();
        for (peer, reply) in replies {
            let Ok(reply) = cbor::decode::<Letter>(&reply) else { continue };
            read_letter(&mut state, peer, reply)?;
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

fn has_told_all(state: &State) -> bool {
    let is_delivered = state.sharing.as_ref().is_none_or(|it| it.delivered() >= state.frontier.fact_count);
    is_delivered && state.announcing.is_empty() && state.segments.unstored.is_empty()
}

fn own_status(state: &State) -> Option<Status> {
    let sharing = state.sharing.as_ref()?;
    let phase = match sharing.handover {
        Handover::Done
            if sharing.is_settled()
                && !state.job.watch
                && state.has_nothing_to_fetch()
                && has_told_all(state) =>
        {
            Phase::Idle
        }
        Handover::Done => Phase::Working,
        _ => Phase::HandingOver,
    };
    let phase = sharing.farewell.unwrap_or(if sharing.is_finished { Phase::Finished } else { phase });
    Some(Status { life: sharing.life, view: sharing.view, phase, fact_count: state.frontier.fact_count })
}

fn own_letter(state: &State, facts: Vec<(Link, Option<PublicKey>)>) -> Option<Letter> {
    let Sharing { name, terms, .. } = state.sharing.as_ref()?;
    Some(Letter { crawl: name.clone(), v: VERSION, terms: *terms, status: own_status(state)?, facts })
}

/// For a member, also returns its position in the log once it has received the message.
fn letter_to(state: &State, peer: &PublicKey) -> Result<(Option<Letter>, Option<u64>)> {
    let (mut facts, mut bytes) = (Vec::new(), 0);
    let Some((sharing, mut position)) =
        state.sharing.as_ref().and_then(|it| Some((it, it.members.get(peer)?.cursor)))
    else {
        return Ok((own_letter(state, facts), None));
    };
    for fact in state.frontier.facts_from(position).take(MAX_FACTS_READ) {
        let fact = fact?;
        if sharing.concerns(peer, fact.host.as_deref(), position) {
            let told = (state.frontier.require_entry(&fact.key)?.link, fact.done_by);
            bytes += cbor::encode(&told)?.len();
            facts.push(told);
        }
        position += 1;
        if bytes >= FULL_LETTER_BYTES {
            break;
        }
    }
    Ok((own_letter(state, facts), Some(position)))
}

fn read_letter(state: &mut State, peer: PublicKey, letter: Letter) -> Result<()> {
    let is_idle = own_status(state).is_some_and(|it| it.phase == Phase::Idle);
    let Some(sharing) = state.sharing.as_mut().filter(|it| !it.is_finished && it.farewell.is_none()) else {
        return Ok(());
    };
    if (letter.v, letter.terms) != (VERSION, sharing.terms) {
        if !sharing.strangers.contains(&peer) {
            sharing.strangers.push(peer);
            let differences = "its seeds, scope, depth, language, --witnesses, --watch or version differ";
            state
                .report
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
        state.report.notices.push(format!("{peer} {change}"));
        reassign(state);
    }
    letter.facts.into_iter().try_for_each(|(link, done_by)| learn(state, link, done_by))
}

fn learn(state: &mut State, mut link: Link, done_by: Option<PublicKey>) -> Result<()> {
    let Some(url) = link::fetchable(link.url) else { return Ok(()) };
    (link.via, link.url) = (link.via.and_then(|via| url::Url::parse(&via).ok()).map(String::from), url);
    let key = Key::of(&link.url);
    if !state.remembers(&key, link.depth) || link.is_named() {
        state.admit(key, link)?;
    }
    let Some((peer, mut entry)) = done_by.zip(done_by.map_or(Ok(None), |_| state.frontier.entry(&key))?)
    else {
        return Ok(());
    };
    if entry.done_by.contains(&peer) || entry.done_by.len() >= 2 * state.job.witnesses {
        return Ok(());
    }
    entry.done_by.push(peer);
    state.tell(key, &entry.link, done_by)?;
    let is_enough =
        entry.done_by.len() >= state.job.witnesses || state.sharing.as_ref().is_some_and(|it| it.own == peer);
    let stage = if is_enough && state.take_from_queue(&key, &entry)? { Stage::Done } else { entry.stage };
    state.frontier.save(&key, &Entry { stage, ..entry })
}

fn reassign(state: &mut State) {
    let Some(sharing) = &state.sharing else { return };
    state.hosts.all.iter_mut().for_each(|(name, host)| host.is_ours = sharing.is_ours(name));
    Vec::from_iter(state.hosts.all.keys().cloned())
        .iter()
        .for_each(|name| state.hosts.wake(name, Instant::now()));
}

/// Announces stored URLs, drops silent peers, and advances the handover.
fn review(state: &mut State, partners: usize, age: Duration) -> Result<()> {
    state.announce()?;
    let Some(sharing) = state.sharing.as_mut().filter(|it| !it.is_finished) else { return Ok(()) };
    let lost = sharing.drop_the_lost();
    state
        .report
        .notices
        .extend(lost.iter().map(|peer| format!("{peer} is lost, and its hosts move to the others")));
    if !lost.is_empty() {
        reassign(state);
        return Ok(());
    }

    let (present, needed) = (sharing.members.len() + 1, state.job.peers_needed());
    let is_gathered = present > partners || age >= GATHERING_TIME;
    if !sharing.has_begun && is_gathered && (present >= needed || state.frontier.note("begun")?) {
        sharing.has_begun = true;
        state.frontier.set_note("begun", &true)?;
    }
    let owes =
        || state.hosts.all.values().any(|host| !host.is_ours && (host.active > 0 || host.unannounced > 0));
    match sharing.handover {
        Handover::Storing if owes() => state.segments.is_pressing = true,
        Handover::Storing => sharing.handover = Handover::Telling(state.frontier.fact_count),
        Handover::Telling(position) if sharing.delivered() >= position => sharing.handover = Handover::Done,
        _ => {}
    }
    if sharing.try_to_settle() {
        reassign(state);
        let (own, all) =
            (state.hosts.all.values().filter(|host| host.is_ours).count(), state.hosts.all.len() as u64);
        let peers = counted(present as u64, "peer");
        state.report.notices.push(format!(
            "the job has {peers}, and this one has {own} of the {} that it knows",
            counted(all, "host")
        ));
    }
    Ok(())
}
