//! Creates the tables, loads their rows, and reads them back as a check.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use warchain_common::{Code, Error, Observer, Result};

use super::survey::{Fitting, Survey};
use super::{ddl, enum_values, fit, omissions};
use crate::SiteError;
use crate::database::{self, ANY_BYTES, Catalog, Connection, DatabaseUrl, Loader, with_escapes_as_text};
use crate::error::reword_refusal;
use crate::restore::confine::confine;
use crate::restore::request::Dump;
use crate::restore::{Restore, Restored};
use crate::snapshot::Recorded;
use crate::snapshot::merge::{self, Resorted};
use crate::sql::dialect::Dialect;
use crate::sql::schema::{Statement, Table};
use crate::sql::value::{RowSum, Value, decode, encode};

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
        _ => require_room(&database::read_catalog(&mut database::open_for_writing(url)?)?, force),
    }
}

fn require_room(catalog: &Catalog, force: bool) -> Result<()> {
    match catalog
        .statements
        .iter()
        .find(|it| it.makes == Statement::TABLE || DROPPED_BY_NAME.contains(&&*it.makes))
    {
        Some(found) if !force => Err(SiteError::TargetNotEmpty.because(format!(
            "the database is not empty: it has {}; name a new one, or give --force to replace the tables that the snapshot has",
            found.in_words()
        ))),
        _ => Ok(()),
    }
}

struct Plan {
    /// The tables' positions, each after those that it refers to.
    order: Vec<usize>,
    names: Vec<String>,
    /// Empty for a table that is created by the source's own SQL.
    fittings: Vec<Vec<Fitting>>,
    statements: Vec<Statement>,
    /// Whether all rows are as they were recorded.
    is_whole: bool,
}

struct Load<'a> {
    connection: Connection,
    dump: &'a Dump<'a>,
    scratch: &'a Path,
    observer: &'a dyn Observer,
    report: &'a mut Restored,
}

pub(crate) fn load<'a>(
    dump: &'a Dump<'a>,
    url: &DatabaseUrl,
    request: &Restore,
    (scratch, observer): (&'a Path, &'a dyn Observer),
    report: &'a mut Restored,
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
fn dependency_order(tables: &[Recorded]) -> Vec<usize> {
    let places =
        HashMap::<_, _>::from_iter(tables.iter().enumerate().map(|(place, it)| (&it.definition.name, place)));
    let (mut order, mut seen) = (Vec::new(), vec![false; tables.len()]);
    let mut pending = Vec::from_iter((0..tables.len()).rev().map(|place| (place, false)));
    while let Some((place, has_parents_placed)) = pending.pop() {
        if has_parents_placed {
            order.push(place);
        } else if !std::mem::replace(&mut seen[place], true) {
            pending.push((place, true));
            pending.extend(
                tables[place]
                    .definition
                    .foreign_keys
                    .iter()
                    .filter_map(|key| Some((*places.get(&key.parent)?, false))),
            );
        }
    }
    order
}

