//! A first pass over the rows, which verifies them and chooses each column's type before anything is created.

use std::collections::{HashMap, HashSet};

use warchain_common::text::counted;
use warchain_common::{Code, Result};

use super::fit::{self, MYSQL_PRECISION};
use crate::SiteError;
use crate::restore::request::Dump;
use crate::restore::{RestoreReport, WidenedColumn};
use crate::snapshot::RecordedTable;
use crate::sql::{Dialect, Digits, RowSum, SqlType, Table, Value, decode};
use crate::type_mapping::TypeMapping;

/// InnoDB's limits, at four bytes a character. The row's leaves room for the columns that are not strings.
pub(crate) const MYSQL_KEY_BYTES: u32 = 3072;
const MYSQL_ROW_BYTES: u64 = 56_000;
/// Four columns of this length fill a key.
const MYSQL_KEY_CHARS: u32 = 191;
/// What a statement needs beside its values.
const PACKET_MARGIN: usize = 4096;

/// The type chosen for a column, and the statistics of its values that decide it.
pub(crate) struct ColumnFit {
    pub sql_type: SqlType,
    /// The user's choice, which is never widened.
    pub chosen: Option<String>,
    pub has_null: bool,
    usual: SqlType,
    /// In characters or bytes.
    longest: u32,
    scale: u32,
    misfits: u64,
    /// Its row and its value, for the report.
    first_misfit: Option<(String, String)>,
}

impl ColumnFit {
    pub fn type_name(&self, dialect: Dialect) -> String {
        self.chosen.clone().unwrap_or_else(|| self.sql_type.type_name(dialect))
    }

    /// The most bytes that MySQL counts for a string column.
    pub fn string_bytes(&self) -> Option<u32> {
        match self.sql_type {
            SqlType::Char(length) | SqlType::Varchar(length) => Some(length.saturating_mul(4)),
            SqlType::Varbinary(length) => Some(length),
            SqlType::Clob | SqlType::Blob => Some(u32::MAX),
            _ => None,
        }
    }

    /// Widens the type for a value. Returns false if the user chose the type and it cannot hold the value.
    fn take(&mut self, dialect: Dialect, value: &Value, row: impl FnOnce() -> String) -> bool {
        self.has_null |= *value == Value::Null;
        if dialect == Dialect::Mysql {
            let length = value.utf8().map_or_else(|| value.to_bytes().len(), |it| it.chars().count());
            let plain = fit::plain_notation(value);
            self.longest = self.longest.max(length as u32);
            let scale = plain.as_deref().and_then(Digits::parse).map_or(0, |it| it.fraction.len() as u32);
            self.scale = self.scale.max(scale);
        }
        if self.chosen.is_some() {
            return fit::with_conversion(dialect, self.sql_type, value).is_some();
        }
        if fit::exactly(dialect, self.usual, value).is_none() {
            self.misfits += 1;
            self.first_misfit.get_or_insert_with(|| (row(), value.describe()));
            let mut wider_types = fit::wider_types(self.sql_type);
            self.sql_type = wider_types
                .find(|it| fit::with_conversion(dialect, *it, value).is_some())
                .unwrap_or(SqlType::Blob);
        }
        true
    }
}

pub(crate) struct Survey<'a> {
    pub dump: &'a Dump<'a>,
    pub dialect: Dialect,
    pub max_row_bytes: Option<usize>,
}

