//! Confines SQL on MySQL. One connection reaches every database there, and a table's rows may live in other tables, in
//! a file or on another server.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;
use warchain_common::Result;
use warchain_common::text::pattern;

use super::mysql_dynamic::{Fragments, executed};
use super::mysql_names::databases;
use super::refusal::{UNEXPECTED_SQL, refuse};
use crate::restore::RestoreReport;
use crate::snapshot::SourceDatabase;
use crate::sql::{Dialect, Program, Statement, Syntax, Token, TokenKind, depths, edited, tokenize};

/// These keep a table's rows in its own database.
const LOCAL_ENGINES: &[&str] = &[
    "innodb",
    "myisam",
    "aria",
    "memory",
    "heap",
    "csv",
    "archive",
    "blackhole",
    "rocksdb",
    "tokudb",
    "mroonga",
    "columnstore",
    "ndbcluster",
];
const MERGE_ENGINES: &[&str] = &["mrg_myisam", "merge"];
const OBJECT_TYPES: &[&str] =
    &["table", "sequence", "view", "trigger", "function", "procedure", "event", "package"];
const BEFORE_KIND: &[&str] = &[
    "ALGORITHM",
    "=",
    "UNDEFINED",
    "MERGE",
    "TEMPTABLE",
    "SQL",
    "SECURITY",
    "DEFINER",
    "INVOKER",
    "AGGREGATE",
];
/// Nothing can be written to these.
const SERVER_VIEWS: &[&str] = &["information_schema", "performance_schema"];
const INTO_FILE: &[&str] = &["OUTFILE", "DUMPFILE"];

static COUNTER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:ALTER TABLE `(?:[^`]|``)+` AUTO_INCREMENT = \d+|SELECT SETVAL\(`(?:[^`]|``)+`, -?\d+, 0\))$",
    )
});

struct Confinement<'a> {
    source: &'a str,
    target: &'a SourceDatabase,
    /// MariaDB calls a package's routines as it does another database's.
    packages: HashSet<String>,
    /// In lower case, the source and the server's other databases that can be written to.
    other_databases: HashSet<String>,
}

/// One statement, and the edits to it.
struct EditedStatement<'a> {
    sql: &'a str,
    tokens: Vec<Token<'a>>,
    edits: Vec<(Range<usize>, String)>,
    /// Each follows the statement's name in a warning.
    changes: Vec<String>,
}

enum Rejection {
    Refused(String),
    LeftOut(String),
}

pub(super) fn confine(
    statements: Vec<Statement>,
    source: &SourceDatabase,
    target: &SourceDatabase,
    on_server: &[String],
    report: &mut RestoreReport,
) -> Result<Vec<Statement>> {
    let packages = statements.iter().filter(|it| it.is("package")).map(|it| it.name.to_lowercase());
    let others = on_server.iter().chain([&source.name]).filter(|it| **it != target.name);
    let other_databases =
        others.map(|it| it.to_lowercase()).filter(|it| !SERVER_VIEWS.contains(&it.as_str()));
    let (packages, other_databases) = (packages.collect(), other_databases.collect());
    let confinement = Confinement { source: &source.name, target, packages, other_databases };
    let mut kept = Vec::new();
    for statement in statements {
        match confinement.confine(&statement) {
            Ok((sql, changes)) => {
                changes.iter().for_each(|it| report.warn_about(&statement, it));
                kept.push(Statement { sql, ..statement });
            }
            Err(Rejection::LeftOut(cause)) => report.warn_about(&statement, &format!("is left out: {cause}")),
            Err(Rejection::Refused(cause)) => refuse(&statement, &cause, report)?,
        }
    }
    Ok(kept)
}

fn unexpected_sql() -> Rejection {
    Rejection::Refused(UNEXPECTED_SQL.into())
}

