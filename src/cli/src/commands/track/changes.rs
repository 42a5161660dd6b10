use warchain_node::{FeedPage, jobs};

use crate::prelude::*;

/// List the edits and removals that watches have found, the latest first
#[derive(Parser)]
#[command(after_help = examples(&["warchain changes --limit 10"]))]
pub(crate) struct Arguments {
    /// Continue where the previous page ended
    #[arg(long, value_name = "ID")]
    before: Option<String>,
    /// How many to show, up to 500
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        output.report(&jobs::change_feed(&context, self.before.as_deref(), self.limit)?)
    }
}

impl Report for FeedPage {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        for change in &self.changes {
            let time = change.after_time.whole_seconds();
            writeln!(out, "{time}  {:<6}  {}", change.verdict, printable(&change.url))?;
            if change.before_url != change.url {
                writeln!(out, "  It was at {}", printable(&change.before_url))?;
            }
            writeln!(out, "  {}\n  warchain diff {} {}", change.summary(), change.before, change.after)?;
        }
        match &self.next {
            Some(next) => writeln!(out, "more with --before {next}"),
            None if self.changes.is_empty() => {
                writeln!(out, "no changes; `warchain watch add` or `warchain crawl --watch` looks for them")
            }
            None => Ok(()),
        }
    }
}
