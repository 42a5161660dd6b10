//! Making a crawl of some of the files of another. It stores no content again, and its root is that of a put of them.

use std::collections::HashSet;

use warchain_common::{Code, Digest, Error, Result};
use warchain_formats::archive::{Capture, Crawl, File};
use warchain_ledger::chain::Entry;
use warchain_repository::access::{Action, Credentials, Rule};
use warchain_repository::chain::state::is_committed_by_this_member;
use warchain_repository::handle::kept::link_derived;
use warchain_repository::handle::unpacked::share_rules;
use warchain_repository::handle::{Repository, RootKind, WriteRepository};
use warchain_repository::ingest::Ingested;
use warchain_repository::rules::update::set_rules;
use warchain_store::dag::cbor::TypedNode as _;
use warchain_store::dag::list::{List, ListBuilder};
use warchain_store::dag::unixfs::for_each_leaf;
use warchain_store::{Cid, HashKind, Store, Writer};

use crate::access::enforce::enforce_erasures_again;
use crate::chain::pending::register_crawl;
use crate::context::{Context, unlock_key};
use crate::error::NodeError;
use crate::reading::sources::sources_in;
use crate::storing::commit::stage_crawl;

/// The node and the description of each file of a crawl.
pub(crate) fn files_of(store: &Store, crawl: &Cid) -> Result<Vec<(Cid, File)>> {
    let read = |cid: Result<Cid, _>| cid.and_then(|cid| Ok((cid, File::read(store, &cid)?)));
    Ok(Crawl::read(store, crawl)?.files.iter(store).map(read).collect::<Result<_, _>>()?)
}

/// Whether a person may mean this file by `cid`.
pub(crate) fn is_named_by((node, file): &(Cid, File), cid: &Cid) -> bool {
    [Some(*node), Some(file.content), file.original].contains(&Some(*cid))
}

/// A new crawl is committed under this repository's key, which must not vouch for another's captures.
pub(crate) fn may_divide(repository: &Repository, crawl: &Cid) -> Result<bool> {
    Ok(repository.roots().has(RootKind::Pending, crawl)? || is_committed_by_this_member(repository, crawl)?)
}

pub(crate) fn require_divisible(repository: &Repository, crawl: &Cid) -> Result<()> {
    NodeError::CollectionRefused.unless(
        may_divide(repository, crawl)?,
        &format!("the crawl {crawl} was committed by another institution, so its files cannot be separated here; name the whole crawl"),
    )
}

/// Stores and pins the crawl of `files`, under the rules of `source`, for `collection`. Its commit is left pending.
pub(crate) fn derive_crawl(
    context: &Context,
    repository: &WriteRepository,
    source: &Cid,
    files: &[(Cid, File)],
    collection: &str,
) -> Result<Cid> {
    let rule_set = repository.access.rule_set();
    let closing =
        rule_set.rules().iter().find(|rule| rule.action == Action::Close && rule.roots.contains(source));
    let closure = closing.or(rule_set.closing_rule_of(collection)).map(|rule| rule.id);
    let leaves = leaves_of(&repository.store, source, files)?;
    require_same_credentials(repository, source, files, &leaves)?;
    let staged =
        stage_crawl(repository, None, &unlock_key(context, repository)?, closure, |writer, enter| {
            let crawl = write_crawl(context, repository, writer, source, (files, &leaves), enter)?;
            let mut rules = rule_set.rules().to_vec();
            share_rules(&mut rules, source, crawl.root);
            set_rules(repository, rules, &*context.observer).map(|()| crawl)
        })?;
    link_derived(repository, &staged.crawl.root, source)?;
    enforce_erasures_again(context, repository)?;
    register_crawl(context, repository, &staged.pending)?;
    Ok(staged.crawl.root)
}

fn leaves_of(store: &Store, source: &Cid, files: &[(Cid, File)]) -> Result<HashSet<Digest>> {
    // An empty payload is no leaf of its file.
    let mut leaves = HashSet::from([Digest(HashKind::of(source)?.digest(b""))]);
    for (_, file) in files {
        for stream in file.record_streams(store)? {
            for_each_leaf(store, &stream, |leaf, _| {
                leaves.insert(Digest::in_cid(leaf));
                Ok::<_, Error>(())
            })?;
        }
    }
    Ok(leaves)
}

