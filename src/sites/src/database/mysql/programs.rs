//! MySQL's views, triggers, routines and events, as text that another database can take.

use std::sync::LazyLock;

use regex_lite::Regex;
use warchain_common::Result;
use warchain_common::text::pattern;

use super::queries::{TABLES, quote};
use crate::database::{Catalog, Connection};
use crate::sql::Statement;

const PROGRAMS: &str = "SELECT * FROM (\
    SELECT LOWER(ROUTINE_TYPE) AS kind, ROUTINE_NAME AS name, 0 AS place FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = DATABASE() \
    UNION ALL SELECT 'trigger', TRIGGER_NAME, ACTION_ORDER FROM information_schema.TRIGGERS WHERE TRIGGER_SCHEMA = DATABASE() \
    UNION ALL SELECT 'event', EVENT_NAME, 0 FROM information_schema.EVENTS WHERE EVENT_SCHEMA = DATABASE()\
    ) programs ORDER BY kind, place, CAST(name AS BINARY)";

/// This clause is removed: it names an account, which is a credential and which another server lacks.
static DEFINER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#" DEFINER=(?:`[^`]*`|"[^"]*")+(?:@(?:`[^`]*`|"[^"]*")+)?"#));

pub(super) fn programs(connection: &mut Connection) -> Result<Catalog> {
    let (mut catalog, tables) = (Catalog::default(), connection.texts(TABLES)?);
    let views = tables.into_iter().filter(|[_, kind]| kind == "VIEW").map(|[name, _]| ["view".into(), name]);
    let session = connection.first("SELECT CURRENT_USER(), @usual_collation")?;
    for [kind, name] in connection.texts(PROGRAMS)?.into_iter().chain(views) {
        add_program(connection, &mut catalog, &kind, &quote(&name), &session)?;
    }
    Ok(catalog)
}

fn add_program(
    connection: &mut Connection,
    catalog: &mut Catalog,
    kind: &str,
    name: &str,
    [account, usual_collation]: &[String; 2],
) -> Result<()> {
    let show = format!("SHOW CREATE {kind} {name}");
    let refusal = connection.try_execute(&show)?;
    let row: [String; 6] = if refusal.is_none() { connection.first(&show)? } else { Default::default() };
    let (mode, zone, sql, collation) = match (kind, row) {
        ("view", [_, sql, _, collation, ..]) => (None, None, sql, collation),
        ("event", [_, mode, zone, sql, _, collation]) => (Some(mode), Some(zone), sql, collation),
        (_, [_, mode, sql, _, collation, _]) => (Some(mode), None, sql, collation),
    };
    if sql.is_empty() {
        let cause = refusal.as_deref().unwrap_or("this account may not read its text");
        catalog.warnings.push(format!("{kind} {name} is not stored: {cause}"));
        return Ok(());
    }
    let definer = DEFINER.find(&sql).map(|it| it.as_str().replace(['`', '"'], ""));
    if definer.is_some_and(|it| it != format!(" DEFINER={account}")) {
        catalog
            .minor_omissions
            .push(format!("{kind} {name} has no DEFINER, so it gets the account that restores it"));
    }
    let further =
        [("time_zone", zone), ("collation_connection", Some(collation).filter(|it| it != usual_collation))];
    let further = String::from_iter(
        further.into_iter().filter_map(|(name, value)| Some(format!(", {name} = '{}'", value?))),
    );
    let settings = match mode {
        None if further.is_empty() => String::new(),
        mode => format!("SET SESSION sql_mode = '{}'{further};\n", mode.unwrap_or_default()),
    };
    catalog.statements.push(Statement::new(kind, name, settings + &DEFINER.replace(&sql, "")));
    Ok(())
}
