//! Announcing to the network what is kept and published here. A turn costs what has changed since the last.

mod content;
mod names;

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, select};
use parking_lot::Mutex;
use warchain_common::text::counted;
use warchain_common::{Digest, Observer, Result, Time};
use warchain_network::ProvidedChanges;
use warchain_repository::access::Viewer;

use self::content::{AnnouncedContent, NodeId};
use self::names::AnnouncedNames;
use crate::context::{Context, ServerState, Service};
use crate::lookup::gossip::HintState;
use crate::replication::state::ReplicationState;

const MIN_INTERVAL: Duration = Duration::from_millis(250);
const MAX_INTERVAL: Duration = Duration::from_secs(20);
/// A put can change what a rule withholds of other crawls, so everything is looked at again this often.
const REVIEW_EVERY: Duration = Duration::from_secs(6 * 3600);

#[derive(Default)]
pub(crate) struct AnnouncerState {
    announced: Mutex<Announced>,
    /// How many pins, versions and crawls have been read, to see what to announce.
    pub examined: AtomicU64,
}

#[derive(Default)]
struct Announced {
    content: AnnouncedContent,
    names: AnnouncedNames,
    /// When everything was last looked at, and under which rules.
    reviewed: Option<(Instant, Digest)>,
    unsettled: Option<Unsettled>,
}

/// What was looked at while a writer was at work. The writer may not have indexed its rules yet, so it is looked at
/// again afterwards.
#[derive(Default)]
struct Unsettled {
    writes_ended: u64,
    nodes: BTreeSet<NodeId>,
    has_new_rules: bool,
}

/// Announces the kept roots and the published names to the network.
pub(crate) struct Announcer;

impl Service for Announcer {
    fn run(&self, context: &Context, server: &ServerState, stopped: &Receiver<()>) {
        let (background, mut is_failing) = (context.for_background(), false);
        loop {
            if let Err(error) = announce(&background, server) {
                context.observer.notice(&format!("cannot announce what is kept: {error}"));
            }
            report_undelivered(server, &mut is_failing, &*context.observer);
            let life_left = server.state::<AnnouncerState>().announced.lock().names.shortest_life();
            let interval =
                life_left.map_or(MAX_INTERVAL, |left| (left / 4).clamp(MIN_INTERVAL, MAX_INTERVAL));
            select! {
                recv(stopped) -> _ => return,
                recv(server.changed) -> _ => { server.state::<HintState>().reconsider(); server.state::<ReplicationState>().news.notify(); }
                default(interval) => {}
            }
        }
    }
}

fn report_undelivered(server: &ServerState, was_failing: &mut bool, observer: &dyn Observer) {
    let Ok(state) = server.network.announcing() else { return };
    let (names, cids) = (state.names.undelivered, state.roots.undelivered + state.files.undelivered);
    let is_failing = names + cids > 0;
    match (std::mem::replace(was_failing, is_failing), is_failing) {
        (false, true) => observer.notice(&format!(
            "no peer took the records of {} and {}, so others may not find them; still trying",
            counted(names, "name"),
            counted(cids, "CID")
        )),
        (true, false) => {
            observer.record("announced", "the records reach peers again", &serde_json::Value::Null)
        }
        _ => {}
    }
}

/// Tells the network what has changed. One root that cannot be read holds up no other.
pub(crate) fn announce(context: &Context, server: &ServerState) -> Result<()> {
    let state = server.state::<AnnouncerState>();
    let Announced { content, names, reviewed, unsettled } = &mut *state.announced.lock();
    let repository = context.reading_unfiltered()?.seen_by(Viewer::Stranger);
    let (store, rules) = (&repository.store, repository.access.rule_set().outline(Time::now()));
    let changed = store.roots().take_changed();
    let (writes_ended, is_quiet) = (server.writes_ended(), server.is_write_guard_free());
    let settled = unsettled.take_if(|it| is_quiet || it.writes_ended < writes_ended).unwrap_or_default();
    let has_new_rules = reviewed.is_some_and(|(_, old)| old != rules);
    let is_review_due = reviewed.is_none_or(|(at, _)| at.elapsed() > REVIEW_EVERY);

    let (mut changes, mut failure, mut again) = (ProvidedChanges::default(), None, settled.nodes);
    let changed = match changed.filter(|_| !(is_review_due || has_new_rules || settled.has_new_rules)) {
        Some(changed) => changed,
        None => {
            *reviewed = None;
            let mut all = content.all_roots(store)?;
            all.extend(names.all_roots(store)?);
            again.extend(content.all_nodes());
            *reviewed = Some((Instant::now(), rules));
            all
        }
    };
    let touched = content.follow(store, &changed, &mut failure);
    let examined = content.examine(store, touched, &mut changes, &mut failure);
    again.retain(|id| !examined.contains(id));
    let count = examined.len() + content.examine(store, again, &mut changes, &mut failure).len();
    server.network.provide(changes);
    state.examined.fetch_add(count as u64, Relaxed);
    if !is_quiet {
        let pending = unsettled.get_or_insert_default();
        pending.writes_ended = writes_ended;
        pending.has_new_rules |= has_new_rules;
        pending.nodes.extend(examined);
    }
    failure.map_or(Ok(()), Err).and(names.update(context, server, &changed))
}
