use warchain_formats::archive::ChangeKind;
use warchain_node::{Version, names, reading};
use warchain_store::Cid;

use crate::commands::store::site::{describe_changes, holdings};
use crate::prelude::*;

/// List the versions of a collection, the latest first
#[derive(Parser)]
#[command(after_help = examples(&["warchain log news"]))]
pub(crate) struct Arguments {
    /// A collection's name or CID, or an IPNS name that is pinned
    collection: String,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        reading::log_with_changes(&context, &names::resolve(&context, &self.collection)?, |version| {
            output.report(&version)
        })
    }
}

impl Report for Version {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let content = match (&self.snapshot, self.captures) {
            (Some(about), _) => format!(" (a snapshot of {})", holdings(about)),
            (None, Some(count)) => format!(" ({})", counted(count, "capture")),
            (None, None) => String::new(),
        };
        let list =
            |verb: &str, crawls: &[Cid]| Vec::from_iter(crawls.iter().map(|crawl| format!("{verb} {crawl}")));
        let change = match self.change {
            ChangeKind::Put | ChangeKind::Add | ChangeKind::Remove => {
                [list("removes", &self.removed), list("adds", &self.added)].concat().join(", ")
            }
            ChangeKind::Rename => format!("renames it to {}", printable(&self.collection)),
            ChangeKind::Describe => "changes its description".to_owned(),
            ChangeKind::Delete => "deletes it".to_owned(),
            ChangeKind::Undo => format!("returns to {}", or_dash(self.restores)),
        };
        writeln!(out, "{}  {}  {change}{content}", self.cid, self.time)?;
        self.changes.iter().try_for_each(|changes| describe_changes(out, "  ", changes))
    }
}
