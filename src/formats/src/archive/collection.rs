//! Collections: named histories of versions, each of which makes one change.
//!
//! A version links to exactly the crawls that it has, so that any IPFS node that pins it keeps the right blocks. One
//! that takes crawls away therefore cannot link to its parent. It lists the remaining crawls, and keeps the earlier
//! versions as raw blocks, whose links nobody follows.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Result, Time, text};
use warchain_store::dag::BlockSource;
use warchain_store::dag::cbor::{self, TypedNode};
use warchain_store::dag::list::List;
use warchain_store::{Block, Cid, Codec, HashKind, Store, typed_node};

use super::{Crawl, Description};
use crate::FormatError;

/// The most crawls that a version lists.
const MAX_LISTED_CRAWLS: u64 = 10_000_000;

/// What a version does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = CollectionChangeKind)]
pub enum ChangeKind {
    /// Adds one new crawl.
    Put,
    /// Adds crawls that were stored before.
    Add,
    /// Takes crawls out, and adds those that have their remaining files.
    Remove,
    /// Changes the name.
    Rename,
    /// Changes the description.
    Describe,
    /// Ends the collection.
    Delete,
    /// Returns to an earlier version.
    Undo,
}

/// One version of a collection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    /// The collection's name from this version on.
    pub collection: String,
    pub time: Time,
    pub change: ChangeKind,
    /// The version before.
    pub parent: Option<Cid>,
    pub adds: Vec<Cid>,
    pub removes: Vec<Cid>,
    /// Replaces the description.
    pub description: Option<Description>,
    /// For an undo, the version that it returns to.
    pub restores: Option<Cid>,
    /// What it links to in place of its parent.
    pub contents: Option<Contents>,
}

/// The links of a version that does not include its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contents {
    /// All its crawls.
    pub crawls: List,
    /// All earlier versions as raw blocks, oldest first.
    pub history: List,
}

typed_node!(
    "commit",
    1,
    /// How a put is stored.
    struct PutNode {
        collection: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        parent: Option<Cid>,
        adds: Cid,
        time: Time,
    }
);

typed_node!(
    "commit",
    2,
    /// How any other change is stored. A CID that is text keeps no block.
    struct ChangeNode {
        collection: String,
        time: Time,
        change: ChangeKind,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        parent: Option<Cid>,
        #[serde(default, with = "text::optional", skip_serializing_if = "Option::is_none")]
        previous: Option<Cid>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        adds: Vec<Cid>,
        #[serde(default, with = "text::list", skip_serializing_if = "Vec::is_empty")]
        removes: Vec<Cid>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        description: Option<Description>,
        #[serde(default, with = "text::optional", skip_serializing_if = "Option::is_none")]
        restores: Option<Cid>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        contents: Option<Contents>,
    }
);

impl Commit {
    pub const TYPE: &str = PutNode::TYPE;

    /// A version of today that changes nothing yet.
    pub fn new(change: ChangeKind, collection: &str, parent: Option<Cid>) -> Self {
        let (adds, removes, description, restores, contents) = Default::default();
        let (collection, time) = (collection.to_owned(), Time::now().whole_seconds());
        Self { collection, time, change, parent, adds, removes, description, restores, contents }
    }

    pub fn read(source: &(impl BlockSource + ?Sized), cid: &Cid) -> warchain_store::Result<Self> {
        Self::from_block(&source.block(cid)?)
    }

    pub fn from_block(block: &Block) -> warchain_store::Result<Self> {
        let node = match PutNode::from_block(block) {
            Err(warchain_store::Error::Version { version: ChangeNode::VERSION, .. }) => {
                ChangeNode::from_block(block)?
            }
            put => {
                let PutNode { collection, parent, adds, time, .. } = put?;
                return Ok(Self {
                    time,
                    adds: vec![adds],
                    ..Self::new(ChangeKind::Put, &collection, parent)
                });
            }
        };
        let ChangeNode {
            collection,
            time,
            change,
            parent,
            previous,
            adds,
            removes,
            description,
            restores,
            contents,
            ..
        } = node;
        let is_consistent = change != ChangeKind::Put
            && restores.is_some() == (change == ChangeKind::Undo)
            && match contents {
                Some(contents) => parent.is_none() && contents.crawls.count <= MAX_LISTED_CRAWLS,
                None => {
                    previous.is_none()
                        && removes.is_empty()
                        && !matches!(change, ChangeKind::Delete | ChangeKind::Undo)
                }
            };
        if !is_consistent {
            return Err(warchain_store::Error::Invalid(format!(
                "the fields of commit {} contradict each other",
                block.cid()
            )));
        }
        Ok(Self {
            collection,
            time,
            change,
            parent: parent.or(previous),
            adds,
            removes,
            description,
            restores,
            contents,
        })
    }

