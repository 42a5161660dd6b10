//! Schemas, types, values and SQL text. Nothing here connects to a database.

pub(crate) mod commands;
pub(crate) mod decimal;
pub(crate) mod dialect;
pub(crate) mod schema;
pub(crate) mod tokens;
pub(crate) mod types;
pub(crate) mod value;
