//! The supported database vendors, and how each quotes names and strings.

/// The vendors, with MariaDB as a kind of MySQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Postgresql,
    Mysql,
    Sqlite,
}

impl Dialect {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "postgresql" | "postgres" => Some(Self::Postgresql),
            "mysql" | "mariadb" => Some(Self::Mysql),
            "sqlite" => Some(Self::Sqlite),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Postgresql => "postgresql",
            Self::Mysql => "mysql",
            Self::Sqlite => "sqlite",
        }
    }

    pub fn quote(self, identifier: &str) -> String {
        match self {
            Self::Mysql => format!("`{}`", identifier.replace('`', "``")),
            _ => format!("\"{}\"", identifier.replace('"', "\"\"")),
        }
    }

    pub fn quote_all(self, identifiers: impl IntoIterator<Item = impl AsRef<str>>) -> String {
        Vec::from_iter(identifiers.into_iter().map(|it| self.quote(it.as_ref()))).join(", ")
    }

    pub fn literal(self, text: &str) -> String {
        let text = text.replace('\'', "''");
        format!("'{}'", if self == Self::Mysql { text.replace('\\', "\\\\") } else { text })
    }
}
