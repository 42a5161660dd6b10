//! A fixity report as a file that carries its own signature.
//!
//! Each format ends in a seal: a tag, the key and the signature. What is signed is the file without the
//! signature's digits, so one procedure checks them all.

use askama::Template;
use serde::{Deserialize, Serialize};
use warchain_common::text::{counted, escape_csv_formula, printable};
use warchain_common::{Code, Error, Result};
use warchain_formats::keys::{PublicKey, SecretKey, Signature};
use warchain_repository::integrity::damage::DamagedCapture;

use super::report::Fixity;
use crate::error::NodeError;

const TAG: &str = "warchain-fixity 1 ";
const DOMAIN: &str = "warchain fixity 1\0";
const KEY_DIGITS: usize = 64;
const SIGNATURE_DIGITS: usize = 128;
/// A larger file is not read as a report.
pub const MAX_FIXITY_BYTES: u64 = 1 << 30;

/// The forms of a fixity report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum FixityFormat {
    /// One object
    #[default]
    Json,
    /// A row for each figure and finding
    Csv,
    /// One page that needs no other file
    Html,
}

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Fixity report {{ id }}</title>
<style>
:root { color-scheme: light dark }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
table { border-collapse: collapse }
th, td { text-align: left; vertical-align: top; padding: .25rem 1.5rem .25rem 0; border-top: 1px solid #8886 }
</style>
<h1>Fixity report</h1>
<p><strong>{{ verdict }}</strong></p>
{% for (heading, rows) in sections %}{% if !rows.is_empty() %}<h2>{{ heading }}</h2>
<table>
{% for row in rows %}<tr>{% for cell in row %}{% if !cell.is_empty() %}<td><bdi>{{ cell }}</bdi>{% endif %}{% endfor %}
{% endfor %}</table>
{% endif %}{% endfor %}<h2>Signature</h2>
<p>To check it, run <code>warchain fixity --verify</code> on this file.</p>
<p><code>{{ seal }}</code></p>
"#
)]
struct Page<'a> {
    id: &'a str,
    verdict: String,
    sections: [(&'static str, Vec<[String; 4]>); 5],
    seal: &'a str,
}

impl Fixity {
    /// The report as a file, signed by `key`.
    pub fn to_file(&self, format: FixityFormat, key: &SecretKey) -> Result<String> {
        let seal = format!("{TAG}{} ", key.public());
        let unwritable =
            |cause: &dyn std::fmt::Display| Error::Output(std::io::Error::other(cause.to_string()));
        let mut text = match format {
            FixityFormat::Json => {
                #[derive(Serialize)]
                struct SignedReport<'a> {
                    version: u64,
                    #[serde(flatten)]
                    report: &'a Fixity,
                    signature: &'a str,
                }
                serde_json::to_string_pretty(&SignedReport { version: 1, report: self, signature: &seal })
                    .map_err(|it| unwritable(&it))?
            }
            FixityFormat::Csv => self.to_csv(&seal).map_err(|it| unwritable(&it))?,
            FixityFormat::Html => {
                Page { id: &self.summary.id, verdict: self.verdict(), sections: self.sections(), seal: &seal }
                    .to_string()
            }
        };
        let (signature, place) =
            (key.sign(&signed_bytes(&text)), text.rfind(&seal).map_or(0, |start| start + seal.len()));
        text.insert_str(place, &signature.to_string());
        Ok(format!("{}\n", text.trim_end()))
    }

    /// The outcome in one sentence.
    pub fn verdict(&self) -> String {
        let so_far = if self.summary.finished.is_none() { " so far" } else { "" };
        match (self.lost.len(), self.problems.len()) {
            (0, 0) if self.damaged.is_empty() && self.summary.repaired_blocks == 0 => {
                format!("No damage was found{so_far}.")
            }
            (0, 0) => format!("All damage that was found{so_far} is repaired."),
            (0, problems) => format!(
                "No capture is known to be lost, but {} could not be repaired.",
                counted(problems as u64, "other thing")
            ),
            (lost, _) => format!("No good copy was found of {}.", counted(lost as u64, "capture")),
        }
    }

    /// Each row is an item, a URL, a time and a detail.
    fn sections(&self) -> [(&'static str, Vec<[String; 4]>); 5] {
        let row = |item: &dyn ToString, detail: &dyn ToString| {
            [item.to_string(), String::new(), String::new(), printable(&detail.to_string()).into()]
        };
        let capture = |it: &DamagedCapture| {
            let (url, time) =
                (printable(it.address().unwrap_or_default()), it.time.map(|time| time.to_string()));
            [it.cid.to_string(), url.into(), time.unwrap_or_default(), format!("in the crawl {}", it.crawl)]
        };
        let it = &self.summary;
        let summary = vec![
            row(&"report", &it.id),
            row(&"occasion", &it.occasion),
            row(&"started", &it.started.whole_seconds()),
            row(
                &"finished",
                &it.finished.map_or_else(|| "not yet".into(), |time| time.whole_seconds().to_string()),
            ),
            row(&"packs read", &it.packs),
            row(&"intact blocks", &it.blocks),
            row(&"bytes read", &it.bytes),
            row(&"packs damaged", &it.damaged_packs),
            row(&"bytes in damaged frames", &it.damaged_bytes),
            row(&"blocks repaired", &it.repaired_blocks),
            row(&"bytes moved", &it.moved_bytes),
            row(&"captures repaired", &it.repaired_captures),
            row(&"captures lost", &it.lost_captures),
        ];
        let damaged = self.damaged.iter().map(|pack| match pack.missing {
            true => row(&pack.pack, &"the file is gone"),
            false => row(
                &pack.pack,
                &format!(
                    "{} in {}",
                    counted(pack.lost_blocks, "block"),
                    counted(pack.offsets.len() as u64, "frame")
                ),
            ),
        });
        [
            (
                "Summary",
                summary
                    .into_iter()
                    .chain(self.sources.iter().map(|peer| row(&"repaired from", peer)))
                    .collect(),
            ),
            ("Lost", self.lost.iter().map(capture).collect()),
            ("Problems", self.problems.iter().map(|problem| row(&"", problem)).collect()),
            ("Damaged", damaged.collect()),
            ("Repaired", self.repaired.iter().map(capture).collect()),
        ]
    }

    fn to_csv(&self, seal: &str) -> csv::Result<String> {
        let mut bytes = Vec::new();
        let mut table = csv::Writer::from_writer(&mut bytes);
        table.write_record(["section", "item", "url", "time", "detail"])?;
        for (heading, rows) in self.sections() {
            for row in rows {
                table.write_field(heading.to_lowercase())?;
                table.write_record(row.iter().map(|cell| escape_csv_formula(cell).into_owned()))?;
            }
        }
        table.write_record(["signature", "", "", "", seal])?;
        table.flush()?;
        drop(table);
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// The key that signed a report in any format, if the file is as it was signed.
pub fn signer_of_fixity(text: &str) -> Result<PublicKey> {
    let read = || {
        let key_at = text.rfind(TAG)? + TAG.len();
        let (key, start) =
            (text.get(key_at..key_at + KEY_DIGITS)?.parse::<PublicKey>().ok()?, key_at + KEY_DIGITS + 1);
        let signature: Signature = text.get(start..start + SIGNATURE_DIGITS)?.parse().ok()?;
        Some((key, signature, [&text[..start], &text[start + SIGNATURE_DIGITS..]].concat()))
    };
    let (key, signature, unsigned) = read()
        .ok_or_else(|| NodeError::InvalidRequest.because("this is no fixity report: it has no signature"))?;
    NodeError::NotProven
        .unless(key.verifies(&signed_bytes(&unsigned), &signature), "the report is not as it was signed")
        .map(|()| key)
}

/// Mail and editors change line ends and add a byte-order mark, which changes nothing that a report says.
fn signed_bytes(text: &str) -> Vec<u8> {
    format!("{DOMAIN}{}", text.trim_start_matches('\u{feff}').trim_end().replace("\r\n", "\n")).into_bytes()
}
