//! A serving node's figures for Prometheus, and whether it needs a person.

use std::fmt::Write;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};
use warchain_common::text::counted;
use warchain_common::{Error, Result};
use warchain_formats::archive::Crawl;
use warchain_store::dag::cbor::Node as _;

use crate::Node;
use crate::replicas::{FixitySummary, Occasion};
use crate::repository::{PENDING, WANTED};

/// How many reports are looked through for the last scrub.
const RECENT_REPORTS: usize = 64;

/// Whether a node needs a person.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Health {
    /// Whether nothing is wrong.
    pub ok: bool,
    /// What is.
    pub problems: Vec<String>,
    /// Whether the disk takes puts.
    pub writable: bool,
}

/// Prometheus's text format.
#[derive(Default)]
pub struct Metrics(pub String);

impl Metrics {
    /// A name that ends in `_total` is a counter.
    pub fn family<'a>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Vec<(&'a str, String)>, u64)>,
    ) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        _ = writeln!(self.0, "# HELP warchain_{name} {help}\n# TYPE warchain_{name} {kind}");
        for (labels, value) in samples {
            let quoted = |(name, value): &(&str, String)| {
                format!(
                    "{name}=\"{}\"",
                    value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
                )
            };
            let labels = if labels.is_empty() {
                String::new()
            } else {
                format!("{{{}}}", Vec::from_iter(labels.iter().map(quoted)).join(","))
            };
            _ = writeln!(self.0, "warchain_{name}{labels} {value}");
        }
    }
}

impl Node {
    /// Tells of a disk that takes no puts, of lost captures, of too few copies, and of a chain that is not followed.
    pub fn health(&self) -> Result<Health> {
        let (look, mut problems) = (self.last_look()?, Vec::new());
        let (lost, others) = look.map_or((0, 0), |it| (it.lost_captures, it.open_problems));
        problems
            .extend((lost > 0).then(|| format!("no good copy was found of {}", counted(lost, "capture"))));
        problems.extend((others > 0).then(|| format!("{} could not be repaired", counted(others, "part"))));
        // Counted as the owner sees them and not named, so that a closed collection's need is not missed.
        let copies = self.clone().seen_by(warchain_repository::access::Viewer::Owner).copies(&[])?;
        let at_risk = counted(copies.problems.len() as u64, "problem");
        problems.extend(
            (!copies.problems.is_empty()).then(|| format!("`warchain audit` names {at_risk} with copies")),
        );
        let short = copies.collections.iter().filter(|it| it.proven < it.target).count() as u64;
        problems.extend(
            (short > 0).then(|| format!("too few copies are proven of {}", counted(short, "collection"))),
        );
        let is_stuck = self.served.as_ref().is_some_and(|served| served.desk.has_failed());
        problems.extend(is_stuck.then(|| "the chain is not being followed; the log says why".into()));
        problems.extend(self.losses_and_stuck_commits());
        let obstacle = self.obstacle_to_puts();
        problems.extend(obstacle.map(|cause| format!("puts fail, since {cause}")));
        Ok(Health { ok: problems.is_empty(), problems, writable: obstacle.is_none() })
    }

    pub fn metrics(&self) -> Result<Metrics> {
        let (repository, copies, look) = (self.managing()?, self.copies(&[])?, self.last_look()?);
        let (store, mut crawls, mut captures) = (&repository.store, 0, 0);
        for root in repository.crawls()? {
            if let Some(crawl) = Error::if_available(Crawl::read(store, &root))? {
                (crawls, captures) = (crawls + 1, captures + crawl.captures.count);
            }
        }
        let height =
            repository.home_chain()?.map(|chain| repository.ledger().indexed_height(&chain)).transpose()?;
        let scrubs = FixitySummary::latest(&self.folder, RECENT_REPORTS)?
            .into_iter()
            .filter(|it| it.occasion != Occasion::Suspicion);
        let scrubbed =
            scrubs.filter_map(|it| it.finished).max().map_or(0, |time| time.0.max(0) as u64 / 1_000_000_000);
        let ((packs, pack_bytes), roots) = (store.disk_usage()?, store.roots());
        let mut figures = vec![
            ("crawls", "Crawls that are kept.", crawls),
            ("captures", "Captures in those.", captures),
            ("packs", "Pack files.", packs),
            ("pack_bytes", "The size of the packs.", pack_bytes),
            ("chain_height", "The last block of the chain that is indexed.", height.unwrap_or_default()),
            ("pending_commits", "Crawls whose commit is still to come.", roots.names(PENDING)?.len() as u64),
            ("wanted_pins", "Pins that are not whole yet.", roots.names(WANTED)?.len() as u64),
            ("quota_bytes", "How much is kept for partners at most.", copies.quota),
            ("quota_used_bytes", "How much is kept for partners.", copies.used),
            ("copy_problems", "Problems with copies that `audit` names.", copies.problems.len() as u64),
            (
                "lost_captures",
                "Captures of which no good copy was found.",
                look.map_or(0, |it| it.lost_captures),
            ),
            ("last_scrub_timestamp_seconds", "When every pack had last been read.", scrubbed),
        ];
        if let Some(served) = &self.served {
            let (peers, counters) = (served.network.book.peers(), &served.custody.counters);
            let (names, cids) = served.network.undelivered()?;
            figures.extend([
                ("undelivered_records", "Names and CIDs whose announcement reached no peer.", names + cids),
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
                    "Bytes of packs that were rehashed unasked.",
                    &counters.scrubbed_bytes,
                ),
                (
                    "damaged_packs_total",
                    "Packs that were found damaged or gone unasked.",
                    &counters.damaged_packs,
                ),
                ("repaired_blocks_total", "Blocks that were fetched again.", &counters.repaired_blocks),
                ("repair_bytes_total", "Bytes that were moved for those.", &counters.moved_bytes),
            ];
            figures.extend(counted.map(|(name, help, counter)| (name, help, counter.load(Relaxed))));
        }
        let mut metrics = Metrics::default();
        figures.into_iter().for_each(|(name, help, value)| metrics.family(name, help, [(Vec::new(), value)]));
        let labels =
            |it: &crate::Copies| vec![("collection", it.name.clone()), ("sponsor", it.sponsor.to_string())];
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
}
