//! Adds advice to common database errors.

use std::io::ErrorKind;

use warchain_common::{Code, Error};

use super::DatabaseUrl;
use crate::SiteError;
use crate::sql::Dialect;

pub(super) fn cannot_open(url: &DatabaseUrl, error: &sqlx::Error) -> Error {
    let cause = match error {
        sqlx::Error::Configuration(_) => return url.malformed(error),
        sqlx::Error::Database(refusal) => refusal.message().to_owned(),
        other => other.to_string(),
    };
    SiteError::DatabaseFailed
        .because(format!("cannot open the database: {}", with_advice(&cause, error, url)))
}

/// `cause`, followed by what to do about it where that is known.
pub(super) fn with_advice(cause: &str, error: &sqlx::Error, url: &DatabaseUrl) -> String {
    let cause = url.without_credentials(cause);
    match (url.file(), advice_for(error, url)) {
        (Ok(Some(file)), Some(step)) => format!("{cause}: {} {step}", file.display()),
        (_, Some(step)) => format!("{cause}; {step}"),
        (_, None) => cause,
    }
}

fn advice_for(error: &sqlx::Error, url: &DatabaseUrl) -> Option<&'static str> {
    const WRONG_SERVER: &str = "check that the URL's scheme is that of the server on this port";
    match error {
        sqlx::Error::Database(refusal) => advice_for_code(&refusal.code()?, refusal.message(), url),
        sqlx::Error::Protocol(_) => Some(WRONG_SERVER),
        sqlx::Error::Io(cause) => match cause.kind() {
            ErrorKind::ConnectionRefused => Some("check that the server runs, on this host and port"),
            ErrorKind::NotFound => Some("check the path of the socket or certificate in the URL"),
            ErrorKind::TimedOut => Some(WRONG_SERVER),
            _ => None,
        },
        _ => None,
    }
}

/// The servers give an SQLSTATE, and SQLite its result code.
fn advice_for_code(code: &str, message: &str, url: &DatabaseUrl) -> Option<&'static str> {
    const ABSENT: &str = "check its name; for a restore, CREATE DATABASE comes first";
    Some(match (url.dialect().ok()?, code) {
        (Dialect::Postgresql, "3D000") if !url.names_database() => {
            "the URL names no database; write it as postgres://USER@HOST/NAME"
        }
        (Dialect::Postgresql, "3D000") => ABSENT,
        (Dialect::Postgresql, "28P01") if url.credentials().1.is_empty() => {
            "the URL has no password, so it comes from PGPASSWORD, or from a ~/.pgpass of mode 600"
        }
        (Dialect::Postgresql, "42501") => {
            "a snapshot's account needs pg_read_all_data, and a restore's must own the database"
        }
        (Dialect::Postgresql, "42704") if message.starts_with("type") => {
            "if an extension has it, CREATE EXTENSION comes first"
        }
        (Dialect::Mysql, "42000") if message.starts_with("Unknown database") => ABSENT,
        (Dialect::Sqlite, "14") => "must be in a folder that can be written, even for a reader in WAL mode",
        (Dialect::Sqlite, "26") => "is not an SQLite file, or is encrypted",
        _ => return None,
    })
}
