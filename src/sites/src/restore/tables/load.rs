//! Creates the tables, loads their rows, and reads them back as a check.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use warchain_common::text::excerpt;
use warchain_common::{Code, Error, Observer, Result};

use super::survey::{ColumnFit, Survey};
use super::{ddl, enum_values, fit, omissions};
use crate::SiteError;
use crate::database::{
    self, ANY_BYTES, BatchInserter, Catalog, Connection, DatabaseUrl, with_escapes_as_text,
};
use crate::error::reword_refusal;
use crate::restore::confine::confine;
use crate::restore::request::Dump;
use crate::restore::{Restore, RestoreReport};
use crate::snapshot::{RecordedTable, RowSorter, merge};
use crate::sql::{Dialect, RowSum, Statement, Table, Value, encode};

/// Objects that are not dropped together with a table.
const DROPPED_BY_NAME: &[&str] = &[
    "view",
    "materialized view",
    "virtual table",
    "function",
    "procedure",
    "event",
    "sequence",
    "type",
    "domain",
    "collation",
    "text search dictionary",
    "text search configuration",
    "package",
    Statement::EVENT_TRIGGER,
];
/// The column that MySQL may be set to add to a table without a primary key.
const ADDED_KEY: &str = "my_row_id";

pub(crate) fn check_target(url: &DatabaseUrl, force: bool) -> Result<()> {
    match url.file()? {
        Some(file) if !file.exists() => Ok(()),
        _ => require_empty(&database::read_catalog(&mut database::open_for_writing(url)?)?, force),
    }
}

fn require_empty(catalog: &Catalog, force: bool) -> Result<()> {
    let is_content = |it: &&Statement| it.is(Statement::TABLE) || DROPPED_BY_NAME.contains(&&*it.object_type);
    let Some(found) = catalog.statements.iter().find(is_content).filter(|_| !force) else { return Ok(()) };
    Err(SiteError::TargetNotEmpty.because(format!("the database is not empty: it has {}; name a new one, or give --force to replace the tables that the snapshot has", found.describe())))
}

struct Plan {
    /// The tables' positions, each after those that it refers to.
    order: Vec<usize>,
    names: Vec<String>,
    /// Empty for a table that is created by the source's own SQL.
    fits: Vec<Vec<ColumnFit>>,
    statements: Vec<Statement>,
    /// Whether all rows are as they were recorded.
    is_complete: bool,
}

struct Load<'a> {
    connection: Connection,
    dump: &'a Dump<'a>,
    scratch: &'a Path,
    observer: &'a dyn Observer,
    report: &'a mut RestoreReport,
}

pub(crate) fn load<'a>(
    dump: &'a Dump<'a>,
    url: &DatabaseUrl,
    request: &Restore,
    (scratch, observer): (&'a Path, &'a dyn Observer),
    report: &'a mut RestoreReport,
) -> Result<()> {
    let mut load = Load { connection: database::open_for_writing(url)?, dump, scratch, observer, report };
    let plan = load.plan(request)?;
    let is_atomic = load.connection.dialect != Dialect::Mysql;
    load.connection.execute(if is_atomic { "BEGIN" } else { "SET autocommit = 0" })?;
    let loaded = load.apply(&plan, request.force).and_then(|()| load.connection.execute("COMMIT"));
    loaded.map_err(|error| {
        // A connection that has failed rolls back by itself.
        _ = load.connection.execute("ROLLBACK");
        let state = if is_atomic {
            "the database is as it was"
        } else {
            "MySQL cannot undo the tables so far, so the next try needs --force"
        };
        reword_refusal(error, |cause| format!("{cause}; {state}"))
    })
}

/// Parents come first. A cycle is broken where it is found, since foreign keys are added after the rows.
fn dependency_order(tables: &[RecordedTable]) -> Vec<usize> {
    let places =
        HashMap::<_, _>::from_iter(tables.iter().enumerate().map(|(place, it)| (&it.definition.name, place)));
    let (mut order, mut seen) = (Vec::new(), vec![false; tables.len()]);
    let mut pending = Vec::from_iter((0..tables.len()).rev().map(|place| (place, false)));
    while let Some((place, has_parents_placed)) = pending.pop() {
        if has_parents_placed {
            order.push(place);
        } else if !std::mem::replace(&mut seen[place], true) {
            pending.push((place, true));
            let keys = tables[place].definition.foreign_keys.iter();
            pending.extend(keys.filter_map(|key| Some((*places.get(&key.parent)?, false))));
        }
    }
    order
}

