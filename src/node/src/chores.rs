//! What a server does unasked: announce what it keeps, finish pins, and follow names.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use crossbeam_channel::{Receiver, RecvTimeoutError, select};
use warchain_common::text::counted;
use warchain_common::{Error, Observer, Result, Time};
use warchain_formats::archive::Crawl;
use warchain_network::ipns::Record;
use warchain_repository::access::Viewer;
use warchain_store::dag::cbor::Node as _;
use warchain_store::{Cid, Store};

use crate::Node;
use crate::repository::{COLLECTIONS, PINS, WANTED, crawls_in_pin, named_cids};
use crate::served::Served;

/// Of a crawl with more files than this, the rest are found through the crawl.
const MAX_ANNOUNCED_FILES: usize = 1024;
const MAX_CHORES: usize = 16;
const NAME_CHECK_GAP: Duration = Duration::from_secs(20);
const PIN_CHECK_GAP: Duration = Duration::from_millis(250);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(crate) struct Announced {
    /// Each root and crawl that is announced.
    under: HashMap<Cid, Parts>,
    /// Whether the network is yet to be told of `under`.
    has_changed: bool,
    /// The record that was last published under each label.
    records: HashMap<String, Record>,
    /// Whether the log has said that some record reached no peer.
    is_failing: bool,
}

/// What is announced with a collection, or with a crawl.
enum Parts {
    Crawls(Box<[Cid]>),
    Files(Box<[Cid]>),
}

impl Parts {
    fn of(store: &Store, root: &Cid) -> Result<Self> {
        let (crawls, mut files) = (crawls_in_pin(store, root)?, Vec::new());
        if crawls != [*root] {
            return Ok(Self::Crawls(crawls.into()));
        }
        for file in Crawl::read(store, root)?.read_files(store).take(MAX_ANNOUNCED_FILES) {
            let file = file?;
            files.extend([file.content].into_iter().chain(file.original));
        }
        Ok(Self::Files(files.into()))
    }

    fn files(&self) -> &[Cid] {
        match self {
            Self::Crawls(_) => &[],
            Self::Files(files) => files,
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Chore {
    /// A wanted CID, or a name that is followed.
    Pin(String),
    Evidence,
}

impl fmt::Display for Chore {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pin(name) => write!(formatter, "the pin of {name} is not finished"),
            Self::Evidence => write!(formatter, "cannot fetch the commits that are lacking"),
        }
    }
}

/// When a chore is next due, and how it last failed.
struct Attempt {
    due: Instant,
    gap: Duration,
    failure: Option<String>,
}

impl Node {
    pub(crate) fn keep_announcing(&self, served: &Served, stopped: &Receiver<()>) {
        let (node, mut announced) = (self.unattended(), Announced::default());
        loop {
            if let Err(error) = node.announce(served, &mut announced) {
                self.observer.notice(&format!("cannot announce what is kept: {error}"));
            }
            self.report_undelivered(served, &mut announced);
            let lives_left = announced
                .records
                .values()
                .filter(|it| it.is_current())
                .map(|it| it.expires.distance(Time::now()));
            let gap = lives_left.map(|left| left / 4).fold(NAME_CHECK_GAP, Duration::min).max(PIN_CHECK_GAP);
            select! {
                recv(stopped) -> _ => return,
                recv(served.changed) -> _ => { served.hints.reconsider(); served.custody.news.ring(); }
                default(gap) => {}
            }
        }
    }

    fn report_undelivered(&self, served: &Served, announced: &mut Announced) {
        let Ok((names, cids)) = served.network.undelivered() else { return };
        let is_failing = names + cids > 0;
        match (std::mem::replace(&mut announced.is_failing, is_failing), is_failing) {
            (false, true) => self.observer.notice(&format!(
                "no peer took the records of {} and {}, so others may not find them; still trying",
                counted(names, "name"),
                counted(cids, "CID")
            )),
            (true, false) => {
                self.observer.record("announced", "the records reach peers again", &serde_json::Value::Null)
            }
            _ => {}
        }
    }

