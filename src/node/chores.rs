//! What a server does unasked: announce what it keeps, finish pins, and follow names.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, select};

use super::Node;
use super::repository::{COLLECTIONS, PINS, WANTED, crawls_in_pin, named_cids};
use super::served::Served;
use crate::archive::Crawl;
use crate::store::dag::cbor::Node as _;
use crate::store::{Cid, Store};
use crate::{Error, Observer, Result};

/// Of a crawl with more files than this, the rest are found through the crawl.
const MAX_ANNOUNCED_FILES: usize = 1024;
const NAME_CHECK_GAP: Duration = Duration::from_secs(20);
const PIN_CHECK_GAP: Duration = Duration::from_millis(250);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct Announced {
    /// What each root is announced with.
    under: HashMap<Cid, Vec<Cid>>,
    /// The record that was last published under each label.
    records: HashMap<String, Vec<u8>>,
}

/// When a chore is next due, and how it last failed.
struct Attempt {
    due: Instant,
    gap: Duration,
    failure: Option<String>,
}

impl Node {
    pub(super) fn keep_announcing(&self, served: &Served, stopped: &Receiver<()>) {
        let (node, mut announced) = (self.unattended(), Announced::default());
        loop {
            if let Err(error) = node.announce(served, &mut announced) {
                self.observer.notice(&format!("cannot announce what is kept: {error}"));
            }
            select! {
                recv(stopped) -> _ => return,
                recv(served.changed) -> _ => {}
                default(NAME_CHECK_GAP) => {}
            }
        }
    }

    pub(super) fn announce(&self, served: &Served, announced: &mut Announced) -> Result<()> {
        let store = self.reading()?.store;
        let mut roots = named_cids(&store, PINS)?;
        roots.extend(store.roots().list(COLLECTIONS)?.into_iter().map(|(_, head)| head));
        let mut under = HashMap::new();
        for root in roots {
            let known = announced.under.get(&root).cloned().map(Ok);
            under.extend(
                Error::if_available(known.unwrap_or_else(|| announcements(&store, &root)))?
                    .map(|it| (root, it)),
            );
        }
        if under != announced.under {
            served.network.provide(under.values().flatten().copied().collect());
            announced.under = under;
        }
        for (label, record) in self.renew_names(&served.key)? {
            if announced.records.insert(label, record.bytes.clone()).as_ref() != Some(&record.bytes) {
                served.network.publish(&record);
            }
        }
        Ok(())
    }

    pub(super) fn keep_pinning(&self, served: &Served, stopped: &Receiver<()>) {
        let (node, mut attempts) = (self.unattended(), HashMap::<String, Attempt>::new());
        let follow_gap = Duration::from_secs(served.network.config.follow_seconds.max(1).into());
        loop {
            let due = self.unfinished_pins(served).unwrap_or_default();
            attempts.retain(|name, _| due.contains(name));
            for name in due {
                let first = || Attempt { due: Instant::now(), gap: FIRST_RETRY, failure: None };
                let attempt = attempts.entry(name.clone()).or_insert_with(first);
                if attempt.due > Instant::now() {
                    continue;
                }
                let outcome = node.resume_pin(&name);
                served.note(outcome.as_ref().map(drop));
                if served.network.require_running().is_err() {
                    return;
                }
                let failure =
                    outcome.as_ref().err().map(|error| format!("the pin of {name} is not finished: {error}"));
                if let Ok(Some(root)) = outcome {
                    self.observer.notice(&format!("pinned {root}"));
                } else if let Some(failure) = failure.as_ref().filter(|_| failure != attempt.failure) {
                    self.observer.notice(failure);
                }
                let gap = if failure.is_some() { attempt.gap.min(follow_gap) } else { follow_gap };
                let next_gap =
                    if failure.is_some() { (attempt.gap * 2).min(LONGEST_RETRY) } else { FIRST_RETRY };
                *attempt = Attempt { due: Instant::now() + gap, gap: next_gap, failure };
            }
            if stopped.recv_timeout(PIN_CHECK_GAP) != Err(RecvTimeoutError::Timeout) {
                return;
            }
        }
    }

    /// The names that are followed, and the wanted CIDs that nobody is fetching.
    fn unfinished_pins(&self, served: &Served) -> Result<Vec<String>> {
        let repository = self.reading()?;
        let follows = repository.follows()?;
        let mut wanted = named_cids(&repository.store, WANTED)?;
        wanted.retain(|cid| {
            !served.pinning.lock().contains(cid) && follows.iter().all(|it| it.wanted() != Some(*cid))
        });
        Ok(wanted
            .iter()
            .map(Cid::to_string)
            .chain(follows.into_iter().map(|it| format!("/ipns/{}", it.name)))
            .collect())
    }

    fn unattended(&self) -> Node {
        self.clone().with_observer(Arc::new(Unattended(self.observer.clone())))
    }
}

/// A root, its crawls, and their files.
fn announcements(store: &Store, root: &Cid) -> Result<Vec<Cid>> {
    let mut cids = vec![*root];
    for crawl in crawls_in_pin(store, root)? {
        cids.extend((crawl != *root).then_some(crawl));
        for file in Crawl::read(store, &crawl)?.read_files(store).take(MAX_ANNOUNCED_FILES) {
            let file = file?;
            cids.extend([file.content].into_iter().chain(file.original));
        }
    }
    Ok(cids)
}

/// A server's log has no use for progress bars, or for hearing that a chore is waiting.
struct Unattended(Arc<dyn Observer>);

impl Observer for Unattended {
    fn notice(&self, message: &str) {
        if !message.starts_with("waiting") {
            self.0.notice(message);
        }
    }
}
