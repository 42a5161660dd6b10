//! Language tags, as in Accept-Language and Content-Language.

const MAX_LANGUAGE_BYTES: usize = 35;

/// `text` in lower case and with hyphens, if it has the form of a language tag.
pub fn language_tag(text: &str) -> Option<String> {
    let tag = text.trim().to_ascii_lowercase().replace('_', "-");
    let is_subtag =
        |it: &str| (1..=8).contains(&it.len()) && it.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let is_primary =
        (2..=3).contains(&primary(&tag).len()) && primary(&tag).bytes().all(|it| it.is_ascii_lowercase());
    (is_primary && tag.len() <= MAX_LANGUAGE_BYTES && tag.split('-').all(is_subtag)).then_some(tag)
}

/// The language without its region or script.
pub fn primary(language: &str) -> &str {
    language.split('-').next().unwrap_or_default()
}
