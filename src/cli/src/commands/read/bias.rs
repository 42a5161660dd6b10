use std::collections::BTreeMap;

use warchain_common::text::excerpt;
use warchain_node::reading;
use warchain_replay::{Bias, HostBias};

use crate::prelude::*;

const MAX_SHOWN_VALUES: usize = 8;

/// Report a crawl's languages by host, and the cookies and headers that affect them
#[derive(Parser)]
#[command(after_help = examples(&["warchain bias news"]))]
pub(crate) struct Arguments {
    /// A crawl's CID, or a collection's name or CID
    root: String,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        output.expect_arrays(&["hosts"]);
        let context = invocation.context()?;
        let totals = reading::bias(&context, &self.root, |host| output.item("hosts", &host))?;
        output.report(&totals)
    }
}

fn shares(languages: &BTreeMap<String, u64>, pages: u64) -> String {
    let mut languages = Vec::from_iter(languages);
    languages.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    let share = |(language, count): &(&String, &u64)| {
        format!("{language} {:.1}%", 100.0 * **count as f64 / pages as f64)
    };
    Vec::from_iter([counted(pages, "page")].into_iter().chain(languages.iter().map(share))).join(", ")
}

impl Report for HostBias {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}: {}", printable(&self.host), shares(&self.languages, self.pages))?;
        if self.multilingual_urls > 0 {
            writeln!(out, "  {} in several languages", counted(self.multilingual_urls, "URL"))?;
        }
        for influence in &self.influences {
            let types = Vec::from_iter(influence.media_types.iter().map(String::as_str)).join(", ");
            let mut line = format!(
                "the {} affects {types}, with {}",
                influence.input,
                counted(influence.values, "value")
            );
            for (value, language) in influence.languages.iter().take(MAX_SHOWN_VALUES) {
                line += &format!(
                    "; {} gives {language}",
                    if value.is_empty() { "none".into() } else { excerpt(value) }
                );
            }
            writeln!(out, "  {}", printable(&line))?;
        }
        if self.requests == 0 && self.multilingual_urls > 0 {
            writeln!(out, "  the crawl has no request records, which would show the cause")?;
        }
        Ok(())
    }
}

impl Report for Bias {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "in all: {}", shares(&self.languages, self.pages))?;
        if self.unreadable > 0 {
            let captures = counted(self.unreadable, "capture");
            writeln!(out, "{captures} could not be read; `warchain check` says why")?;
        }
        Ok(())
    }
}
