//! Finding the DAGs that no root leads to.

use std::collections::{BTreeSet, HashSet};

use crate::block::key_of;
use crate::pack::{self, Contents};
use crate::{Cid, IoContext, Result, Store, dag};

impl Store {
    /// The blocks that no root leads to, and that no other such block links to.
    pub fn unreached_roots(&self) -> Result<Vec<Cid>> {
        let live = self.keys_under(&self.roots().kinds()?)?;
        let (mut unreached, mut linked) = (BTreeSet::new(), HashSet::new());
        for path in pack::names_in(&self.packs_folder())?.iter().map(|name| self.packs_folder().join(name)) {
            let contents = Contents::read(&path)?;
            for entry in contents.frames.iter().filter(|it| it.keys.iter().any(|key| !live.contains(key))) {
                let frame = pack::read_frame(&path, entry.offset, entry.length).context("read", &path)?;
                for block in frame.intact_blocks().filter(|block| !live.contains(&key_of(block.cid()))) {
                    linked.extend(dag::links(&block).unwrap_or_default().iter().map(key_of));
                    unreached.insert(*block.cid());
                }
            }
        }
        Ok(unreached.into_iter().filter(|cid| !linked.contains(&key_of(cid))).collect())
    }
}
