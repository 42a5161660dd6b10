//! Finds URLs in the attributes of lazy-loading scripts, such as `data-src`. Each library uses its own names, so both
//! the name and the value are examined.

use warchain_formats::references::{ResourceKind, UrlAttribute};

const MEDIA_ELEMENTS: [&[u8]; 7] = [b"img", b"source", b"video", b"audio", b"iframe", b"embed", b"script"];
/// Words in an attribute's name that suggest an image.
const IMAGE_WORDS: [&str; 11] = [
    "background",
    "bg",
    "echo",
    "image",
    "img",
    "lazy",
    "lazyload",
    "original",
    "poster",
    "thumb",
    "thumbnail",
];
/// An attribute whose name ends in one of these describes an image, and does not say where it is.
const DESCRIPTIONS: [&str; 5] = ["alt", "caption", "credit", "title", "type"];
const IMAGE_ENDINGS: [&str; 7] = ["avif", "gif", "jpeg", "jpg", "png", "svg", "webp"];

/// The kind of reference in a non-standard attribute. The names must be in lower case.
pub(crate) fn held_by(element: &[u8], attribute: &[u8], value: &[u8]) -> Option<UrlAttribute> {
    let (attribute, value) = (str::from_utf8(attribute).ok()?, str::from_utf8(value).ok()?.trim_ascii());
    let name = attribute.strip_prefix("data-").unwrap_or(attribute);
    let has_word = |is_it: fn(&str) -> bool| name.split(['-', '_']).any(is_it);
    let promises_image = has_word(|word| IMAGE_WORDS.contains(&word));
    let is_for_script = attribute.starts_with("data-")
        || promises_image
        || has_word(|word| word.starts_with("lazy") || word.contains("src"));
    // Templates and JSON are for a script to fill in or take apart.
    if !is_for_script
        || name.contains([':', '[', '@'])
        || value.contains(['{', '<'])
        || value.starts_with('[')
        || DESCRIPTIONS.iter().any(|it| name.ends_with(it))
    {
        return None;
    } else if value.contains("url(") {
        return Some(UrlAttribute::Style);
    } else if has_word(|word| word.ends_with("srcset") || word == "bgset")
        || (promises_image && has_word(|it| it == "set"))
    {
        return Some(UrlAttribute::Srcset);
    }
    let is_media = MEDIA_ELEMENTS.contains(&element) || element.starts_with(b"amp-");
    let is_one_word = !value.contains(char::is_whitespace);
    let ending = value.split(['?', '#']).next()?.rsplit_once('.').map_or("", |it| it.1);
    let is_image = IMAGE_ENDINGS.iter().any(|it| it.eq_ignore_ascii_case(ending));
    let starts_as_address = ["/", "./", "../", "http://", "https://"].iter().any(|it| value.starts_with(it));
    let is_path =
        (is_one_word || starts_as_address) && value.contains('/') && value.contains(char::is_alphabetic);
    let is_address = match () {
        () if name.ends_with("src") => is_media || is_image || is_path,
        () if promises_image || has_word(|word| word.starts_with("src")) => {
            is_path || (is_image && (is_one_word || is_media || value.contains('/')))
        }
        () => is_image && (is_path || (is_media && is_one_word)),
    };
    is_address.then_some(UrlAttribute::Url(ResourceKind::Image))
}
