//! Makes identifiers that are valid and unique on the target.

use std::collections::HashSet;

use crate::sql::Dialect;

const POSTGRESQL_COLUMNS: &[&str] = &["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];
/// PostgreSQL counts bytes, and silently truncates a longer name. MySQL counts characters.
const POSTGRESQL_BYTES: usize = 63;
const MYSQL_CHARS: usize = 64;

/// The names in one scope.
pub(crate) struct Names {
    dialect: Dialect,
    taken: HashSet<String>,
}

impl Names {
    /// Tables, indexes and keys, which some vendors keep in one scope.
    pub fn of_database(dialect: Dialect) -> Self {
        Self { dialect, taken: HashSet::new() }
    }

    pub fn of_columns(dialect: Dialect) -> Self {
        let reserved = if dialect == Dialect::Postgresql { POSTGRESQL_COLUMNS } else { &[] };
        Self { dialect, taken: reserved.iter().map(|it| it.to_string()).collect() }
    }

    /// The first of `candidates` that is free, or else the last with a number appended.
    pub fn take(&mut self, candidates: &[&str]) -> String {
        let numbered = (2..).map(|number| (candidates[candidates.len() - 1], format!("_{number}")));
        for (candidate, ending) in
            candidates.iter().map(|candidate| (*candidate, String::new())).chain(numbered)
        {
            let name = self.legal(candidate, ending.len()) + &ending;
            let key = if self.dialect == Dialect::Postgresql { name.clone() } else { name.to_lowercase() };
            if self.taken.insert(key) {
                return name;
            }
        }
        unreachable!("the numbers have no end")
    }

    fn legal(&self, candidate: &str, room: usize) -> String {
        let name = if candidate.is_empty() { "_".into() } else { candidate.replace('\0', "_") };
        match self.dialect {
            Dialect::Postgresql => name[..name.floor_char_boundary(POSTGRESQL_BYTES - room)].into(),
            Dialect::Mysql => {
                let start = name.chars().take(MYSQL_CHARS - room);
                let name: String = start.map(|c| if c > '\u{ffff}' { '_' } else { c }).collect();
                name.strip_suffix(char::is_whitespace).map_or(name.clone(), |start| format!("{start}_"))
            }
            Dialect::Sqlite if warchain_common::text::starts_with(&name, "sqlite_") => format!("_{name}"),
            Dialect::Sqlite => name,
        }
    }
}
