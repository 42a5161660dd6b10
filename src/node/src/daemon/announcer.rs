//! Announcing to the network what is kept and published here.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use crossbeam_channel::{Receiver, select};
use warchain_common::text::counted;
use warchain_common::{Error, Observer, Result, Time};
use warchain_formats::archive::Crawl;
use warchain_network::ipns::IpnsRecord;
use warchain_repository::access::Viewer;
use warchain_repository::handle::kept::{crawls_in_pin, named_cids};
use warchain_repository::handle::{HasRoots, RootKind};
use warchain_store::dag::cbor::TypedNode as _;
use warchain_store::{Cid, Store};

use crate::context::{Context, ServerState, Service};
use crate::lookup::gossip::HintState;
use crate::names::publish::renew_names;
use crate::replication::state::ReplicationState;

/// Of a crawl with more files than this, the rest are found through the crawl.
const MAX_ANNOUNCED_FILES: usize = 1024;
const MIN_INTERVAL: Duration = Duration::from_millis(250);
const NAME_CHECK_INTERVAL: Duration = Duration::from_secs(20);

#[derive(Default)]
pub(crate) struct Announced {
    /// Each root and crawl that is announced.
    under: HashMap<Cid, Parts>,
    /// Whether the network is yet to be told of `under`.
    has_changed: bool,
    /// The record that was last published under each label.
    records: HashMap<String, IpnsRecord>,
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

/// Announces the kept roots and the published names to the network.
pub(crate) struct Announcer;

impl Service for Announcer {
    fn run(&self, context: &Context, server: &ServerState, stopped: &Receiver<()>) {
        let (background, mut announced) = (context.for_background(), Announced::default());
        loop {
            if let Err(error) = announce(&background, server, &mut announced) {
                context.observer.notice(&format!("cannot announce what is kept: {error}"));
            }
            report_undelivered(server, &mut announced, &*context.observer);
            let lives_left = announced
                .records
                .values()
                .filter(|it| it.is_current())
                .map(|it| it.expires.distance(Time::now()));
            let interval =
                lives_left.map(|left| left / 4).fold(NAME_CHECK_INTERVAL, Duration::min).max(MIN_INTERVAL);
            select! {
                recv(stopped) -> _ => return,
                recv(server.changed) -> _ => { server.state::<HintState>().reconsider(); server.state::<ReplicationState>().news.notify(); }
                default(interval) => {}
            }
        }
    }
}

fn report_undelivered(server: &ServerState, announced: &mut Announced, observer: &dyn Observer) {
    let Ok((names, cids)) = server.network.undelivered() else { return };
    let is_failing = names + cids > 0;
    match (std::mem::replace(&mut announced.is_failing, is_failing), is_failing) {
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

pub(crate) fn announce(context: &Context, server: &ServerState, announced: &mut Announced) -> Result<()> {
    let store = context.reading_unfiltered()?.seen_by(Viewer::Stranger).store;
    let mut roots = named_cids(&store, RootKind::Pins)?;
    roots.extend(store.typed_roots().list(RootKind::Collections)?.into_iter().map(|(_, head)| head));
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
        server.network.provide(announced.under.keys().chain(files));
    }
    let records = HashMap::<_, _>::from_iter(renew_names(context, &server.key)?);
    for (_, dropped) in announced.records.extract_if(|label, _| !records.contains_key(label)) {
        server.network.unpublish(dropped.name);
    }
    for (label, record) in records {
        if announced.records.insert(label, record.clone()).as_ref() != Some(&record) {
            server.network.publish(&record);
        }
    }
    Ok(())
}
