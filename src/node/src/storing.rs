//! What every new crawl goes through, whatever it is made from: its blocks, its batches, and its commit.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use warchain_common::text::{self, counted};
use warchain_common::{Digest, Error, Result, Time};
use warchain_ledger::chain::{Batch, BatchBuilder, Charter, Entry, HASH, Scheme, SealKey};
use warchain_repository::ingest::{Ingested, StoredFile};
use warchain_store::dag::cbor::Node as _;
use warchain_store::{Cid, Writer};

use crate::Node;
use crate::chain::Task;
use crate::commit::{DEFAULT_TIMEOUT, Pending};
use crate::repository::{COLLECTIONS, PENDING, Repository};
use crate::tombstones::PARTLY_ERASED;

/// What a put did. All that it names is durable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stored {
    /// The crawl.
    #[serde(with = "text")]
    pub root: Cid,
    /// How many captures it has.
    pub captures: u64,
    /// The inputs, in the order given.
    pub files: Vec<StoredFile>,
    /// What was damaged or doubtful.
    pub warnings: Vec<String>,
    /// Whether an input is cut short or malformed. Its bytes are stored all the same.
    pub damaged: bool,
    /// Whether the crawl is on the chain. If not, it stays pending.
    pub committed: bool,
    /// The height of the block that completed its commit.
    pub height: Option<u64>,
    /// The chain's id.
    #[serde(with = "text")]
    pub chain: Cid,
    /// The latest version of the collection, if one was named.
    #[serde(with = "text::optional")]
    pub collection: Option<Cid>,
    /// The size of the new packs.
    pub added_bytes: u64,
    /// The size of the blocks that were not stored again.
    pub duplicate_bytes: u64,
}

impl Node {
    /// Has `store` write a crawl and enter its captures, then files and commits that.
    pub(crate) fn store_and_commit(
        &self,
        repository: Repository,
        collection: Option<&String>,
        timeout: Option<Duration>,
        store: impl FnOnce(&Repository, &Writer, &mut dyn FnMut(Entry) -> Result<()>) -> Result<Ingested>,
    ) -> Result<Stored> {
        if let Some(loss) = repository.lost_chain_root()? {
            return Err(Error::Refused(loss));
        }
        collection.iter().try_for_each(|name| repository.store.roots().require_intact(COLLECTIONS, name))?;
        if !self.peers.is_empty() && repository.home_chain()?.is_none() {
            return Err(Error::Refused("--peer names a node of this repository's chain, and it has none; `warchain join` that chain first".into()));
        }
        let key = self.unlock(&repository)?;
        let book = repository.access.book();
        let closure = collection.and_then(|name| book.closure_of(name));
        let seal = closure.map(|rule| SealKey(key.secret_for(&format!("closed collection\0{}", rule.id))));
        let (writer, roots) = (repository.store.writer()?, repository.store.roots());
        let (mut lane, mut batches) = (writer.lane(), BatchBuilder::new(Time::now()).sealed_with(seal));
        let crawl = store(&repository, &writer, &mut |entry| batches.push(entry, &mut lane))?;
        let damaged = crawl.warnings.has_damage();
        let mut warnings = crawl.warnings.into_messages();
        if batches.future_dates() > 0 {
            let captures = counted(batches.future_dates(), "capture");
            warnings.push(format!("the date of {captures} lies in the future, and is committed as unknown"));
        }

        let chain = match repository.home_chain()? {
            Some(chain) => chain,
            None => {
                // No input can restore these blocks, so they share their frame with nothing.
                lane.cut()?;
                let charter = Charter::alone(key.public(), Time::now())?;
                charter.blocks()?.iter().try_for_each(|block| lane.put(block))?;
                lane.cut()?;
                charter.chain
            }
        };
        let (kind, v) = Default::default();
        let batches = batches.finish(&chain, &crawl.root, &key, &mut lane)?;
        let pending = Pending { kind, v, root: crawl.root, collection: collection.cloned(), chain, batches };
        let pending_cid = pending.write(HASH, &mut lane)?;
        lane.finish()?;
        let written = writer.finish()?;

        if let Some(seal) = &seal {
            pending.batches.iter().try_for_each(|cid| {
                repository.keep_seal(&Batch::read(&repository.store, cid)?.statement, seal)
            })?;
            if repository
                .ledger()
                .batches_of(&crawl.root)?
                .iter()
                .any(|it| it.commitment.batch.statement.scheme == Scheme::Plain)
            {
                warnings.push(
                    "this crawl was committed before with plain hashes, which closing cannot hide".into(),
                );
            }
        }
        repository.search_for_credentials(&crawl.root)?;
        roots.set(PENDING, &crawl.root.to_string(), &pending_cid)?;
        let (added_bytes, duplicate_bytes) = (written.pack_bytes(), written.duplicate_bytes());
        drop(written);

        self.clear_again(&repository)?;
        if repository
            .access
            .book()
            .obeyed
            .values()
            .any(|it| it.content.roots.contains(&Digest::in_cid(&crawl.root)))
        {
            warnings.push(PARTLY_ERASED.into());
        }
        self.file_away(&repository, &pending)?;
        // The input may have mended blocks that kept something else out of the catalog.
        repository.index_roots(&*self.observer)?;
        warnings.extend(repository.warning_of_credentials(&crawl.root)?);
        warnings.extend(repository.warnings_of_shared_captures(&crawl.root, collection.map(String::as_str))?);
        let collection = collection.map(|name| roots.get(COLLECTIONS, name)).transpose()?.flatten();
        self.merge_small_packs(&repository);
        let (repository, timeout) = (repository.without_turn(), timeout.unwrap_or(DEFAULT_TIMEOUT));
        let height =
            self.session(&repository, &key).and_then(|mut it| it.commit(&Task::Crawl(crawl.root), timeout));
        let height = height.and_then(|height| {
            warnings.extend(self.after_commit(&repository)?);
            Ok(height)
        });
        if let Err(error) = &height {
            warnings.push(format!("the commit is pending: {error}"));
        }
        Ok(Stored {
            root: crawl.root,
            captures: crawl.captures,
            files: crawl.files,
            warnings,
            damaged,
            committed: height.is_ok(),
            height: height.ok(),
            chain,
            collection,
            added_bytes,
            duplicate_bytes,
        })
    }

    /// Indexes the new blocks, unless a server does so at its leisure, and tells what is odd about them.
    fn after_commit(&self, repository: &Repository) -> Result<Option<String>> {
        if self.served.is_none() {
            repository.index_roots(&*self.observer)?;
        }
        let tip = repository.tip(&repository.require_home_chain()?)?;
        let alone = "the commit is on this repository's own chain of one; `warchain join` makes a peer's chain its own";
        let is_misled = !self.peers.is_empty() && tip.roll().members.len() == 1;
        Ok(is_misled.then(|| alone.to_owned()))
    }
}
