//! Removing the blocks that nothing needs.

use serde::{Deserialize, Serialize};
use warchain_common::Result;
use warchain_repository::integrity::gc::{Freed, collect_garbage};

use crate::context::Context;
use crate::context::operation::Operation;

/// Removes every block that no pin, collection, chain or pending commit needs.
pub fn gc(context: &Context) -> Result<Freed> {
    context.require_repository()?;
    context.execute(&Gc)
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Gc;

impl Operation for Gc {
    const NAME: &str = "gc";
    type Output = Freed;

    fn run(&self, context: &Context) -> Result<Freed> {
        collect_garbage(&context.state_files(), &context.writing()?)
    }
}
