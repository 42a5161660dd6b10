//! Finds missing privileges. MySQL silently leaves out of its catalog what an account may not see.

use warchain_common::Result;

use super::queries::quote;
use crate::database::Connection;

/// Any of these makes a routine visible. If its source then cannot be read, it gets its own warning.
const ROUTINE_PRIVILEGES: [&str; 4] = ["EXECUTE", "ALTER ROUTINE", "SHOW_ROUTINE", "SHOW CREATE ROUTINE"];

/// A warning that names the missing privileges.
pub(super) fn missing_privileges(connection: &mut Connection) -> Result<Option<String>> {
    let (grants, database) = (connection.texts::<1>("SHOW GRANTS")?.concat(), quote(&connection.source.name));
    let on_all = || grants.iter().filter_map(|line| line.split_once(".* TO ")?.0.rsplit_once(" ON "));
    let held = String::from_iter(
        on_all()
            .filter(|(_, on)| *on == "*" || on.contains('%') || on.replace('\\', "") == database)
            .map(|it| it.0),
    );
    if held.contains("ALL PRIVILEGES") {
        return Ok(None);
    }
    let lacking = Vec::from_iter(["SELECT", "TRIGGER", "EVENT"].into_iter().filter(|it| !held.contains(it)));
    if !lacking.is_empty() {
        return Ok(Some(format!(
            "this account lacks {} on {database}.*, so any table, trigger, event or routine that it may not see is left out",
            lacking.join(" and ")
        )));
    }
    let sees_routines = ROUTINE_PRIVILEGES.iter().any(|it| held.contains(it))
        || on_all().any(|(rights, on)| on == "*" && rights.contains("SELECT"))
        || connection.try_execute("SELECT 1 FROM mysql.proc LIMIT 0")?.is_none();
    let right =
        if connection.source.vendor == "mariadb" { "SELECT ON mysql.proc" } else { "SHOW_ROUTINE ON *.*" };
    Ok((!sees_routines).then(|| {
        format!("any procedure or function that this account did not define is left out; grant it {right}")
    }))
}
