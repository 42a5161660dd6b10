use warchain_node::{DirectoryEntry, EntryType, Listed, names, reading};

use crate::prelude::*;

/// List the captures of a crawl or collection, or the entries of a directory
#[derive(Parser)]
#[command(after_help = examples(&["warchain ls news"]))]
pub(crate) struct Arguments {
    /// A crawl's CID, a collection's name or CID, or a directory as CID or CID/sub/path
    root: String,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        let root = names::resolve(&context, &self.root)?;
        match reading::is_tree(&context, &root)? {
            true => reading::list_directory(&context, &root, |entry| output.report(&entry)),
            false => reading::list(&context, &root, |capture| output.report(&capture)),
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
        writeln!(out, "{}  {time:<20}  {status:>3}  {url}{notes}", self.cid)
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
