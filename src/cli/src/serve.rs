//! Running a node until it is told to stop.

use std::io::{self, Write};
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};
use warchain_common::{Observer, Result, Time};
use warchain_http::{Addresses, Http, Limits};
use warchain_node::Node;
use warchain_store::IoContext;

use crate::args_network::{LogFormat, ServeArguments};
use crate::output::Output;
use crate::render::Report;

/// The one line that tells a script that the node is ready.
#[derive(Serialize)]
struct Ready {
    addresses: Vec<String>,
    http: String,
    replay: String,
}

impl Report for Ready {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let places = self.addresses.iter().chain([&self.http, &self.replay]);
        writeln!(out, "serving at {}", Vec::from_iter(places.map(String::as_str)).join(" "))
    }
}

/// The events that need a person's attention. All others are for information.
const WARNINGS: [&str; 4] = ["audit-failed", "damaged", "lost", "notice"];

struct JsonLog;

impl Observer for JsonLog {
    fn notice(&self, message: &str) {
        self.record("notice", message, &Value::Null);
    }

    fn record(&self, event: &str, message: &str, fields: &Value) {
        let mut line = fields.as_object().cloned().unwrap_or_default();
        let level = if WARNINGS.contains(&event) { "warning" } else { "info" };
        let usual = [
            ("time", Time::now().to_string()),
            ("level", level.into()),
            ("event", event.into()),
            ("message", message.into()),
        ];
        line.extend(usual.map(|(name, value)| (name.to_owned(), value.into())));
        // One write, so that the lines of several threads stay whole.
        _ = io::stderr().write_all(format!("{}\n", Value::Object(line)).as_bytes());
    }
}

pub(crate) fn run(node: Node, arguments: &ServeArguments, output: &mut Output) -> Result<()> {
    let node =
        if arguments.log_format == LogFormat::Json { node.with_observer(Arc::new(JsonLog)) } else { node };
    let server = node.with_peers(arguments.peers.clone()).serve(&arguments.listen)?;
    let places = Addresses {
        http: arguments.http.clone(),
        replay: arguments.replay.clone(),
        closed_replay: arguments.closed_replay.clone(),
        closed_url: arguments.closed_url.clone(),
    };
    let http = Http::start(&server, &places, Limits::default())?;
    let stop = stop_signal()?;
    let addresses = server.addresses()?.iter().map(ToString::to_string).collect();
    output.report(&Ready { addresses, http: http.url(), replay: http.replay_url() })?;
    output.finish()?;
    _ = stop.recv();
    http.stop(server);
    Ok(())
}

/// Rings at the first SIGINT or SIGTERM. A second ends the process at once, which loses nothing
/// that was reported as stored.
pub(crate) fn stop_signal() -> Result<crossbeam_channel::Receiver<()>> {
    let listen = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let signals =
            runtime.block_on(async { [SignalKind::interrupt(), SignalKind::terminate()].map(signal) });
        let [interrupt, terminate] = signals;
        io::Result::Ok((runtime, interrupt?, terminate?))
    };
    let (runtime, mut interrupt, mut terminate) = listen().context("listen for", "signals")?;
    let (ring, stop) = crossbeam_channel::bounded(1);
    std::thread::spawn(move || {
        let mut wait = || {
            runtime.block_on(async {
                tokio::select! { _ = interrupt.recv() => 130, _ = terminate.recv() => 143 }
            })
        };
        wait();
        _ = ring.send(());
        std::process::exit(wait());
    });
    Ok(stop)
}
