//! The script that is added to every archived page.

use std::sync::LazyLock;

use warchain_common::Digest;

use super::path::INTERNAL_PATH;

pub(super) const SCRIPT: &str = concat!(
    "(() => {\n\"use strict\";\n",
    include_str!("urls.js"),
    include_str!("requests.js"),
    include_str!("elements.js"),
    include_str!("navigation.js"),
    include_str!("targets.js"),
    include_str!("view.js"),
    include_str!("changes.js"),
    include_str!("place.js"),
    include_str!("state.js"),
    include_str!("banner.js"),
    include_str!("start.js"),
    "})();\n",
);

/// It changes with the script, so browsers may cache the script without limit.
pub(super) fn script_path() -> &'static str {
    static PATH: LazyLock<String> = LazyLock::new(|| {
        format!("{INTERNAL_PATH}script/{:016x}.js", Digest::of(SCRIPT.as_bytes()).short_key())
    });
    &PATH
}
