use warchain_node::reading;
use warchain_replay::{Found, MatchType, Search};

use crate::arguments::FilterOptions;
use crate::output::text::title_note;
use crate::prelude::*;

/// Find the stored URLs that start with the same text
///
/// The scheme, www, letter case, a last slash, a fragment and tracking parameters make no difference.
#[derive(Parser)]
#[command(after_help = examples(&[
    "warchain search example.org/news/",
    "warchain search examp",
    "warchain search example.org --match domain",
    "warchain search example.org --type pdf --from 2024",
]))]
pub(crate) struct Arguments {
    /// A URL or its start, with or without the scheme [default: all]
    url: Option<String>,
    /// How much of it must match
    #[arg(long = "match", value_name = "PART", ignore_case = true, default_value = "prefix")]
    matching: MatchType,
    /// Look only in this collection or crawl
    #[arg(long, value_name = "NAME")]
    collection: Option<String>,
    /// Continue where the previous page ended
    #[arg(long, value_name = "KEY")]
    after: Option<String>,
    /// How many URLs to show, up to 500
    #[arg(long, value_name = "N", default_value_t = Search::default().limit)]
    limit: usize,
    #[command(flatten)]
    filter: FilterOptions,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let (url, collection) = (self.url.clone().unwrap_or_default(), self.collection.clone());
        let mut search = Search {
            filter: self.filter.to_filter()?,
            url,
            matching: self.matching,
            collection,
            after: self.after.clone(),
            limit: self.limit,
        };
        let context = invocation.context()?;
        let mut found = reading::search(&context, &search)?;
        // With a filter, a page may end before it is full.
        while found.next.is_some() && found.urls.len() < self.limit && !search.filter.is_empty() {
            (search.after, search.limit) = (found.next.take(), self.limit - found.urls.len());
            let more = reading::search(&context, &search)?;
            found.urls.extend(more.urls);
            found.next = more.next;
        }
        if found.urls.is_empty() {
            for withheld in reading::withheld::withheld_at(&context, &search.url, self.collection.as_deref())?
            {
                context.observer().notice(&withheld.withholding.to_string());
            }
        }
        output.report(&found)
    }
}

impl Report for Found {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        for found in &self.urls {
            let (last, captures) = (time_or_dash(found.last), counted(found.captures, "capture"));
            let others = found.addresses.iter().filter(|address| **address != found.url);
            let others = String::from_iter(others.map(|url| format!("  (also at {})", printable(url))));
            writeln!(
                out,
                "{}  {last}  {captures:<12}  {}{others}{}",
                found.cid,
                printable(&found.url),
                title_note(found.title.as_deref())
            )?;
        }
        match &self.next {
            Some(key) => writeln!(out, "more follow, with --after '{}'", key.replace('\'', "'\\''")),
            None if self.urls.is_empty() => writeln!(out, "no URL matches"),
            None => Ok(()),
        }
    }

    fn exit(&self) -> Exit {
        if self.urls.is_empty() { Exit::No } else { Exit::Done }
    }
}
