//! Entries under one crawler's signature.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use warchain_common::{Code, Digest, Result, Time};
use warchain_formats::keys::{PublicKey, SecretKey, Signature};
use warchain_formats::{article, merkle};
use warchain_store::dag::cbor::{self, TypedNode};
use warchain_store::dag::{BlockSink, BlockSource};
use warchain_store::{Block, Cid, Codec, HashKind, typed_node};

use crate::LedgerError::BrokenRule;
use crate::chain::{CLOCK_SKEW, ENTRY_BYTES, Entry, EntryKey, HASH};

/// The most entries in a batch, which then fill one block. Only a root's last batch has fewer.
pub const MAX_BATCH_ENTRIES: usize = 8192;
const DOMAIN: &[u8] = b"warchain batch 1\0";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HashScheme {
    /// Unkeyed: anyone who knows a URL or a document can find it.
    Plain,
    /// Under an [`EntryKey`], for a closed collection.
    Keyed,
}

/// What a crawler signs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Statement {
    /// The digest of the chain's id.
    pub chain: Digest,
    pub crawler: PublicKey,
    /// The CID of the crawl, as bytes.
    pub root: ByteBuf,
    /// This batch's index among the root's, from 0.
    pub index: u32,
    pub batches: u32,
    pub count: u32,
    /// Their RFC 6962 root.
    pub merkle: Digest,
    /// The version of the extractor behind the document hashes.
    pub extractor: u16,
    pub scheme: HashScheme,
    /// A raw block of the entries.
    pub entries: Cid,
}

typed_node!(
    "batch",
    1,
    pub struct Batch {
        pub statement: Statement,
        pub signature: Signature,
    }
);

impl Statement {
    fn signed_bytes(&self) -> Result<Vec<u8>> {
        Ok([DOMAIN, &cbor::encode(self)?].concat())
    }

    /// The batch's slot: chain, crawler, root and index. A chain commits each slot only once.
    pub fn slot(&self) -> Vec<u8> {
        [&self.chain.0[..], &self.crawler.0, &self.root, &self.index.to_be_bytes()].concat()
    }

    pub fn root(&self) -> Result<Cid> {
        let root = Cid::try_from(&self.root[..]).ok().filter(|cid| cid.to_bytes() == self.root[..]);
        root.ok_or_else(|| BrokenRule.because("a batch names no valid root"))
    }

    /// The function that made the CIDs of the root and its captures.
    pub fn hash(&self) -> Result<HashKind> {
        HashKind::of(&self.root()?).map_err(|cause| BrokenRule.because(cause))
    }
}

impl Batch {
    /// Signs `statement`, after setting its chain and crawler to `chain` and `key`.
    pub fn sign(statement: Statement, chain: &Cid, key: &SecretKey) -> Result<Self> {
        let statement = Statement { chain: Digest::in_cid(chain), crawler: key.public(), ..statement };
        let (kind, v) = Default::default();
        Ok(Self { kind, v, signature: key.sign(&statement.signed_bytes()?), statement })
    }

    /// Checks the signature, and that the batch's size and index are possible.
    pub fn check(&self) -> Result<()> {
        let Statement { crawler, index, batches, count, entries, .. } = self.statement;
        let is_signed = crawler.verifies(&self.statement.signed_bytes()?, &self.signature);
        BrokenRule.unless(is_signed, "the crawler's signature on the batch is invalid")?;
        let fits = index < batches && count as usize <= MAX_BATCH_ENTRIES;
        let is_possible = fits && (index + 1 == batches || count as usize == MAX_BATCH_ENTRIES);
        BrokenRule.unless(is_possible, "a batch has an impossible size or place")?;
        let is_raw = entries == HASH.cid(Codec::Raw, &Digest::in_cid(&entries).0);
        BrokenRule.unless(is_raw, "a batch's entries are no raw block")?;
        self.statement.hash().map(drop)
    }
}

#[derive(Clone, Debug)]
pub struct Entries(Block);

impl Entries {
    /// Reads the block that `statement` links to. Only [`Entries::check`] ties it to the Merkle root.
    pub fn read(source: &impl BlockSource, statement: &Statement) -> Result<Self> {
        Self::new(source.block(&statement.entries)?, statement)
    }

