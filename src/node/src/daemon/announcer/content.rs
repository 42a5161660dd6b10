//! Which content is announced: pins, the latest versions of collections, the crawls in those, and their files.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};

use warchain_common::{Error, Result};
use warchain_formats::archive::{Commit, Crawl};
use warchain_network::{ProvidedChanges, Rank, RecordId};
use warchain_repository::handle::{HasRoots, RootKind};
use warchain_store::dag::cbor::{self, TypedNode as _};
use warchain_store::{Cid, Store};

/// Of a crawl with more files than this, the rest are found through the crawl.
const MAX_ANNOUNCED_FILES: usize = 1024;

/// A CID in binary, which is much smaller than a `Cid`.
pub(super) type NodeId = Box<[u8]>;

/// The kinds and names of some roots.
pub(super) type RootNames = BTreeSet<(String, String)>;

#[derive(Default)]
pub(super) struct AnnouncedContent {
    nodes: HashMap<NodeId, Node>,
    /// The latest version of each collection.
    heads: HashMap<String, NodeId>,
    /// What could not be read is tried again at each turn.
    unread: (RootNames, BTreeSet<NodeId>),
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
}

impl AnnouncedContent {
    /// The roots that there are, and those that there were.
    pub fn all_roots(&self, store: &Store) -> Result<RootNames> {
        let pinned =
            self.nodes.iter().filter(|(_, node)| node.is_pinned).map(|(id, _)| cid_of(id).to_string());
        let mut all = root_names(store, RootKind::Pins, pinned)?;
        all.extend(root_names(store, RootKind::Collections, self.heads.keys().cloned())?);
        Ok(all)
    }

    pub fn all_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.nodes.keys().cloned()
    }

    /// Follows the `changed` roots, and returns the nodes that this has touched. `store` is a stranger's.
    pub fn follow(
        &mut self,
        store: &Store,
        changed: &RootNames,
        failure: &mut Option<Error>,
    ) -> BTreeSet<NodeId> {
        let (unread, mut touched) = std::mem::take(&mut self.unread);
        for (kind, name) in changed.union(&unread) {
            if kind == RootKind::Pins.name() {
                self.follow_pin(store, name, &mut touched);
            } else if kind == RootKind::Collections.name()
                && let Err(error) = self.follow_collection(store, name, &mut touched)
            {
                self.unread.0.insert((kind.clone(), name.clone()));
                failure.get_or_insert(error);
            }
        }
        touched
    }

    fn follow_pin(&mut self, store: &Store, name: &str, touched: &mut BTreeSet<NodeId>) {
        let Ok(cid) = name.parse::<Cid>() else { return };
        // A pin whose file is damaged is still a pin, and its name is its CID.
        let is_pinned = !matches!(store.typed_roots().get(RootKind::Pins, name), Ok(None));
        self.nodes.entry(id_of(&cid)).or_default().is_pinned = is_pinned;
        touched.insert(id_of(&cid));
    }

    fn follow_collection(&mut self, store: &Store, name: &str, touched: &mut BTreeSet<NodeId>) -> Result<()> {
        let head = store.typed_roots().get(RootKind::Collections, name)?;
        if let Some(old) = self.heads.remove(name) {
            self.nodes.entry(old.clone()).or_default().heads -= 1;
            touched.insert(old);
        }
        if let Some(head) = head.as_ref().map(id_of) {
            self.nodes.entry(head.clone()).or_default().heads += 1;
            self.heads.insert(name.to_owned(), head.clone());
            touched.insert(head);
        }
        Ok(())
    }

    /// Brings the records of some nodes up to date, and of those that they newly lead to. Returns them all.
    pub fn examine(
        &mut self,
        store: &Store,
        mut ids: BTreeSet<NodeId>,
        changes: &mut ProvidedChanges,
        failure: &mut Option<Error>,
    ) -> BTreeSet<NodeId> {
        let (mut examined, mut unheld) = (BTreeSet::new(), Vec::new());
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
                    self.unread.1.insert(id.clone());
                    *failure = failure.take().or(Error::if_available(Err::<(), _>(error)).err());
                    Box::default()
                }
            };
            changes.replace(&mut node.records, &records);
            if node.links.is_empty() {
                node.links = links.clone();
                for link in links {
                    self.nodes.entry(link.clone()).or_default().parents += 1;
                    ids.insert(link);
                }
            }
            examined.insert(id);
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
    Ok(version.iter().flat_map(|it| [&it.adds].into_iter().chain(&it.parent)).map(id_of).collect())
}

/// The roots of a kind that are in the store, and those that are `known`.
pub(super) fn root_names(
    store: &Store,
    kind: RootKind,
    known: impl Iterator<Item = String>,
) -> Result<RootNames> {
    let names = store.typed_roots().names(kind)?.into_iter().chain(known);
    Ok(names.map(|name| (kind.name().to_owned(), name)).collect())
}

fn id_of(cid: &Cid) -> NodeId {
    cid.to_bytes().into()
}

fn cid_of(id: &NodeId) -> Cid {
    Cid::try_from(&id[..]).expect("it was made from a CID")
}
