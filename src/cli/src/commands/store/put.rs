use warchain_common::Time;
use warchain_network::{Multiaddr, parse_address};
use warchain_node::{Put, Stored, Watch, jobs, storing};
use warchain_repository::ingest::Document;
use warchain_store::HashKind;

use crate::advice::is_web_address;
use crate::output::text::describe_commit;
use crate::prelude::*;
use crate::signals::stop_signal;

const DEFAULT_SETTLE: Duration = Duration::from_secs(10);

/// Store web archives or one document, and commit their captures
///
/// Reads WARC 0.17 to 1.1 and ARC (plain, gzip or zstd) and WACZ, recognised by content and not
/// by name. Every byte is kept, even of a damaged file. Putting the same input again changes nothing.
#[derive(Parser)]
#[command(after_help = examples(&[
    "warchain put crawl.warc.gz",
    "warchain put crawls/ --collection news",
    "warchain put report.pdf --url https://example.org/report.pdf --time 2024-05-01",
]))]
pub(crate) struct Arguments {
    /// Files, or folders to search; - is standard input
    #[arg(required_unless_present = "watch", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Add the crawl to this collection, which is created if need be
    #[arg(long, value_name = "NAME")]
    collection: Option<String>,
    /// Also keep each file as it was given, so that its existing checksum still matches
    #[arg(long)]
    exact: bool,
    /// Wait this long for another writer, and for the commit [default: no limit, and 60]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Submit through this peer too, and remember it; may be repeated
    #[arg(long = "peer", value_name = "MULTIADDR", value_parser = parse_address)]
    peers: Vec<Multiaddr>,
    /// The hash in the CIDs: sha2-256, blake2b-256 or blake3
    #[arg(long, value_name = "NAME", default_value = "sha2-256")]
    hash: HashKind,
    /// How many workers to use [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
    /// Store one plain file as the content of this URL
    #[arg(long, help_heading = "One document")]
    url: Option<String>,
    /// When it was captured, such as 2024-05-01T12:00:00Z [default: when the file was last changed]
    #[arg(long, requires = "url", help_heading = "One document")]
    time: Option<Time>,
    /// Its media type [default: from its name or content]
    #[arg(long, requires = "url", value_name = "TYPE", help_heading = "One document")]
    media_type: Option<String>,
    /// Put each archive in this folder and below it once it is finished, until stopped
    #[arg(long, value_name = "DIR", conflicts_with_all = ["paths", "url"], help_heading = "A crawler's folder")]
    watch: Option<PathBuf>,
    /// How long a file must stay the same to count as finished [default: 10]
    #[arg(long, conflicts_with = "paths", value_name = "SECONDS", value_parser = seconds, help_heading = "A crawler's folder")]
    settle: Option<Duration>,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let has_url = self.paths.iter().any(|it| is_web_address(&it.to_string_lossy()) && !it.exists());
        let cause = "put takes files; pipe a download into `warchain put -`, or capture a site with `warchain crawl URL`";
        CliError::Usage.unless(!has_url, cause)?;
        let document = |url| Document { url, time: self.time, media_type: self.media_type.clone() };
        let put = Put {
            paths: self.paths.clone(),
            document: self.url.clone().map(document),
            collection: self.collection.clone(),
            exact: self.exact,
            hash: self.hash,
            timeout: self.timeout,
            threads: self.threads.map(usize::from),
        };
        let context = invocation.context()?;
        let Some(folder) = self.watch.clone() else { return output.report(&storing::put(&context, &put)?) };
        let watch = Watch { folder, settle: self.settle.unwrap_or(DEFAULT_SETTLE), put };
        jobs::watch(&context, &watch, &stop_signal()?, |path: &Path, outcome| {
            output.report(&WatchedFile::new(path, outcome))?;
            output.finish().map(drop)
        })
    }

    fn repository_use(&self) -> RepositoryUse {
        RepositoryUse::Creates
    }

    fn peer_options(&self) -> PeerOptions {
        PeerOptions { peers: self.peers.clone(), timeout: self.timeout }
    }
}

impl Report for Stored {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "root", self.root)?;
        field(out, "captures", HumanCount(self.captures))?;
        for file in &self.files {
            field(out, "file", format_args!("{}  {} ({})", file.cid, file.name, DecimalBytes(file.size)))?;
            fields(out, "  as given", file.original)?;
            fields(out, "  package", &file.packages)?;
        }
        fields(out, "collection", self.collection)?;
        describe_commit(out, self.added_bytes, &self.chain, self.height)
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn exit(&self) -> Exit {
        if self.damaged || !self.committed { Exit::StoredWithTrouble } else { Exit::Done }
    }
}

/// What `--watch` prints for each file.
#[derive(Serialize)]
struct WatchedFile {
    path: String,
    #[serde(flatten)]
    stored: Option<Stored>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<String>,
}

impl WatchedFile {
    fn new(path: &Path, outcome: Result<Stored>) -> Self {
        let (path, failure) = (path.display().to_string(), outcome.as_ref().err());
        let cause = failure.map(ToString::to_string);
        let error = cause.map(|cause| if cause.contains(&path) { cause } else { format!("{path}: {cause}") });
        Self { path, error, code: failure.map(|it| it.code().to_owned()), stored: outcome.ok() }
    }
}

impl Report for WatchedFile {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let Some(stored) = &self.stored else { return Ok(()) };
        field(out, "put", &self.path)?;
        stored.describe(out)?;
        writeln!(out)
    }

    fn warnings(&self) -> &[String] {
        self.stored.as_ref().map_or(self.error.as_slice(), |stored| &stored.warnings)
    }
}
