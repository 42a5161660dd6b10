use std::sync::Arc;

use warchain_http::{HttpAddresses, HttpLimits, HttpServer};
use warchain_network::{Multiaddr, parse_address};
use warchain_node::daemon;

use crate::logging::{LogFormat, ServerLog};
use crate::prelude::*;
use crate::signals::stop_signal;

/// Share this repository with peers and over HTTP, until stopped
///
/// Prints one line once it is ready. Every other command goes on working meanwhile. The settings
/// are in the repository's config.toml, which the first run writes.
#[derive(Parser)]
#[command(after_help = examples(&[
    "warchain serve",
    "warchain serve --http 127.0.0.1:8470 --peer ADDRESS --log-format json",
]))]
pub(crate) struct Arguments {
    /// Listen for peers here; port 0 picks a free port; may be repeated [default: port 4737]
    #[arg(long, value_name = "MULTIADDR", value_parser = parse_address)]
    listen: Vec<Multiaddr>,
    /// Stay connected to this peer, and remember it; may be repeated
    #[arg(long = "peer", value_name = "MULTIADDR", value_parser = parse_address)]
    peers: Vec<Multiaddr>,
    /// Offer the web interface and the API here; port 0 picks a free port [default: 127.0.0.1:8470]
    #[arg(long, value_name = "ADDR")]
    http: Option<String>,
    /// Replay archived pages here; port 0 picks a free port [default: 127.0.0.1:8471]
    #[arg(long, value_name = "ADDR")]
    replay: Option<String>,
    /// Replay closed collections to browsers here [default: another port of replay's host, 8469 beside 8471]
    #[arg(long, value_name = "ADDR")]
    closed_replay: Option<String>,
    /// Where a reverse proxy offers --closed-replay
    #[arg(long, value_name = "URL")]
    closed_url: Option<url::Url>,
    /// How to write the log on standard error
    #[arg(long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    log_format: LogFormat,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        let progress = (self.log_format == LogFormat::Text).then(|| invocation.terminal.clone());
        let context = context.with_observer(Arc::new(ServerLog(progress)));
        let server = daemon::serve(&context, &self.listen)?;
        let addresses = HttpAddresses {
            http: self.http.clone(),
            replay: self.replay.clone(),
            closed_replay: self.closed_replay.clone(),
            closed_url: self.closed_url.clone(),
        };
        let http = HttpServer::start(&server, &addresses, HttpLimits::default())?;
        let stop = stop_signal()?;
        let addresses = server.addresses()?.iter().map(ToString::to_string).collect();
        output.report(&Ready { addresses, http: http.url(), replay: http.replay_url() })?;
        output.finish()?;
        _ = stop.recv();
        http.stop(server);
        Ok(())
    }

    fn repository_use(&self) -> RepositoryUse {
        RepositoryUse::Creates
    }

    fn peer_options(&self) -> PeerOptions {
        PeerOptions { peers: self.peers.clone(), timeout: None }
    }

    fn log_format(&self) -> LogFormat {
        self.log_format
    }
}

/// The one line that tells a script that the node is ready.
#[derive(Serialize)]
struct Ready {
    addresses: Vec<String>,
    http: String,
    replay: String,
}

impl Report for Ready {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let addresses = self.addresses.iter().chain([&self.http, &self.replay]);
        writeln!(out, "serving at {}", Vec::from_iter(addresses.map(String::as_str)).join(" "))
    }
}