impl Load<'_> {
    fn plan(&mut self, request: &Restore) -> Result<Plan> {
        let (dump, dialect) = (self.dump, self.connection.dialect);
        let survey = Survey { dump, dialect, max_row_bytes: self.connection.max_row_bytes()? };
        let (mut fits, mut order, mut is_complete) =
            (survey.fits(&request.types), dependency_order(&dump.tables), true);
        let unused = request.types.unused(Some(dialect), dump.tables.iter().map(|it| &it.definition));
        unused.into_iter().for_each(|it| self.report.warn(it));
        let runs_own_sql = !request.standard && Dialect::named(&dump.source.vendor) == Some(dialect);
        let target = database::read_catalog(&mut self.connection)?;
        self.report.native =
            runs_own_sql && fits.iter().flatten().all(|it| it.chosen.is_none()) && !self.needs_bytes(&target);
        omissions::warn_of_omissions(dump, self.report);
        if Dialect::named(&dump.source.vendor) == Some(dialect) {
            omissions::warn_of_settings(dump, &target, self.report);
        }
        for (done, (place, fits)) in (0..).zip(fits.iter_mut().enumerate()) {
            self.observer.advance("checking tables", done, dump.tables.len() as u64);
            fits.retain(|_| !self.report.native);
            is_complete &= survey.read(place, fits, self.report)?;
        }
        if self.report.native {
            let names = Vec::from_iter(dump.tables.iter().map(|it| it.definition.name.clone()));
            let ranks = HashMap::<_, _>::from_iter(
                order.iter().enumerate().map(|(rank, place)| (&names[*place], rank)),
            );
            let mut statements = self.own_sql(&target, Statement::is_sql)?;
            if dialect == Dialect::Mysql {
                enum_values::complete(dump, &mut statements, self.report);
            }
            for tables in statements.chunk_by_mut(|a, b| a.is(Statement::TABLE) && b.is(Statement::TABLE)) {
                tables.sort_by_key(|it| ranks.get(&it.name).copied());
            }
            return Ok(Plan { order, names, fits, statements, is_complete });
        }
        for place in order.extract_if(.., |place| {
            dialect != Dialect::Postgresql && dump.tables[*place].definition.columns.is_empty()
        }) {
            self.report
                .warn(format!("table {} is left out: it has no columns", dump.tables[place].definition.name));
        }
        survey.conclude(&mut fits, self.report);
        let (names, mut statements) =
            ddl::statements(&self.connection, &dump.tables, &fits, &order, self.report);
        let is_run = |it: &Statement| runs_own_sql && it.is_program() && !it.is("virtual table");
        for statement in dump.statements.iter().filter(|it| it.is_program() && !is_run(it)) {
            self.report
                .warn_about(statement, "is left out: it is source text, which only its own vendor runs");
        }
        omissions::warn_of_nonstandard(dump, self.report);
        statements.extend(self.own_sql(&target, is_run)?);
        Ok(Plan { order, names, fits, statements, is_complete })
    }

    /// The snapshot's statements that `is_run` selects, made safe for the target.
    fn own_sql(&mut self, target: &Catalog, is_run: impl Fn(&Statement) -> bool) -> Result<Vec<Statement>> {
        let statements = Vec::from_iter(self.dump.statements.iter().filter(|it| is_run(it)).cloned());
        for name in
            database::register_collations(&mut self.connection, statements.iter().map(|it| it.sql.as_str()))?
        {
            self.report.warn(format!(
                "the order of collation {name} is not known, so its indexes are sorted by bytes; \
                 have the program that defines it run REINDEX before anything else"
            ));
        }
        let mut statements = confine(statements, self.dump.source, &mut self.connection, self.report)?;
        omissions::warn_of_refreshed_views(&statements, self.report);
        let refuses_bytes = self.refuses_bytes(target);
        for statement in statements.iter_mut().filter(|_| refuses_bytes) {
            let sql = with_escapes_as_text(&statement.sql);
            if sql != statement.sql {
                self.report
                    .warn_about(statement, "has text such as \\xe9 in place of its bytes that are not UTF-8");
                statement.sql = sql;
            }
        }
        Ok(statements)
    }

    /// Whether the source took any bytes as text, and the target does not.
    fn refuses_bytes(&self, target: &Catalog) -> bool {
        Statement::setting(&self.dump.statements, "encoding") == Some(ANY_BYTES)
            && target.setting("encoding").is_some_and(|it| it != ANY_BYTES)
    }

    /// Whether some text is in no encoding, and the target takes such text only as bytes.
    fn needs_bytes(&self, target: &Catalog) -> bool {
        let mut rows = (0..self.dump.tables.len()).flat_map(|place| self.dump.values(place).flatten());
        self.refuses_bytes(target) && rows.any(|values| values.iter().any(Value::is_malformed))
    }

    fn apply(&mut self, plan: &Plan, force: bool) -> Result<()> {
        let present = database::read_catalog(&mut self.connection)?;
        require_empty(&present, force)?;
        self.drop_replaced(&present, plan)?;
        let (first, mut last): (Vec<_>, Vec<_>) = plan.statements.iter().partition(|it| it.precedes_rows());
        let refused = self.run_all(first)?;
        if refused.iter().any(|(it, _)| it.is(Statement::TABLE)) {
            let causes = Vec::from_iter(
                refused.iter().take(3).map(|(it, cause)| format!("{} ({cause})", it.describe())),
            );
            let advice =
                if self.report.native { "; --standard does without the source's own SQL" } else { "" };
            let causes = causes.join(", nor ");
            return Err(SiteError::CannotRestore.because(format!("cannot create {causes}{advice}")));
        }
        self.fill_all(plan, &present, force)?;
        last.extend(refused.into_iter().map(|(statement, _)| statement));
        // An event trigger would fire on all that is made after it.
        let mut rest = Vec::from_iter(last.extract_if(.., |it| it.is(Statement::EVENT_TRIGGER)));
        for (statement, cause) in self.run_all(last)? {
            let may_wait =
                self.connection.dialect == Dialect::Postgresql && statement.is(Statement::FOREIGN_KEY);
            if may_wait && self.connection.try_execute(&format!("{} NOT VALID", statement.sql))?.is_none() {
                self.report.warn_about(statement, &format!("holds only for new rows: {cause}"));
            } else if statement.name.starts_with("EVENT TRIGGER ") {
                rest.push(statement);
            } else {
                self.report.not_restored(statement, &cause);
            }
        }
        for (statement, cause) in self.run_all(rest)? {
            self.report.not_restored(statement, &cause);
        }
        Ok(())
    }

    /// `present` is what the database had before.
    fn fill_all(&mut self, plan: &Plan, present: &Catalog, force: bool) -> Result<()> {
        let (made, mut order) = (database::read_catalog(&mut self.connection)?, plan.order.clone());
        // MySQL may be set to turn the names of tables into lower case.
        let find = |name: &String| made.tables.get(name).or_else(|| made.tables.get(&name.to_lowercase()));
        order.sort_by_key(|place| {
            find(&plan.names[*place]).is_some_and(|it| made.merge_tables.contains(&it.name))
        });
        let stated = plan.statements.iter().filter(|it| it.is(Statement::TABLE)).map(|it| &it.name);
        let (stated, has_extensions) =
            (HashSet::<_>::from_iter(stated), plan.statements.iter().any(|it| it.is("extension")));
        for (done, place) in (0..).zip(order) {
            self.observer.advance("restoring tables", done, plan.order.len() as u64);
            let (name, columns) = (&plan.names[place], self.dump.tables[place].definition.columns.len());
            let mut table = find(name).cloned();
            if let Some(table) =
                table.as_mut().filter(|it| it.columns.len() == columns + 1 && it.columns[0].name == ADDED_KEY)
            {
                table.columns.remove(0);
                self.report
                    .warn(format!("the server has given table {name} the invisible primary key {ADDED_KEY}"));
            }
            match table.filter(|it| it.columns.len() == columns) {
                Some(table) => {
                    self.clear_extension_rows(&table, &made, force || !present.tables.contains_key(name))?;
                    self.fill(place, &plan.fits[place], &table, &made)?;
                }
                None if has_extensions && !stated.contains(name) => {
                    self.report.problem(format!(
                        "table {name} is not restored: no extension here makes it as it was"
                    ));
                }
                None => {
                    return Err(SiteError::CannotRestore.because(format!(
                        "the snapshot's statements do not make table {name}; try --standard"
                    )));
                }
            }
        }
        Ok(())
    }

    /// An extension may come with rows of the kind that its users add.
    fn clear_extension_rows(&mut self, table: &Table, made: &Catalog, may_replace: bool) -> Result<()> {
        let Some(clause) = made.extension_tables.get(&table.name) else { return Ok(()) };
        if may_replace {
            let name = table.quoted_name(self.connection.dialect);
            return self.connection.execute(&format!("DELETE FROM {name} {clause}"));
        }
        self.connection.read_table(made, table, |_| {
            Err(SiteError::TargetNotEmpty.because("it is not empty; give --force to replace its rows"))
        })
    }

    /// Retries until no more statements succeed, since a view may depend on a later one. Returns the rest, with the
    /// reasons.
    fn run_all<'s>(&mut self, mut statements: Vec<&'s Statement>) -> Result<Vec<(&'s Statement, String)>> {
        loop {
            let mut refused = Vec::new();
            for statement in &statements {
                refused.extend(self.connection.try_execute(&statement.sql)?.map(|cause| (*statement, cause)));
            }
            if refused.len() == statements.len() {
                return Ok(refused);
            }
            statements = refused.into_iter().map(|(statement, _)| statement).collect();
        }
    }

    /// Drops the objects that the snapshot replaces. CASCADE is never used, so the rest of the database is unharmed.
    fn drop_replaced(&mut self, present: &Catalog, plan: &Plan) -> Result<()> {
        let dialect = self.connection.dialect;
        let planned = HashSet::<_>::from_iter(plan.statements.iter().map(|it| (&it.object_type, &it.name)));
        let others = present.statements.iter().filter(|it| {
            DROPPED_BY_NAME.contains(&&*it.object_type) && planned.contains(&(&it.object_type, &it.name))
        });
        let dropping = |object_type: &str, name: &str| {
            let sql = format!("DROP {} IF EXISTS {name}", object_type.trim_start_matches("virtual "));
            Statement::new(object_type, name, sql)
        };
        let mut drops = Vec::from_iter(others.map(|it| dropping(&it.object_type, &it.name)));
        drops.sort_by_key(|it| !it.is(Statement::EVENT_TRIGGER));
        let own = plan.names.iter().filter(|name| !present.extension_tables.contains_key(*name));
        let tables =
            Vec::from_iter(own.filter_map(|name| Some(present.tables.get(name)?.quoted_name(dialect))));
        if !plan.is_complete && plan.names.iter().any(|name| present.tables.contains_key(name)) {
            return Err(SiteError::CannotRestore.because("the snapshot lacks rows, so it replaces no table; restore it into a new database to see which"));
        }
        // PostgreSQL drops tables that refer to each other only together.
        let together = if dialect == Dialect::Postgresql { usize::MAX } else { 1 };
        drops.extend(tables.chunks(together).map(|names| dropping(Statement::TABLE, &names.join(", "))));
        let Some((statement, cause)) = self.run_all(drops.iter().collect())?.pop() else { return Ok(()) };
        let name = statement.describe();
        Err(SiteError::CannotRestore.because(format!("cannot replace {}: {cause}", excerpt(&name))))
    }

    fn fill(&mut self, place: usize, fits: &[ColumnFit], table: &Table, made: &Catalog) -> Result<()> {
        let (dump, dialect) = (self.dump, self.connection.dialect);
        let rows = || expected_rows(dump, place, dialect, fits);
        let (mut inserter, mut sent, mut held) =
            (BatchInserter::new(&mut self.connection, table), RowSum::default(), RowSum::default());
        for values in rows() {
            let values = values?;
            let row = encode(&values);
            sent.add(&row);
            if !made.merge_tables.contains(&table.name) {
                inserter.push(values, row.len())?;
            }
        }
        inserter.flush()?;
        self.connection.read_table(made, table, |values| {
            held.add(&encode(&values));
            Ok(())
        })?;
        (self.report.tables, self.report.rows) = (self.report.tables + 1, self.report.rows + held.rows);
        if held == sent {
            return Ok(());
        }
        let source = &dump.tables[place].definition;
        let [mut sent, mut held] =
            [(); 2].map(|()| RowSorter::new(self.scratch, source.key(), source.columns.len()));
        rows().try_for_each(|values| sent.push(&values?))?;
        self.connection.read_table(made, table, |values| held.push(&values))?;
        merge::join(sent.finish()?, held.finish()?, |sent, held| {
            differences(source, sent, held)
                .into_iter()
                .for_each(|it| self.report.problem(format!("table {}, row {it}", source.name)));
            Ok(())
        })
    }
}

