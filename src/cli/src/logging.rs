//! The log on standard error: a server's events always, and debug events with `-v` or `RUST_LOG`.

use std::sync::Arc;
use std::{env, fmt, io};

use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::{Event, Level};
use tracing_subscriber::Registry;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{DefaultFields, Writer};
use tracing_subscriber::fmt::{FmtContext, FormatEvent};
use tracing_subscriber::prelude::*;
use warchain_common::text::printable;
use warchain_common::{Observer, Progress, Time};

use crate::output::Terminal;

/// The target of a server's events.
const SERVER: &str = "warchain::server";
/// The server's events that need a person's attention.
const WARNINGS: [&str; 4] = ["audit-failed", "damaged", "lost", "notice"];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum LogFormat {
    /// A line for a person
    Text,
    /// An object on each line, with time, level, event and message
    Json,
}

pub(crate) fn start(verbosity: u8, format: LogFormat, terminal: Arc<Terminal>) {
    let chosen = env::var("RUST_LOG").unwrap_or_default();
    let targets = targets(verbosity, &chosen).unwrap_or_else(|cause| {
        terminal.say("warning", &format!("RUST_LOG is ignored: {cause}"));
        targets(verbosity, "").unwrap_or_default()
    });
    let stderr = move || {
        terminal.clear();
        io::stderr()
    };
    let layer = tracing_subscriber::fmt::layer().log_internal_errors(false).event_format(format);
    // This fails only in a program that has set its own subscriber, which then gets the events.
    _ = Registry::default().with(layer.with_writer(stderr)).with(targets).try_init();
}

fn targets(verbosity: u8, chosen: &str) -> Result<Targets, tracing_subscriber::filter::ParseError> {
    let targets = if chosen.is_empty() { Targets::new() } else { chosen.parse()? };
    let targets = targets.with_target(SERVER, Level::INFO);
    Ok(match verbosity {
        0 => targets,
        1 => targets.with_target("warchain", Level::DEBUG),
        _ => targets.with_target("warchain", Level::DEBUG).with_default(Level::DEBUG),
    })
}

/// Turns what a server reports into `tracing` events. Progress goes to the terminal, if one is given.
pub(crate) struct ServerLog(pub Option<Arc<Terminal>>);

impl Observer for ServerLog {
    fn progress(&self, progress: Progress) {
        if let Some(terminal) = &self.0 {
            terminal.progress(progress);
        }
    }

    fn notice(&self, message: &str) {
        self.record("notice", message, &Value::Null);
    }

    fn record(&self, event: &str, message: &str, fields: &Value) {
        // `tracing` needs field names at compile time, so the event's own fields travel as one JSON text.
        if WARNINGS.contains(&event) {
            tracing::warn!(target: SERVER, event, json = %fields, message);
        } else {
            tracing::info!(target: SERVER, event, json = %fields, message);
        }
    }
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

impl FormatEvent<Registry, DefaultFields> for LogFormat {
    fn format_event(
        &self,
        _: &FmtContext<Registry, DefaultFields>,
        mut out: Writer,
        event: &Event,
    ) -> fmt::Result {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let mut take = |name| fields.0.remove(name).and_then(|it| it.as_str().map(str::to_owned));
        let (target, time) = (event.metadata().target(), Time::now().to_string());
        let message = take("message").unwrap_or_default();
        let name = if target == SERVER { take("event").unwrap_or_default() } else { target.into() };
        let mut line = take("json").and_then(|json| serde_json::from_str(&json).ok()).unwrap_or(fields.0);
        let level = match *event.metadata().level() {
            Level::WARN => "warning".into(),
            other => other.as_str().to_lowercase(),
        };
        match self {
            Self::Text if target == SERVER => writeln!(out, "note: {}", printable(&message)),
            Self::Text => {
                let rest = String::from_iter(line.iter().map(|(name, value)| format!(" {name}={value}")));
                writeln!(out, "{time} {level} {target}: {}", printable(&(message + &rest)))
            }
            Self::Json => {
                let common = [("time", time), ("level", level), ("event", name), ("message", message)];
                line.extend(common.map(|(name, value)| (name.to_owned(), value.into())));
                writeln!(out, "{}", Value::Object(line))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_servers_events_are_shown_unless_more_is_asked_for() {
        let shown = |verbosity, chosen| {
            let targets = targets(verbosity, chosen).unwrap();
            [(SERVER, Level::INFO), ("warchain_node", Level::DEBUG), ("libp2p_swarm", Level::WARN)]
                .map(|(target, level)| targets.would_enable(target, &level))
        };
        assert_eq!([shown(0, ""), shown(1, "")], [[true, false, false], [true, true, false]]);
        assert_eq!([shown(2, ""), shown(0, "libp2p=debug")], [[true, true, true], [true, false, true]]);
    }
}
