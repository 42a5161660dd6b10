//! Replacing packs with new ones that hold their wanted blocks, for gc, repair and erasure. New packs
//! are durable and indexed before an old one goes, so an interruption costs space and nothing else.

use std::collections::HashSet;
use std::fs;

use crate::block::key_of;
use crate::holds::Sweep;
use crate::index::Changes;
use crate::pack::{self, Contents, locations};
use crate::{Codec, Collected, Error, IoContext, Result, Store, durable};

/// Packs are rewritten this much at a time, which bounds the extra disk space that gc needs.
const ROUND_BYTES: u64 = 512 << 20;

pub(crate) struct Victim {
    pub number: u32,
    pub name: String,
    pub bytes: u64,
}

/// What becomes of a pack whose wanted blocks cannot all be read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OnDamage {
    Fail,
    Keep,
    Quarantine,
    /// It goes for good, as it must if it has something to erase.
    Discard,
}

impl Store {
    pub(crate) fn pack_sizes(&self) -> Result<Vec<Victim>> {
        let mut packs = Vec::new();
        for (name, number) in locations::packs(self.index())? {
            let size = self.unless_removed(&name, |path| Ok(path.metadata().context("read", path)?.len()))?;
            packs.extend(size.map(|bytes| Victim { number, name, bytes }));
        }
        packs.sort_by_key(|pack| pack.number);
        Ok(packs)
    }

    /// Replaces `victims` with packs of their wanted blocks.
    pub(crate) fn rewrite(
        &self,
        sweep: &Sweep,
        mut victims: Vec<Victim>,
        wanted: impl Fn(u64) -> bool,
        on_damage: OnDamage,
    ) -> Result<Collected> {
        victims.sort_by_key(|pack| std::cmp::Reverse(pack.number));
        let mut collected = Collected::default();
        while !victims.is_empty() {
            let (mut round, mut bytes) = (Vec::new(), 0);
            while let Some(pack) = victims.pop_if(|_| bytes < ROUND_BYTES) {
                // A repair or an erasure keeps every other block, so it need not wait for writers.
                let is_urgent = matches!(on_damage, OnDamage::Quarantine | OnDamage::Discard);
                if is_urgent {
                    sweep.seize(pack.number);
                }
                if is_urgent || sweep.condemn(pack.number) {
                    bytes += pack.bytes;
                    round.push(pack);
                }
            }
            self.rewrite_round(sweep, &round, &wanted, on_damage, &mut collected).inspect_err(|_| {
                round.iter().for_each(|pack| sweep.reprieve(pack.number));
            })?;
        }
        Ok(collected)
    }

    fn rewrite_round(
        &self,
        sweep: &Sweep,
        round: &[Victim],
        wanted: &impl Fn(u64) -> bool,
        on_damage: OnDamage,
        collected: &mut Collected,
    ) -> Result<()> {
        // Condemned packs do not count as holding a block, so the writer copies exactly those
        // blocks that no surviving pack has intact.
        let writer = self.writer()?;
        let (mut content, mut nodes) = (writer.lane(), writer.lane());
        let mut emptied = Vec::new();
        for pack in round {
            let path = self.packs_folder().join(&pack.name);
            let contents = Contents::read(&path)?;
            let mut damaged = false;
            for entry in contents.frames.iter().filter(|entry| entry.keys.iter().any(|key| wanted(*key))) {
                let mut unread: HashSet<u64> =
                    entry.keys.iter().copied().filter(|key| wanted(*key)).collect();
                let frame = pack::read_frame(&path, entry.offset, entry.length).context("read", &path)?;
                for block in frame.intact_blocks() {
                    let key = key_of(block.cid());
                    if wanted(key) {
                        unread.remove(&key);
                        let is_raw = Codec::of(block.cid()) == Some(Codec::Raw);
                        if is_raw { &mut content } else { &mut nodes }.put(&block)?;
                    }
                }
                damaged |= !unread.is_empty();
            }
            match on_damage {
                OnDamage::Fail if damaged => {
                    return Err(Error::Invalid(format!(
                        "pack {} is damaged; run `warchain check --repair` first",
                        pack.name
                    )));
                }
                OnDamage::Keep if damaged => sweep.reprieve(pack.number),
                _ => emptied.push((pack, contents)),
            }
        }
        content.finish()?;
        nodes.finish()?;
        let written = writer.finish()?;
        emptied.iter().for_each(|(pack, _)| sweep.bequeath(pack.number, &written.packs()));

        let mut changes = Changes::default();
        emptied.iter().for_each(|(pack, contents)| locations::remove(&mut changes, pack.number, contents));
        self.index().apply(changes)?;
        let (mut blocks, mut bytes) = (0, 0);
        for (pack, contents) in &emptied {
            let path = self.packs_folder().join(&pack.name);
            if on_damage == OnDamage::Quarantine {
                let quarantine = self.quarantine_folder();
                durable::create_dir(&quarantine)?;
                durable::remove_drafts(&quarantine)?;
                // A copy, since a power cut can leave a file that is moved in neither folder.
                durable::copy(&path, &quarantine.join(&pack.name))?;
            }
            // A backup that is listing the packs must not miss both this one and its heirs.
            let _lock = self.inventory().lock()?;
            fs::remove_file(&path).context("remove", &path)?;
            blocks += contents.keys().count() as u64;
            bytes += pack.bytes;
        }
        durable::sync_dir(&self.packs_folder())?;
        collected.packs_removed += emptied.len() as u64;
        collected.blocks_removed += blocks.saturating_sub(written.new_blocks());
        collected.bytes_freed += bytes.saturating_sub(written.pack_bytes());
        Ok(())
    }
}