/// A table's rows as the target should return them. The survey has already reported the lost ones.
fn expected_rows<'a>(
    dump: &'a Dump,
    place: usize,
    dialect: Dialect,
    fits: &'a [ColumnFit],
) -> impl Iterator<Item = Result<Vec<Value>>> + 'a {
    let rows = dump.values(place).filter(|row| !row.as_ref().is_err_and(Error::is_unreadable));
    rows.map(move |values| {
        let mut values = values?;
        for (value, fit) in values.iter_mut().zip(fits) {
            // If it does not fit after all, the target refuses it or the check shows it.
            if let Some(fitted) = fit::with_conversion(dialect, fit.sql_type, value) {
                *value = fitted;
            }
        }
        Ok(values)
    })
}

fn differences(table: &Table, sent: Option<Vec<Value>>, held: Option<Vec<Value>>) -> Vec<String> {
    match (sent, held) {
        (Some(sent), Some(held)) => Vec::from_iter(merge::changed_positions(&sent, &held).map(|at| {
            let (row, column) = (table.describe_row(&sent), &table.columns[at].name);
            let (sent, held) = (sent[at].describe(), held[at].describe());
            format!("{row}, column {column}: the database changed {sent} to {held}")
        })),
        (Some(sent), None) => vec![format!("{} did not come back as it was sent", table.describe_row(&sent))],
        (None, held) => Vec::from_iter(
            held.map(|held| format!("{} came back, and was not sent so", table.describe_row(&held))),
        ),
    }
}
