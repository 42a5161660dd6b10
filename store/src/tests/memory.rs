use std::collections::HashMap;
use std::io::Read;

use crate::dag::unixfs::FileReader;
use crate::dag::{BlockSink, BlockSource};
use crate::{Block, Cid, Error, Result};

#[derive(Default)]
pub struct MemoryBlocks(pub HashMap<Cid, Block>);

impl BlockSink for MemoryBlocks {
    fn put(&mut self, block: &Block) -> Result<()> {
        self.0.insert(*block.cid(), block.clone());
        Ok(())
    }
}

impl BlockSource for MemoryBlocks {
    fn block(&self, cid: &Cid) -> Result<Block> {
        self.0.get(cid).cloned().ok_or(Error::Missing((*cid).into()))
    }
}

impl MemoryBlocks {
    pub fn read(&self, root: &Cid) -> std::io::Result<Vec<u8>> {
        let mut content = Vec::new();
        FileReader::open(self, root)?.read_to_end(&mut content)?;
        Ok(content)
    }

    pub fn size(&self) -> usize {
        self.0.values().map(|block| block.data().len()).sum()
    }
}
