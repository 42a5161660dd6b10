//! Which crawls join or leave a collection, for the crawls and files that a person names.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use warchain_common::text::excerpt;
use warchain_common::{Code, Error, Result};
use warchain_formats::archive::{self, Capture, Commit, Crawl, File};
use warchain_repository::handle::kept::{all_crawls, crawls_in_pin};
use warchain_repository::handle::{Repository, RootKind, WriteRepository};
use warchain_repository::pins::undo::{crawls_held_for_undo, undo_holds};
use warchain_store::Cid;
use warchain_store::dag::cbor::{self, TypedNode as _};

use super::files::{derive_crawl, files_of, is_named_by, may_divide, require_divisible};
use crate::access::staff::{acting_staff, manages};
use crate::context::Context;
use crate::error::NodeError;
use crate::names::local::resolve_local;

/// The crawls that a version adds, and those that it takes out.
#[derive(Default)]
pub(crate) struct Difference {
    pub adds: Vec<Cid>,
    pub removes: Vec<Cid>,
}

fn type_of(repository: &Repository, cid: &Cid) -> Result<Option<String>> {
    Ok(Error::if_available(repository.store.get(cid))?.and_then(|block| cbor::type_of(&block)))
}

/// The crawls among `among` that have a file.
fn crawls_with(repository: &Repository, cid: &Cid, among: impl Fn(&Cid) -> bool) -> Result<Vec<Cid>> {
    let content = File::read(&repository.store, cid).map_or(*cid, |file| file.content);
    Ok(repository.catalog().crawls_with_file(&content)?.into_iter().filter(among).collect())
}

/// Takes out crawls, and replaces each crawl that loses only some files by the crawl of its other files.
pub(crate) fn remove(
    context: &Context,
    repository: &WriteRepository,
    name: &str,
    members: &[Cid],
    targets: &[String],
) -> Result<Difference> {
    let (members, mut whole) = (HashSet::<_>::from_iter(members), BTreeSet::new());
    let mut divided = BTreeMap::<Cid, Vec<Cid>>::new();
    for target in targets {
        let cid = warchain_store::parse_cid(target).map_err(|_| {
            NodeError::NotACid.because(format!(
                "{:?} is not a CID; `warchain ls {name} --files` gives those of the files",
                excerpt(target)
            ))
        })?;
        let holders = crawls_with(repository, &cid, |crawl| members.contains(crawl))?;
        if members.contains(&cid) {
            whole.insert(cid);
        } else if holders.is_empty() {
            let is_capture = type_of(repository, &cid)?.as_deref() == Some(Capture::TYPE);
            let about_captures = if is_capture {
                ". One capture cannot be taken out, but `warchain access` withholds or erases it"
            } else {
                ""
            };
            return Err(NodeError::CollectionRefused.because(format!(
                "{cid} is no crawl or file of {name}; `warchain collection show {name}` lists its crawls, and `warchain ls {name} --files` its files{about_captures}"
            )));
        }
        holders.into_iter().for_each(|crawl| divided.entry(crawl).or_default().push(cid));
    }
    let mut remainders = Vec::new();
    for (crawl, named) in divided.iter().filter(|(crawl, _)| !whole.contains(crawl)) {
        let mut files = files_of(&repository.store, crawl)?;
        files.retain(|file| !named.iter().any(|cid| is_named_by(file, cid)));
        if !files.is_empty() {
            require_divisible(repository, crawl)?;
            remainders.push((crawl, files));
        }
    }
    let mut adds = Vec::new();
    for (crawl, files) in remainders {
        let derived = derive_crawl(context, repository, crawl, &files, name)?;
        adds.extend((!members.contains(&derived) && !adds.contains(&derived)).then_some(derived));
    }
    Ok(Difference {
        adds,
        removes: whole.into_iter().chain(divided.into_keys()).collect::<BTreeSet<_>>().into_iter().collect(),
    })
}

