//! The kinds of root that a repository has. The store knows a kind only as the name of a folder.

use warchain_store::{Cid, Inventory, Roots, Store};

/// A kind of root. Each comment says what a root's name is, and what it points at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RootKind {
    /// Named by its own CID: a crawl, or anything else that was imported.
    Pins,
    /// A collection's name → its latest commit.
    Collections,
    /// A chain's id → the certificate of its last block, or its genesis block.
    Chains,
    /// `chain` → the genesis block of the chain that puts are committed on.
    Home,
    /// Named by its own CID: evidence that came with an imported crawl.
    Receipts,
    /// A crawl → what is left to do for it.
    Pending,
    /// A chain's id and a height → a final block that contradicts the ledger.
    Forks,
    /// A chain's id → the latest checkpoint that a peer gave, for the keys that it shows as revoked.
    PeerCheckpoints,
    /// Named by its own CID: a pin that is not whole yet.
    Wanted,
    /// A crawl or capture → a crawl made of the originals of its revisits.
    Originals,
    /// A crawl that was unpinned on purpose → nothing.
    Released,
    /// A key's label → what is published under it.
    Names,
    /// The hash of a name → how far it has been followed.
    Follows,
    /// A pin that exists only for a followed name, a partner or a pin request → nothing.
    Followed,
    /// What may be here without a pin, since it was fetched or unpinned → nothing. gc removes these.
    Loose,
    /// A keyed batch's block of entries → its key, as an identity CID.
    Seals,
    /// An owner's key and chain → the last certificate of that single-member chain.
    Ledgers,
    /// A crawl with unread WACZ packages → the crawl that was made of them, inside an identity CID.
    Unpacked,
    /// A crawl that was made of some files of another → that other crawl, inside an identity CID.
    Derived,
    /// A crawl that was pinned by itself before it joined a collection → nothing.
    Standalone,
    /// A version that took crawls out of its collection → those crawls, for as long as it can be undone.
    Undo,
    /// `collection` → a change of a collection that is not finished.
    Changing,
}

impl RootKind {
    /// The name of its folder under `roots/`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pins => "pins",
            Self::Collections => "collections",
            Self::Chains => "chains",
            Self::Home => "home",
            Self::Receipts => "receipts",
            Self::Pending => "pending",
            Self::Forks => "forks",
            Self::PeerCheckpoints => "bulletins",
            Self::Wanted => "wanted",
            Self::Originals => "originals",
            Self::Released => "released",
            Self::Names => "names",
            Self::Follows => "follows",
            Self::Followed => "followed",
            Self::Loose => "loose",
            Self::Seals => "seals",
            Self::Ledgers => "ledgers",
            Self::Unpacked => "unpacked",
            Self::Derived => "derived",
            Self::Standalone => "standalone",
            Self::Undo => "undo",
            Self::Changing => "changing",
        }
    }

    /// The path of one root's file in the repository.
    pub fn path(self, name: impl std::fmt::Display) -> String {
        format!("roots/{}/{name}", self.name())
    }
}

/// A store's roots, addressed by `RootKind`.
pub struct TypedRoots(Roots);

/// Gives `TypedRoots` to the types of the store crate.
pub trait HasRoots {
    fn typed_roots(&self) -> TypedRoots;
}

impl HasRoots for Store {
    fn typed_roots(&self) -> TypedRoots {
        TypedRoots(self.roots())
    }
}

impl HasRoots for Inventory {
    fn typed_roots(&self) -> TypedRoots {
        TypedRoots(self.roots())
    }
}

impl TypedRoots {
    pub fn get(&self, kind: RootKind, name: &str) -> warchain_store::Result<Option<Cid>> {
        self.0.get(kind.name(), name)
    }

    /// Whether there is a root that is named by `cid`.
    pub fn has(&self, kind: RootKind, cid: &Cid) -> warchain_store::Result<bool> {
        Ok(self.get(kind, &cid.to_string())?.is_some())
    }

    pub fn set(&self, kind: RootKind, name: &str, cid: &Cid) -> warchain_store::Result<()> {
        self.0.set(kind.name(), name, cid)
    }

    pub fn record_lost(&self, kind: RootKind, name: &str, cid: &Cid) -> warchain_store::Result<()> {
        self.0.record_lost(kind.name(), name, cid)
    }

    pub fn remove(&self, kind: RootKind, name: &str) -> warchain_store::Result<()> {
        self.0.remove(kind.name(), name)
    }

    pub fn names(&self, kind: RootKind) -> warchain_store::Result<Vec<String>> {
        self.0.names(kind.name())
    }

    pub fn list(&self, kind: RootKind) -> warchain_store::Result<Vec<(String, Cid)>> {
        self.0.list(kind.name())
    }

    /// The names of the kinds whose roots must be complete. Kinds that this release does not know are among them.
    pub fn complete_kinds(&self) -> warchain_store::Result<Vec<String>> {
        Ok(self.0.kinds()?.into_iter().filter(|kind| kind != RootKind::Wanted.name()).collect())
    }
}
