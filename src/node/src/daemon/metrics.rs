//! A node's figures for Prometheus.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Metric, Registry};
use warchain_common::{Error, Result};
use warchain_formats::archive::Crawl;
use warchain_network::Backlog;
use warchain_repository::chain::state::home_chain;
use warchain_repository::handle::kept::all_crawls;
use warchain_repository::handle::{HasRoots, RootKind};
use warchain_store::dag::cbor::TypedNode as _;

use super::announcer::AnnouncerState;
use crate::context::{Context, ServerState};
use crate::jobs::alerts::waiting_alerts;
use crate::jobs::watches::status::all_watches;
use crate::replication::copies::{self, Copies};
use crate::replication::fixity::history::latest_survey;
use crate::replication::fixity::report::{FixitySummary, Occasion};
use crate::replication::state::ReplicationState;

/// How many reports are looked through for the last scrub.
const RECENT_REPORTS: usize = 64;

/// The figures of one scrape.
pub struct Metrics(Registry);

impl Metrics {
    /// Adds a metric that the caller keeps between scrapes, such as a histogram. Its name gets the prefix `warchain_`.
    pub fn register(&mut self, name: &str, help: &str, metric: impl Metric) {
        // The library adds a counter's suffix and the full stop itself.
        self.0.register(name.trim_end_matches("_total"), help.trim_end_matches('.'), metric);
    }

