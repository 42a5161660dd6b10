//! Bases that deltas need, and of which no pack has a whole copy any more.

use std::collections::BTreeSet;
use std::path::Path;

use crate::block::key_of;
use crate::pack::{Contents, Section, locations};
use crate::store::read::Form;
use crate::{Cid, Result, Store};

/// The lost bases, except erased ones. Each that comes back makes all its deltas readable.
pub fn lost(store: &Store) -> Result<Vec<Cid>> {
    let mut lost = BTreeSet::new();
    if locations::may_lack_bases(store.index())? {
        for pack in store.pack_sizes()? {
            store.with_pack(&pack.name, |path| add_lost_of_pack(store, path, pack.number, &mut lost))?;
        }
    }
    Ok(lost.into_iter().filter(|base| !store.is_banned(base)).collect())
}

fn add_lost_of_pack(store: &Store, path: &Path, number: u32, lost: &mut BTreeSet<Cid>) -> Result<()> {
    for entry in Contents::read(path)?.frames {
        let mut keys = BTreeSet::new();
        for (_, key) in &entry.deltas {
            keys.extend((!locations::has_whole(store.index(), *key)?).then_some(*key));
        }
        if !keys.is_empty() {
            let frame = store.reader().pack_reader(path, number).frame(entry.offset, entry.length)?.frame;
            lost.extend(
                frame.sections().filter_map(|it| it.base).filter(|base| keys.contains(&key_of(base))),
            );
        }
    }
    Ok(())
}

/// Stores whole each lost base that is there as a delta, as it may be in a backup's packs.
pub(super) fn restore(store: &Store) -> Result<()> {
    loop {
        let writer = store.writer()?;
        let mut frames = writer.frame_writer();
        for base in lost(store)? {
            match store.reader().read(&base, Form::Any) {
                Ok((block, _)) if writer.is_new(&block, Form::Whole)? => {
                    frames.push(&Section::whole(&block))?
                }
                Err(error) if !error.is_unavailable() => return Err(error),
                _ => {}
            }
        }
        frames.finish()?;
        // A restored base may make another one readable.
        if writer.finish()?.new_blocks() == 0 {
            return Ok(());
        }
    }
}
