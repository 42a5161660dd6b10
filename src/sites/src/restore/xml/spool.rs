//! Buffers rows in a temporary file, since an export is read once and its rows are needed twice.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use warchain_common::Result;
use warchain_store::IoContext;

use crate::restore::request::Rows;
use crate::snapshot::{flattened, split_rows};
use crate::sql::push_framed;

const RUN_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(crate) struct Spool {
    /// With its folder. Without one, rows are dropped.
    file: Option<(File, PathBuf)>,
    length: u64,
    /// The offset and length of each table's runs.
    runs: HashMap<String, Vec<(u64, usize)>>,
    open_table: String,
    open: Vec<u8>,
}

impl Spool {
    pub fn create(folder: &Path) -> Result<Self> {
        let file = tempfile::tempfile_in(folder).context("write a temporary file in", folder)?;
        Ok(Self { file: Some((file, folder.to_owned())), ..Self::default() })
    }

    pub fn push(&mut self, table: &str, row: &[u8]) -> Result<()> {
        if table != self.open_table || self.open.len() >= RUN_BYTES {
            self.flush()?;
            table.clone_into(&mut self.open_table);
        }
        push_framed(row, &mut self.open);
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        if let Some((file, folder)) = self.file.as_mut().filter(|_| !self.open.is_empty()) {
            file.write_all(&self.open).context("write a temporary file in", &*folder)?;
            self.runs.entry(self.open_table.clone()).or_default().push((self.length, self.open.len()));
            self.length += self.open.len() as u64;
        }
        self.open.clear();
        Ok(())
    }

    pub fn tables(&self) -> impl Iterator<Item = &String> {
        self.runs.keys()
    }

    pub fn of(&self, table: &str) -> Rows<'_> {
        let Some(((file, folder), runs)) = self.file.as_ref().zip(self.runs.get(table)) else {
            return Box::new(std::iter::empty());
        };
        let read = move |&(offset, length): &(u64, usize)| {
            let mut run = vec![0; length];
            file.read_exact_at(&mut run, offset).context("read a temporary file in", folder)?;
            split_rows(&run)
        };
        Box::new(runs.iter().map(read).flat_map(flattened))
    }
}
