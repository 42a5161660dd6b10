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

use super::state::{CrawlHandle, CrawlState};
use crate::frontier::{Entry, Stage};
use crate::link::{self, Link, UrlKey};
use crate::peers::{Handover, Membership, PeerStatus, Phase};

const VERSION: u8 = 1;
/// Leaves room for one more link of the largest size within the network's limit on a request.
const FULL_MESSAGE_BYTES: usize = 48 << 10;
const MAX_LOG_ENTRIES_READ: usize = 10_000;
const ROUND: Duration = Duration::from_millis(50);
/// How long to wait for silent peers at the start, and at the end.
const GATHERING_TIME: Duration = Duration::from_secs(3);
const LEAVING_TIME: Duration = Duration::from_secs(5);

/// Carries messages to the other peers of a shared job.
pub trait PeerTransport: Sync {
    /// The other peers that may take part.
    fn admitted(&self) -> Result<Vec<PublicKey>>;

    /// Sends each peer its message, and returns the replies that came in time.
    fn exchange(&self, messages: Vec<(PublicKey, Vec<u8>)>) -> HashMap<PublicKey, Vec<u8>>;
}

/// A request or a reply. A reply has no log entries.
#[derive(Serialize, Deserialize)]
struct Message {
    crawl: String,
    v: u8,
    #[serde(rename = "terms")]
    settings_hash: Digest,
    status: PeerStatus,
    #[serde(rename = "facts")]
    log: Vec<(Link, Option<PublicKey>)>,
}

impl CrawlHandle {
    /// Handles a message from an admitted peer, and returns the reply. `None` if it is for another job.
    pub fn receive(&self, peer: PublicKey, message: &[u8]) -> Option<Vec<u8>> {
        let (message, mut state) = (cbor::decode::<Message>(message).ok()?, self.state.lock());
        state.membership.as_ref().filter(|membership| membership.name == message.crawl)?;
        let outcome = apply_message(&mut state, peer, message);
        state.record_failure(outcome);
        self.work.notify_one();
        cbor::encode(&own_message(&state, Vec::new())?).ok().filter(|_| state.failure.is_none())
    }

    /// Exchanges messages until `final_phase` returns the phase to leave in.
    pub(crate) fn sync_with_peers(
        &self,
        transport: &dyn PeerTransport,
        final_phase: impl Fn() -> Option<Phase>,
    ) -> Result<()> {
        let (start, mut quiet, mut leaving_since, mut has_warned) = (Instant::now(), None, None, false);
        loop {
            let admitted = transport.admitted()?;
            let (has_news, replies) = self.round(transport, &admitted)?;
            let mut state = self.state.lock();
            if admitted.is_empty() && !std::mem::replace(&mut has_warned, true) {
                state.report.notices.push("no other peer is admitted; join a chain with them, or name them as `partners` in config.toml".into());
            }
            advance_handover(&mut state, admitted.len(), start.elapsed())?;
            self.work.notify_one();

            // If all peers were idle in two rounds with the same status, no link is still in transit.
            let (status, everyone) = (own_status(&state), state.membership.iter().flat_map(|it| &it.members));
            let statuses = Vec::from_iter(
                everyone.map(|(key, it)| replies.contains(key).then_some(it.status)).chain([status]),
            );
            let is_quiet = statuses.iter().all(|it| it.is_some_and(|it| it.phase == Phase::Idle));
            let is_over = is_quiet && quiet.as_ref() == Some(&statuses);
            quiet = is_quiet.then_some(statuses);
            let has_sent_log = has_sent_log(&state);
            let Some(membership) = &mut state.membership else { return Ok(()) };
            membership.is_finished |= is_over;

            if let Some(phase) = final_phase()
                && (phase == Phase::Finished
                    || has_sent_log
                    || leaving_since.get_or_insert_with(Instant::now).elapsed() > LEAVING_TIME)
            {
                membership.final_phase = Some(phase);
                drop(state);
                return self.round(transport, &admitted).map(drop);
            }
            drop(state);
            std::thread::sleep(if has_news { Duration::ZERO } else { ROUND });
        }
    }

