use std::io::IsTerminal;

use warchain_changes::{Change, Difference, Passage};
use warchain_node::{names, reading};
use warchain_repository::StateError;

use crate::prelude::*;

/// Show the words that differ between two captures, in the article and outside it
#[derive(Parser)]
#[command(after_help = examples(&["warchain diff CID_A CID_B"]))]
pub(crate) struct Arguments {
    /// The earlier capture
    before: String,
    /// The later one
    after: String,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        output.report(&reading::diff(
            &context,
            &names::resolve(&context, &self.before)?,
            &names::resolve(&context, &self.after)?,
        )?)
    }

    fn advice(&self, error: &Error) -> Option<&'static str> {
        error
            .is(StateError::IsACrawl)
            .then_some("`warchain compare` compares two of those, and `warchain site diff` two snapshots")
    }
}

impl Report for Difference {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "before", format_args!("{}  {}", time_or_dash(self.before_time), self.before_url))?;
        field(out, "after", format_args!("{}  {}", time_or_dash(self.after_time), self.after_url))?;
        let reason = self.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        field(out, "verdict", format_args!("{}{reason}", self.verdict))?;
        if !self.is_text {
            return writeln!(out, "\nThere are no words to compare: one of the two has no text here.");
        }
        let has_colour =
            io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty());
        for (name, passages) in [("Article", &self.article), ("Other text", &self.other)] {
            writeln!(out, "\n{name}:{}", if passages.is_empty() { " no word changed." } else { "" })?;
            for (number, passage) in passages.iter().enumerate() {
                writeln!(out, "{}", if number == 0 { "" } else { "  …" })?;
                word_diff(passage, has_colour)
                    .lines()
                    .try_for_each(|line| writeln!(out, "  {}", line.trim_end()))?;
            }
        }
        Ok(())
    }
}

/// A passage with its changes marked as git marks them in a word diff.
fn word_diff(passage: &Passage, has_colour: bool) -> String {
    let mut shown = String::new();
    for (at, segment) in passage.iter().enumerate() {
        let words = segment.text.trim_end();
        let is_replaced = segment.change == Change::Removed
            && passage.get(at + 1).is_some_and(|next| next.change == Change::Added);
        let space = if is_replaced { "" } else { &segment.text[words.len()..] };
        let words =
            Vec::from_iter(words.lines().map(|line| printable(&line.replace('\t', " ")).into_owned()))
                .join("\n");
        shown += &match (segment.change, has_colour) {
            (Change::Same, _) => words,
            (Change::Removed, false) => format!("[-{words}-]"),
            (Change::Added, false) => format!("{{+{words}+}}"),
            (Change::Removed, true) => format!("\x1b[31m[-{words}-]\x1b[0m"),
            (Change::Added, true) => format!("\x1b[32m{{+{words}+}}\x1b[0m"),
        };
        shown += if space.contains('\n') {
            "\n"
        } else if space.is_empty() {
            ""
        } else {
            " "
        };
    }
    shown
}
