//! From stored to committed. Every step can be repeated, so recovery takes the same path as a put.

use std::time::{Duration, Instant};

use warchain_common::{Error, Result};
use warchain_formats::archive::{self, Commit};
use warchain_formats::keys::{KeyFile, PublicKey};
use warchain_ledger::chain::{Chain, HASH, Recorded, Sealed, Tip};
use warchain_store::dag::cbor::Node as _;
use warchain_store::{Cid, typed_node};

use crate::Node;
use crate::chain::{Session, Task};
use crate::identity::KEY_FILE;
use crate::repository::{CHAINS, COLLECTIONS, HOME, PENDING, PINS, Repository, named_cids};

/// How long a commit is waited for, unless the caller says.
pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

typed_node!(
    "pending",
    1,
    /// A crawl that is stored, and all that is needed to finish its put.
    pub(crate) struct Pending {
        pub root: Cid,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub collection: Option<String>,
        pub chain: Cid,
        pub batches: Vec<Cid>,
    }
);

impl Node {
    /// Finishes interrupted puts as far as that needs no peer. One that cannot be stays pending.
    pub(crate) fn finish_pending(&self, repository: &Repository) -> Result<()> {
        let (mut session, desk) = (None, self.served.as_ref().map(|served| &served.desk));
        for (root, node) in repository.store.roots().list(PENDING)? {
            if desk.zip(root.parse().ok()).is_some_and(|(desk, root)| desk.is_filed(&root)) {
                continue;
            }
            let Some(pending) = Error::if_available(Pending::read(&repository.store, &node))? else {
                self.observer
                    .notice(&format!("the pending commit of {root} is damaged; put its files again"));
                continue;
            };
            let finished = self.file_away(repository, &pending).and_then(|()| {
                let key = repository.public_key()?;
                let is_online = desk.is_some() || !self.peers.is_empty();
                let can_commit =
                    |key| Ok::<_, Error>(repository.is_only_member(&key)? && !repository.is_copy(&key)?);
                if is_online || !key.map_or(Ok(true), can_commit)? {
                    return Ok(None);
                }
                let session = match &mut session {
                    Some(session) => session,
                    None => session.insert(self.session_on(repository, &self.unlock(repository)?, false)?),
                };
                let height = session.commit(&Task::Crawl(pending.root), DEFAULT_TIMEOUT)?;
                repository.index_roots(&*self.observer).map(|()| Some(height))
            });
            self.observer.notice(&match finished {
                Ok(None) => continue,
                Ok(Some(height)) => {
                    format!("finished an earlier put: {root} is committed at height {height}")
                }
                // A root that failed to sync looks done, and the next step would build on it.
                Err(error) if error.is_io_failure() => return Err(error),
                Err(error) => format!("{root} is stored, but its commit is still pending: {error}"),
            });
        }
        Ok(())
    }

    /// Pins a crawl, adds it to its collection, and has a server commit it.
    pub(crate) fn file_away(&self, repository: &Repository, pending: &Pending) -> Result<()> {
        let (store, roots) = (&repository.store, repository.store.roots());
        if repository.home_chain()?.is_none() {
            repository.take_seat(&pending.chain, 0)?;
            roots.set(HOME, "chain", &pending.chain)?;
        }
        let mut version = None;
        if let Some(name) = &pending.collection {
            let head = roots.get(COLLECTIONS, name)?;
            let members = head.map(|head| archive::crawls_under(store, &head)).transpose()?;
            if !members.is_some_and(|members| members.contains(&pending.root)) {
                let commit = Commit::new(name, head, pending.root).to_block(HASH)?;
                version = Some((name, *commit.cid(), store.put([&commit])?));
                repository.extend_rules(name, &[pending.root, *commit.cid()], self)?;
            }
        }
        repository.keep(PINS, &pending.root)?;
        // The rules come first, so that nothing is listed before it is withheld.
        match repository.access.book().is_empty() {
            true => repository.catalog().add(&pending.root, &*self.observer)?,
            false => repository.index_roots(&*self.observer)?,
        }
        version.iter().try_for_each(|(name, commit, _held)| roots.set(COLLECTIONS, name, commit))?;
        self.served.iter().for_each(|served| served.desk.hand_over(pending.root));
        Ok(())
    }