    /// Returns whether a peer has more entries to receive, and which peers replied.
    fn round(&self, transport: &dyn PeerTransport, admitted: &[PublicKey]) -> Result<(bool, Vec<PublicKey>)> {
        let (mut messages, mut next_cursors) = (Vec::new(), HashMap::new());
        let state = self.state.lock();
        let (view, count) = (state.membership.as_ref().map(|it| it.view), state.frontier.log_length);
        for peer in admitted {
            let (message, next_cursor) = message_to(&state, peer)?;
            messages.push((*peer, cbor::encode(&message)?));
            next_cursors.extend(next_cursor.map(|next_cursor| (*peer, next_cursor)));
        }
        drop(state);
        let (replies, mut replied, mut has_news) = (transport.exchange(messages), Vec::new(), false);
        let mut state = self.state.lock();
        for (peer, reply) in replies {
            let Ok(reply) = cbor::decode::<Message>(&reply) else { continue };
            apply_message(&mut state, peer, reply)?;
            let membership = state.membership.as_mut().filter(|it| Some(it.view) == view);
            let member = membership.and_then(|it| it.members.get_mut(&peer));
            if let Some((member, next_cursor)) = member.zip(next_cursors.get(&peer)) {
                (member.cursor, has_news) = (*next_cursor, has_news || *next_cursor < count);
                replied.push(peer);
            }
        }
        Ok((has_news, replied))
    }
}

fn has_sent_log(state: &CrawlState) -> bool {
    let is_delivered = state.membership.as_ref().is_none_or(|it| it.delivered() >= state.frontier.log_length);
    is_delivered && state.announcing.is_empty() && state.segments.unstored.is_empty()
}

fn own_status(state: &CrawlState) -> Option<PeerStatus> {
    let membership @ &Membership { incarnation, view, .. } = state.membership.as_ref()?;
    let has_no_work = !state.job.watch && state.has_nothing_to_fetch() && has_sent_log(state);
    let phase = membership.final_phase.unwrap_or(match membership.handover {
        _ if membership.is_finished => Phase::Finished,
        Handover::Done if membership.is_settled() && has_no_work => Phase::Idle,
        Handover::Done => Phase::Working,
        _ => Phase::HandingOver,
    });
    Some(PeerStatus { incarnation, view, phase, log_length: state.frontier.log_length })
}

fn own_message(state: &CrawlState, log: Vec<(Link, Option<PublicKey>)>) -> Option<Message> {
    let Membership { name, settings_hash, .. } = state.membership.as_ref()?;
    let status = own_status(state)?;
    Some(Message { crawl: name.clone(), v: VERSION, settings_hash: *settings_hash, status, log })
}

/// For a member, also returns its position in the log once it has received the message.
fn message_to(state: &CrawlState, peer: &PublicKey) -> Result<(Option<Message>, Option<u64>)> {
    let (mut log, mut bytes) = (Vec::new(), 0);
    let Some((membership, mut position)) =
        state.membership.as_ref().and_then(|it| Some((it, it.members.get(peer)?.cursor)))
    else {
        return Ok((own_message(state, log), None));
    };
    for log_entry in state.frontier.log_from(position).take(MAX_LOG_ENTRIES_READ) {
        let log_entry = log_entry?;
        if membership.needs_log_entry(peer, log_entry.host.as_deref(), position) {
            let told = (state.frontier.require_entry(&log_entry.key)?.link, log_entry.done_by);
            bytes += cbor::encode(&told)?.len();
            log.push(told);
        }
        position += 1;
        if bytes >= FULL_MESSAGE_BYTES {
            break;
        }
    }
    Ok((own_message(state, log), Some(position)))
}

