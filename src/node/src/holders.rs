//! The roots whose blocks rules and erasures must reach, pinned or not.

use std::collections::{BTreeSet, HashSet};

use warchain_common::{Error, Result};
use warchain_formats::archive::{Capture, Commit};
use warchain_repository::access::{Holders, Remembered};
use warchain_store::dag::Walk;
use warchain_store::dag::cbor::{self, Node as _};
use warchain_store::{Cid, Codec, Store, short_key};

use crate::repository::{LOOSE, ORIGINALS, PENDING, PINS, Repository, WANTED, crawls_in_pin, named_cids};

impl Repository {
    /// Whether what comes for this root must be kept from strangers until its rules are resolved.
    pub fn is_under_rules(&self, root: &Cid) -> bool {
        self.access.book().rules().iter().any(|rule| rule.withholds() && rule.roots.contains(root))
    }

    pub fn veil_unfinished_pins(&self) -> Result<()> {
        for root in named_cids(&self.store, WANTED)?.into_iter().filter(|root| self.is_under_rules(root)) {
            let (mut walk, mut keys) = (Walk::from_root(root), HashSet::new());
            while let Some(cid) = walk.next_cid() {
                keys.insert(short_key(cid.hash().digest()));
                if Codec::of(&cid) != Some(Codec::Raw) {
                    Error::if_available(self.store.get(&cid))?
                        .iter()
                        .for_each(|block| _ = walk.descend(block));
                }
            }
            self.access.veil.arriving.write().insert(root, keys);
        }
        Ok(())
    }

    /// Keeps the hashes of what rules withhold, before `gc` removes any of it.
    pub fn remember_withheld(&self) -> Result<()> {
        let _indexing = self.indexing.lock();
        Remembered::update(self.catalog(), &self.access.book(), &holders(&self.store)?)
    }

    /// Notes that blocks under these roots are here though no pin keeps them.
    pub fn mark_loose(&self, roots: &[Cid]) -> Result<()> {
        for root in roots {
            if self.store.roots().get(LOOSE, &root.to_string())?.is_none() {
                self.mark(LOOSE, root)?;
            }
        }
        Ok(())
    }
}

/// Every root whose blocks a rule may have to reach.
pub(crate) fn holders(store: &Store) -> Result<Holders> {
    let (mut kept, mut loose) = (BTreeSet::new(), BTreeSet::new());
    loose.extend(store.roots().list(ORIGINALS)?.into_iter().map(|(_, crawl)| crawl));
    for kind in [PINS, PENDING, WANTED, LOOSE] {
        for root in named_cids(store, kind)? {
            let Some(block) = Error::if_available(store.get_often(&root))? else { continue };
            let set = if [PINS, PENDING].contains(&kind) { &mut kept } else { &mut loose };
            match cbor::type_of(&block).as_deref() {
                Some(Commit::TYPE) => match crawls_in_pin(store, &root) {
                    Err(error) if error.is_io_failure() => return Err(error),
                    crawls => set.extend(crawls.unwrap_or_default()),
                },
                Some(Capture::TYPE) => _ = loose.insert(root),
                _ => _ = set.insert(root),
            }
        }
    }
    Ok(Holders { kept, loose })
}
