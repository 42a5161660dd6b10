//! Removing the blocks that nothing needs.

use warchain_common::Result;
use warchain_repository::integrity::gc::{Freed, collect_garbage};

use crate::context::{Context, define_operation};

/// Removes every block that no pin, collection, chain or pending commit needs.
pub fn gc(context: &Context) -> Result<Freed> {
    context.require_repository()?;
    context.execute(&Gc)
}

define_operation!("gc", Gc -> Freed, |context| collect_garbage(&context.state_files(), &context.writing()?));
