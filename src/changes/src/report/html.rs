//! The HTML report: a chart, then each kind of change, with the largest edits first.
//!
//! It has no script and no link out, and its policy forbids both, so archived text stays text.

use std::io::Write;

use askama::Template;
use indicatif::HumanCount;
use rayon::prelude::*;
use warchain_common::external_sort::Sorter;
use warchain_common::text::{excerpt, printable};
use warchain_common::{Error, Result, Time};
use warchain_formats::archive::Capture;
use warchain_store::dag::cbor::{self, TypedNode};
use warchain_store::{Cid, parse_cid};

use crate::diff::diff;
use crate::{Change, Compared, Difference, Passage, Sources, UrlVerdict, Verdict};

const MAX_SHOWN_BYTES: usize = 20_000;
const DIFFS_AT_ONCE: usize = 32;

#[derive(Template)]
#[template(
    ext = "html",
    source = r##"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>What changed between two crawls</title>
<style>{{ style|safe }}</style>
<h1>What changed between two crawls</h1>
<dl>
<dt>Before<dd>{{ names[0] }} <code>{{ sum.before }}</code>
<dt>After<dd>{{ names[1] }} <code>{{ sum.after }}</code>
<dt>URLs<dd>{{ HumanCount(*sum.urls) }}{% if sum.ledger_only %}, compared by the ledger's hashes alone{% endif %}
</dl>
<table class="chart" aria-label="URLs by verdict">
{% for bar in bars %}<tr><th scope="row">{% if bar.is_listed %}<a href="#{{ bar.verdict }}">{{ bar.verdict }}</a>{% else %}{{ bar.verdict }}{% endif %}
<td class="count">{{ bar.count }}
<td class="bar"><svg width="100%" height="16" aria-hidden="true"><rect class="{{ bar.verdict }}" width="{{ bar.percent }}%" height="16"/></svg>
<td class="meaning">{{ bar.verdict.meaning() }}
{% endfor %}</table>
<p class="note">This report is no proof. For that, run <code>warchain proof CID</code> on the captures that it names.</p>
"##
)]
struct Head<'a> {
    style: &'a str,
    names: [&'a str; 2],
    sum: &'a Compared,
    bars: Vec<Bar>,
}

struct Bar {
    verdict: Verdict,
    count: HumanCount,
    percent: String,
    is_listed: bool,
}

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<h2 id="{{ verdict }}">{{ verdict }} <small>{{ HumanCount(**count) }}</small></h2>
{% if count > limit %}<p class="note">The first {{ limit }} are shown. A larger <code>--limit</code>, or the CSV, has the rest.</p>
{% endif %}"#
)]
struct Heading<'a> {
    verdict: Verdict,
    count: &'a u64,
    limit: &'a u64,
}

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"{% macro show(passages) %}{% for passage in passages %}<p dir="auto">
{%- for segment in passage %}{% match segment.change -%}
{% when Change::Same %}{{ segment.text }}{% when Change::Removed %}<del>{{ segment.text }}</del>{% when Change::Added %}<ins>{{ segment.text }}</ins>
{%- endmatch %}{% endfor %}</p>
{% endfor %}{% endmacro %}<article>
<h3><bdi>{{ url }}</bdi></h3>
{% if let Some(former) = former_url %}<p class="note">It was at <bdi>{{ former }}</bdi></p>
{% endif %}{% if let Some(reason) = reason %}<p class="note">{{ reason }}</p>
{% endif %}{% if row.size() > 0 %}<p class="note">Words removed: {{ row.removed_words.unwrap_or(0) }}. Words added: {{ row.added_words.unwrap_or(0) }}.</p>
{% endif %}<div class="diff">{% call show(article) %}</div>
{% if !other.is_empty() %}<details><summary>Other text that changed</summary><div class="diff">{% call show(other) %}</div></details>
{% endif %}{% if is_cut %}<p class="note">This is the start. <code>warchain diff</code> shows it all.</p>
{% endif %}<dl>{% for (label, cid, time) in sides %}<dt>{{ label }}<dd>{{ time }} <code>{{ cid }}</code>{% endfor %}</dl>
</article>
"#
)]
struct Item<'a> {
    row: &'a UrlVerdict,
    url: String,
    former_url: Option<String>,
    reason: Option<String>,
    article: Vec<Passage>,
    other: Vec<Passage>,
    is_cut: bool,
    sides: Vec<(&'static str, String, String)>,
}

/// Gathers the rows of a comparison, and then writes them in the report's order.
pub struct HtmlReport {
    rows: Sorter,
    listed: Vec<Verdict>,
    count: u64,
}

impl HtmlReport {
    /// Lists the URLs with the verdicts in `only`; by default, the changed and the doubtful ones.
    pub fn new(sources: &Sources, only: &[Verdict]) -> Self {
        let by_default = Verdict::all().iter().copied().filter(|verdict| verdict.needs_review());
        let listed = if only.is_empty() { by_default.collect() } else { only.to_vec() };
        Self { rows: Sorter::new(sources.scratch), listed, count: 0 }
    }