    /// Waits for every pending crawl, and tells why each that stays pending does.
    pub(crate) fn commit_all_pending(
        &self,
        repository: &Repository,
        session: &mut Session,
    ) -> Result<Vec<String>> {
        let (mut obstacles, mut since) = (Vec::new(), Instant::now());
        let desk = self.served.as_ref().map(|served| &served.desk);
        for root in named_cids(&repository.store, PENDING)?
            .into_iter()
            .filter(|it| desk.is_none_or(|desk| desk.is_filed(it)))
        {
            let timeout = self.patience.unwrap_or(DEFAULT_TIMEOUT).saturating_sub(since.elapsed());
            match session.commit(&Task::Crawl(root), timeout) {
                Ok(_) if self.patience.is_none() => since = Instant::now(),
                Ok(_) => {}
                Err(error) if error.is_io_failure() => return Err(error),
                Err(error) => obstacles.push(format!("the commit of {root} is pending: {error}")),
            }
        }
        Ok(obstacles)
    }
}

impl Repository {
    /// The id of the chain that puts are committed on.
    pub fn home_chain(&self) -> Result<Option<Cid>> {
        Ok(self.store.roots().get(HOME, "chain")?)
    }

    pub fn require_home_chain(&self) -> Result<Cid> {
        let none =
            "this repository has no chain yet: its first put starts one, or `warchain join` takes another's";
        self.home_chain()?.ok_or_else(|| Error::Refused(none.into()))
    }

    /// The certificate of a chain's last block, or else its genesis block.
    pub fn chain_end(&self, chain: &Cid) -> Result<Cid> {
        Ok(self.store.roots().get(CHAINS, &chain.to_string())?.unwrap_or(*chain))
    }

    pub fn last_block(&self, chain: &Cid) -> Result<Option<Sealed>> {
        self.ledger().last_block(chain, &self.chain_end(chain)?)
    }

    pub fn tip(&self, chain: &Cid) -> Result<Tip> {
        Tip::read(
            &self.store,
            Chain::read(&self.store, chain)?,
            self.last_block(chain)?.map(|block| block.header),
        )
    }

    /// Whether the chain, as far as it is known here, admits this repository's key.
    pub fn may_commit(&self) -> Result<bool> {
        let (key, tip) = (self.public_key()?, self.tip(&self.require_home_chain()?)?);
        Ok(key.is_none_or(|key| tip.roll().author(&key).is_ok()))
    }

    /// `None` also if the key's file is damaged.
    pub fn public_key(&self) -> Result<Option<PublicKey>> {
        match KeyFile::read(&self.store.folder().join(KEY_FILE)) {
            Err(error) if error.is_io_failure() => Err(error),
            file => Ok(file.ok().flatten().map(|file| file.public())),
        }
    }

    /// Whether `key` is the only member of this repository's chain. Any other may have later blocks.
    pub fn is_only_member(&self, key: &PublicKey) -> Result<bool> {
        Ok(matches!(&self.tip(&self.require_home_chain()?)?.roll().members[..], [only] if only.key == *key))
    }

    /// All batches of `root` by `key`, in order, on the first chain that `counts` and has them all.
    pub fn own_commit(
        &self,
        root: &Cid,
        key: &PublicKey,
        counts: impl Fn(&Cid) -> bool,
    ) -> Result<Vec<Recorded>> {
        let mut batches = self.ledger().batches_of(root)?;
        batches.retain(|it| it.commitment.batch.statement.crawler == *key && counts(&it.chain));
        Ok(Recorded::first_whole_commit(&batches).unwrap_or_default())
    }
}
