//! The roots that have changed, held back until their writer has finished.
//!
//! A writer sets a pin before it has worked out what the rules withhold of it, and no announcement can be recalled.

use std::collections::{BTreeMap, BTreeSet};

use warchain_common::{Error, Result};
use warchain_repository::handle::{HasRoots, RootKind};
use warchain_store::{Cid, Store};

/// The kind and the name of a root.
pub(super) type RootName = (String, String);

#[derive(Debug, Default, PartialEq)]
pub(super) struct News {
    /// What each pin or collection has come to point at. A published name is only mentioned.
    pub roots: BTreeMap<RootName, Option<Cid>>,
    /// Whether everything is to be looked at again.
    pub needs_review: bool,
}

impl News {
    fn add(&mut self, later: Self) {
        self.roots.extend(later.roots);
        self.needs_review |= later.needs_review;
    }
}

#[derive(Default)]
pub(super) struct NewsDesk {
    /// The roots that could not be read, and are tried again at each turn.
    unread: BTreeSet<RootName>,
    held: News,
    /// How many writes had ended when `held` was read.
    writes_ended: u64,
}

impl NewsDesk {
    /// The roots whose news is held back.
    pub fn held(&self) -> impl Iterator<Item = RootName> {
        self.held.roots.keys().cloned()
    }

    pub fn read(
        &mut self,
        store: &Store,
        mut roots: BTreeSet<RootName>,
        failure: &mut Option<Error>,
    ) -> News {
        roots.append(&mut self.unread);
        let mut news = News::default();
        for root in roots {
            match target_of(store, &root) {
                Ok(target) => _ = news.roots.insert(root, target),
                Err(error) => {
                    self.unread.insert(root);
                    failure.get_or_insert(error);
                }
            }
        }
        news
    }

    /// Returns the news whose writers have finished. The state of the writers must be from after `news` was read.
    pub fn settle(&mut self, news: News, writes_ended: u64, is_quiet: bool) -> News {
        let has_ended = std::mem::replace(&mut self.writes_ended, writes_ended) < writes_ended;
        let mut settled =
            if has_ended || is_quiet { std::mem::take(&mut self.held) } else { News::default() };
        if is_quiet { &mut settled } else { &mut self.held }.add(news);
        settled
    }
}

fn target_of(store: &Store, (kind, name): &RootName) -> Result<Option<Cid>> {
    if kind == RootKind::Collections.name() {
        return Ok(store.typed_roots().get(RootKind::Collections, name)?);
    }
    // A pin whose file is damaged is still a pin, and its name is its CID.
    let is_pinned =
        kind == RootKind::Pins.name() && !matches!(store.typed_roots().get(RootKind::Pins, name), Ok(None));
    Ok(name.parse().ok().filter(|_| is_pinned))
}

/// The roots of a kind that are in the store, and those that are `known`.
pub(super) fn root_names(
    store: &Store,
    kind: RootKind,
    known: impl Iterator<Item = String>,
) -> Result<BTreeSet<RootName>> {
    let names = store.typed_roots().names(kind)?.into_iter().chain(known);
    Ok(names.map(|name| (kind.name().to_owned(), name)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(names: &[&str]) -> News {
        let roots = names.iter().map(|name| (("pins".to_owned(), (*name).to_owned()), None)).collect();
        News { roots, needs_review: false }
    }

    #[test]
    fn news_waits_for_its_own_writer_and_for_no_later_one() {
        let mut desk = NewsDesk::default();
        assert_eq!(desk.settle(of(&["a"]), 1, true), of(&["a"]));
        assert_eq!(desk.settle(of(&["b"]), 1, false), of(&[]));
        assert_eq!(desk.settle(of(&["c"]), 1, false), of(&[]));
        assert_eq!(desk.settle(of(&["d"]), 2, false), of(&["b", "c"]));
        assert_eq!(desk.settle(of(&["e"]), 2, true), of(&["d", "e"]));
        assert_eq!(desk.settle(of(&[]), 3, true), of(&[]));
    }
}
