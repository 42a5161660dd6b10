//! Builds a tree of full nodes from left to right, in bounded memory. Lists and files have this shape.

use crate::Result;

/// The most children of a node. It decides CIDs.
pub(super) const FAN_OUT: usize = 1024;

/// The children of the open node at each height, from the bottom.
pub(super) struct TreeBuilder<T>(pub Vec<Vec<T>>);

impl<T> TreeBuilder<T> {
    /// Adds a child at `level`. `write` stores a full node and returns its link.
    pub fn push(
        &mut self,
        level: usize,
        child: T,
        write: &mut impl FnMut(Vec<T>) -> Result<T>,
    ) -> Result<()> {
        if level == self.0.len() {
            self.0.push(Vec::new());
        }
        if self.0[level].len() == FAN_OUT {
            let node = write(std::mem::take(&mut self.0[level]))?;
            self.push(level + 1, node, write)?;
        }
        self.0[level].push(child);
        Ok(())
    }

    /// Writes the open nodes, and returns the root.
    pub fn finish(mut self, write: &mut impl FnMut(Vec<T>) -> Result<T>) -> Result<T> {
        let mut level = 0;
        loop {
            let node = write(std::mem::take(&mut self.0[level]))?;
            level += 1;
            if level == self.0.len() {
                return Ok(node);
            }
            self.push(level, node, write)?;
        }
    }
}
