//! Collections: named chains of commits, each adding one crawl.

use warchain_common::{Code, Result, Time};
use warchain_store::dag::cbor::{self, TypedNode};
use warchain_store::{Cid, Store, typed_node};

use super::Crawl;
use crate::FormatError;

typed_node!(
    "commit",
    1,
    /// One version of a collection: its parent's crawls, and one more.
    pub struct Commit {
        pub collection: String,
        /// The version before.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub parent: Option<Cid>,
        /// The crawl that it adds.
        pub adds: Cid,
        /// When it was made.
        pub time: Time,
    }
);

impl Commit {
    pub fn new(collection: &str, parent: Option<Cid>, adds: Cid) -> Self {
        let (kind, v) = Default::default();
        Self { kind, v, collection: collection.to_owned(), parent, adds, time: Time::now().whole_seconds() }
    }
}

/// The crawls that `root` stands for, oldest first: itself, or those of a collection's version.
pub fn crawls_under(store: &Store, root: &Cid) -> Result<Vec<Cid>> {
    match cbor::type_of(&store.get_cached(root)?).as_deref() {
        Some(Crawl::TYPE) => Ok(vec![*root]),
        Some(Commit::TYPE) => {
            let mut crawls = Vec::new();
            let mut next = Some(*root);
            while let Some(cid) = next {
                let commit = Commit::from_block(&store.get_cached(&cid)?)?;
                crawls.push(commit.adds);
                next = commit.parent;
            }
            crawls.reverse();
            Ok(crawls)
        }
        other => Err(FormatError::NotACrawlRoot.because(format!(
            "{root} is a {}, not a crawl or a collection; use the root that put printed",
            warchain_common::text::printable(other.unwrap_or("file or directory"))
        ))),
    }
}

/// As [`crawls_under`], without the crawls that the store's access filter hides.
pub fn visible_crawls_under(store: &Store, root: &Cid) -> Result<Vec<Cid>> {
    store.refusal(root)?.map_or(Ok(()), Err)?;
    let crawls = crawls_under(&store.unfiltered(), root)?.into_iter();
    crawls
        .filter_map(|crawl| store.hides(&crawl).map(|is_hidden| (!is_hidden).then_some(crawl)).transpose())
        .map(|crawl| Ok(crawl?))
        .collect()
}
