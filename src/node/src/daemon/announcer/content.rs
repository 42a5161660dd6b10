//! Which content is announced: pins, the latest versions of collections, the crawls in those, and their files.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};

use warchain_common::{Digest, Error, Result};
use warchain_formats::archive::{Commit, Crawl};
use warchain_network::{ProvidedChanges, Rank, RecordId};
use warchain_repository::handle::RootKind;
use warchain_store::dag::cbor::{self, TypedNode as _};
use warchain_store::{Cid, Store};

use super::news::{News, RootName, root_names};

/// Of a crawl with more files than this, the rest are found through the crawl.
const MAX_ANNOUNCED_FILES: usize = 1024;

/// A CID in binary, which is much smaller than a `Cid`.
pub(super) type NodeId = Box<[u8]>;

#[derive(Default)]
pub(super) struct AnnouncedContent {
    nodes: HashMap<NodeId, Node>,
    /// The latest version of each collection.
    heads: HashMap<String, NodeId>,
    /// What could not be read is tried again at each turn.
    unread: BTreeSet<NodeId>,
}

/// A pin, a version or a crawl. It stays for as long as anything leads to it.
#[derive(Default)]
struct Node {
    is_pinned: bool,
    /// How many collections it is the latest version of.
    heads: u32,
    /// How many versions link to it.
    parents: u32,
    /// For a version, its crawl and the version before it.
    links: Box<[NodeId]>,
    records: Box<[RecordId]>,
    /// The short keys of their blocks, by which the rules know them.
    blocks: Box<[u64]>,
}

impl AnnouncedContent {
    /// The roots that there are, and those that there were.
    pub fn all_roots(&self, store: &Store) -> Result<BTreeSet<RootName>> {
        let pinned =
            self.nodes.iter().filter(|(_, node)| node.is_pinned).map(|(id, _)| cid_of(id).to_string());
        let mut all = root_names(store, RootKind::Pins, pinned)?;
        all.extend(root_names(store, RootKind::Collections, self.heads.keys().cloned())?);
        Ok(all)
    }

    pub fn all_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.nodes.keys().cloned()
    }

    /// The nodes that announce one of the blocks with these short keys.
    pub fn nodes_with(&self, blocks: &HashSet<u64>) -> BTreeSet<NodeId> {
        if blocks.is_empty() {
            return BTreeSet::new();
        }
        let nodes = self.nodes.iter().filter(|(_, node)| node.blocks.iter().any(|it| blocks.contains(it)));
        nodes.map(|(id, _)| id.clone()).collect()
    }

    /// Follows the roots that have changed, and returns the nodes that this has touched.
    pub fn follow(&mut self, news: &News) -> BTreeSet<NodeId> {
        let mut touched = std::mem::take(&mut self.unread);
        for ((kind, name), target) in &news.roots {
            if kind == RootKind::Collections.name() {
                self.follow_collection(name, target.as_ref().map(id_of), &mut touched);
            } else if let Some(pin) = name.parse::<Cid>().ok().filter(|_| kind == RootKind::Pins.name()) {
                self.nodes.entry(id_of(&pin)).or_default().is_pinned = target.is_some();
                touched.insert(id_of(&pin));
            }
        }
        touched
    }

    fn follow_collection(&mut self, name: &str, head: Option<NodeId>, touched: &mut BTreeSet<NodeId>) {
        if let Some(old) = self.heads.remove(name) {
            self.nodes.entry(old.clone()).or_default().heads -= 1;
            touched.insert(old);
        }
        if let Some(head) = head {
            self.nodes.entry(head.clone()).or_default().heads += 1;
            self.heads.insert(name.to_owned(), head.clone());
            touched.insert(head);
        }
    }

    /// Brings the records of some nodes up to date, and of those that they newly lead to. Returns how many that
    /// were. `store` is a stranger's.
    pub fn examine(
        &mut self,
        store: &Store,
        mut ids: BTreeSet<NodeId>,
        changes: &mut ProvidedChanges,
        failure: &mut Option<Error>,
    ) -> u64 {
        let (mut examined, mut unheld) = (0, Vec::new());
        while let Some(id) = ids.pop_first() {
            let Some(node) = self.nodes.get_mut(&id) else { continue };
            if !node.is_held() {
                // A new version may yet link to it, so it goes last.
                unheld.push(id);
                continue;
            }
            let mut records = Vec::new();
            let links = match read(store, &cid_of(&id), node.is_pinned || node.heads > 0, &mut records) {
                Ok(links) => links,
                Err(error) => {
                    self.unread.insert(id.clone());
                    *failure = failure.take().or(Error::if_available(Err::<(), _>(error)).err());
                    Box::default()
                }
            };
            changes.replace(&mut node.records, &records);
            node.blocks = records.iter().map(|(_, cid)| Digest::in_cid(cid).short_key()).collect();
            if node.links.is_empty() {
                node.links = links.clone();
                for link in links {
                    self.nodes.entry(link.clone()).or_default().parents += 1;
                    ids.insert(link);
                }
            }
            examined += 1;
        }
        self.release(unheld, changes);
        examined
    }

    /// Drops those of the nodes that nothing leads to, and then what only they led to.
    fn release(&mut self, mut ids: Vec<NodeId>, changes: &mut ProvidedChanges) {
        while let Some(id) = ids.pop() {
            let Entry::Occupied(entry) = self.nodes.entry(id) else { continue };
            if entry.get().is_held() {
                continue;
            }
            let mut node = entry.remove();
            changes.replace(&mut node.records, &[]);
            for link in node.links {
                self.nodes.entry(link.clone()).or_default().parents -= 1;
                ids.push(link);
            }
        }
    }
}

impl Node {
    fn is_held(&self) -> bool {
        self.is_pinned || self.heads + self.parents > 0
    }
}

/// Adds the records that a stranger may see of a node, and returns its links. A version has a record only while it
/// `is_root`.
fn read(store: &Store, cid: &Cid, is_root: bool, records: &mut Vec<(Rank, Cid)>) -> Result<Box<[NodeId]>> {
    let is_public = |cid: &Cid| -> Result<bool> { Ok(!store.hides(cid)? && !store.is_erased(cid)?) };
    if store.is_erased(cid)? {
        return Ok(Box::default());
    }
    let whole = store.unfiltered();
    let block = whole.get_cached(cid)?;
    let kind = cbor::type_of(&block);
    let is_version = kind.as_deref() == Some(Commit::TYPE);
    if (is_root || !is_version) && is_public(cid)? {
        records.push((Rank::Root, *cid));
        if kind.as_deref() == Some(Crawl::TYPE) {
            for file in Crawl::from_block(&block)?.read_files(&whole).take(MAX_ANNOUNCED_FILES) {
                let file = file?;
                for cid in [file.content].into_iter().chain(file.original) {
                    records.extend(is_public(&cid)?.then_some((Rank::File, cid)));
                }
            }
        }
    }
    let version = is_version.then(|| Commit::from_block(&block)).transpose()?;
    let (crawls, parent) = version.map(|it| it.links(&whole)).transpose()?.unwrap_or_default();
    Ok(crawls.iter().chain(&parent).map(id_of).collect())
}

fn id_of(cid: &Cid) -> NodeId {
    cid.to_bytes().into()
}

fn cid_of(id: &NodeId) -> Cid {
    Cid::try_from(&id[..]).expect("it was made from a CID")
}