impl Load<'_> {
    fn plan(&mut self, request: &Restore) -> Result<Plan> {
        let (dump, dialect) = (self.dump, self.connection.dialect);
        let survey = Survey { dump, dialect, max_row_bytes: self.connection.max_row_bytes()? };
        let (mut fittings, mut order, mut is_whole) =
            (survey.fittings(&request.types), dependency_order(&dump.tables), true);
        request
            .types
            .unused(Some(dialect), dump.tables.iter().map(|it| &it.definition))
            .into_iter()
            .for_each(|it| self.report.warn(it));
        let runs_own_sql = !request.standard && Dialect::named(&dump.source.vendor) == Some(dialect);
        let target = database::read_catalog(&mut self.connection)?;
        self.report.native = runs_own_sql
            && fittings.iter().flatten().all(|it| it.chosen.is_none())
            && !self.needs_bytes(&target);
        omissions::name_omissions(dump, self.report);
        if Dialect::named(&dump.source.vendor) == Some(dialect) {
            omissions::name_settings(dump, &target, self.report);
        }
        for (done, (place, fittings)) in (0..).zip(fittings.iter_mut().enumerate()) {
            self.observer.advance("checking tables", done, dump.tables.len() as u64);
            fittings.retain(|_| !self.report.native);
            is_whole &= survey.read(place, fittings, self.report)?;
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
            for tables in
                statements.chunk_by_mut(|a, b| a.makes == Statement::TABLE && b.makes == Statement::TABLE)
            {
                tables.sort_by_key(|it| ranks.get(&it.name).copied());
            }
            return Ok(Plan { order, names, fittings, statements, is_whole });
        }
        for place in order.extract_if(.., |place| {
            dialect != Dialect::Postgresql && dump.tables[*place].definition.columns.is_empty()
        }) {
            self.report
                .warn(format!("table {} is left out: it has no columns", dump.tables[place].definition.name));
        }
        survey.conclude(&mut fittings, self.report);
        let (names, mut statements) =
            ddl::statements(&self.connection, &dump.tables, &fittings, &order, self.report);
        let is_run = |it: &Statement| runs_own_sql && it.stands_apart() && it.makes != "virtual table";
        for statement in dump.statements.iter().filter(|it| it.stands_apart() && !is_run(it)) {
            self.report.warn(format!(
                "{} is left out: it is source text, which only its own vendor runs",
                statement.in_words()
            ));
        }
        omissions::name_unstandard(dump, self.report);
        statements.extend(self.own_sql(&target, is_run)?);
        Ok(Plan { order, names, fittings, statements, is_whole })
    }

    /// The snapshot's statements that `is_run` selects, made safe for the target.
    fn own_sql(&mut self, target: &Catalog, is_run: impl Fn(&Statement) -> bool) -> Result<Vec<Statement>> {
        let statements = Vec::from_iter(self.dump.statements.iter().filter(|it| is_run(it)).cloned());
        for name in
            database::supply_collations(&mut self.connection, statements.iter().map(|it| it.sql.as_str()))?
        {
            self.report.warn(format!(
                "the order of collation {name} is not known, so its indexes are sorted by bytes; \
                 have the program that defines it run REINDEX before anything else"
            ));
        }
        let mut statements = confine(statements, self.dump.source, &mut self.connection, self.report)?;
        omissions::name_refreshed(&statements, self.report);
        let refuses_bytes = self.refuses_bytes(target);
        for statement in statements.iter_mut().filter(|_| refuses_bytes) {
            let sql = with_escapes_as_text(&statement.sql);
            if sql != statement.sql {
                self.report.warn(format!(
                    "{} has text such as \\xe9 in place of its bytes that are not UTF-8",
                    statement.in_words()
                ));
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
        let is_malformed =
            |value: &Value| matches!(value, Value::Text(text) if str::from_utf8(text).is_err());
        let has_some = |(place, table): (usize, &Recorded)| {
            let mut rows = (self.dump.rows)(place)
                .flatten()
                .flat_map(|row| decode(&row, table.definition.columns.len()));
            rows.any(|values| values.iter().any(is_malformed))
        };
        self.refuses_bytes(target) && self.dump.tables.iter().enumerate().any(has_some)
    }

    fn apply(&mut self, plan: &Plan, force: bool) -> Result<()> {
        let present = database::read_catalog(&mut self.connection)?;
        require_room(&present, force)?;
        self.drop_namesakes(&present, plan)?;
        let (first, mut last): (Vec<_>, Vec<_>) = plan.statements.iter().partition(|it| it.precedes_rows());
        let refused = self.run_all(first)?;
        if refused.iter().any(|(it, _)| it.makes == Statement::TABLE) {
            let causes = Vec::from_iter(
                refused.iter().take(3).map(|(it, cause)| format!("{} ({cause})", it.in_words())),
            );
            let advice =
                if self.report.native { "; --standard does without the source's own SQL" } else { "" };
            return Err(
                SiteError::CannotRestore.because(format!("cannot create {}{advice}", causes.join(", nor ")))
            );
        }
        self.fill_all(plan, &present, force)?;
        last.extend(refused.into_iter().map(|(statement, _)| statement));
        // An event trigger would fire on all that is made after it.
        let mut rest = Vec::from_iter(last.extract_if(.., |it| it.makes == Statement::EVENT_TRIGGER));
        for (statement, cause) in self.run_all(last)? {
            let may_wait =
                self.connection.dialect == Dialect::Postgresql && statement.makes == Statement::FOREIGN_KEY;
            if may_wait && self.connection.attempt(&format!("{} NOT VALID", statement.sql))?.is_none() {
                self.report.warn(format!("{} holds only for new rows: {cause}", statement.in_words()));
            } else if statement.name.starts_with("EVENT TRIGGER ") {
                rest.push(statement);
            } else {
                self.report.problem(format!("{} is not restored: {cause}", statement.in_words()));
            }
        }
        for (statement, cause) in self.run_all(rest)? {
            self.report.problem(format!("{} is not restored: {cause}", statement.in_words()));
        }
        Ok(())
    }

    /// `present` is what the database had before.
    fn fill_all(&mut self, plan: &Plan, present: &Catalog, force: bool) -> Result<()> {
        let (made, mut order) = (database::read_catalog(&mut self.connection)?, plan.order.clone());
        // MySQL may be set to turn the names of tables into lower case.
        let find = |name: &String| made.tables.get(name).or_else(|| made.tables.get(&name.to_lowercase()));
        order
            .sort_by_key(|place| find(&plan.names[*place]).is_some_and(|it| made.merging.contains(&it.name)));
        let stated = plan.statements.iter().filter(|it| it.makes == Statement::TABLE).map(|it| &it.name);
        let (stated, has_extensions) =
            (HashSet::<_>::from_iter(stated), plan.statements.iter().any(|it| it.makes == "extension"));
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
                    self.fill(place, &plan.fittings[place], &table, &made)?;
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
        let Some(clause) = made.of_extensions.get(&table.name) else { return Ok(()) };
        if may_replace {
            return self
                .connection
                .execute(&format!("DELETE FROM {} {clause}", table.quoted_name(self.connection.dialect)));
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
                refused.extend(self.connection.attempt(&statement.sql)?.map(|cause| (*statement, cause)));
            }
            if refused.len() == statements.len() {
                return Ok(refused);
            }
            statements = refused.into_iter().map(|(statement, _)| statement).collect();
        }
    }

    /// Drops the objects that the snapshot replaces. CASCADE is never used, so the rest of the database is unharmed.
    fn drop_namesakes(&mut self, present: &Catalog, plan: &Plan) -> Result<()> {
        let dialect = self.connection.dialect;
        let planned = HashSet::<_>::from_iter(plan.statements.iter().map(|it| (&it.makes, &it.name)));
        let others = present
            .statements
            .iter()
            .filter(|it| DROPPED_BY_NAME.contains(&&*it.makes) && planned.contains(&(&it.makes, &it.name)));
        let dropping = |makes: &str, name: &str| {
            Statement::new(
                makes,
                name,
                format!("DROP {} IF EXISTS {name}", makes.trim_start_matches("virtual ")),
            )
        };
        let mut drops = Vec::from_iter(others.map(|it| dropping(&it.makes, &it.name)));
        drops.sort_by_key(|it| it.makes != Statement::EVENT_TRIGGER);
        let own = plan.names.iter().filter(|name| !present.of_extensions.contains_key(*name));
        let tables =
            Vec::from_iter(own.filter_map(|name| Some(present.tables.get(name)?.quoted_name(dialect))));
        if !plan.is_whole && plan.names.iter().any(|name| present.tables.contains_key(name)) {
            return Err(SiteError::CannotRestore.because("the snapshot lacks rows, so it replaces no table; restore it into a new database to see which"));
        }
        // PostgreSQL drops tables that refer to each other only together.
        let together = if dialect == Dialect::Postgresql { usize::MAX } else { 1 };
        drops.extend(tables.chunks(together).map(|names| dropping(Statement::TABLE, &names.join(", "))));
        match self.run_all(drops.iter().collect())?.pop() {
            Some((statement, cause)) => Err(SiteError::CannotRestore.because(format!(
                "cannot replace {}: {cause}",
                warchain_common::text::excerpt(&statement.in_words())
            ))),
            None => Ok(()),
        }
    }

    fn fill(&mut self, place: usize, fittings: &[Fitting], table: &Table, made: &Catalog) -> Result<()> {
        let (dump, dialect) = (self.dump, self.connection.dialect);
        let rows = || expected_rows(dump, place, dialect, fittings);
        let (mut loader, mut sent, mut held) =
            (Loader::new(&mut self.connection, table), RowSum::default(), RowSum::default());
        for values in rows() {
            let values = values?;
            let row = encode(&values);
            sent.add(&row);
            if !made.merging.contains(&table.name) {
                loader.push(values, row.len())?;
            }
        }
        loader.flush()?;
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
            [(); 2].map(|()| Resorted::new(self.scratch, source.key(), source.columns.len()));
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
    fittings: &'a [Fitting],
) -> impl Iterator<Item = Result<Vec<Value>>> + 'a {
    let table = &dump.tables[place].definition;
    let rows = (dump.rows)(place)
        .map(|row| decode(&row?, table.columns.len()))
        .filter(|row| !row.as_ref().is_err_and(Error::is_unreadable));
    rows.map(move |values| {
        let mut values = values?;
        for (value, fitting) in values.iter_mut().zip(fittings) {
            // If it does not fit after all, the target refuses it or the check shows it.
            if let Some(fitted) = fit::in_any_form(dialect, fitting.sql_type, value) {
                *value = fitted;
            }
        }
        Ok(values)
    })
}

fn differences(table: &Table, sent: Option<Vec<Value>>, held: Option<Vec<Value>>) -> Vec<String> {
    match (sent, held) {
        (Some(sent), Some(held)) => Vec::from_iter(merge::changed_positions(&sent, &held).map(|at| {
            let (row, column) = (table.row_in_words(&sent), &table.columns[at].name);
            format!(
                "{row}, column {column}: the database changed {} to {}",
                sent[at].in_words(),
                held[at].in_words()
            )
        })),
        (Some(sent), None) => vec![format!("{} did not come back as it was sent", table.row_in_words(&sent))],
        (None, held) => Vec::from_iter(
            held.map(|held| format!("{} came back, and was not sent so", table.row_in_words(&held))),
        ),
    }
}