    /// As [`Entries::read`], from a block that is available.
    pub fn new(block: Block, statement: &Statement) -> Result<Self> {
        BrokenRule.unless(*block.cid() == statement.entries, "these are another batch's entries")?;
        let is_whole = block.data().len() == statement.count as usize * ENTRY_BYTES;
        BrokenRule.unless(is_whole, "a batch miscounts its entries")?;
        Ok(Self(block))
    }

    /// Checks the entries' form and Merkle root, and returns their latest capture time.
    pub fn check(&self, statement: &Statement) -> Result<Option<Time>> {
        let has_root = merkle::root(&self.leaves()) == statement.merkle;
        BrokenRule.unless(has_root, "a batch's entries do not give its Merkle root")?;
        self.iter().try_fold(None, |latest, entry| Ok(entry?.time.max(latest)))
    }

    pub fn block(&self) -> &Block {
        &self.0
    }

    pub fn get(&self, position: u32) -> Result<Entry> {
        decode(self.0.data().chunks(ENTRY_BYTES).nth(position as usize).unwrap_or_default())
    }

    pub fn iter(&self) -> impl Iterator<Item = Result<Entry>> {
        self.0.data().chunks(ENTRY_BYTES).map(decode)
    }

    pub fn path(&self, position: u32) -> Vec<Digest> {
        merkle::path(&self.leaves(), position as usize)
    }

    fn leaves(&self) -> Vec<Digest> {
        self.0.data().chunks(ENTRY_BYTES).map(merkle::leaf).collect()
    }
}

fn decode(bytes: &[u8]) -> Result<Entry> {
    Entry::from_bytes(bytes).ok_or_else(|| BrokenRule.because("a batch holds a malformed entry"))
}

/// Writes a crawl's entries as they come, and signs them once the root is known.
pub struct BatchBuilder {
    latest: Time,
    open: Vec<u8>,
    closed: Vec<(Cid, u32, Digest)>,
    future_dates: u64,
    entry_key: Option<EntryKey>,
}

impl BatchBuilder {
    pub fn new(now: Time) -> Self {
        Self {
            latest: now.plus(CLOCK_SKEW),
            open: Vec::new(),
            closed: Vec::new(),
            future_dates: 0,
            entry_key: None,
        }
    }

    pub fn keyed_with(self, entry_key: Option<EntryKey>) -> Self {
        Self { entry_key, ..self }
    }

    pub fn push(&mut self, mut entry: Entry, sink: &mut impl BlockSink) -> Result<()> {
        self.future_dates += u64::from(entry.time.take_if(|time| *time > self.latest).is_some());
        if self.open.len() == MAX_BATCH_ENTRIES * ENTRY_BYTES {
            self.close_batch(sink)?;
        }
        self.open.extend(
            self.entry_key.map_or(entry, |entry_key| entry.keyed(&entry_key.salt(&entry.capture))).to_bytes(),
        );
        Ok(())
    }

    /// How many entries had their time dropped for lying in the future.
    pub fn future_dates(&self) -> u64 {
        self.future_dates
    }

    /// Writes the batches. A crawl without captures gets one without entries, which commits its root.
    pub fn finish(
        mut self,
        chain: &Cid,
        root: &Cid,
        key: &SecretKey,
        sink: &mut impl BlockSink,
    ) -> Result<Vec<Cid>> {
        self.close_batch(sink)?;
        let (batches, scheme) =
            (self.closed.len() as u32, self.entry_key.map_or(HashScheme::Plain, |_| HashScheme::Keyed));
        let sign = |(index, (entries, count, merkle))| {
            let statement = Statement {
                chain: Digest::in_cid(chain),
                crawler: key.public(),
                root: root.to_bytes().into(),
                index,
                batches,
                count,
                merkle,
                extractor: article::VERSION,
                scheme,
                entries,
            };
            Ok(Batch::sign(statement, chain, key)?.write(HASH, sink)?)
        };
        (0..).zip(self.closed).map(sign).collect()
    }

    fn close_batch(&mut self, sink: &mut impl BlockSink) -> Result<()> {
        let entries = Entries(Block::new(Codec::Raw, HASH, std::mem::take(&mut self.open))?);
        sink.put(&entries.0)?;
        let leaves = entries.leaves();
        self.closed.push((*entries.0.cid(), leaves.len() as u32, merkle::root(&leaves)));
        Ok(())
    }
}
