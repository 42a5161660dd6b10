//! `put --watch`: a report for each file, as it is put.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use serde::Serialize;
use warchain_common::Result;
use warchain_node::{Node, Put, Stored, Watch};

use crate::args::seconds;
use crate::output::Output;
use crate::render::{Report, field};
use crate::serve::stop_signal;

const DEFAULT_SETTLE: Duration = Duration::from_secs(10);

#[derive(Args)]
pub(crate) struct WatchArguments {
    /// Put each archive in this folder and below it once it is finished, until stopped
    #[arg(long, value_name = "DIR", conflicts_with_all = ["paths", "url"], help_heading = "A crawler's folder")]
    watch: Option<PathBuf>,
    /// How long a file must stay the same to count as finished [default: 10]
    #[arg(long, conflicts_with = "paths", value_name = "SECONDS", value_parser = seconds, help_heading = "A crawler's folder")]
    settle: Option<Duration>,
}

impl WatchArguments {
    pub fn to_request(&self, put: Put) -> Option<Watch> {
        Some(Watch { folder: self.watch.clone()?, settle: self.settle.unwrap_or(DEFAULT_SETTLE), put })
    }
}

#[derive(Serialize)]
struct Line {
    path: String,
    #[serde(flatten)]
    stored: Option<Stored>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl Report for Line {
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

pub(crate) fn run(node: &Node, watch: &Watch, output: &mut Output) -> Result<()> {
    node.watch(watch, &stop_signal()?, |path: &Path, outcome| {
        let path = path.display().to_string();
        let cause = outcome.as_ref().err().map(ToString::to_string);
        let error = cause.map(|cause| if cause.contains(&path) { cause } else { format!("{path}: {cause}") });
        output.report(&Line { path, stored: outcome.ok(), error })?;
        output.finish().map(drop)
    })
}
