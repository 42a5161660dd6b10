//! Helpers for a front end that runs in the server's process.

use std::collections::HashSet;

use tempfile::TempDir;
use warchain_common::Result;
use warchain_repository::access::{Action, Rule, Viewer};
use warchain_store::dag::BlockSource;
use warchain_store::{Cid, IoContext};

use crate::context::{Context, socket};

/// The blocks that are held here. Reading them asks no peer.
pub fn local_blocks(context: &Context) -> Result<impl BlockSource + use<>> {
    Ok(context.reading()?.store)
}

/// Whether the viewer has a token that opens something here.
pub fn is_named_reader(context: &Context) -> bool {
    let opens = |rule: &Rule| rule.tokens.iter().any(|token| context.viewer == Viewer::Token(token.sha256));
    context
        .server
        .as_ref()
        .is_some_and(|server| server.repository().access.rule_set().rules().iter().any(opens))
}

/// The crawls of the closed collection that the viewer's token opens.
pub fn crawls_opened_by_token(context: &Context) -> Result<HashSet<Cid>> {
    let rule_set = context.reading_unfiltered()?.access.rule_set();
    let opens = |rule: &&Rule| {
        rule.action == Action::Close
            && rule.tokens.iter().any(|it| context.viewer == Viewer::Token(it.sha256))
    };
    Ok(rule_set.rules().iter().filter(opens).flat_map(|rule| rule.roots.iter().copied()).collect())
}

/// Whether the viewer needs their token to see a capture.
pub fn is_opened_by_token(context: &Context, capture: &Cid) -> Result<bool> {
    Ok(is_named_reader(context)
        && context.clone().seen_by(Viewer::Stranger).reading()?.store.hides(capture)?)
}

/// A private folder on the repository's disk. If the server is killed, the next one removes it.
pub fn spool_folder(context: &Context) -> Result<TempDir> {
    context.server.iter().try_for_each(|server| server.disk.finish_postponed())?;
    let run = socket::run_folder(&context.folder);
    Ok(TempDir::new_in(&run).context("write in", &run)?)
}