    pub fn push(&mut self, row: &UrlVerdict) -> Result<()> {
        if !self.listed.contains(&row.verdict) {
            return Ok(());
        }
        self.count += 1;
        let key =
            [&[row.verdict as u8][..], &(!row.size()).to_be_bytes(), &self.count.to_be_bytes()].concat();
        self.rows.push(&key, &cbor::encode(row)?)
    }

    /// Shows at most `limit` URLs of each verdict.
    pub fn finish(
        self,
        sources: &Sources,
        names: [&str; 2],
        sum: &Compared,
        limit: u64,
        output: &mut dyn Write,
    ) -> Result<()> {
        let mut write = |text: String| output.write_all(text.as_bytes()).map_err(Error::from_stream);
        let names = names.map(|name| if parse_cid(name).is_ok() { "" } else { name });
        let most = sum.counts.values().copied().max().unwrap_or(0).max(1);
        let bar = |(&verdict, &count): (&Verdict, &u64)| {
            // One edit among a million pages must still show.
            let percent = if count == 0 { 0.0 } else { (100.0 * count as f64 / most as f64).max(0.5) };
            let is_listed = count > 0 && self.listed.contains(&verdict);
            Bar { verdict, count: HumanCount(count), percent: format!("{percent:.1}"), is_listed }
        };
        let bars = sum.counts.iter().map(bar).collect();
        write(Head { style: include_str!("report.css"), names, sum, bars }.to_string())?;

        let (mut rows, mut done) = (self.rows.finish()?, 0);
        for (&verdict, count) in
            sum.counts.iter().filter(|(verdict, count)| **count > 0 && self.listed.contains(verdict))
        {
            write(Heading { verdict, count, limit: &limit }.to_string())?;
            let (mut chunk, mut taken) = (Vec::new(), 0);
            while let Some((_, row)) = rows.next_under(&[verdict as u8])? {
                (taken, done) = (taken + 1, done + 1);
                if taken <= limit {
                    chunk.push(cbor::decode(&row)?);
                }
                if chunk.len() == DIFFS_AT_ONCE || taken == *count {
                    let items: Vec<_> =
                        chunk.par_iter().map(|row| item(sources, row, sum.ledger_only)).collect();
                    chunk.clear();
                    items.into_iter().try_for_each(|item| write(item?))?;
                    sources.observer.advance("writing the report", done, self.count);
                }
            }
        }
        Ok(())
    }
}

fn item(sources: &Sources, row: &UrlVerdict, ledger_only: bool) -> Result<String> {
    let has_diff = !ledger_only && row.verdict.has_diff();
    let (mut article, mut other) = match row.before.zip(row.after).filter(|_| has_diff) {
        Some((before, after)) => {
            let captures = [Capture::read(sources.store, &before)?, Capture::read(sources.store, &after)?];
            let Difference { article, other, .. } =
                diff(sources, (before, &captures[0]), (after, &captures[1]))?;
            (article, other)
        }
        None => Default::default(),
    };
    let is_cut = [shorten(&mut article), shorten(&mut other)].contains(&true);
    let sides = [("Before", row.before, row.before_time), ("After", row.after, row.after_time)];
    let time_of =
        |time: Option<Time>| time.map_or_else(|| "time unknown".into(), |it| it.whole_seconds().to_string());
    let url = match &row.url {
        Some(url) => printable(&excerpt(url)).into(),
        None => format!("URL hash {}", row.url_hash),
    };
    let reason = row.reason.as_ref().map(|reason| printable(reason).into());
    let side = |(label, cid, time): (_, Option<Cid>, _)| Some((label, cid?.to_string(), time_of(time)));
    let sides = sides.into_iter().filter_map(side).collect();
    let former_url = row.former_url().map(|url| printable(&excerpt(url)).into());
    Ok(Item { row, url, former_url, reason, article, other, is_cut, sides }.to_string())
}

/// Truncates to [`MAX_SHOWN_BYTES`], and returns whether it did. A segment gets at most half of that, so that
/// a long removal cannot hide its replacement.
fn shorten(passages: &mut Vec<Passage>) -> bool {
    let (mut left, mut is_cut) = (MAX_SHOWN_BYTES, false);
    for segment in passages.iter_mut().flatten() {
        let room = left.min(MAX_SHOWN_BYTES / 2);
        if segment.text.len() > room {
            segment.text.truncate(segment.text.floor_char_boundary(room));
            is_cut = true;
        }
        left -= segment.text.len();
    }
    passages.iter_mut().for_each(|passage| passage.retain(|segment| !segment.text.is_empty()));
    passages.retain(|passage| !passage.is_empty());
    is_cut
}
