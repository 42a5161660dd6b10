//! Comparisons as files for people: CSV, and one self-contained HTML page.

mod html;

use std::io::Write;

use warchain_common::text::escape_csv_formula;
use warchain_common::{Error, Result};

use crate::UrlVerdict;

pub use self::html::HtmlReport;

const COLUMNS: [&str; 11] = [
    "url",
    "verdict",
    "before",
    "after",
    "before_time",
    "after_time",
    "removed_words",
    "added_words",
    "reason",
    "url_hash",
    "before_url",
];

pub struct CsvReport<W: Write>(csv::Writer<W>);

impl<W: Write> CsvReport<W> {
    pub fn new(output: W) -> Result<Self> {
        let mut table = csv::Writer::from_writer(output);
        table.write_record(COLUMNS).map_err(output_error)?;
        Ok(Self(table))
    }

    pub fn push(&mut self, row: &UrlVerdict) -> Result<()> {
        fn cell(value: &Option<impl ToString>) -> String {
            value
                .as_ref()
                .map(|value| escape_csv_formula(&value.to_string()).into_owned())
                .unwrap_or_default()
        }
        let cells = [
            cell(&row.url),
            row.verdict.to_string(),
            cell(&row.before),
            cell(&row.after),
            cell(&row.before_time),
            cell(&row.after_time),
            cell(&row.removed_words),
            cell(&row.added_words),
            cell(&row.reason),
            row.url_hash.to_string(),
            cell(&row.before_url),
        ];
        self.0.write_record(cells).map_err(output_error)
    }

    pub fn finish(mut self) -> Result<()> {
        self.0.flush().map_err(Error::from_stream)
    }
}

fn output_error(error: csv::Error) -> Error {
    match error.into_kind() {
        csv::ErrorKind::Io(cause) => Error::from_stream(cause),
        other => Error::Output(std::io::Error::other(format!("{other:?}"))),
    }
}
