//! The report of a restore.

use serde::{Deserialize, Serialize};
use warchain_common::Result;
use warchain_common::text::{self, counted};
use warchain_store::Cid;

use crate::sql::Statement;

/// Past this many, findings of one kind are only counted.
const MAX_LISTED: usize = 1000;

/// What a restore did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RestoreReport {
    /// The snapshot's root, unless a damaged export has lost it.
    #[serde(with = "text::optional")]
    pub root: Option<Cid>,
    /// Whether all that was asked for has its recorded counts and hashes, and is restored or named in `warnings`.
    pub verified: bool,
    /// The files, directories and links that were written.
    pub entries: u64,
    /// The files alone.
    pub files: u64,
    /// The tables that were made.
    pub tables: u64,
    /// The rows that were read back from them.
    pub rows: u64,
    /// Whether the tables were made by their vendor's own statements, and not from the standard schema.
    pub native: bool,
    /// The columns whose values needed another type.
    pub widened: Vec<WidenedColumn>,
    /// What is damaged, lost, refused or changed.
    pub problems: Vec<String>,
    /// What the snapshot lacks, what the target has no form for, and what was renamed or kept from acting outside it.
    pub warnings: Vec<String>,
    #[serde(skip)]
    unlisted: [u64; 2],
}

/// A column with values that its type on the target could not hold as they are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WidenedColumn {
    /// Its table.
    pub table: String,
    /// Its name.
    pub column: String,
    /// The type that it would have had.
    pub from: String,
    /// The type that it has.
    pub to: String,
    /// How many values those are.
    pub rows: u64,
    /// The first such row, by its key.
    pub row: String,
    /// That row's value.
    pub value: String,
}

impl RestoreReport {
    pub(crate) fn problem(&mut self, message: String) {
        if self.problems.len() < MAX_LISTED { self.problems.push(message) } else { self.unlisted[0] += 1 }
    }

    pub(crate) fn warn(&mut self, message: String) {
        if self.warnings.len() < MAX_LISTED { self.warnings.push(message) } else { self.unlisted[1] += 1 }
    }

    pub(crate) fn warn_about(&mut self, statement: &Statement, words: &str) {
        self.warn(format!("{} {words}", statement.describe()));
    }

    pub(crate) fn not_restored(&mut self, statement: &Statement, cause: &str) {
        self.problem(format!("{} is not restored: {cause}", statement.describe()));
    }

    /// Reports data that is missing, withheld or malformed, and continues without it.
    pub(super) fn unless_lost<T>(
        &mut self,
        what: impl FnOnce() -> String,
        read: Result<T>,
    ) -> Result<Option<T>> {
        match read {
            Err(error) if error.is_unreadable() => self.problem(format!("{} is lost: {error}", what())),
            read => return read.map(Some),
        }
        Ok(None)
    }

    pub(super) fn finished(mut self) -> Self {
        let more = |count, noun| (count > 0).then(|| format!("and {}", counted(count, noun)));
        self.problems.extend(more(self.unlisted[0], "more problem"));
        self.warnings.extend(more(self.unlisted[1], "more warning"));
        Self { verified: self.problems.is_empty(), unlisted: [0; 2], ..self }
    }
}
