//! The title and the list of pages that a stored WACZ gives for itself.

use std::io::Read;

use serde_json::Value;
use warchain_common::text::excerpt;
use warchain_common::{Error, Result};
use warchain_formats::archive::{Description, File, StartingPage};
use warchain_store::Store;
use warchain_store::dag::unixfs::FileReader;

use super::contents::plain_path;

/// Of a manifest or a list of pages, no more than this is read.
const MAX_READ_BYTES: u64 = 8 << 20;

/// What a WACZ says of itself, with up to `max_pages` pages. Members that are withheld or malformed give nothing.
pub fn description_in(file: &File, store: &Store, max_pages: usize) -> Result<Description> {
    let mut about = Description::default();
    for member in file.all_members(store) {
        let Some(member) = Error::if_available(member)? else { break };
        match plain_path(&member.name) {
            "datapackage.json" if about.title.is_none() => {
                let manifest = serde_json::from_str(&text_of(&member, store)?).unwrap_or_default();
                (about.title, about.description) =
                    (field(&manifest, "title"), field(&manifest, "description"));
            }
            "pages/pages.jsonl" if about.pages.len() < max_pages => {
                let (text, room) = (text_of(&member, store)?, max_pages - about.pages.len());
                let pages = text.lines().filter_map(|line| {
                    let page = serde_json::from_str(line).ok()?;
                    let title = field(&page, "title").map(|it| excerpt(&it).into_owned());
                    Some(StartingPage { url: field(&page, "url")?, title })
                });
                about.pages.extend(pages.take(room));
            }
            _ => {}
        }
    }
    Ok(about)
}

fn text_of(member: &File, store: &Store) -> Result<String> {
    let mut bytes = Vec::new();
    let mut read = || {
        FileReader::open(store, &member.content)?
            .take(MAX_READ_BYTES)
            .read_to_end(&mut bytes)
            .map_err(Error::from_stream)
    };
    Error::if_available(read())?;
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}

fn field(object: &Value, name: &str) -> Option<String> {
    object[name].as_str().map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned)
}