/// Adds crawls, the crawls of other collections, and for files the crawl of just those files.
pub(crate) fn add(
    context: &Context,
    repository: &WriteRepository,
    name: &str,
    members: &[Cid],
    targets: &[String],
) -> Result<Difference> {
    let (held, store) = (crawls_held_for_undo(repository)?, &repository.store);
    let usable = usable_crawls(context, repository, &held)?;
    let (mut adds, mut divided) = (Vec::new(), BTreeMap::<Cid, Vec<Cid>>::new());
    for target in targets {
        let cid = resolve_local(&repository.share().seen_by(context.viewer), target)?;
        let not_stored = || {
            NodeError::NotHere.because(format!(
                "{} is no crawl or file that is stored here; `warchain put` or `warchain pin add` stores it, and `warchain ls ROOT --files` lists the files of a crawl",
                excerpt(target)
            ))
        };
        if matches!(type_of(repository, &cid)?.as_deref(), Some(Crawl::TYPE | Commit::TYPE)) {
            let crawls = crawls_in_pin(store, &cid)?;
            adds.extend(
                crawls.iter().all(|it| usable.contains(it)).then_some(crawls).ok_or_else(not_stored)?,
            );
            continue;
        }
        let mut sources = crawls_with(repository, &cid, |crawl| usable.contains(crawl))?;
        for crawl in held.intersection(&usable) {
            sources
                .extend(files_of(store, crawl)?.iter().any(|file| is_named_by(file, &cid)).then_some(*crawl));
        }
        if !sources.iter().any(|crawl| members.contains(crawl)) {
            divided.entry(best_source(repository, &sources)?.ok_or_else(not_stored)?).or_default().push(cid);
        }
    }
    let mut parts = Vec::new();
    for (crawl, named) in divided {
        let (mut files, is_named) =
            (files_of(store, &crawl)?, |file: &_| named.iter().any(|cid| is_named_by(file, cid)));
        if adds.contains(&crawl) || files.iter().all(is_named) {
            adds.push(crawl);
        } else {
            require_divisible(repository, &crawl)?;
            files.retain(is_named);
            parts.push((crawl, files));
        }
    }
    for (crawl, files) in parts {
        adds.push(derive_crawl(context, repository, &crawl, &files, name)?);
    }
    let mut known = HashSet::<_>::from_iter(members.iter().copied());
    adds.retain(|crawl| known.insert(*crawl));
    Ok(Difference { adds, removes: Vec::new() })
}

/// A crawl of that file alone is best, since it needs no new commit.
fn best_source(repository: &Repository, sources: &[Cid]) -> Result<Option<Cid>> {
    let mut ranked = Vec::new();
    for crawl in sources {
        let files = Crawl::read(&repository.store, crawl)?.files.count;
        ranked.push((files > 1, !may_divide(repository, crawl)?, *crawl));
    }
    Ok(ranked.into_iter().min().map(|(.., crawl)| crawl))
}

/// What the caller may add. Adding a crawl brings it under the collection's rules and readers, so a member of staff
/// may add only what is or was in a collection that they manage or, without limits, what they can read.
fn usable_crawls(context: &Context, repository: &Repository, held: &BTreeSet<Cid>) -> Result<BTreeSet<Cid>> {
    let (store, kept) = (&repository.store, all_crawls(repository)?);
    let Some(staff) = acting_staff(context)? else {
        return Ok(kept.into_iter().chain(held.iter().copied()).collect());
    };
    let (mut usable, visible) = (BTreeSet::new(), repository.share().seen_by(context.viewer).store);
    for crawl in kept.into_iter().filter(|_| staff.collections.is_empty()) {
        usable.extend((!visible.hides(&crawl)?).then_some(crawl));
    }
    for (_, head) in
        repository.roots().list(RootKind::Collections)?.iter().filter(|(name, _)| manages(context, name))
    {
        usable.extend(archive::crawls_under(store, head)?);
    }
    for hold in undo_holds(repository)? {
        if manages(context, &Commit::read(store, &hold.version)?.collection) {
            usable.extend(hold.read_crawls(repository)?);
        }
    }
    Ok(usable)
}
