//! What a replica needs of storage.

use warchain_common::Result;
use warchain_store::dag::BlockSource;
use warchain_store::{Block, Cid};

use crate::chain::{QuorumCertificate, SignedHeader};

/// One chain's ledger, and the files of its validator. Reads see what was appended and not yet synced.
pub trait ChainStorage: BlockSource {
    /// The height at which the batch with this slot is committed.
    fn height_of(&self, slot: &[u8]) -> Result<Option<u64>>;

    fn certificate_at(&self, height: u64) -> Result<Option<Cid>>;

    /// Adds the next block, whose nodes and entries are `blocks`.
    fn append(
        &mut self,
        height: u64,
        certificate: &QuorumCertificate,
        slots: Vec<Vec<u8>>,
        blocks: Vec<Block>,
    ) -> Result<()>;

    /// Makes all that was appended durable.
    fn sync(&mut self) -> Result<()>;

    /// Keeps a final block that contradicts the ledger.
    fn keep_fork(&mut self, block: &SignedHeader) -> Result<()>;

    fn read_file(&self, name: &str) -> Result<Option<Vec<u8>>>;

    /// Replaces a file durably, whole or not at all.
    fn write_file(&mut self, name: &str, content: &[u8]) -> Result<()>;

    /// Adds to the end of a file durably. A crash may leave a part of `content` there.
    fn append_to_file(&mut self, name: &str, content: &[u8]) -> Result<()>;

    fn remove_files_except(&mut self, names: &[String]) -> Result<()>;
}