/// Each node finds a crawl's credentials by reading it. A password may be known as such only by a form in another file.
fn require_same_credentials(
    repository: &WriteRepository,
    source: &Cid,
    files: &[(Cid, File)],
    leaves: &HashSet<Digest>,
) -> Result<()> {
    let (credentials, mut known) = (Credentials(repository.catalog()), Vec::new());
    let is_revealed = |rule: &Rule| rule.action == Action::Reveal && rule.roots.contains(source);
    for block in credentials.blocks_of(source, None)? {
        known.extend(Some(block?).filter(|it| leaves.contains(&Digest::in_cid(it))));
    }
    if known.is_empty() || repository.access.rule_set().rules().iter().any(is_revealed) {
        return Ok(());
    }
    let (hash, mut blocks, (kind, v)) = (HashKind::of(source)?, Vec::new(), Default::default());
    let files = List::write(files.iter().map(|(node, _)| *node), hash, &mut blocks)?;
    let captures = List::write([], hash, &mut blocks)?;
    let trial = Crawl { kind, v, files, captures }.write(hash, &mut blocks)?;
    let _held = repository.store.put(&blocks)?;
    NodeError::CollectionRefused.unless(
        credentials.would_find(&trial, &known)?,
        &format!("a file of the crawl {source} has a password or a key that only another of its files shows to be one, so apart it would be public; keep those files together, or name the whole crawl"),
    )
}

fn write_crawl(
    context: &Context,
    repository: &Repository,
    writer: &Writer,
    source: &Cid,
    (files, leaves): (&[(Cid, File)], &HashSet<Digest>),
    enter: &mut dyn FnMut(Entry) -> Result<()>,
) -> Result<Ingested> {
    let (store, hash) = (&repository.store, HashKind::of(source)?);

    let (crawl, mut shards, mut list) =
        (Crawl::read(store, source)?, writer.frame_writer(), ListBuilder::new(hash));
    let mut hashes = sources_in(context, repository, &[])?.document_hashes(source)?;
    let mut chosen = HashSet::new();
    for (position, cid) in (0..).zip(crawl.captures.iter(store)) {
        context.observer.count("choosing captures", position, crawl.captures.count);
        let (cid, capture) = cid.and_then(|cid| Ok((cid, Capture::read(store, &cid)?)))?;
        // A file that is left out may have had the same capture.
        if !is_made_of(store, &capture, leaves)? || !chosen.insert(Digest::in_cid(&cid)) {
            continue;
        }
        match hashes.at(position, &cid, &capture) {
            // No entry can be made for an erased page whose hash was committed with a key.
            Err(error) if error.is_withheld() => continue,
            document => enter(Entry::new(&cid, &capture, document?))?,
        }
        list.push(cid, &mut shards)?;
    }
    let (captures, (kind, v)) = (list.finish(&mut shards)?, Default::default());
    let files = List::write(files.iter().map(|(node, _)| *node), hash, &mut shards)?;
    let root = Crawl { kind, v, files, captures }.write(hash, &mut shards)?;
    shards.finish()?;
    Ok(Ingested {
        root,
        captures: captures.count,
        files: Vec::new(),
        warnings: Default::default(),
        has_no_segments: false,
    })
}

/// The head alone does not tell, since one file may be a copy of another that was cut short.
fn is_made_of(store: &Store, capture: &Capture, leaves: &HashSet<Digest>) -> Result<bool> {
    let heads = [capture.head].into_iter().chain(capture.request.as_ref().map(|request| request.head));
    let mut has_all = heads.into_iter().all(|head| leaves.contains(&Digest::in_cid(&head)));
    if has_all {
        for_each_leaf(store, &capture.payload, |leaf, _| {
            has_all &= leaves.contains(&Digest::in_cid(leaf));
            Ok::<_, Error>(())
        })?;
    }
    Ok(has_all)
}
