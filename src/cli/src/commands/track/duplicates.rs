use warchain_changes::{DEFAULT_SIMILARITY, DuplicateCopy, DuplicateGroup, Duplicates, NearPair};
use warchain_node::{Duplicate, FindDuplicates, reading};

use crate::output::text::{crawler_label, url_or_hash};
use crate::prelude::*;

/// More copies of one document than this are only counted; `--json` has more.
const MAX_NAMED_COPIES: usize = 10;

/// Find the same document under several URLs or from several crawlers
#[derive(Parser)]
#[command(after_help = examples(&[
    "warchain duplicates news",
    "warchain duplicates news --near --similarity 0.8",
]))]
pub(crate) struct Arguments {
    /// A crawl or collection [default: all that is kept or on the ledger]
    root: Option<String>,
    /// Also find documents that share most of their text
    #[arg(long)]
    near: bool,
    /// How alike near copies must be, from 0.3 to 1: the Jaccard index of their five-word sequences
    #[arg(long, requires = "near", value_name = "INDEX", default_value_t = DEFAULT_SIMILARITY)]
    similarity: f64,
    /// Use the ledger's hashes alone
    #[arg(long, conflicts_with = "near")]
    ledger: bool,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let near = self.near.then_some(self.similarity);
        let request = FindDuplicates { root: self.root.clone(), near, ledger_only: self.ledger };
        output.expect_arrays(if self.near { &["groups", "near"] } else { &["groups"] });
        let context = invocation.context()?;
        let totals = reading::duplicates(&context, &request, |found| match found {
            Duplicate::Group(group) => output.item("groups", &group),
            Duplicate::Near(pair) => output.item("near", &*pair),
        })?;
        output.report(&totals)
    }
}

fn describe_copy(out: &mut dyn Write, copy: &DuplicateCopy) -> io::Result<()> {
    let by = copy.crawler.map(|key| format!("  by {}", crawler_label(&key, ""))).unwrap_or_default();
    writeln!(out, "  {}  {}{by}", copy.cid, url_or_hash(copy.url.as_ref(), copy.url_hash))
}

impl Report for DuplicateGroup {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let (urls, crawlers) = (counted(self.urls, "URL"), counted(self.crawlers, "crawler"));
        let saved =
            self.bytes_saved.map(|bytes| format!(", {} saved", DecimalBytes(bytes))).unwrap_or_default();
        writeln!(out, "document {:.16}: {urls}, {crawlers}{saved}", self.document_hash)?;
        self.copies.iter().take(MAX_NAMED_COPIES).try_for_each(|copy| describe_copy(out, copy))?;
        match (self.duplicates + 1).saturating_sub(MAX_NAMED_COPIES as u64) {
            0 => writeln!(out),
            more => writeln!(out, "  and {} more\n", HumanCount(more)),
        }
    }
}

impl Report for NearPair {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "near copies, of similarity {:.2}:", self.similarity)?;
        self.copies.iter().try_for_each(|copy| describe_copy(out, copy))?;
        writeln!(out)
    }
}

impl Report for Duplicates {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let (urls, crawlers) = (HumanCount(self.across_urls), HumanCount(self.across_crawlers));
        let shared = format!("{urls} under several URLs, {crawlers} from several crawlers");
        field(out, "documents", format_args!("{}; {shared}", HumanCount(self.documents)))?;
        field(out, "duplicates", HumanCount(self.duplicates))?;
        if let [Some(saved), Some(redundant)] =
            [self.bytes_saved, self.redundant_bytes].map(|it| it.map(DecimalBytes))
        {
            let text = format!("{saved} are stored only once; {redundant} need not have been fetched");
            field(out, "saved", text)?;
        }
        if self.ledger_only_crawls > 0 {
            let crawls = counted(self.ledger_only_crawls, "crawl");
            field(out, "ledger only", format_args!("{crawls}, with no URLs or sizes"))?;
        }
        match self.near_pairs.zip(self.similarity) {
            Some((pairs, least)) => field(
                out,
                "near pairs",
                format_args!("{} at a similarity of {least} or more", HumanCount(pairs)),
            ),
            None => Ok(()),
        }
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}
