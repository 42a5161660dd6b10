//! Values as text: CIDs in JSON, and archived text made safe for terminals and spreadsheets.

mod adapters;

use std::borrow::Cow;

pub use self::adapters::{deserialize, list, optional, path, paths, serialize};

/// Escapes control characters, so that archived text cannot drive or mislead a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_control =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_control) {
        return text.into();
    }
    text.chars().map(|c| if is_control(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Puts an apostrophe before a CSV cell that a spreadsheet would run as a formula.
pub fn escape_csv_formula(text: &str) -> Cow<'_, str> {
    if text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

/// Whether `text` starts with `start`, in any letter case.
pub fn starts_with(text: impl AsRef<[u8]>, start: &str) -> bool {
    text.as_ref().get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start.as_bytes()))
}

/// The bytes that text such as "500 GB" or "1.5TiB" stands for.
pub fn parse_size(text: &str) -> Option<u64> {
    text.trim().parse().ok().map(|size: bytesize::ByteSize| size.as_u64())
}

/// A count with its noun: "1 capture", "2 captures".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Reads a file that a person wrote. A mistake is told on one line, with its line's number.
pub fn parse_toml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    toml::from_str(text).map_err(|cause: toml::de::Error| {
        let before = cause.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let plainer = [
            ("expected u32", "expected a whole number, without quotes"),
            ("expected u64", "expected a whole number, without quotes"),
            ("a sequence", "a list in [ ]"),
        ];
        let message = plainer
            .iter()
            .fold(cause.message().to_owned(), |message, (theirs, ours)| message.replace(theirs, ours));
        format!("line {}: {message}", before.matches('\n').count() + 1)
    })
}

/// Compiles one of our own expressions.
pub fn pattern(text: &str) -> regex_lite::Regex {
    regex_lite::Regex::new(text).expect("the pattern is well formed")
}

/// The start of a long text, for messages.
pub fn excerpt(text: &str) -> Cow<'_, str> {
    match text.char_indices().nth(200) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// How the OpenAPI document describes a string of this format.
pub fn string_schema(format: &str) -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
    use utoipa::openapi::{ObjectBuilder, SchemaFormat, Type};
    ObjectBuilder::new().schema_type(Type::String).format(Some(SchemaFormat::Custom(format.into()))).into()
}

/// Stands for a CID in `#[schema(value_type = ...)]`.
#[derive(utoipa::ToSchema)]
#[schema(as = Cid, value_type = String, format = "cid")]
pub struct CidSchema(pub String);

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_are_read_in_decimal_and_binary_units() {
        let sizes = ["7", "7b", " 2 k ", "2Ki", "500 GB", "1.5TiB"].map(super::parse_size);
        assert_eq!(sizes, [7, 7, 2000, 2048, 500_000_000_000, 3 << 39].map(Some));
        assert_eq!(["", "MB", "-1", "5 apples", "1.2.3"].map(super::parse_size), [None; 5]);
    }
}
