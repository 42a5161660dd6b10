use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use crossbeam_channel::Receiver;
use warchain_common::{Observer, Progress};
use warchain_crawler::{Job, ScopeKind};
use warchain_network::{Multiaddr, parse_address};
use warchain_node::{Crawled, Stored, daemon};

use crate::fetch_options::{FetchOptions, SCOPE};
use crate::prelude::*;
use crate::signals::stop_signal;

const SHARING: &str = "With peers";
const WATCHING: &str = "Watching";

/// Crawl sites straight into the archive, alone or with peers
///
/// Obeys robots.txt, and commits its captures as it goes. If it is stopped or killed, the same command
/// goes on from there.
#[derive(Parser)]
#[command(after_help = examples(&[
    "warchain crawl https://example.org/ --collection news",
    "warchain crawl https://example.org/ --watch --job news --witnesses 2",
    "warchain crawl ipns://example.org --peer ADDRESS",
]))]
pub(crate) struct Arguments {
    /// Where to start: http://, https://, ipfs:// or ipns://
    #[arg(required = true, value_name = "URL")]
    seeds: Vec<String>,
    /// Add the captures to this collection [default: the job's name, or the first host and the time]
    #[arg(long, value_name = "NAME")]
    collection: Option<String>,
    /// Add a line of JSON for each URL to this file
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Start again, even if an earlier run is unfinished
    #[arg(long)]
    restart: bool,
    /// How long to wait for the last commit [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,

    /// Which links to follow from a seed
    #[arg(long, value_name = "SCOPE", ignore_case = true, default_value = "host", help_heading = SCOPE)]
    scope: ScopeKind,
    /// Stop after this long; the same command goes on from there
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = SCOPE)]
    max_time: Option<Duration>,
    #[command(flatten)]
    fetching: FetchOptions,
    /// Share the work with the admitted peers that run the same command with this name
    #[arg(long, value_name = "NAME", help_heading = SHARING)]
    job: Option<String>,
    /// Have this many peers capture each page
    #[arg(long, value_name = "N", default_value_t = 1, help_heading = SHARING)]
    witnesses: usize,
    /// Begin only once this many peers are there, this one included [default: the witnesses]
    #[arg(long, value_name = "N", help_heading = SHARING)]
    wait_for: Option<usize>,
    /// Give a peer's share to the others if it is silent for this long [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = SHARING)]
    grace: Option<Duration>,
    /// Connect to this peer, for the job, the chain or ipfs:// seeds; may be repeated
    #[arg(long = "peer", value_name = "MULTIADDR", value_parser = parse_address, help_heading = SHARING)]
    peers: Vec<Multiaddr>,
    /// Listen for peers here, unless `serve` is running; may be repeated [default: port 4737]
    #[arg(long, value_name = "MULTIADDR", value_parser = parse_address, help_heading = SHARING)]
    listen: Vec<Multiaddr>,

    /// Go on until stopped, fetching each page again as often as it seems to change
    #[arg(long, help_heading = WATCHING)]
    watch: bool,
    /// The time until a page's second fetch, and the longest between a seed's [default: 3600]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, requires = "watch", help_heading = WATCHING)]
    interval: Option<Duration>,
    /// Post each edit or removal here, as JSON with both proofs
    #[arg(long, value_name = "URL", requires = "watch", help_heading = WATCHING)]
    webhook: Option<String>,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let has_file = self.seeds.iter().any(|it| it == "-" || Path::new(it).is_file());
        let cause = "crawl takes URLs; for a list of them, run `xargs warchain crawl < FILE`";
        CliError::Usage.unless(!has_file, cause)?;
        let context = invocation.context()?;
        let context = context.with_observer(Arc::new(Stoppable(invocation.terminal.clone(), stop_signal()?)));
        output.report(&daemon::crawl(&context, &self.to_job(), &self.listen)?)
    }

    fn repository_use(&self) -> RepositoryUse {
        RepositoryUse::Creates
    }

    fn peer_options(&self) -> PeerOptions {
        PeerOptions { peers: self.peers.clone(), timeout: None }
    }
}

impl Arguments {
    fn to_job(&self) -> Job {
        let default = Job::default();
        Job {
            seeds: self.seeds.clone(),
            collection: self.collection.clone(),
            reach: self.scope,
            max_time: self.max_time,
            log: self.log.clone(),
            restart: self.restart,
            timeout: self.timeout,
            name: self.job.clone(),
            witnesses: self.witnesses,
            wait_for: self.wait_for.unwrap_or(default.wait_for),
            grace: self.grace.unwrap_or(default.grace),
            watch: self.watch,
            interval: self.interval.unwrap_or(default.interval),
            webhook: self.webhook.clone(),
            ..self.fetching.to_job()
        }
    }
}

/// An observer that asks the crawl to stop at the first SIGINT or SIGTERM.
struct Stoppable(Arc<dyn Observer>, Receiver<()>);

impl Observer for Stoppable {
    fn progress(&self, progress: Progress) {
        self.0.progress(progress);
    }

    fn notice(&self, message: &str) {
        self.0.notice(message);
    }

    fn is_abandoned(&self) -> bool {
        !self.1.is_empty()
    }
}

impl Report for Crawled {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        Stored { files: Vec::new(), collection: None, ..self.stored.clone() }.describe(out)?;
        field(out, "collection", &self.name)?;
        let counts = &self.tally;
        let [fetched, unchanged] = [counts.fetched, counts.revisits].map(HumanCount);
        let bytes = DecimalBytes(counts.fetched_bytes);
        field(out, "fetched", format_args!("{fetched} ({bytes}), {unchanged} unchanged"))?;
        fields(out, "statuses", count_list(&counts.statuses))?;
        fields(out, "troubles", count_list(&counts.troubles))?;
        fields(out, "skipped", count_list(&counts.skipped))
    }

    fn warnings(&self) -> &[String] {
        &self.stored.warnings
    }

    fn exit(&self) -> Exit {
        if self.incomplete { Exit::StoredWithTrouble } else { self.stored.exit() }
    }
}

fn count_list(counts: &BTreeMap<impl Display, u64>) -> Option<String> {
    let items = Vec::from_iter(counts.iter().map(|(name, count)| format!("{name}: {}", HumanCount(*count))));
    (!items.is_empty()).then(|| items.join(", "))
}
