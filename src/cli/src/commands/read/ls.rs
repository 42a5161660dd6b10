use warchain_node::maintenance::inventory::{InputFile, list_files};
use warchain_node::reading::Listing;
use warchain_node::{DirectoryEntry, EntryType, Listed, names, reading};

use crate::arguments::FilterOptions;
use crate::output::text::title_note;
use crate::prelude::*;

/// List the captures or files of a crawl or collection, or the entries of a directory
#[derive(Parser)]
#[command(after_help = examples(&["warchain ls news", "warchain ls news --from 2024-03 --to 2024-03 --status 4xx", "warchain ls news --files"]))]
pub(crate) struct Arguments {
    /// A crawl's CID, a collection's name or CID, or a directory as CID or CID/sub/path
    root: String,
    /// List the files that were put, with their sizes, checksums and dates of arrival
    #[arg(long, conflicts_with_all = ["from", "to", "status", "media_type", "no_titles"])]
    files: bool,
    /// Leave out the titles of pages, which is faster
    #[arg(long)]
    no_titles: bool,
    #[command(flatten)]
    filter: FilterOptions,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        let root = names::resolve(&context, &self.root)?;
        if self.files {
            return list_files(&context, &root, |file| output.report(&file));
        }
        let listing = Listing { filter: self.filter.to_filter()?, without_titles: self.no_titles };
        match reading::is_tree(&context, &root)? {
            true if !listing.filter.is_empty() => {
                Err(CliError::Usage
                    .because("a directory has no captures to choose from; leave out the filters"))
            }
            true => reading::list_directory(&context, &root, |entry| output.report(&entry)),
            false => reading::list_as(&context, &root, &listing, |capture| output.report(&capture)),
        }
    }
}

impl Report for Listed {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let time = time_or_dash(self.time);
        let method = self.method.as_deref().filter(|method| *method != "GET");
        let notes = [method, self.revisit.then_some("revisit"), self.truncated.then_some("truncated")];
        let notes: String = notes.iter().flatten().map(|note| format!("  ({})", printable(note))).collect();
        let (status, url) = (or_dash(self.status), printable(&self.url));
        writeln!(
            out,
            "{}  {time:<20}  {status:>3}  {url}{notes}{}",
            self.cid,
            title_note(self.title.as_deref())
        )
    }
}

impl Report for DirectoryEntry {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let suffix = match (&self.kind, &self.target) {
            (_, Some(target)) => format!(" -> {}", printable(target)),
            (Some(EntryType::Directory), _) => "/".to_owned(),
            _ => String::new(),
        };
        writeln!(out, "{}  {:>12}  {}{suffix}", self.cid, or_dash(self.size), printable(&self.name))
    }
}

impl Report for InputFile {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self { cid, bytes, sha256, name, .. } = self;
        writeln!(out, "{cid}  {:<20}  {bytes:>12}  {sha256}  {}", time_or_dash(self.arrived), printable(name))
    }
}
