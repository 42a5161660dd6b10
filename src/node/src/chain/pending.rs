//! From stored to committed. Every step can be repeated, so recovery takes the same path as a put.

use std::time::{Duration, Instant};

use warchain_common::{Error, Result};
use warchain_formats::archive::{self, ChangeKind, Commit};
use warchain_ledger::chain::HASH;
use warchain_repository::catalog;
use warchain_repository::chain::clone_guard::{is_clone, write_clone_guard};
use warchain_repository::chain::state::{Pending, home_chain, is_only_member};
use warchain_repository::handle::indexing::{index_chains, index_roots};
use warchain_repository::handle::kept::{keep_root, named_cids};
use warchain_repository::handle::keys::own_public_key;
use warchain_repository::handle::{Repository, RootKind, WriteRepository};
use warchain_repository::rules::update::extend_rules;
use warchain_store::dag::cbor::TypedNode as _;

use super::handle::ChainHandle;
use super::session::{ChainSession, start_chain_session};
use super::task::CommitTask;
use crate::context::{Context, unlock_key};

/// How long a commit is waited for, unless the caller says.
pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// Finishes interrupted puts as far as possible without peers. The others stay pending.
pub(crate) fn finish_pending(context: &Context, repository: &WriteRepository) -> Result<()> {
    let (mut session, handle) = (None, context.server.as_ref().map(|server| server.state::<ChainHandle>()));
    for (root, cid) in repository.roots().list(RootKind::Pending)? {
        if handle.zip(root.parse().ok()).is_some_and(|(handle, root)| handle.is_registered(&root)) {
            continue;
        }
        let Some(pending) = Error::if_available(Pending::read(&repository.store, &cid))? else {
            context.observer.notice(&format!("the pending commit of {root} is damaged; put its files again"));
            continue;
        };
        let finished = register_crawl(context, repository, &pending).and_then(|()| {
            let key = own_public_key(repository)?;
            let is_online = handle.is_some() || !context.peers.is_empty();
            let can_commit =
                |key| Ok::<_, Error>(is_only_member(repository, &key)? && !is_clone(repository, &key)?);
            if is_online || !key.map_or(Ok(true), can_commit)? {
                return Ok(None);
            }
            let session = match &mut session {
                Some(session) => session,
                None => {
                    let key = unlock_key(context, repository)?;
                    session.insert(start_chain_session(context, repository, &key, false)?)
                }
            };
            let height = session.commit(&CommitTask::Crawl(pending.root), DEFAULT_TIMEOUT)?;
            index_roots(repository, &*context.observer).map(|()| Some(height))
        });
        context.observer.notice(&match finished {
            Ok(None) => continue,
            Ok(Some(height)) => {
                format!("finished an earlier put: {root} is committed at height {height}")
            }
            // A root that failed to sync looks done, and the next step would build on it.
            Err(error) if error.is_io_failure() => return Err(error),
            Err(error) => format!("{root} is stored, but its commit is still pending: {error}"),
        });
    }
    Ok(())
}

/// Pins a crawl, adds it to its collection, and has a server commit it.
pub(crate) fn register_crawl(
    context: &Context,
    repository: &WriteRepository,
    pending: &Pending,
) -> Result<()> {
    let (store, roots) = (&repository.store, repository.roots());
    if home_chain(repository)?.is_none() {
        write_clone_guard(repository, &pending.chain, 0)?;
        roots.set(RootKind::Home, "chain", &pending.chain)?;
    }
    let mut version = None;
    if let Some(name) = &pending.collection {
        let head = roots.get(RootKind::Collections, name)?;
        let members = head.map(|head| archive::crawls_under(store, &head)).transpose()?;
        if !members.is_some_and(|members| members.contains(&pending.root)) {
            let commit = Commit { adds: vec![pending.root], ..Commit::new(ChangeKind::Put, name, head) }
                .to_block(HASH)?;
            version = Some((name, *commit.cid(), store.put([&commit])?));
            extend_rules(repository, name, &[pending.root, *commit.cid()], &*context.observer)?;
        }
    }
    keep_root(repository, RootKind::Pins, &pending.root)?;
    // The rules come first, so that nothing is listed before it is withheld.
    match repository.access.rule_set().is_empty() {
        true => catalog::add_crawl(&repository.catalog(), &pending.root, &*context.observer)?,
        false => index_roots(repository, &*context.observer)?,
    }
    version.iter().try_for_each(|(name, commit, _held)| roots.set(RootKind::Collections, name, commit))?;
    context.server.iter().for_each(|server| server.state::<ChainHandle>().submit(pending.root));
    Ok(())
}

/// Stops the puts whose commits are pending from adding their crawls to a collection a second time.
pub(crate) fn detach_pending(repository: &WriteRepository, collection: &str) -> Result<()> {
    let (store, roots) = (&repository.store, repository.roots());
    for (crawl, cid) in roots.list(RootKind::Pending)? {
        let pending = Error::if_available(Pending::read(store, &cid))?;
        if let Some(pending) = pending.filter(|it| it.collection.as_deref() == Some(collection)) {
            let block = Pending { collection: None, ..pending }.to_block(HASH)?;
            let _held = store.put([&block])?;
            roots.set(RootKind::Pending, &crawl, block.cid())?;
        }
    }
    Ok(())
}

/// Waits for every pending crawl, and tells why each that stays pending does.
pub(crate) fn commit_all_pending(
    context: &Context,
    repository: &Repository,
    session: &mut ChainSession,
) -> Result<Vec<String>> {
    let (mut obstacles, mut since) = (Vec::new(), Instant::now());
    let handle = context.server.as_ref().map(|server| server.state::<ChainHandle>());
    for root in named_cids(&repository.store, RootKind::Pending)?
        .into_iter()
        .filter(|it| handle.is_none_or(|handle| handle.is_registered(it)))
    {
        let timeout = context.timeout.unwrap_or(DEFAULT_TIMEOUT).saturating_sub(since.elapsed());
        match session.commit(&CommitTask::Crawl(root), timeout) {
            Ok(_) if context.timeout.is_none() => since = Instant::now(),
            Ok(_) => {}
            Err(error) if error.is_io_failure() => return Err(error),
            Err(error) => obstacles.push(format!("the commit of {root} is pending: {error}")),
        }
    }
    Ok(obstacles)
}

/// Indexes the blocks that this writer has added. In a server, that needs no write guard.
pub(crate) fn index_new_blocks(repository: &Repository, context: &Context) -> Result<()> {
    if context.server.is_some() {
        index_chains(repository, &*context.observer)
    } else {
        index_roots(repository, &*context.observer)
    }
}
