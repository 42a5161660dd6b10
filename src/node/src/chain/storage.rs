//! The replica's storage in a repository. Blocks that the index does not have yet are tracked in memory.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::Write;
use std::path::PathBuf;

use warchain_common::{Code, Result, state_file};
use warchain_ledger::chain::{HASH, QuorumCertificate, SignedHeader};
use warchain_ledger::consensus::ChainStorage;
use warchain_repository::chain::clone_guard::write_clone_guard;
use warchain_repository::chain::forks::ForkBlock;
use warchain_repository::handle::{HasRoots, Repository, RootKind};
use warchain_store::dag::BlockSource;
use warchain_store::dag::cbor::{self, TypedNode as _};
use warchain_store::{Block, Cid, IoContext, durable};

use crate::error::NodeError;

pub(crate) struct LedgerStorage {
    pub repository: Repository,
    chain: Cid,
    folder: PathBuf,
    has_folder: bool,
    /// Whether this node signs for a chain with no other member.
    pub has_clone_guard: bool,
    indexed: u64,
    certificates: BTreeMap<u64, Cid>,
    slots: HashMap<Vec<u8>, u64>,
    unsynced: Vec<Block>,
}

impl LedgerStorage {
    pub fn new(repository: Repository, chain: Cid) -> Result<Self> {
        let folder = repository.store.folder().join("signing").join(chain.to_string());
        let (indexed, (certificates, slots, unsynced)) =
            (repository.ledger().indexed_height(&chain)?, Default::default());
        durable::remove_pending_files(&folder)?;
        Ok(Self {
            repository,
            chain,
            folder,
            has_folder: false,
            has_clone_guard: false,
            indexed,
            certificates,
            slots,
            unsynced,
        })
    }

    /// Forgets what the index now has. Fails if a rebuilt index has lost blocks.
    pub fn follow_index(&mut self) -> Result<()> {
        let indexed = self.repository.ledger().indexed_height(&self.chain)?;
        if indexed < self.indexed {
            return Err(NodeError::NotHere.because("the ledger is damaged"));
        }
        if indexed > std::mem::replace(&mut self.indexed, indexed) {
            self.certificates.retain(|height, _| *height > indexed);
            self.slots.retain(|_, height| *height > indexed);
        }
        Ok(())
    }
}

impl BlockSource for LedgerStorage {
    fn block(&self, cid: &Cid) -> warchain_store::Result<Block> {
        let unsynced = self.unsynced.iter().find(|block| block.cid() == cid);
        unsynced.cloned().map_or_else(|| self.repository.store.get(cid), Ok)
    }
}

impl ChainStorage for LedgerStorage {
    fn height_of(&self, slot: &[u8]) -> Result<Option<u64>> {
        self.slots
            .get(slot)
            .map_or_else(|| self.repository.ledger().height_of(slot), |height| Ok(Some(*height)))
    }

    fn certificate_at(&self, height: u64) -> Result<Option<Cid>> {
        let indexed = || Ok(self.repository.ledger().block_at(&self.chain, height)?.map(|(_, it)| it));
        self.certificates.get(&height).map_or_else(indexed, |certificate| Ok(Some(*certificate)))
    }

    fn append(
        &mut self,
        height: u64,
        certificate: &QuorumCertificate,
        slots: Vec<Vec<u8>>,
        blocks: Vec<Block>,
    ) -> Result<()> {
        let certificate = certificate.to_block(HASH)?;
        self.certificates.insert(height, *certificate.cid());
        self.slots.extend(slots.into_iter().map(|slot| (slot, height)));
        self.unsynced.extend(blocks.into_iter().chain([certificate]));
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        let Some(end) = self.unsynced.last() else { return Ok(()) };
        let _held = self.repository.store.put(&self.unsynced)?;
        if let Some((height, _)) = self.certificates.last_key_value().filter(|_| self.has_clone_guard) {
            write_clone_guard(&self.repository, &self.chain, *height)?;
        }
        self.repository.roots().set(RootKind::Chains, &self.chain.to_string(), end.cid())?;
        self.unsynced.clear();
        Ok(())
    }

    fn keep_fork(&mut self, block: &SignedHeader) -> Result<()> {
        let ((kind, v), store) = (Default::default(), &self.repository.store);
        let fork_block =
            ForkBlock { kind, v, chain: self.chain, block: cbor::encode(block)?.into() }.to_block(HASH)?;
        let _held = store.put([&fork_block])?;
        let name = format!("{}-{}", self.chain, block.header.height);
        Ok(store.typed_roots().set(RootKind::Forks, &name, fork_block.cid())?)
    }

    fn read_file(&self, name: &str) -> Result<Option<Vec<u8>>> {
        state_file::read_bytes(&self.folder.join(name))
    }

    fn write_file(&mut self, name: &str, content: &[u8]) -> Result<()> {
        if !std::mem::replace(&mut self.has_folder, true) {
            // A writer that was killed may have made the folders without syncing their names.
            durable::create_dir(&self.folder)?;
            self.folder.ancestors().skip(1).take(2).try_for_each(durable::sync_dir)?;
        }
        Ok(durable::replace(&self.folder.join(name), content)?)
    }

    fn append_to_file(&mut self, name: &str, content: &[u8]) -> Result<()> {
        let path = self.folder.join(name);
        let mut file = fs::OpenOptions::new().append(true).open(&path).context("open", &path)?;
        Ok(file.write_all(content).and_then(|()| file.sync_all()).context("write", &path)?)
    }

    fn remove_files_except(&mut self, names: &[String]) -> Result<()> {
        for other in durable::names_in(&self.folder)?.iter().filter(|other| !names.contains(other)) {
            fs::remove_file(self.folder.join(other)).context("remove", self.folder.join(other))?;
        }
        Ok(())
    }
}
