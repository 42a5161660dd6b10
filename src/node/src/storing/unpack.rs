//! Giving their captures to the WACZ packages that format 1 stored unread inside another.

use warchain_common::text::counted;
use warchain_common::{Error, Result, parallel};
use warchain_formats::archive::{Crawl, File};
use warchain_ledger::chain::Entry;
use warchain_repository::access::Action;
use warchain_repository::chain::clone_guard::is_clone;
use warchain_repository::chain::state::{Pending, is_committed_by_this_member, is_only_member};
use warchain_repository::handle::kept::crawls_in_pin;
use warchain_repository::handle::keys::own_public_key;
use warchain_repository::handle::unpacked::{crawls_to_unpack, link_unpacked, share_rules};
use warchain_repository::handle::{RootKind, WriteRepository};
use warchain_repository::ingest::{self, IngestSettings, Inputs};
use warchain_repository::package::unopened_packages;
use warchain_repository::rules::update::set_rules;
use warchain_store::dag::cbor::TypedNode as _;
use warchain_store::{Cid, HashKind};

use super::commit::stage_crawl;
use crate::access::enforce::enforce_erasures_again;
use crate::chain::pending::register_crawl;
use crate::context::{Context, unlock_key};
use crate::reading::verify::packages::trusted_roots;

/// Leaves each new crawl pending. Every step can be repeated, and the link comes last.
pub(crate) fn unpack_stored_packages(context: &Context, repository: &WriteRepository) -> Result<()> {
    for crawl in crawls_to_unpack(repository)? {
        let unpacked = match can_commit_for(context, repository, &crawl) {
            Ok(true) => unpack(context, repository, &crawl),
            other => other.map(drop),
        };
        match unpacked {
            Err(error) if error.is_io_failure() => return Err(error),
            Err(error) => {
                context.observer.notice(&format!("the packages in {crawl} are still unread: {error}"))
            }
            Ok(()) => {}
        }
    }
    Ok(())
}

/// Whether this member committed `crawl`, and can commit now. A commit that stayed pending would make a collection
/// fail a verification that it passed before.
fn can_commit_for(context: &Context, repository: &WriteRepository, crawl: &Cid) -> Result<bool> {
    let Some(key) = own_public_key(repository)? else { return Ok(false) };
    Ok(is_committed_by_this_member(repository, crawl)?
        && (context.server.is_some() || is_only_member(repository, &key)?)
        && !is_clone(repository, &key)?)
}

fn unpack(context: &Context, repository: &WriteRepository, crawl: &Cid) -> Result<()> {
    let (store, mut rules) = (&repository.store, repository.access.rule_set().rules().to_vec());
    let mut packages = Vec::<File>::new();
    for file in Crawl::read(store, crawl)?.read_files(store) {
        packages.extend(unopened_packages(&file?, store)?);
    }
    // A rule on a package's CID would not reach its captures, so they wait until it is lifted.
    if rules.iter().any(|rule| rule.withholds() && packages.iter().any(|it| rule.cid() == Some(it.content))) {
        return Ok(());
    }
    let Some(inputs) = Inputs::stored_packages(&packages, store, &context.folder)? else {
        return link_unpacked(repository, crawl, None);
    };
    let roots = &trusted_roots(&context.folder, &*context.observer);
    // An exact copy is the stored package itself, so an erasure of one capture reaches that too.
    let (hash, threads) = (HashKind::of(crawl)?, parallel::cores());
    let settings = IngestSettings { hash, exact: true, threads, scratch: &context.folder, roots };
    let closure = rules.iter().find(|rule| rule.action == Action::Close && rule.roots.contains(crawl));
    let (key, closure) = (unlock_key(context, repository)?, closure.map(|rule| rule.id));
    let staged = stage_crawl(repository, None, &key, closure, |writer, enter| {
        let ingested = ingest::ingest(
            writer,
            repository.catalog(),
            inputs,
            settings,
            &*context.observer,
            |cid, capture, document| enter(Entry::new(cid, capture, document)),
        )?;
        share_rules(&mut rules, crawl, ingested.root);
        set_rules(repository, rules, &*context.observer).map(|()| ingested)
    })?;
    enforce_erasures_again(context, repository)?;
    register_crawl(context, repository, &staged.pending)?;
    for (name, head) in repository.roots().list(RootKind::Collections)? {
        if Error::if_available(crawls_in_pin(store, &head))?.is_some_and(|it| it.contains(crawl)) {
            register_crawl(
                context,
                repository,
                &Pending { collection: Some(name), ..staged.pending.clone() },
            )?;
        }
    }
    let (root, captures) = (staged.crawl.root, counted(staged.crawl.captures, "capture"));
    context.observer.notice(&format!(
        "the packages in {crawl} were stored unread; the new crawl {root} has their {captures}"
    ));
    link_unpacked(repository, crawl, Some(root))
}
