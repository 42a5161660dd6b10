//! The `backup` command.

use warchain_common::Result;
use warchain_repository::backup::copy::copy_repository;
use warchain_repository::backup::report::{BackedUp, Backup};

use crate::context::Context;

/// Makes or updates a copy that opens as a repository, and that only its owner can read.
pub fn backup(context: &Context, request: &Backup) -> Result<BackedUp> {
    context.require_repository()?;
    copy_repository(&context.state_files(), request, &|| context.reading_unfiltered())
}
