//! Announcing to the network what is kept and published here. A turn costs what has changed since the last.

mod content;
mod names;
mod news;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, select};
use parking_lot::Mutex;
use warchain_common::text::counted;
use warchain_common::{Digest, Observer, Result, Time};
use warchain_network::ProvidedChanges;
use warchain_repository::access::{Viewer, take_newly_covered};

use self::content::AnnouncedContent;
use self::names::AnnouncedNames;
use self::news::NewsDesk;
use crate::context::{Context, ServerState, Service};
use crate::lookup::gossip::HintState;
use crate::replication::state::ReplicationState;

const MIN_INTERVAL: Duration = Duration::from_millis(250);
const MAX_INTERVAL: Duration = Duration::from_secs(20);
/// A put can open what was withheld of another crawl, and nothing notes that, so everything is looked at again this often.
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
    desk: NewsDesk,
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
    let Announced { content, names, reviewed, desk } = &mut *state.announced.lock();
    let repository = context.reading_unfiltered()?.seen_by(Viewer::Stranger);
    let (store, rules) = (&repository.store, repository.access.rule_set().outline(Time::now()));
    let noted = store.roots().take_changed().zip(take_newly_covered(repository.catalog().index));
    let is_reviewed = reviewed.is_some_and(|(at, old)| old == rules && at.elapsed() < REVIEW_EVERY);
    let noted = noted.filter(|_| is_reviewed);

    let needs_review = noted.is_none();
    let (changed, covered) = match noted {
        Some(noted) => noted,
        None => {
            *reviewed = None;
            let mut all = content.all_roots(store)?;
            all.extend(names.all_roots(store)?.into_iter().chain(desk.held()));
            *reviewed = Some((Instant::now(), rules));
            (all, Default::default())
        }
    };
    let (mut changes, mut failure) = (ProvidedChanges::default(), None);
    let mut news = desk.read(store, changed, &mut failure);
    news.needs_review = needs_review;
    let is_quiet = server.is_write_guard_free();
    let news = desk.settle(news, server.writes_ended(), is_quiet);

    // What may have come to be withheld does not wait for a writer.
    let mut nodes = match needs_review || news.needs_review {
        true => content.all_nodes().collect(),
        false => content.nodes_with(&covered),
    };
    if needs_review || news.needs_review || !covered.is_empty() {
        names.reconsider();
    }
    nodes.append(&mut content.follow(&news));
    let examined = content.examine(store, nodes, &mut changes, &mut failure);
    server.network.provide(changes);
    state.examined.fetch_add(examined, Relaxed);
    failure.map_or(Ok(()), Err).and(names.update(context, server, &news))
}
