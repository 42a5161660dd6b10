//! Removing the blocks that nothing needs.

use std::num::NonZero;

use serde::{Deserialize, Serialize};
use warchain_common::Result;
use warchain_repository::integrity::gc::{Freed, collect_garbage};

use super::compress::compress_packs;
use crate::context::{Context, Operation};

/// What to do besides removing blocks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Gc {
    /// Compresses the packs harder.
    pub compress: bool,
    /// The average speed of that, in bytes of packs each second.
    pub rate: Option<NonZero<u64>>,
}

/// Removes every block that no pin, collection, chain or pending commit needs.
pub fn gc(context: &Context, request: &Gc) -> Result<Freed> {
    context.require_repository()?;
    context.execute(request)
}

impl Operation for Gc {
    const NAME: &str = "gc";
    type Output = Freed;

    fn run(&self, context: &Context) -> Result<Freed> {
        let freed = collect_garbage(&context.state_files(), &context.writing()?)?;
        let freed = if self.compress { compress_packs(context, self.rate, freed)? } else { freed };
        Ok(Freed { bytes_freed: freed.bytes_freed.max(0), ..freed })
    }
}