    /// Adds values with their labels. A name that ends in `_total` is a counter, and any other a gauge.
    pub fn family(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Vec<(&'static str, String)>, u64)>,
    ) {
        let (counters, gauges) =
            (Family::<_, Counter>::default(), Family::<_, Gauge<u64, AtomicU64>>::default());
        for (labels, value) in samples {
            counters.get_or_create(&labels).inc_by(value);
            gauges.get_or_create(&labels).set(value);
        }
        if name.ends_with("_total") {
            self.register(name, help, counters)
        } else {
            self.register(name, help, gauges)
        }
    }

    fn single(&mut self, name: &str, help: &str, value: u64) {
        match name.ends_with("_total") {
            true => self.register(name, help, prometheus_client::metrics::counter::ConstCounter::new(value)),
            false => self.register(name, help, prometheus_client::metrics::gauge::ConstGauge::new(value)),
        }
    }

    /// Prometheus's text format, version 0.0.4.
    pub fn to_text(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::prometheus_text::encode(&mut text, &self.0)
            .expect("a string takes any text");
        text
    }
}

pub fn metrics(context: &Context) -> Result<Metrics> {
    let (repository, copies, survey) =
        (context.reading_for_listing()?, copies::copies(context, &[])?, latest_survey(&context.folder)?);
    let (store, mut crawls, mut captures) = (&repository.store, 0, 0);
    for root in all_crawls(&repository)? {
        if let Some(crawl) = Error::if_available(Crawl::read(store, &root))? {
            (crawls, captures) = (crawls + 1, captures + crawl.captures.count);
        }
    }
    let height =
        home_chain(&repository)?.map(|chain| repository.ledger().indexed_height(&chain)).transpose()?;
    let scrubs = FixitySummary::latest(&context.folder, RECENT_REPORTS)?
        .into_iter()
        .filter(|it| it.occasion != Occasion::Suspicion);
    let scrubbed =
        scrubs.filter_map(|it| it.finished).max().map_or(0, |time| time.0.max(0) as u64 / 1_000_000_000);
    let ((packs, pack_bytes), roots) = (store.disk_usage()?, store.typed_roots());
    let mut figures = vec![
        ("crawls", "Crawls that are kept.", crawls),
        ("captures", "Captures in those.", captures),
        ("packs", "Pack files.", packs),
        ("pack_bytes", "The size of the packs.", pack_bytes),
        ("chain_height", "The last block of the chain that is indexed.", height.unwrap_or_default()),
        (
            "pending_commits",
            "Crawls whose commit is still to come.",
            roots.names(RootKind::Pending)?.len() as u64,
        ),
        ("wanted_pins", "Pins that are not whole yet.", roots.names(RootKind::Wanted)?.len() as u64),
        ("quota_bytes", "How much is kept for partners at most.", copies.quota),
        ("quota_used_bytes", "How much is kept for partners.", copies.used),
        ("copy_problems", "Problems with copies that `audit` names.", copies.problems.len() as u64),
        (
            "lost_captures",
            "Captures of which no good copy was found.",
            survey.map_or(0, |it| it.lost_captures),
        ),
        ("last_scrub_timestamp_seconds", "When every pack had last been read.", scrubbed),
    ];
    // A list that cannot be read shows in /health.
    let (watched, waiting) = (all_watches(&context.folder).unwrap_or_default(), waiting_alerts(context)?);
    figures.extend([
        ("watched_pages", "Pages on the list of watches.", watched.len() as u64),
        (
            "watched_pages_failing",
            "Those that have failed for long enough to raise an alert.",
            watched.iter().filter(|it| it.overdue).count() as u64,
        ),
        ("alerts_waiting", "Alerts that are not delivered yet.", waiting.iter().map(|it| it.alerts).sum()),
    ]);
    if let Some(server) = &context.server {
        let (peers, counters) =
            (server.network.peer_store.peers(), &server.state::<ReplicationState>().counters);
        figures.extend([
            (
                "connected_peers",
                "Peers that are connected.",
                peers.iter().filter(|it| it.connected).count() as u64,
            ),
            (
                "sent_bytes_total",
                "Blocks sent by Bitswap to the peers that are remembered.",
                peers.iter().map(|it| it.sent_bytes).sum(),
            ),
            (
                "received_bytes_total",
                "Blocks received from them.",
                peers.iter().map(|it| it.received_bytes).sum(),
            ),
        ]);
        let counted = [
            ("audits_passed_total", "Copies that passed this node's audits.", &counters.audits_passed),
            ("audits_failed_total", "Copies that failed them.", &counters.audits_failed),
            (
                "challenges_answered_total",
                "Partners' audits that this node answered.",
                &counters.challenges_answered,
            ),
            (
                "challenges_refused_total",
                "Those that it refused as too frequent.",
                &counters.challenges_refused,
            ),
            (
                "scrubbed_bytes_total",
                "Bytes of packs that were rehashed by the scrub.",
                &counters.scrubbed_bytes,
            ),
            (
                "damaged_packs_total",
                "Packs that were found damaged or gone by the scrub.",
                &counters.damaged_packs,
            ),
            ("repaired_blocks_total", "Blocks that were fetched again.", &counters.repaired_blocks),
            ("repair_bytes_total", "Bytes that were moved for those.", &counters.moved_bytes),
        ];
        figures.extend(counted.map(|(name, help, counter)| (name, help, counter.load(Relaxed))));
    }
    let mut metrics = Metrics(Registry::with_prefix("warchain"));
    figures.into_iter().for_each(|(name, help, value)| metrics.single(name, help, value));
    context.server.iter().try_for_each(|server| add_announcing(&mut metrics, server))?;
    let labels = |it: &Copies| vec![("collection", it.name.clone()), ("sponsor", it.owner.to_string())];
    metrics.family(
        "copies_proven",
        "Copies that have passed an audit.",
        copies.collections.iter().map(|it| (labels(it), it.proven)),
    );
    metrics.family(
        "copies_target",
        "Copies that are asked for.",
        copies.collections.iter().map(|it| (labels(it), it.target)),
    );
    Ok(metrics)
}

fn add_announcing(metrics: &mut Metrics, server: &ServerState) -> Result<()> {
    let state = server.network.announcing()?;
    let by_kind = |count: fn(Backlog) -> u64| {
        state.kinds().map(|(kind, backlog)| (vec![("kind", kind.to_owned())], count(backlog)))
    };
    metrics.family("announce_records", "Records that are announced in the DHT.", by_kind(|it| it.total));
    metrics.family(
        "announce_backlog",
        "Those that wait to be announced or renewed.",
        by_kind(|it| it.waiting),
    );
    let undelivered = state.kinds().iter().map(|(_, it)| it.undelivered).sum();
    let examined = server.state::<AnnouncerState>().examined.load(Relaxed);
    let figures = [
        ("undelivered_records", "Names and CIDs whose announcement reached no peer.", undelivered),
        ("announce_round_seconds", "How long the present round of renewals has lasted.", state.round_seconds),
        ("announce_walks_total", "Walks through the DHT that announcing has taken.", state.walks),
        ("announce_delivered_total", "Records that some peer has taken.", state.delivered),
        ("announce_examined_total", "Pins, versions and crawls read to see what to announce.", examined),
    ];
    figures.into_iter().for_each(|(name, help, value)| metrics.single(name, help, value));
    Ok(())
}