    pub fn to_block(&self, hash: HashKind) -> warchain_store::Result<Block> {
        let Self { collection, time, change, parent, adds, removes, description, restores, contents } =
            self.clone();
        if let (ChangeKind::Put, &[adds]) = (change, &adds[..]) {
            let (kind, v) = Default::default();
            return PutNode { kind, v, collection, parent, adds, time }.to_block(hash);
        }
        let (parent, previous) = if contents.is_some() { (None, parent) } else { (parent, None) };
        let (kind, v) = Default::default();
        ChangeNode {
            kind,
            v,
            collection,
            time,
            change,
            parent,
            previous,
            adds,
            removes,
            description,
            restores,
            contents,
        }
        .to_block(hash)
    }

    /// The crawls that it links to, and the parent if it links to that.
    pub fn links(&self, source: &impl BlockSource) -> Result<(Vec<Cid>, Option<Cid>)> {
        Ok(match self.contents {
            Some(contents) => (contents.crawls.iter(source).collect::<Result<_, _>>()?, None),
            None => (self.adds.clone(), self.parent),
        })
    }
}

/// The same block under a CID whose links nobody follows.
pub fn as_raw_block(version: &Cid) -> Cid {
    Cid::new_v1(Codec::Raw as u64, *version.hash())
}

fn walk_back(
    store: &Store,
    head: Cid,
    step: fn(&Commit) -> Option<Cid>,
) -> impl Iterator<Item = Result<(Cid, Commit)>> {
    let mut next = Some(head);
    std::iter::from_fn(move || {
        let cid = next.take()?;
        let commit = store.get_cached(&cid).and_then(|block| Commit::from_block(&block));
        next = commit.as_ref().ok().and_then(step);
        Some(commit.map(|commit| (cid, commit)).map_err(Into::into))
    })
}

/// Every version from `head` back to the first.
pub fn history(store: &Store, head: Cid) -> impl Iterator<Item = Result<(Cid, Commit)>> {
    walk_back(store, head, |commit| commit.parent)
}

/// As [`history`], without the changes that were undone or that a delete ended. An undo is among them only if it
/// keeps crawls that were put later.
pub fn changes_in_force(store: &Store, head: Cid) -> impl Iterator<Item = Result<(Cid, Commit)>> {
    let step =
        |commit: &Commit| commit.restores.or(commit.parent).filter(|_| commit.change != ChangeKind::Delete);
    walk_back(store, head, step).filter(
        |it| !matches!(it, Ok((_, commit)) if commit.change == ChangeKind::Undo && commit.adds.is_empty()),
    )
}

/// What its curator last said about a collection.
pub fn description_at(store: &Store, head: Cid) -> Result<Description> {
    let mut descriptions =
        changes_in_force(store, head).filter_map(|it| it.map(|(_, it)| it.description).transpose());
    Ok(descriptions.next().transpose()?.unwrap_or_default())
}

/// The crawls that `root` stands for, oldest first: itself, or those of a collection's version.
pub fn crawls_under(store: &Store, root: &Cid) -> Result<Vec<Cid>> {
    match cbor::type_of(&store.get_cached(root)?).as_deref() {
        Some(Crawl::TYPE) => Ok(vec![*root]),
        Some(Commit::TYPE) => {
            // Going backwards, the first mention of a crawl decides.
            let (mut crawls, mut decided) = (Vec::new(), HashSet::new());
            for version in changes_in_force(store, *root) {
                let Commit { adds, removes, .. } = version?.1;
                crawls.extend(adds.into_iter().rev().filter(|crawl| decided.insert(*crawl)));
                decided.extend(removes);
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

/// Fails for a version from elsewhere whose links are not those that its history gives. Any other root passes.
pub fn require_right_links(store: &Store, root: &Cid) -> Result<()> {
    if store.is_erased(root)? || cbor::type_of(&store.get_cached(root)?).as_deref() != Some(Commit::TYPE) {
        return Ok(());
    }
    let (mut linked, mut next) = (BTreeSet::new(), Some(*root));
    while let Some(version) = next {
        let (crawls, parent) = Commit::read(store, &version)?.links(store)?;
        linked.extend(crawls);
        next = parent;
    }
    history(store, *root).try_for_each(|version| version.map(drop))?;
    if linked != BTreeSet::from_iter(crawls_under(store, root)?) {
        let cause = format!("the collection {root} links to other crawls than its history gives");
        return Err(warchain_store::Error::Invalid(cause).into());
    }
    Ok(())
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