impl Confinement<'_> {
    fn confine(&self, statement: &Statement) -> Result<(String, Vec<String>), Rejection> {
        if statement.is(Statement::COUNTER) {
            let is_expected = COUNTER.is_match(&statement.sql);
            return is_expected.then(|| (statement.sql.clone(), Vec::new())).ok_or_else(unexpected_sql);
        }
        let Program { settings, sql, syntax } = Program::of(&statement.sql);
        let tokens = tokenize(sql, syntax).ok_or_else(unexpected_sql)?;
        let kind = statement
            .object_type
            .split(' ')
            .next()
            .filter(|it| OBJECT_TYPES.contains(it))
            .ok_or_else(unexpected_sql)?;
        let at = 1 + tokens.iter().skip(1).take_while(|it| it.is_any(BEFORE_KIND)).count();
        if !tokens.get(at).is_some_and(|it| it.is(kind)) || !tokens[0].is("CREATE") {
            return Err(unexpected_sql());
        }
        let name = at
            + 1
            + tokens[at + 1..].iter().take_while(|it| it.is_any(&["BODY", "IF", "NOT", "EXISTS"])).count();
        // Up to this token, a database's name says where the object itself is created.
        let own = tokens.iter().position(|it| kind == "trigger" && it.is("EACH")).unwrap_or(name + 1);
        let is_table = matches!(kind, "table" | "sequence");
        let named = databases(&tokens, if is_table { tokens.len() } else { own });
        let (mut edit, mut others) =
            (EditedStatement { sql, tokens, edits: Vec::new(), changes: Vec::new() }, Vec::new());
        for at in named {
            let (database, quote) = (edit.tokens[at].unquoted(), |name: &str| Dialect::Mysql.quote(name));
            if database == self.source || database == self.target.name {
                edit.replace(at..at + 1, &quote(&self.target.name));
            } else if at < own || is_table || !self.is_harmless(&database) {
                others.push(at);
            }
        }
        if others.first().is_some_and(|at| *at < own) || edit.has(&["SONAME"]) {
            return Err(unexpected_sql());
        }
        if is_table {
            edit.keep_rows_here(&others, self.is_in_place())?;
        } else if !self.is_in_place() {
            // A restore runs no program, but the first use of the copy would.
            if let Some(cause) = outside_effect(&edit.tokens, &others) {
                return Err(Rejection::LeftOut(format!("it {cause}")));
            }
            self.check_dynamic_sql(&mut edit, syntax)?;
        }
        if kind == "event" {
            edit.disable(&statement.name)?;
        }
        let mut confined = edited(sql, edit.edits);
        if is_table && self.target.vendor == "mariadb" {
            // MariaDB passes over what MySQL 8 marks as its own.
            confined = confined.replace("/*!80023 INVISIBLE */", "INVISIBLE");
            let passed = confined.split("/*!8").skip(1).filter_map(|it| it.get(4..)?.split("*/").next());
            edit.changes.extend(
                passed.map(|it| format!("is restored without {}, which only MySQL reads", it.trim())),
            );
        }
        Ok((format!("{settings}{confined}"), edit.changes))
    }

    /// A database that is restored under its own name replaces the original, so it keeps its references to other
    /// databases.
    fn is_in_place(&self) -> bool {
        self.source == self.target.name
    }

    /// Whether a program may use this name as a database qualifier.
    fn is_harmless(&self, name: &str) -> bool {
        let folded = name.to_lowercase();
        name == self.target.name
            || SERVER_VIEWS.contains(&&*folded)
            || self.packages.contains(&Dialect::Mysql.quote(&folded))
    }

    /// A constant string is checked like the program itself. For any other dynamic SQL, only its fragments can be
    /// checked.
    fn check_dynamic_sql(&self, edit: &mut EditedStatement, syntax: Syntax) -> Result<(), Rejection> {
        let builds = |cause: &str| Err(Rejection::LeftOut(format!("it builds SQL that {cause}")));
        let mut is_checked = true;
        for text in executed(&edit.tokens, syntax) {
            let Some(inner) = text.as_deref().and_then(|it| tokenize(it, syntax)) else {
                is_checked = false;
                continue;
            };
            let mut others = databases(&inner, 0);
            others.extend((inner.len() > 1 && inner[0].is("USE")).then_some(1));
            others.retain(|at| !self.is_harmless(&inner[*at].unquoted()));
            if let Some(cause) = outside_effect(&inner, &others) {
                return builds(&cause);
            }
            is_checked &= executed(&inner, syntax).is_empty();
        }
        if is_checked {
            return Ok(());
        }
        let fragments = Fragments::of(&edit.tokens, syntax);
        if let Some(name) = fragments.database(&self.other_databases) {
            return builds(&format!("names the database {name}"));
        }
        if fragments.has(INTO_FILE) {
            return builds("writes a file on the server");
        }
        edit.changes.push(
            "builds SQL as it runs, which may reach another database; read it before you use it".into(),
        );
        Ok(())
    }
}

/// Describes what a program does outside its database. `others` are the positions of other databases' names.
fn outside_effect(tokens: &[Token], others: &[usize]) -> Option<String> {
    let changes_server = |pair: &[Token]| {
        pair[0].is_any(&["CREATE", "ALTER", "DROP", "SET"])
            && pair[1].is_any(&["DATABASE", "SCHEMA", "GLOBAL"])
    };
    Some(match others.iter().map(|at| tokens[*at].unquoted()).min() {
        Some(name) => format!("names the database {name}"),
        None if tokens.iter().any(|it| it.is_any(INTO_FILE)) => "writes a file on the server".into(),
        None if tokens.windows(2).any(changes_server) => "changes the server or a whole database".into(),
        None => return None,
    })
}