impl Survey<'_> {
    /// Each column's type before any value has been seen.
    pub fn fits(&self, mapping: &TypeMapping) -> Vec<Vec<ColumnFit>> {
        let of_table = |RecordedTable { definition: table, .. }: &RecordedTable| {
            Vec::from_iter(table.columns.iter().map(|column| {
                let chosen = mapping.target(self.dialect, table, column);
                let usual = chosen
                    .map_or(fit::nearest(self.dialect, column.sql_type), |it| SqlType::of(self.dialect, it));
                let chosen = chosen.map(str::to_owned);
                ColumnFit {
                    sql_type: usual,
                    chosen,
                    has_null: false,
                    usual,
                    longest: 0,
                    scale: 0,
                    misfits: 0,
                    first_misfit: None,
                }
            }))
        };
        self.dump.tables.iter().map(of_table).collect()
    }

    /// Widens `fits` for a table's rows. Returns whether the rows have their recorded count and sum.
    pub fn read(&self, place: usize, fits: &mut [ColumnFit], report: &mut RestoreReport) -> Result<bool> {
        let (RecordedTable { definition: table, rows, sum }, mut found) =
            (&self.dump.tables[place], RowSum::default());
        for row in (self.dump.rows)(place) {
            let row = row.and_then(|row| Ok((decode(&row, table.columns.len())?, row)));
            let Some((values, row)) = report.unless_lost(|| format!("part of table {}", table.name), row)?
            else {
                continue;
            };
            let refuse = |at: usize, cause: String| {
                let (row, column) = (table.describe_row(&values), &table.columns[at].name);
                Err(SiteError::CannotRestore
                    .because(format!("table {}, row {row}, column {column}: {cause}", table.name)))
            };
            if let Some(limit) =
                self.max_row_bytes.filter(|limit| row.len() + 8 * values.len() + PACKET_MARGIN > *limit)
            {
                let longest = (0..values.len()).max_by_key(|at| values[*at].to_bytes().len()).unwrap_or(0);
                let advice = format!("raise the server's max_allowed_packet from {limit}");
                return refuse(longest, format!("the row has {} bytes; {advice}", row.len()));
            }
            for (at, (fit, value)) in fits.iter_mut().zip(&values).enumerate() {
                if !fit.take(self.dialect, value, || table.describe_row(&values)) {
                    let (chosen, value) = (fit.type_name(self.dialect), value.describe());
                    return refuse(
                        at,
                        format!("{chosen}, which the type mapping names, cannot hold {value}"),
                    );
                }
            }
            found.add(&row);
        }
        if found.rows != *rows {
            let found = counted(found.rows, "row");
            report.problem(format!("table {} has {found}, and {rows} were recorded", table.name));
        } else if found.digest() != *sum {
            report.problem(format!("the rows of table {} do not have their recorded hash", table.name));
        }
        Ok(found.rows == *rows && found.digest() == *sum)
    }

    /// Adjusts the types for what keys need, and reports each that its values changed.
    pub fn conclude(&self, fits: &mut [Vec<ColumnFit>], report: &mut RestoreReport) {
        let references = self.references();
        while references
            .iter()
            .fold(false, |changed, (own, theirs)| self.match_types(fits, *own, *theirs) | changed)
        {}
        let referring = HashSet::<_>::from_iter(references.iter().flat_map(|(own, theirs)| [own, theirs]));
        for (place, (RecordedTable { definition: table, .. }, fits)) in
            self.dump.tables.iter().zip(fits).enumerate()
        {
            if self.dialect == Dialect::Mysql {
                let is_key = |at: usize| {
                    referring.contains(&(place, at)) || table.primary_key.contains(&table.columns[at].name)
                };
                fit_mysql(table, fits, is_key, report);
            }
            for (column, fit) in table.columns.iter().zip(fits) {
                report.widened.extend(fit.first_misfit.take().map(|(row, value)| WidenedColumn {
                    table: table.name.clone(),
                    column: column.name.clone(),
                    from: fit.usual.type_name(self.dialect),
                    to: fit.type_name(self.dialect),
                    rows: fit.misfits,
                    row,
                    value,
                }));
            }
        }
    }

    /// Each column of a foreign key and the one that it refers to, as positions of table and column.
    fn references(&self) -> Vec<((usize, usize), (usize, usize))> {
        let tables = || self.dump.tables.iter().map(|it| &it.definition).enumerate();
        let named = HashMap::<_, _>::from_iter(tables().map(|(place, table)| (&table.name, (place, table))));
        let find = |table: &String, column: &String| {
            named.get(table).and_then(|(place, it)| Some((*place, it.position(column)?)))
        };
        let keys = tables().flat_map(|(_, table)| table.foreign_keys.iter().map(move |key| (table, key)));
        let pairs = keys.flat_map(|(table, key)| {
            key.columns.iter().map(move |(own, theirs)| find(&table.name, own).zip(find(&key.parent, theirs)))
        });
        pairs.flatten().collect()
    }

    /// Both ends of a foreign key need one type. Returns whether either changed.
    fn match_types(&self, fits: &mut [Vec<ColumnFit>], a: (usize, usize), b: (usize, usize)) -> bool {
        let shape = |it: &ColumnFit| (it.sql_type, it.longest, it.scale);
        let (first, second) = (shape(&fits[a.0][a.1]), shape(&fits[b.0][b.1]));
        let (shared, mut changed) =
            ((fit::common(first.0, second.0), first.1.max(second.1), first.2.max(second.2)), false);
        for (table, column) in [a, b] {
            let fit = &mut fits[table][column];
            if fit.chosen.is_none() && shape(fit) != shared {
                ((fit.sql_type, fit.longest, fit.scale), changed) = (shared, true);
            }
        }
        changed
    }
}

/// MySQL has no decimal without limits, no key of any length, and only so much room in a row.
fn fit_mysql(
    table: &Table,
    fits: &mut [ColumnFit],
    is_key: impl Fn(usize) -> bool,
    report: &mut RestoreReport,
) {
    for (at, fit) in fits.iter_mut().enumerate().filter(|(_, it)| it.chosen.is_none()) {
        let length = fit.longest.max(MYSQL_KEY_CHARS);
        match fit.sql_type {
            SqlType::Decimal(None) => fit.sql_type = SqlType::Decimal(Some((MYSQL_PRECISION, fit.scale))),
            sql_type
                if is_key(at)
                    && fit.string_bytes() > Some(MYSQL_KEY_BYTES)
                    && length <= MYSQL_KEY_BYTES / 4 =>
            {
                fit.sql_type = if sql_type.is_binary() {
                    SqlType::Varbinary(length * 4)
                } else {
                    SqlType::Varchar(length)
                };
                report.warn(format!(
                    "table {}, column {} is {}, since it is in a key",
                    table.name, table.columns[at].name, fit.sql_type
                ));
            }
            _ => {}
        }
    }
    let in_row = |it: &ColumnFit| {
        let is_inline = !matches!(it.sql_type, SqlType::Clob | SqlType::Blob);
        u64::from(it.string_bytes().filter(|_| is_inline).unwrap_or(0))
    };
    while fits.iter().map(in_row).sum::<u64>() > MYSQL_ROW_BYTES {
        let columns = fits.iter_mut().enumerate();
        let movable = columns.filter(|(at, it)| it.chosen.is_none() && !is_key(*at) && in_row(it) > 0);
        let Some((_, longest)) = movable.max_by_key(|(_, it)| in_row(it)) else { return };
        longest.sql_type = if longest.sql_type.is_binary() { SqlType::Blob } else { SqlType::Clob };
    }
}