    pub(crate) fn announce(&self, served: &Served, announced: &mut Announced) -> Result<()> {
        let store = self.inspecting()?.seen_by(Viewer::Stranger).store;
        let mut roots = named_cids(&store, PINS)?;
        roots.extend(store.roots().list(COLLECTIONS)?.into_iter().map(|(_, head)| head));
        let mut seen = HashSet::new();
        while let Some(cid) = roots.pop() {
            if seen.contains(&cid) || store.hides(&cid)? {
                continue;
            }
            let parts = match announced.under.entry(cid) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => {
                    let Some(parts) = Error::if_available(Parts::of(&store, &cid))? else { continue };
                    announced.has_changed = true;
                    place.insert(parts)
                }
            };
            seen.insert(cid);
            if let Parts::Crawls(crawls) = parts {
                roots.extend(crawls.iter());
            }
        }
        announced.has_changed |= announced.under.len() > seen.len();
        if std::mem::take(&mut announced.has_changed) {
            announced.under.retain(|cid, _| seen.contains(cid));
            let files = announced.under.values().flat_map(Parts::files);
            served.network.provide(announced.under.keys().chain(files));
        }
        let records = HashMap::<_, _>::from_iter(self.renew_names(&served.key)?);
        for (_, dropped) in announced.records.extract_if(|label, _| !records.contains_key(label)) {
            served.network.unpublish(dropped.name);
        }
        for (label, record) in records {
            if announced.records.insert(label, record.clone()).as_ref() != Some(&record) {
                served.network.publish(&record);
            }
        }
        Ok(())
    }

    /// Chores run side by side, so that a pin which takes days holds up no other.
    pub(crate) fn keep_pinning(&self, served: &Served, stopped: &Receiver<()>) {
        let (node, mut attempts) = (&self.unattended(), HashMap::<Chore, Attempt>::new());
        let usual_gap = Duration::from_secs(served.network.config.follow_seconds.max(1).into());
        let ((finish, finished), mut running) = (crossbeam_channel::bounded(MAX_CHORES), HashSet::new());
        thread::scope(|scope| {
            loop {
                let chores = self.chores(served).unwrap_or_default();
                attempts.retain(|chore, _| chores.contains(chore) || running.contains(chore));
                for chore in chores {
                    let is_due = attempts.get(&chore).is_none_or(|attempt| attempt.due <= Instant::now());
                    if is_due && running.len() < MAX_CHORES && running.insert(chore.clone()) {
                        let finish = finish.clone();
                        scope.spawn(move || finish.send((node.carry_out(&chore), chore)).is_ok());
                    }
                }
                if stopped.recv_timeout(PIN_CHECK_GAP) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
                for (outcome, chore) in finished.try_iter() {
                    running.remove(&chore);
                    served.note(outcome.as_ref().copied());
                    let (last, failure) =
                        (attempts.remove(&chore), outcome.err().map(|error| format!("{chore}: {error}")));
                    let is_news = last.as_ref().is_none_or(|last| last.failure != failure);
                    failure.iter().filter(|_| is_news).for_each(|failure| self.observer.notice(failure));
                    let gap = match last.filter(|last| last.failure.is_some()) {
                        _ if failure.is_none() => usual_gap,
                        Some(last) => (last.gap * 2).min(LONGEST_RETRY).min(usual_gap),
                        None => FIRST_RETRY,
                    };
                    attempts.insert(chore, Attempt { due: Instant::now() + gap, gap, failure });
                }
            }
        });
    }

    fn carry_out(&self, chore: &Chore) -> Result<()> {
        let Chore::Pin(name) = chore else { return self.seek_evidence() };
        self.resume_pin(name)?.iter().for_each(|root| self.observer.notice(&format!("pinned {root}")));
        Ok(())
    }

    /// The names that are followed, the wanted CIDs that nobody is fetching, and any lacking commits.
    fn chores(&self, served: &Served) -> Result<Vec<Chore>> {
        let repository = self.inspecting()?;
        let follows = repository.follows()?;
        let mut wanted = named_cids(&repository.store, WANTED)?;
        wanted.retain(|cid| {
            !served.pinning.lock().contains(cid) && follows.iter().all(|it| it.wanted() != Some(*cid))
        });
        let names = follows.into_iter().map(|follow| format!("/ipns/{}", follow.name));
        let pins = names.chain(wanted.iter().map(Cid::to_string)).map(Chore::Pin);
        Ok(pins.chain((!served.network.witnesses()?.is_empty()).then_some(Chore::Evidence)).collect())
    }

    pub(crate) fn unattended(&self) -> Node {
        self.clone().with_observer(Arc::new(Unattended(self.observer.clone())))
    }
}

/// A server's log has no use for progress bars, or for hearing that a chore is waiting.
struct Unattended(Arc<dyn Observer>);

impl Observer for Unattended {
    fn notice(&self, message: &str) {
        if !message.starts_with("waiting") {
            self.0.notice(message);
        }
    }

    fn record(&self, event: &str, message: &str, fields: &serde_json::Value) {
        self.0.record(event, message, fields);
    }
}
