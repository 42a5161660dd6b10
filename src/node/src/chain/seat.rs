//! Keeping a copy of a repository from forking a chain that has no other member.
//!
//! Nobody can tell such a copy which blocks it lacks. So each block leaves a file that names its own inode
//! and time of birth, which no copy of that file has. A copy commits nothing until its owner
//! says whether the chain goes on here.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use warchain_common::text::counted;
use warchain_common::{Error, Result, Time, state_file};
use warchain_formats::keys::PublicKey;
use warchain_ledger::chain::Charter;
use warchain_store::durable::{self, Draft};
use warchain_store::{Cid, IoContext};

use super::ChainStatus;
use crate::repository::{CHAINS, HOME, PENDING, Repository, named_cids};
use crate::socket::forward;
use crate::{Node, Request};

const TAG: &str = "warchain-seat 1";
const COPIED: &str = "this repository was copied, moved or restored, so its chain of one may have blocks that are not \
    here; `warchain chain resume` says that it has none, and `warchain chain renew` starts another";

fn identity(file: &Metadata) -> String {
    format!("{} {}", file.ino(), file.created().map_or(0, |born| Time::from(born).0))
}

impl Repository {
    fn seat_path(&self, chain: &Cid) -> PathBuf {
        self.store.folder().join("seats").join(chain.to_string())
    }

    /// Says that this very folder has `chain` up to `height`.
    pub(crate) fn take_seat(&self, chain: &Cid, height: u64) -> Result<()> {
        let (path, folder) = (self.seat_path(chain), self.store.folder().join("seats"));
        durable::create_dir(&folder)?;
        durable::remove_drafts(&folder)?;
        let draft = Draft::beside(&path)?;
        let identity = identity(&draft.file().metadata().context("read", &path)?);
        draft.write(format!("{TAG} {identity} {height}\n").as_bytes())?;
        Ok(draft.publish(&path)?)
    }

    /// Makes this folder a copy, as far as `chain` goes.
    pub(crate) fn leave_seat(&self, chain: &Cid) -> Result<()> {
        Ok(durable::remove(&self.seat_path(chain))?)
    }

    /// Whether `key` is its chain's only member, and may have signed later blocks in another folder.
    pub(crate) fn is_copy(&self, key: &PublicKey) -> Result<bool> {
        let Some(chain) = self.home_chain()? else { return Ok(false) };
        if Error::if_available(self.is_only_member(key))? != Some(true) {
            return Ok(false);
        }
        let Some(height) = self.seat_height(&chain)? else { return Ok(true) };
        // The seat is written just before the root.
        Ok(height > self.tip(&chain)?.height() + 1)
    }

    /// The height in the seat for `chain`, if that was written in this very folder.
    pub(super) fn seat_height(&self, chain: &Cid) -> Result<Option<u64>> {
        let path = self.seat_path(chain);
        let Some(seat) = state_file::read_bytes(&path)? else { return Ok(None) };
        let start = format!("{TAG} {} ", identity(&path.metadata().context("read", &path)?));
        Ok(String::from_utf8_lossy(&seat).strip_prefix(&start).and_then(|it| it.trim().parse().ok()))
    }

    pub(crate) fn require_own_seat(&self, key: &PublicKey) -> Result<()> {
        match self.is_copy(key)? {
            true => Err(Error::Refused(COPIED.into())),
            false => Ok(()),
        }
    }

    /// Says that commits wait for the owner, if this repository is a copy.
    pub(super) fn copy_warning(&self) -> Result<Option<String>> {
        if !self.public_key()?.map_or(Ok(false), |key| self.is_copy(&key))? {
            return Ok(None);
        }
        Ok(Some(match self.store.roots().names(PENDING)?.len() as u64 {
            0 => format!("new commits will stay pending: {COPIED}"),
            crawls => format!("the commit of {} is pending: {COPIED}", counted(crawls, "crawl")),
        }))
    }

    fn start_chain_of_one(&self, key: &PublicKey) -> Result<Cid> {
        let charter = Charter::alone(*key, Time::now())?;
        let _held = self.store.put(&charter.blocks()?)?;
        self.take_seat(&charter.chain, 0)?;
        self.store.roots().set(CHAINS, &charter.chain.to_string(), &charter.chain)?;
        self.store.roots().set(HOME, "chain", &charter.chain)?;
        Ok(charter.chain)
    }
}

impl Node {
    /// Goes on with a chain of one in this folder, on the caller's word that no later block exists.
    pub fn resume_chain(&self) -> Result<ChainStatus> {
        forward!(self, |_| Request::ResumeChain);
        let repository = self.writing()?;
        let chain = repository.require_home_chain()?;
        repository.take_seat(&chain, repository.tip(&chain)?.height())?;
        self.finish_after_seat(repository)
    }

    /// Starts a new chain of one. The earlier one is kept, and still trusted.
    pub fn renew_chain(&self) -> Result<ChainStatus> {
        forward!(self, |_| Request::RenewChain);
        let repository = self.writing()?;
        let key = self.key_file(&repository)?.0.public();
        if !repository.is_only_member(&key)? {
            return Err(Error::Refused(
                "this chain has other members, from whom a restored node catches up".into(),
            ));
        }
        repository.start_chain_of_one(&key)?;
        self.finish_after_seat(repository)
    }

    fn finish_after_seat(&self, repository: Repository) -> Result<ChainStatus> {
        repository.index_roots(&*self.observer)?;
        if let Some(served) = &self.served {
            named_cids(&repository.store, PENDING)?.into_iter().for_each(|root| served.desk.hand_over(root));
        }
        self.finish_pending(&repository)?;
        drop(repository);
        self.chain_status()
    }
}
