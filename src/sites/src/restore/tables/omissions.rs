//! Warnings about what a restore cannot bring back.

use std::collections::{BTreeSet, HashSet};

use crate::database::Catalog;
use crate::restore::RestoreReport;
use crate::restore::request::Dump;
use crate::sql::{Dialect, Statement, Syntax, tokenize};

/// The standard schema has these, or `ddl` warns about them.
const IN_STANDARD: &[&str] = &[
    Statement::TABLE,
    Statement::COUNTER,
    Statement::FOREIGN_KEY,
    "constraint",
    "index",
    "schema",
    "owner of",
    "content of",
];
/// Words in a definition, and what the standard schema then lacks.
const DETAILS: &[(&str, &str)] = &[
    ("COMMENT", "its comments"),
    ("DEFERRED", "the deferring of its checks"),
    ("ENUM", "the choices of its ENUM columns"),
    ("INVISIBLE", "the invisibility of its columns or indexes"),
    ("PARTITIONS", "its partitions"),
    ("PARTITION", "its partitions"),
    ("VERSIONING", "its system versioning"),
];

/// What the snapshot itself says that it lacks.
pub(crate) fn warn_of_omissions(dump: &Dump, report: &mut RestoreReport) {
    for omission in dump.statements.iter().filter(|it| it.is(Statement::OMISSION)) {
        report.warn(format!("in the snapshot, {}", omission.name));
    }
    let unrecorded = match Dialect::named(&dump.source.vendor) {
        _ if dump.statements.iter().any(|it| it.is(Statement::DATABASE_SETTING)) => return,
        Some(Dialect::Postgresql) => {
            "rows of extensions' tables, event triggers, the states of rules, what partitions have of their own, column \
             options, statistics, replica identities, comments, grants, owners, large objects, and types of object such as \
             aggregates, casts, collations, foreign tables and publications"
        }
        Some(Dialect::Mysql) => {
            "definers, the collations of programs, earlier versions of rows, and what its account could not see"
        }
        _ => return,
    };
    report.warn(format!("this snapshot is from before omissions were recorded, and may lack {unrecorded}"));
}

/// A restore changes no setting of the database that it is given.
pub(crate) fn warn_of_settings(dump: &Dump, target: &Catalog, report: &mut RestoreReport) {
    for Statement { name, sql, .. } in dump.statements.iter().filter(|it| it.is(Statement::DATABASE_SETTING))
    {
        let here = target.setting(name).unwrap_or("not set");
        if here != sql {
            report.warn(format!("the database's {name} was {sql}, and here is {here}"));
        }
    }
}

/// A snapshot has the query of a materialized view, and not the rows that it last gave.
pub(crate) fn warn_of_refreshed_views(statements: &[Statement], report: &mut RestoreReport) {
    for view in statements.iter().filter(|it| it.is("materialized view") && !it.sql.ends_with("WITH NO DATA"))
    {
        report.warn_about(view, "is refreshed from the restored tables; the snapshot does not have its rows, which may have been older");
    }
}

/// Warns of what is lost when the vendor's own statements are not run.
pub(crate) fn warn_of_nonstandard(dump: &Dump, report: &mut RestoreReport) {
    let counters =
        HashSet::<_>::from_iter(dump.statements.iter().filter(|it| it.is("owner of")).map(|it| &it.name));
    for statement in dump.statements.iter().filter(|it| it.is_sql() && !it.is_program()) {
        if !IN_STANDARD.contains(&&*statement.object_type) {
            if !statement.is("sequence") || !counters.contains(&statement.name) {
                report.warn_about(statement, "is left out: the standard schema has no form for it");
            }
            continue;
        }
        let tokens =
            Dialect::named(&dump.source.vendor).and_then(|it| tokenize(&statement.sql, Syntax::of(it)));
        let (tokens, mut lost) = (tokens.unwrap_or_default(), BTreeSet::new());
        // In SQLite such a word may as well be a column's name, which follows a bracket or a comma.
        for triple in
            tokens.windows(3).filter(|it| !it[0].is_any(&["(", ",", ".", "TABLE", "ON", "REFERENCES"]))
        {
            lost.extend(
                DETAILS.iter().filter(|(word, _)| triple[1].is(word)).map(|(_, what)| what.to_string()),
            );
            if triple[1].is("COLLATE") && triple[2].is_name() && !triple[2].text.ends_with("_bin") {
                lost.insert("the collations of its columns".into());
            }
        }
        lost.iter().for_each(|what| report.warn_about(statement, &format!("is restored without {what}")));
    }
}
