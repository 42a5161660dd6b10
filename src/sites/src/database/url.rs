//! A database's address, which may hold a password and so is never shown.

use std::fmt;
use std::path::PathBuf;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use sqlx::sqlite::SqliteConnectOptions;
use warchain_common::{Code, Error, Result};
use warchain_store::IoContext;

use crate::SiteError;
use crate::sql::Dialect;

/// `postgres://`, `mysql://`, `mariadb://` or `sqlite:`, as sqlx spells them.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DatabaseUrl(pub(super) String);

impl fmt::Debug for DatabaseUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("DatabaseUrl(..)")
    }
}

impl DatabaseUrl {
    /// Accepts any text. Errors appear when it is used, in messages that do not repeat it.
    pub fn new(text: &str) -> Self {
        let (scheme, rest) = text.trim().split_once(':').unwrap_or_default();
        Self(format!("{}:{rest}", scheme.to_ascii_lowercase()))
    }

    pub(crate) fn dialect(&self) -> Result<Dialect> {
        self.0.split(':').next().and_then(Dialect::named).ok_or_else(|| {
            SiteError::InvalidDatabaseUrl.because("a database's URL starts with postgres://, mysql://, mariadb:// or sqlite:, as in sqlite:site.db")
        })
    }

    pub(crate) fn file(&self) -> Result<Option<PathBuf>> {
        if self.dialect()? != Dialect::Sqlite {
            return Ok(None);
        }
        let options: SqliteConnectOptions = self.0.parse().map_err(|it| self.malformed(&it))?;
        if options.get_filename().as_os_str().is_empty()
            || [":memory:", "mode=memory"].iter().any(|it| self.0.contains(it))
        {
            return Err(
                SiteError::InvalidDatabaseUrl.because("the URL names no file; write it as sqlite:site.db")
            );
        }
        Ok(Some(options.get_filename().to_owned()))
    }

    /// The same URL with an absolute path and with `PGPASSWORD` filled in, for use by another process.
    pub fn self_contained(&self) -> Result<Self> {
        let escaped = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        if let Some(file) = self.file()? {
            let file = std::path::absolute(&file).context("find", &file)?;
            let options = self.0.find('?').map_or("", |start| &self.0[start..]);
            return Ok(Self(format!("sqlite:{}{options}", escaped(&file.to_string_lossy()))));
        }
        let lacks_password = self.dialect()? == Dialect::Postgresql && self.credentials().1.is_empty();
        let password = std::env::var("PGPASSWORD").ok().filter(|_| lacks_password);
        let separator = if self.0.contains('?') { '&' } else { '?' };
        let with_password = |it: String| Self(format!("{}{separator}password={}", self.0, escaped(&it)));
        Ok(password.map_or_else(|| self.clone(), with_password))
    }

    pub(super) fn names_database(&self) -> bool {
        url::Url::parse(&self.0)
            .is_ok_and(|it| it.path().len() > 1 || it.query_pairs().any(|(name, _)| name == "dbname"))
    }

    /// The user and the password, each empty if it is not given.
    pub(super) fn credentials(&self) -> (String, String) {
        let Ok(url) = url::Url::parse(&self.0) else { return Default::default() };
        let part = |parameter: &str, in_front: &str| {
            let given = url.query_pairs().find(|(name, _)| name == parameter).map(|(_, value)| value);
            given.unwrap_or_else(|| percent_decode_str(in_front).decode_utf8_lossy()).into_owned()
        };
        (part("user", url.username()), part("password", url.password().unwrap_or_default()))
    }

    /// For an error of sqlx's URL parser.
    pub(super) fn malformed(&self, error: &sqlx::Error) -> Error {
        let cause = std::error::Error::source(error).unwrap_or(error);
        SiteError::InvalidDatabaseUrl.because(self.without_credentials(&format!("cannot open the database: its URL is malformed ({cause}); write any of @ : / ? # % in a password as %40 and so on")))
    }

    /// Servers repeat the user's name when they refuse it.
    pub(super) fn without_credentials(&self, message: &str) -> String {
        let (user, password) = self.credentials();
        let quoted = [user, password]
            .into_iter()
            .filter(|it| !it.is_empty())
            .flat_map(|it| [format!("\"{it}\""), format!("'{it}'")]);
        quoted.fold(message.to_owned(), |message, secret| message.replace(&secret, "(not shown)"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_malformed_sqlite_url_is_an_error() {
        let error = DatabaseUrl::new("sqlite:site.db?colour=red").file().unwrap_err();
        assert!(error.is(SiteError::InvalidDatabaseUrl) && error.to_string().contains("colour"), "{error}");
    }
}
