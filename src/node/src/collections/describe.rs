//! Changing what a curator says about a collection.

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Result};
use warchain_formats::archive::{Description, StartingPage};

use crate::error::NodeError;
use warchain_common::text::excerpt;

const MAX_TEXT_CHARS: usize = 20_000;
const MAX_LINE_CHARS: usize = 500;
const MAX_SUBJECTS: usize = 200;
pub(crate) const MAX_PAGES: usize = 1000;

/// The parts of a description to replace. The others stay, and an empty one is removed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DescriptionEdit {
    /// The title.
    #[schema(nullable = false)]
    pub title: Option<String>,
    /// What it holds, and why.
    #[schema(nullable = false)]
    pub description: Option<String>,
    /// Who made it.
    #[schema(nullable = false)]
    pub creator: Option<String>,
    /// How it may be used.
    #[schema(nullable = false)]
    pub rights: Option<String>,
    /// What it is about.
    #[schema(nullable = false)]
    pub subjects: Option<Vec<String>>,
    /// The URLs at which a reader should begin.
    #[schema(nullable = false)]
    pub pages: Option<Vec<String>>,
}

impl DescriptionEdit {
    pub(crate) fn applied_to(&self, old: Description) -> Result<Description> {
        let text = |name, max, new: &Option<String>, old| {
            new.as_deref().map_or(Ok(old), |it| cleaned(name, max, it))
        };
        let pages =
            self.pages.as_deref().map(|urls| cleaned_list("starting pages", MAX_PAGES, urls)).transpose()?;
        for url in pages.iter().flatten() {
            let cause =
                format!("{:?} is not a page's whole URL, such as https://example.org/page", excerpt(url));
            NodeError::NotAUrl.unless(url::Url::parse(url).is_ok_and(|it| it.has_host()), &cause)?;
        }
        let subjects =
            self.subjects.as_deref().map(|all| cleaned_list("subjects", MAX_SUBJECTS, all)).transpose()?;
        Ok(Description {
            title: text("title", MAX_LINE_CHARS, &self.title, old.title)?,
            description: text("description", MAX_TEXT_CHARS, &self.description, old.description)?,
            creator: text("creator", MAX_LINE_CHARS, &self.creator, old.creator)?,
            rights: text("statement of rights", MAX_TEXT_CHARS, &self.rights, old.rights)?,
            subjects: subjects.unwrap_or(old.subjects),
            pages: pages.map_or(old.pages, |urls| {
                urls.into_iter().map(|url| StartingPage { url, title: None }).collect()
            }),
        })
    }
}

fn cleaned(name: &str, max_chars: usize, text: &str) -> Result<Option<String>> {
    let text = Vec::from_iter(text.trim().lines()).join("\n");
    let fits = text.chars().count() <= max_chars;
    NodeError::InvalidRequest
        .unless(fits, &format!("the {name} has over {max_chars} characters; shorten it"))?;
    Ok(Some(text).filter(|it| !it.is_empty()))
}

fn cleaned_list(name: &str, max_items: usize, items: &[String]) -> Result<Vec<String>> {
    NodeError::InvalidRequest
        .unless(items.len() <= max_items, &format!("a collection has at most {max_items} {name}"))?;
    let mut list = Vec::new();
    for item in items {
        let item = cleaned(&format!("longest of the {name}"), MAX_LINE_CHARS, item)?;
        list.extend(item.filter(|item| !list.contains(item)));
    }
    Ok(list)
}
