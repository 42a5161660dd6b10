//! The collations that a program gives SQLite while it runs. A file names them and does not hold them.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use warchain_common::Result;

use super::connection::Link;
use super::{Connection, Dialect};
use crate::tokens::{Syntax, tokens};

const BUILT_IN: [&str; 3] = ["BINARY", "NOCASE", "RTRIM"];
/// Drupal compares the texts in upper case.
const DRUPAL: &str = "NOCASE_UTF8";

fn in_upper_case(a: &str, b: &str) -> Ordering {
    a.chars().flat_map(char::to_uppercase).cmp(b.chars().flat_map(char::to_uppercase))
}

impl Connection {
    /// Gives SQLite each collation that these statements name. Returns those whose true order is not
    /// known, and which compare bytes instead: then no two texts that differ count as one.
    pub fn supply_collations<'a>(
        &mut self,
        statements: impl Iterator<Item = &'a str>,
    ) -> Result<BTreeSet<String>> {
        let Link::Sqlite(link) = &mut self.link else { return Ok(BTreeSet::new()) };
        let mut names = BTreeSet::new();
        for tokens in statements.filter_map(|sql| tokens(sql, Syntax::of(Dialect::Sqlite))) {
            let named = tokens.windows(2).filter(|pair| pair[0].is("COLLATE"));
            names.extend(named.map(|pair| pair[1].bare().into_owned()));
        }
        names.retain(|name| !BUILT_IN.iter().any(|it| it.eq_ignore_ascii_case(name)));
        let supplied = self.runtime.block_on(async {
            let mut handle = link.lock_handle().await?;
            names.iter().try_for_each(|name| match name.eq_ignore_ascii_case(DRUPAL) {
                true => handle.create_collation(name, in_upper_case),
                false => handle.create_collation(name, |a, b| a.cmp(b)),
            })
        });
        supplied.map_err(|cause| self.failure(&cause))?;
        names.retain(|name| !name.eq_ignore_ascii_case(DRUPAL));
        Ok(names)
    }
}
