//! Searches, bias, hints and lookups in words.

use std::collections::BTreeMap;
use std::io::{self, Write};

use indicatif::HumanCount;
use warchain_common::text::{counted, excerpt, printable};
use warchain_network::Readers;
use warchain_node::aggregate::{Looked, Outcome};
use warchain_node::{Holders, Mapped};
use warchain_replay::{Bias, Found, HostBias};

use crate::Exit;
use crate::render::{Report, field, when};

const MAX_SHOWN_MEMENTOS: usize = 10;
const MAX_SHOWN_VALUES: usize = 8;

impl Report for Found {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        for found in &self.urls {
            let (last, captures) = (when(found.last), counted(found.captures, "capture"));
            writeln!(out, "{}  {last}  {captures:<12}  {}", found.cid, printable(&found.url))?;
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
            writeln!(
                out,
                "{} could not be read; `warchain check` says why",
                counted(self.unreadable, "capture")
            )?;
        }
        Ok(())
    }
}

impl Report for Holders {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        for archive in &self.archives {
            let [from, to] = [archive.earliest, archive.latest].map(|time| time.to_string());
            let readers = match archive.readers {
                Readers::Anyone => "anyone",
                Readers::Registered => "registered readers",
                Readers::OnSite => "readers on site",
            };
            let (name, captures) = (printable(&archive.name), counted(archive.count, "capture"));
            let other_times = if archive.covers { "" } else { ", all at other times" };
            writeln!(
                out,
                "{name}: {captures} under {}, from {:.10} to {:.10}{other_times}, for {readers}",
                archive.prefix, from, to
            )?;
            writeln!(out, "  {}", archive.timegate)?;
        }
        if self.archives.is_empty() {
            writeln!(out, "no archive's hints match {}", printable(&self.url))?;
        }
        Ok(())
    }

    fn exit(&self) -> Exit {
        if self.archives.is_empty() { Exit::No } else { Exit::Done }
    }
}

impl Report for Mapped {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "archive", self.key)?;
        field(out, "hints", HumanCount(self.hints))
    }
}

impl Report for Looked {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        match &self.memento {
            Some(memento) => {
                field(out, "memento", &memento.uri)?;
                field(out, "captured", memento.time)?;
                field(out, "archive", &memento.archive)?;
                memento.cid.iter().try_for_each(|cid| field(out, "capture", cid))?;
            }
            None if self.archives.is_empty() => {
                writeln!(out, "no other archive's hints match; name one with --peer or --archive")?
            }
            None => writeln!(out, "no other archive gave a copy")?,
        }
        self.here.iter().try_for_each(|cid| field(out, "kept here", cid))?;
        for asked in &self.archives {
            let outcome = match asked.outcome {
                Outcome::Useful => "useful",
                Outcome::Lacking => "lacking",
                Outcome::Refused => "refused",
                Outcome::Login => "login",
                Outcome::Failed => "failed",
                Outcome::Skipped => "skipped",
            };
            let said = asked.reason.clone().unwrap_or_else(|| counted(asked.mementos, "memento"));
            field(out, outcome, format!("{}: {said}", asked.name))?;
        }
        let middle = self.mementos.partition_point(|memento| memento.time < self.at);
        let start = middle
            .saturating_sub(MAX_SHOWN_MEMENTOS / 2)
            .min(self.mementos.len().saturating_sub(MAX_SHOWN_MEMENTOS));
        if self.mementos.len() > 1 {
            writeln!(out, "\nthe nearest of {}:", counted(self.mementos.len() as u64, "memento"))?;
            for memento in self.mementos[start..].iter().take(MAX_SHOWN_MEMENTOS) {
                writeln!(out, "{}  {}", memento.time, memento.uri)?;
            }
        }
        Ok(())
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn exit(&self) -> Exit {
        if self.memento.is_some() || self.here.is_some() { Exit::Done } else { Exit::No }
    }
}
