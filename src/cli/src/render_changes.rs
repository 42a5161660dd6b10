//! Reports about change in words, for a person.

use std::io::{self, IsTerminal, Write};

use indicatif::{DecimalBytes, HumanCount};
use warchain_changes::{
    Change, Compared, Copy, Difference, Duplicates, Group, History, NearPair, Pairing, Passage, Seen, Visit,
};
use warchain_common::text::{counted, printable};
use warchain_formats::keys::PublicKey;

use crate::render::{Report, field, or_dash, when};

/// More copies of one document than this are only counted; `--json` has more.
const MAX_NAMED_COPIES: usize = 10;

/// Enough of a key to tell crawlers apart by eye.
fn who(key: &PublicKey, name: &str) -> String {
    if name.is_empty() { format!("{key:.12}") } else { printable(name).into_owned() }
}

fn place(url: Option<&String>, hash: impl std::fmt::Display) -> String {
    url.map_or_else(|| format!("URL hash {hash}"), |url| printable(url).into_owned())
}

impl Report for Pairing {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let words = self
            .removed_words
            .zip(self.added_words)
            .map(|(removed, added)| format!("-{removed} +{added} words"));
        let note =
            self.reason.clone().or(words).map(|note| format!("  ({})", printable(&note))).unwrap_or_default();
        writeln!(out, "{:<9}  {}{note}", self.verdict, place(self.url.as_ref(), self.url_hash))
    }
}

impl Report for Compared {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let width = HumanCount(self.urls).to_string().len();
        for (verdict, count) in &self.counts {
            writeln!(out, "{verdict:<9}  {:>width$}  {}", HumanCount(*count).to_string(), verdict.meaning())?;
        }
        let basis = if self.ledger_only { ", compared by the ledger's hashes alone" } else { "" };
        writeln!(out, "{:<9}  {}  URLs{basis}", "in all", HumanCount(self.urls))?;
        if !self.ledger_only && !self.largest_edits.is_empty() {
            writeln!(out, "\nThe largest edits:")?;
            for edit in &self.largest_edits {
                edit.describe(out)?;
                writeln!(out, "{:<9}  warchain diff {} {}", "", or_dash(edit.before), or_dash(edit.after))?;
            }
        }
        Ok(())
    }
}

impl Report for Difference {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "before", format_args!("{}  {}", when(self.before_time), self.before_url))?;
        field(out, "after", format_args!("{}  {}", when(self.after_time), self.after_url))?;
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
                marked(passage, has_colour)
                    .lines()
                    .try_for_each(|line| writeln!(out, "  {}", line.trim_end()))?;
            }
        }
        Ok(())
    }
}

/// A passage with its changes marked as git marks them in a word diff.
fn marked(passage: &Passage, has_colour: bool) -> String {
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

impl Report for History {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let (versions, captures) =
            (counted(self.versions, "version"), counted(self.captures.len() as u64, "capture"));
        writeln!(out, "{}: {versions} in {captures}", printable(&self.url))?;
        writeln!(
            out,
            "{:<20}  version  status  {:<9}  {:<12}  height  capture",
            "captured", "change", "crawler"
        )?;
        self.captures.iter().try_for_each(|visit| describe_visit(out, visit))?;
        for found in &self.disagreements {
            let [first, second] = found.crawlers.map(|key| who(&key, ""));
            let apart = counted(found.seconds_apart, "second");
            writeln!(out, "\nCrawlers {first} and {second} disagree, {apart} apart ({}):", found.verdict)?;
            writeln!(
                out,
                "  warchain diff {} {}",
                or_dash(found.captures.first()),
                or_dash(found.captures.last())
            )?;
        }
        Ok(())
    }
}

fn describe_visit(out: &mut dyn Write, visit: &Visit) -> io::Result<()> {
    let commit = visit.commit.as_ref();
    let notes = [
        visit.reason.clone(),
        visit.revisit.then(|| "revisit".to_owned()),
        (!visit.held).then(|| "known only from the ledger".to_owned()),
        commit.map_or(Some("not committed".to_owned()), |it| {
            (!visit.trusted).then(|| format!("on the untrusted chain {}", it.chain))
        }),
    ];
    let notes: String = notes.iter().flatten().map(|note| format!("  ({})", printable(note))).collect();
    let (crawler, height) =
        (or_dash(commit.map(|it| who(&it.crawler, &it.crawler_name))), or_dash(commit.map(|it| it.height)));
    let (time, version, status) = (when(visit.time), or_dash(visit.version), or_dash(visit.status));
    writeln!(
        out,
        "{time:<20}  {version:>7}  {status:>6}  {:<9}  {crawler:<12}  {height:>6}  {}{notes}",
        visit.verdict, visit.cid
    )
}

/// Tab-separated, for `cut` and `awk`.
impl Report for Seen {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let holders = Vec::from_iter(self.holders.iter().map(|holder| who(&holder.crawler, &holder.name)));
        let (state, holders) =
            (if self.seen { "held" } else { "new" }, or_dash(self.since.map(|_| holders.join(","))));
        writeln!(
            out,
            "{}\t{state}\t{}\t{}\t{}\t{holders}",
            printable(&self.url),
            when(self.since),
            when(self.last),
            or_dash(self.status)
        )
    }
}

fn describe_copy(out: &mut dyn Write, copy: &Copy) -> io::Result<()> {
    let by = copy.crawler.map(|key| format!("  by {}", who(&key, ""))).unwrap_or_default();
    writeln!(out, "  {}  {}{by}", copy.cid, place(copy.url.as_ref(), copy.url_hash))
}

impl Report for Group {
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
        field(
            out,
            "documents",
            format_args!(
                "{}; {urls} under several URLs, {crawlers} from several crawlers",
                HumanCount(self.documents)
            ),
        )?;
        field(out, "duplicates", HumanCount(self.duplicates))?;
        if let [Some(saved), Some(redundant)] =
            [self.bytes_saved, self.redundant_bytes].map(|it| it.map(DecimalBytes))
        {
            field(
                out,
                "saved",
                format_args!("{saved} are stored only once; {redundant} need not have been fetched"),
            )?;
        }
        if self.ledger_only_crawls > 0 {
            field(
                out,
                "ledger only",
                format_args!("{}, with no URLs or sizes", counted(self.ledger_only_crawls, "crawl")),
            )?;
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