impl EditedStatement<'_> {
    fn has(&self, words: &[&str]) -> bool {
        self.tokens.iter().any(|it| it.is_any(words))
    }

    /// The byte range of one or more tokens.
    fn span(&self, tokens: Range<usize>) -> Range<usize> {
        self.tokens[tokens.start].start..self.tokens[tokens.end - 1].end()
    }

    fn replace(&mut self, tokens: Range<usize>, replacement: &str) {
        self.edits.push((self.span(tokens), replacement.into()));
    }

    /// The position of the value of the option whose name is at `at`.
    fn value_of(&self, at: usize) -> Option<usize> {
        let value = at + 1 + usize::from(self.tokens.get(at + 1)?.is("="));
        (value < self.tokens.len()).then_some(value)
    }

    /// `others` are the positions of other databases' names.
    fn keep_rows_here(&mut self, others: &[usize], keeps_references: bool) -> Result<(), Rejection> {
        let depths = depths(&self.tokens);
        let close = (0..depths.len()).find(|at| depths[*at] == 0 && self.tokens[*at].is(")"));
        let options = close.map_or(0, |at| at + 1)..self.tokens.len();
        let is_copy =
            |at: usize| self.tokens[at].is("LIKE") && (depths[at] == 0 || self.tokens[at - 1].is("("));
        if self.has(&["SELECT", ";"]) || (1..depths.len()).any(is_copy) {
            return Err(unexpected_sql());
        }
        let (columns, merged) = others.split_at(others.partition_point(|at| *at < options.start));
        for at in columns.iter().filter(|_| !keeps_references) {
            self.remove_reference(*at, &depths)?;
        }
        let engines =
            options.clone().filter(|at| self.tokens[*at].is("ENGINE")).filter_map(|at| self.value_of(at));
        let is_own = |engine: &str| {
            LOCAL_ENGINES.contains(&engine) || (MERGE_ENGINES.contains(&engine) && merged.is_empty())
        };
        match engines.map(|at| self.tokens[at].unquoted()).find(|it| !is_own(&it.to_lowercase())) {
            Some(engine) => self.convert_to_innodb(&engine, close.ok_or_else(unexpected_sql)?),
            None if !merged.is_empty() => return Err(unexpected_sql()),
            None => self.drop_directories(options),
        }
        Ok(())
    }

    /// Takes out the foreign key or the default in which another database is named at `at`.
    fn remove_reference(&mut self, at: usize, depths: &[usize]) -> Result<(), Rejection> {
        let (tokens, database) = (&self.tokens, self.tokens[at].unquoted());
        let is_comma = |at: &usize| depths[*at] == 1 && tokens[*at].is(",");
        let comma = (0..at).rfind(is_comma);
        let part = if tokens[at - 1].is("REFERENCES") {
            comma.zip((at..depths.len()).find(|it| is_comma(it) || depths[*it] == 0))
        } else {
            let default = (comma.unwrap_or(0)..at).rfind(|it| depths[*it] == 1 && tokens[*it].is("DEFAULT"));
            default
                .zip((at..depths.len()).find(|it| depths[*it] == 1 && tokens[*it].is(")")).map(|it| it + 1))
        };
        let (start, end) =
            part.ok_or_else(|| Rejection::Refused(format!("it names the database {database}")))?;
        let words = self.sql[self.span(start..end)].trim_start_matches([',', ' ', '\n']);
        self.changes.push(format!("is restored without {words}, which names the database {database}"));
        self.replace(start..end, "");
        Ok(())
    }

    /// Replaces all of a table's options but its character set. `close` ends its columns.
    fn convert_to_innodb(&mut self, engine: &str, close: usize) {
        let mut options = " ENGINE=InnoDB".to_owned();
        for at in (close..self.tokens.len()).filter(|at| self.tokens[*at].is_any(&["CHARSET", "COLLATE"])) {
            let value = self.value_of(at).map(|it| self.tokens[it]).filter(|it| it.kind == TokenKind::Word);
            options.extend(value.map(|value| format!(" {}={}", self.tokens[at].text, value.text)));
        }
        self.edits.push((self.tokens[close].end()..self.sql.len(), options));
        self.changes.push(format!(
            "is a plain table with the snapshot's rows, since ENGINE={engine} would keep them outside the database"
        ));
    }

    fn drop_directories(&mut self, options: Range<usize>) {
        for at in options.skip(1) {
            if self.tokens[at].is("DIRECTORY")
                && self.tokens[at - 1].is_any(&["DATA", "INDEX"])
                && let Some(value) = self.value_of(at)
            {
                let words = &self.sql[self.span(at - 1..value + 1)];
                self.changes.push(format!("is restored without {words}, which is outside the database"));
                self.replace(at - 1..value + 1, "");
            }
        }
    }

    /// An event would start to run by itself.
    fn disable(&mut self, name: &str) -> Result<(), Rejection> {
        let state = self.tokens.iter().position(|it| it.is_any(&["ENABLE", "DISABLE", "DO"]));
        let state = state
            .filter(|at| !self.tokens[*at].is("DO") && self.tokens[at - 1].is("PRESERVE"))
            .ok_or_else(unexpected_sql)?;
        if self.tokens[state].is("ENABLE") {
            self.replace(state..state + 1, "DISABLE");
            self.changes.push(format!("is disabled; ALTER EVENT {name} ENABLE starts it"));
        }
        Ok(())
    }
}
