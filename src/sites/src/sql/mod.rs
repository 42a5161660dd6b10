//! Schemas, types, values and SQL text. Nothing here connects to a database.

mod commands;
mod decimal;
mod dialect;
mod schema;
mod tokens;
mod types;
mod value;

pub(crate) use self::commands::{Program, split_commands};
pub(crate) use self::decimal::Digits;
pub(crate) use self::dialect::Dialect;
pub(crate) use self::schema::{Column, ColumnDefault, ForeignKey, Index, IndexPart, Statement, Table};
pub(crate) use self::tokens::{Syntax, Token, TokenKind, depths, edited, tokenize};
pub(crate) use self::types::{MICROSECONDS, SqlType};
pub(crate) use self::value::{
    MAX_ROW_BYTES, RowSum, Value, decode, encode, push_framed, sort_key, take_framed, trim_fraction_zeros,
};
