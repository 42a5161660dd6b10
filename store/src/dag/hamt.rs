//! Sharded directories: a trie over the hashes of the names.
//!
//! Listing requires every name to sit where its hash leads, and no shard below the top to be empty.
//! So a listing agrees with a look-up, no name comes twice, and no shard can be repeated.

use bytes::Bytes;

use super::node::{Data, MURMUR3_X64_64, Shard, TYPE_SHARD, UnixFsNode, malformed, quoted};
use super::pb::Link;
use super::{BlockSink, BlockSource};
use crate::{Cid, Error, HashKind, Result};

/// The shards that we write spend one byte of the hash each.
const FAN_OUT: usize = 256;

/// The first half of MurmurHash3 x64 128, with seed 0.
pub(crate) fn murmur3_x64_64(name: &[u8]) -> u64 {
    murmur3::murmur3_x64_128_of_slice(name, 0) as u64
}

/// Stores `entries`, whose names differ, as a sharded directory.
pub(super) fn write(entries: Vec<Link>, hash: HashKind, sink: &mut impl BlockSink) -> Result<Link> {
    let mut hashed =
        Vec::from_iter(entries.into_iter().map(|it| (murmur3_x64_64(&it.name).to_be_bytes(), it)));
    hashed.sort_unstable_by_key(|(key, _)| *key);
    if let Some([(_, first), (_, second)]) = hashed.array_windows().find(|[a, b]| a.0 == b.0) {
        return Err(Error::Invalid(format!(
            "the names {} and {} have the same hash, so one sharded directory cannot hold both",
            quoted(&first.name),
            quoted(&second.name)
        )));
    }
    write_shard(&hashed, 0, hash, sink)
}

fn write_shard(
    entries: &[([u8; 8], Link)],
    level: usize,
    hash: HashKind,
    sink: &mut impl BlockSink,
) -> Result<Link> {
    let (mut links, mut occupied) = (Vec::new(), [0u8; FAN_OUT / 8]);
    for sharing in entries.chunk_by(|a, b| a.0[level] == b.0[level]) {
        let slot = usize::from(sharing[0].0[level]);
        occupied[occupied.len() - 1 - slot / 8] |= 1 << (slot % 8);
        let link = match sharing {
            [(_, alone)] => alone.clone(),
            _ => write_shard(sharing, level + 1, hash, sink)?,
        };
        let label = [format!("{slot:02X}").as_bytes(), &link.name].concat();
        links.push(link.named(label));
    }
    let data = Data {
        kind: TYPE_SHARD,
        data: Some(occupied.into_iter().skip_while(|byte| *byte == 0).collect()),
        hash_type: Some(MURMUR3_X64_64),
        fan_out: Some(FAN_OUT as u64),
        ..Data::default()
    };
    data.with_links(links).write(hash, sink)
}

impl Shard {
    /// Looks `name` up, reading only the shards that its hash leads to.
    pub fn find(mut self, source: &(impl BlockSource + ?Sized), name: &[u8]) -> Result<Option<Cid>> {
        let (key, mut used_bits) = (murmur3_x64_64(name), 0);
        loop {
            let wanted = key << used_bits >> (u64::BITS - self.bits);
            used_bits += self.bits;
            match self.slots.iter().find(|(slot, _)| *slot == wanted) {
                Some((_, link)) if link.name.is_empty() => self = Self::below(source, &link.cid, used_bits)?,
                found => return Ok(found.filter(|(_, link)| link.name == name).map(|(_, link)| link.cid)),
            }
        }
    }

    /// The entries of this shard and all below it, in the order of their hashes.
    pub fn entries(self, source: &(impl BlockSource + ?Sized)) -> Result<Vec<Link>> {
        let mut entries = Vec::new();
        self.gather(source, 0, 0, &mut entries)?;
        Ok(entries)
    }

    fn gather(
        self,
        source: &(impl BlockSource + ?Sized),
        prefix: u64,
        used_bits: u32,
        entries: &mut Vec<Link>,
    ) -> Result<()> {
        let used_bits = used_bits + self.bits;
        for (slot, link) in self.slots {
            let prefix = prefix << self.bits | slot;
            if link.name.is_empty() {
                Self::below(source, &link.cid, used_bits)?.gather(source, prefix, used_bits, entries)?;
            } else if murmur3_x64_64(&link.name) >> (u64::BITS - used_bits) == prefix {
                // A copy, so that a name does not keep its whole frame in memory.
                let name = Bytes::copy_from_slice(&link.name);
                entries.push(link.named(name));
            } else {
                return Err(malformed(
                    &self.cid,
                    &format!("{} is not where its hash leads", quoted(&link.name)),
                ));
            }
        }
        Ok(())
    }

    fn below(source: &(impl BlockSource + ?Sized), cid: &Cid, used_bits: u32) -> Result<Self> {
        match UnixFsNode::decode(&source.block(cid)?)? {
            UnixFsNode::Shard(shard) if shard.slots.is_empty() => Err(malformed(cid, "it is empty")),
            UnixFsNode::Shard(shard) if used_bits + shard.bits > u64::BITS => {
                Err(malformed(cid, "it is nested deeper than a hash is long"))
            }
            UnixFsNode::Shard(shard) => Ok(shard),
            _ => Err(malformed(cid, "it is another kind of block")),
        }
    }
}
