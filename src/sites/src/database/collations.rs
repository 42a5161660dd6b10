//! Collations that an application registers with SQLite at run time. The database file only names them.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use warchain_common::Result;

use super::Connection;
use super::connection::Driver;
use crate::sql::{Dialect, Syntax, tokenize};

const BUILT_IN: [&str; 3] = ["BINARY", "NOCASE", "RTRIM"];
/// Drupal compares the texts in upper case.
const DRUPAL: &str = "NOCASE_UTF8";

fn in_upper_case(a: &str, b: &str) -> Ordering {
    a.chars().flat_map(char::to_uppercase).cmp(b.chars().flat_map(char::to_uppercase))
}

/// Registers each collation that these statements name. Returns the unknown ones. Those compare bytes instead, so that
/// different strings never count as equal.
pub(crate) fn register_collations<'a>(
    connection: &mut Connection,
    statements: impl Iterator<Item = &'a str>,
) -> Result<BTreeSet<String>> {
    let Driver::Sqlite(driver) = &mut connection.driver else { return Ok(BTreeSet::new()) };
    let mut names = BTreeSet::new();
    for tokens in statements.filter_map(|sql| tokenize(sql, Syntax::of(Dialect::Sqlite))) {
        let named = tokens.windows(2).filter(|pair| pair[0].is("COLLATE"));
        names.extend(named.map(|pair| pair[1].unquoted().into_owned()));
    }
    names.retain(|name| !BUILT_IN.iter().any(|it| it.eq_ignore_ascii_case(name)));
    let supplied = connection.runtime.block_on(async {
        let mut handle = driver.lock_handle().await?;
        names.iter().try_for_each(|name| match name.eq_ignore_ascii_case(DRUPAL) {
            true => handle.create_collation(name, in_upper_case),
            false => handle.create_collation(name, |a, b| a.cmp(b)),
        })
    });
    supplied.map_err(|cause| connection.failure(&cause))?;
    names.retain(|name| !name.eq_ignore_ascii_case(DRUPAL));
    Ok(names)
}