fn apply_message(state: &mut CrawlState, peer: PublicKey, message: Message) -> Result<()> {
    let is_idle = own_status(state).is_some_and(|it| it.phase == Phase::Idle);
    let Some(membership) = state.membership.as_mut().filter(|it| !it.is_finished && it.final_phase.is_none())
    else {
        return Ok(());
    };
    if (message.v, message.settings_hash) != (VERSION, membership.settings_hash) {
        if !membership.mismatched_peers.contains(&peer) {
            membership.mismatched_peers.push(peer);
            let differences = "its seeds, scope, depth, language, --witnesses, --watch or version differ";
            let notice = format!("{peer} runs a job of this name and takes no part, since {differences}");
            state.report.notices.push(notice);
        }
        return Ok(());
    }
    if message.status.phase == Phase::Finished && is_idle && message.status.view == membership.view {
        membership.is_finished = true;
        return Ok(());
    }
    if membership.record_status(peer, message.status) {
        let change = if membership.members.contains_key(&peer) { "has joined" } else { "has left" };
        state.report.notices.push(format!("{peer} {change}"));
        reassign(state);
    }
    message.log.into_iter().try_for_each(|(link, done_by)| apply_log_entry(state, link, done_by))
}

fn apply_log_entry(state: &mut CrawlState, mut link: Link, done_by: Option<PublicKey>) -> Result<()> {
    let Some(url) = link::fetchable(link.url) else { return Ok(()) };
    (link.via, link.url) = (link.via.and_then(|via| url::Url::parse(&via).ok()).map(String::from), url);
    let key = UrlKey::of(&link.url);
    if !state.is_recently_seen(&key, link.depth) || link.is_named() {
        state.admit(key, link)?;
    }
    let Some(peer) = done_by else { return Ok(()) };
    let Some(mut entry) = state.frontier.entry(&key)? else { return Ok(()) };
    if entry.done_by.contains(&peer) || entry.done_by.len() >= 2 * state.job.witnesses {
        return Ok(());
    }
    entry.done_by.push(peer);
    state.log_for_peers(key, &entry.link, done_by)?;
    let is_enough = entry.done_by.len() >= state.job.witnesses
        || state.membership.as_ref().is_some_and(|it| it.own == peer);
    let stage = if is_enough && state.take_from_queue(&key, &entry)? { Stage::Done } else { entry.stage };
    state.frontier.save(&key, &Entry { stage, ..entry })
}

fn reassign(state: &mut CrawlState) {
    let Some(membership) = &state.membership else { return };
    state.hosts.all.iter_mut().for_each(|(name, host)| host.is_ours = membership.is_ours(name));
    Vec::from_iter(state.hosts.all.keys().cloned())
        .iter()
        .for_each(|name| state.hosts.wake(name, Instant::now()));
}

/// Announces stored URLs, drops silent peers, and advances the handover.
fn advance_handover(state: &mut CrawlState, partners: usize, age: Duration) -> Result<()> {
    state.announce()?;
    let Some(membership) = state.membership.as_mut().filter(|it| !it.is_finished) else { return Ok(()) };
    let lost = membership.drop_silent_peers();
    for peer in &lost {
        state.report.notices.push(format!("{peer} is lost, and its hosts move to the others"));
    }
    if !lost.is_empty() {
        reassign(state);
        return Ok(());
    }

    let (present, needed) = (membership.members.len() + 1, state.job.peers_needed());
    let is_gathered = present > partners || age >= GATHERING_TIME;
    if !membership.has_begun && is_gathered && (present >= needed || state.frontier.get_meta("begun")?) {
        membership.has_begun = true;
        state.frontier.set_meta("begun", &true)?;
    }
    let must_hand_over =
        || state.hosts.all.values().any(|host| !host.is_ours && (host.active > 0 || host.unannounced > 0));
    match membership.handover {
        Handover::Storing if must_hand_over() => state.segments.is_urgent = true,
        Handover::Storing => membership.handover = Handover::Announcing(state.frontier.log_length),
        Handover::Announcing(position) if membership.delivered() >= position => {
            membership.handover = Handover::Done
        }
        _ => {}
    }
    if membership.try_to_settle() {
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
