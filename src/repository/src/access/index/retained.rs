//! Hashes of withheld content, saved before `gc` removes it, so that rules still apply if it returns.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use warchain_common::state_file;
use warchain_common::state_file::restriction_marks::{self, WITHHELD};
use warchain_common::{Digest, Error, Result};
use warchain_formats::archive::{Commit, Crawl};
use warchain_store::dag::cbor::{self, TypedNode};
use warchain_store::{Cid, Store};

use super::tables::{cid_key, rules_covering};
use crate::access::content::identities::{self, Identity};
use crate::access::content::roots::{for_each_block, readable};
use crate::access::{Rule, RuleId, RuleSet, StoredRoots, for_each_capture};
use crate::catalog::Catalog;

/// Saved for each root that a rule covers whole. For a URL or CID rule, only `bodies` is used.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RetainedHashes {
    /// Whether all of the root was here.
    pub(crate) is_whole: bool,
    pub(crate) has_captures: bool,
    #[serde(with = "short_keys")]
    pub(crate) blocks: BTreeSet<u64>,
    #[serde(with = "short_keys")]
    records: BTreeSet<u64>,
    #[serde(with = "short_keys")]
    bytes: BTreeSet<u64>,
    pub bodies: BTreeSet<Digest>,
}

fn path_of(store: &Store, name: &impl ToString) -> PathBuf {
    store.folder().join(WITHHELD).join(name.to_string())
}

impl RetainedHashes {
    /// `name` is a root's CID or a rule's id.
    pub fn read(store: &Store, name: &impl ToString) -> Result<Self> {
        Ok(state_file::read(&path_of(store, name))?.unwrap_or_default())
    }

    pub(crate) fn identities(&self) -> impl Iterator<Item = Identity> {
        let records = self.records.iter().copied().map(Identity::Record);
        records.chain(self.bytes.iter().copied().map(Identity::Bytes))
    }

    /// Called by `gc` before it removes anything. Also drops the files that no rule needs.
    pub fn update(catalog: Catalog, rule_set: &RuleSet, stored: &StoredRoots) -> Result<()> {
        let store = catalog.store;
        let own = rule_set.rules().iter().filter(|rule| rule.withholds() && rule.from.is_none());
        let (wide, narrow): (Vec<&Rule>, Vec<_>) = own.partition(|rule| rule.is_wide());
        let roots = BTreeSet::from_iter(wide.iter().flat_map(|rule| &rule.roots));
        for root in roots.iter().copied().filter(|root| !stored.kept.contains(*root)) {
            let Some(block) = Error::if_available(store.get(root))? else { continue };
            if cbor::type_of(&block).as_deref() != Some(Commit::TYPE) {
                let add = |it: &mut Self| if it.is_whole { Ok(()) } else { it.add_root(catalog, root) };
                Self::change(store, root, add)?;
            }
        }
        if !narrow.is_empty() && !stored.loose.is_subset(&stored.kept) {
            let mut bodies = BTreeMap::from_iter(narrow.iter().map(|rule| (rule.id, BTreeSet::new())));
            for root in stored.all() {
                for_each_capture(store, root, |_, capture| {
                    let Some(body) = &capture.body else { return Ok(()) };
                    for id in rules_covering(catalog.index, body.sha256.short_key())? {
                        bodies.entry(id).and_modify(|it| _ = it.insert(body.sha256));
                    }
                    Ok(())
                })?;
            }
            bodies.into_iter().try_for_each(|(id, bodies)| Self::add_bodies(store, &id, bodies))?;
        }
        let ids = narrow.iter().map(|rule| RuleId::to_string(&rule.id));
        let needed = HashSet::<_>::from_iter(ids.chain(roots.iter().map(ToString::to_string)));
        for name in state_file::names_in(&store.folder().join(WITHHELD))? {
            if !needed.contains(&name) {
                restriction_marks::forget(&store.inventory(), &format!("{WITHHELD}/{name}"))?;
                state_file::remove(&path_of(store, &name))?;
            }
        }
        Ok(())
    }

    /// Gives a new rule by URL or CID the bodies that were saved for the rules whose targets it covers.
    pub fn inherit(store: &Store, rule: &Rule, rule_set: &RuleSet) -> Result<()> {
        let (prefix, mut bodies) = (rule.prefix(), BTreeSet::new());
        let is_covered = |old: &&Rule| {
            old.has_target_of(rule)
                || old.prefix().zip(prefix.as_ref()).is_some_and(|(old, new)| old.is_inside(new))
        };
        for old in
            rule_set.rules().iter().filter(|old| old.withholds() && old.from.is_none()).filter(is_covered)
        {
            bodies.append(&mut Self::read(store, &old.id)?.bodies);
        }
        Self::add_bodies(store, &rule.id, bodies)
    }

    fn add_bodies(store: &Store, rule: &RuleId, bodies: BTreeSet<Digest>) -> Result<()> {
        Self::change(store, rule, |it| {
            it.bodies.extend(bodies);
            Ok(())
        })
    }

    fn change(store: &Store, name: &impl ToString, edit: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let old = Self::read(store, name)?;
        let mut new = old.clone();
        edit(&mut new)?;
        if new == old { Ok(()) } else { state_file::write(&path_of(store, name), &new) }
    }

    fn add_root(&mut self, catalog: Catalog, root: &Cid) -> Result<()> {
        let store = catalog.store;
        self.has_captures = readable(Crawl::read(store, root))?.is_some_and(|it| it.captures.count > 0);
        self.is_whole = identities::of_root(catalog, root, |identity| {
            match identity {
                Identity::Record(key) => _ = self.records.insert(key),
                Identity::Bytes(key) => _ = self.bytes.insert(key),
                Identity::Supplied(_) => {}
            }
            Ok(())
        })?;
        self.is_whole &= for_each_block(store, &[*root], |cid| _ = self.blocks.insert(cid_key(cid)))?;
        Ok(())
    }
}

/// One string of hex, since a crawl has several keys for each capture.
mod short_keys {
    use std::collections::BTreeSet;

    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(keys: &BTreeSet<u64>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&hex::encode(Vec::from_iter(keys.iter().flat_map(|key| key.to_be_bytes()))))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<BTreeSet<u64>, D::Error> {
        let bytes = hex::decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?;
        match bytes.as_chunks() {
            (keys, []) => Ok(keys.iter().copied().map(u64::from_be_bytes).collect()),
            _ => Err(de::Error::custom("a list of keys is cut short")),
        }
    }
}
