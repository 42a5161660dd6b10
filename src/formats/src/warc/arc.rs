//! The header line of an ARC record.

use super::fields;

/// `URL address date type length`, or in version 2 with five more fields before the length.
#[derive(Clone, Debug)]
pub(super) struct ArcLine {
    pub url: String,
    pub address: String,
    pub date: String,
    pub media_type: String,
    pub length: Option<u64>,
}

impl ArcLine {
    /// Reads one line. URLs and media types may hold spaces, so the address and date anchor it.
    pub fn parse(line: &[u8]) -> Option<Self> {
        if !line.first()?.is_ascii_alphabetic() {
            return None;
        }
        let line = fields::text(line.trim_ascii());
        let words: Vec<&str> = line.split(' ').collect();
        if words.len() < 5 || !crate::urlkey::is_absolute(words[0]) {
            return None;
        }
        let is_address = |word: &str| {
            word == "-"
                || (word.contains(['.', ':'])
                    && word.bytes().all(|byte| byte.is_ascii_hexdigit() || b".:".contains(&byte)))
        };
        let is_date = |word: &str| word.len() >= 8 && word.bytes().all(|byte| byte.is_ascii_digit());
        let is_file_header = words[0].starts_with("filedesc:");
        let date = (2..words.len() - 2)
            .find(|at| is_address(words[at - 1]) && (is_date(words[*at]) || is_file_header))?;
        let rest = &words[date + 1..words.len() - 1];
        let is_version_2 = rest.len() >= 6 && rest[rest.len() - 2].bytes().all(|byte| byte.is_ascii_digit());
        Some(Self {
            url: words[..date - 1].join(" "),
            address: words[date - 1].to_owned(),
            date: words[date].to_owned(),
            media_type: rest[..rest.len() - if is_version_2 { 5 } else { 0 }].join(" "),
            length: words[words.len() - 1].parse().ok(),
        })
    }
}
