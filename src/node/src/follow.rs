//! Following a name: pinning each version that it points at, and never going back to an older one.

use warchain_common::{Digest, Error, Result};
use warchain_formats::archive::Commit;
use warchain_ledger::chain::HASH;
use warchain_store::dag::cbor::Node as _;
use warchain_store::{Cid, Store, typed_node};

use crate::Pinned;
use crate::copy::Online;
use crate::repository::{FOLLOWED, FOLLOWS, PINS, Repository, WANTED};

typed_node!(
    "follow",
    1,
    /// A name that is pinned. Its CIDs are text, since pins of their own keep them.
    pub(crate) struct Follow {
        /// The name, and any path after it.
        pub name: String,
        /// The latest version that is whole.
        pinned: Option<String>,
        /// A later one that is not.
        wanted: Option<String>,
        /// The key that last signed for the name, and the sequence number of that record.
        signed: Option<(String, u64)>,
    }
);

impl Follow {
    pub fn root_name(name: &str) -> String {
        Digest::of(name.as_bytes()).to_string()
    }

    pub fn pinned(&self) -> Option<Cid> {
        self.pinned.as_ref()?.parse().ok()
    }

    pub fn wanted(&self) -> Option<Cid> {
        self.wanted.as_ref()?.parse().ok()
    }

    pub fn versions(&self) -> impl Iterator<Item = Cid> + use<> {
        self.pinned().into_iter().chain(self.wanted())
    }
}

impl Repository {
    pub fn follows(&self) -> Result<Vec<Follow>> {
        self.store.roots().list(FOLLOWS)?.iter().map(|(_, cid)| Ok(Follow::read(&self.store, cid)?)).collect()
    }

    pub fn follow_of(&self, name: &str) -> Result<Option<Follow>> {
        let root = self.store.roots().get(FOLLOWS, &Follow::root_name(name))?;
        Ok(root.map(|cid| Follow::read(&self.store, &cid)).transpose()?)
    }

    pub fn is_only_followed(&self, pin: &Cid) -> Result<bool> {
        Ok(self.store.roots().get(FOLLOWED, &pin.to_string())?.is_some())
    }

    /// Wants a version, without making its pin one that outlives the name.
    pub fn want_version(&self, version: &Cid) -> Result<()> {
        let (roots, name) = (self.store.roots(), version.to_string());
        if roots.get(PINS, &name)?.or(roots.get(WANTED, &name)?).is_none() {
            self.mark(FOLLOWED, version)?;
        }
        Ok(roots.set(WANTED, &name, version)?)
    }

    /// Drops a version's root of one kind, if it was there only for names that have moved on.
    pub fn drop_version(&self, kind: &str, version: &Cid) -> Result<()> {
        let (roots, name) = (self.store.roots(), version.to_string());
        if self.is_only_followed(version)? && !self.is_followed_to(version)? {
            roots.remove(kind, &name)?;
            if roots.get(PINS, &name)?.is_none() {
                roots.remove(FOLLOWED, &name)?;
            }
        }
        Ok(())
    }

    /// Whether a name, a partner or a request of the pinning service still needs a root.
    pub fn is_followed_to(&self, version: &Cid) -> Result<bool> {
        Ok(self.follows()?.iter().flat_map(Follow::versions).any(|it| it == *version)
            || self.sponsor_of(version)?.is_some()
            || self.is_requested(version)?)
    }

    fn set_follow(&self, follow: &Follow) -> Result<()> {
        let block = follow.to_block(HASH)?;
        let _held = self.store.put([&block])?;
        Ok(self.store.roots().set(FOLLOWS, &Follow::root_name(&follow.name), block.cid())?)
    }
}

impl Online<'_> {
    /// Pins what `name` points at, and follows it from now on.
    pub fn follow(&self, name: &str) -> Result<Pinned> {
        let (root, signed) = self.latest_version(name)?;
        self.pin_version(name, root, signed, true)
    }

    /// Pins the latest version of a name that is followed, unless that is done.
    pub fn catch_up(&self, name: &str) -> Result<Option<Pinned>> {
        let (root, signed) = self.latest_version(name)?;
        match self.repository.follow_of(name)? {
            Some(follow) if follow.pinned() != Some(root) || follow.wanted.is_some() => {
                self.pin_version(name, root, signed, false).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn latest_version(&self, name: &str) -> Result<(Cid, Option<(String, u64)>)> {
        let known = self.repository.follow_of(name)?;
        let resolved = self.resolve(&format!("/ipns/{name}"));
        let signed = resolved.as_ref().ok().and_then(|it| it.key.clone().zip(it.sequence));
        if let Some(follow) = known {
            let is_older = signed
                .as_ref()
                .zip(follow.signed.as_ref())
                .is_some_and(|(new, old)| new.0 == old.0 && new.1 < old.1);
            let unfinished = follow.wanted().filter(|_| resolved.is_err());
            if let Some(root) = unfinished.or(follow.wanted().or(follow.pinned()).filter(|_| is_older)) {
                return Ok((root, follow.signed));
            }
        }
        Ok((self.target_of(&resolved?.value)?, signed))
    }

    fn pin_version(
        &self,
        name: &str,
        root: Cid,
        signed: Option<(String, u64)>,
        may_start: bool,
    ) -> Result<Pinned> {
        let removed = || Error::Refused(format!("the pin of {name} was removed meanwhile"));
        let pinned = self.pin(&root, !may_start, |turn| {
            let (old, (kind, v)) = (turn.follow_of(name)?, Default::default());
            let new = || {
                may_start.then(|| Follow {
                    kind,
                    v,
                    name: name.into(),
                    pinned: None,
                    wanted: None,
                    signed: None,
                })
            };
            let old = old.or_else(new).ok_or_else(removed)?;
            turn.set_follow(&Follow { wanted: Some(root.to_string()), signed, ..old.clone() })?;
            turn.want_version(&root)?;
            old.wanted().iter().try_for_each(|overtaken| turn.drop_version(WANTED, overtaken))
        });
        if pinned.as_ref().is_err_and(|error| !error.is_hopeless()) {
            return pinned;
        }
        let turn = self.turn()?;
        let follow = turn.follow_of(name)?.ok_or_else(removed)?;
        let version = if pinned.is_ok() { Some(root.to_string()) } else { follow.pinned.clone() };
        match version {
            None => turn.store.roots().remove(FOLLOWS, &Follow::root_name(name))?,
            version => turn.set_follow(&Follow { pinned: version, wanted: None, ..follow.clone() })?,
        }
        turn.drop_version(WANTED, &root)?;
        let mut pinned = pinned?;
        match follow.pinned().filter(|old| *old != root) {
            Some(old) if descends_from(&turn.store, root, &old) => {
                turn.drop_version(PINS, &old)?;
                turn.index_roots(&*self.node().observer)?;
            }
            // A publisher must not be able to empty a library by rewriting its history.
            Some(old) => {
                turn.store.roots().remove(FOLLOWED, &old.to_string())?;
                pinned.transfer.warnings.push(format!("{name} no longer includes {old}, which stays pinned"))
            }
            None => {}
        }
        Ok(Pinned { name: Some(name.to_owned()), ..pinned })
    }
}

pub(crate) fn descends_from(store: &Store, version: Cid, ancestor: &Cid) -> bool {
    std::iter::successors(Some(version), |cid| Commit::read(store, cid).ok()?.parent)
        .any(|cid| cid == *ancestor)
}
