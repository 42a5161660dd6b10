//! Making the next version of a collection.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use warchain_common::text::{counted, excerpt};
use warchain_common::{Code, Result};
use warchain_formats::archive::{self, ChangeKind, Commit, Contents, as_raw_block};
use warchain_ledger::chain::HASH;
use warchain_repository::handle::kept::{check_collection_name, collection_head, mark_root, named_cids};
use warchain_repository::handle::{Repository, RootKind, WriteRepository};
use warchain_repository::integrity::gc::merge_small_packs;
use warchain_store::dag::list::List;
use warchain_store::{Block, Cid};

use super::describe::DescriptionEdit;
use super::effects::{CollectionChanged, effects_of};
use super::finish::{CHANGE_ROOT, crawls_in_collections, finish_change};
use super::listing::deleted_versions;
use super::members::{self, Difference};
use super::names::{has_deleted_namesake, require_free_name};
use super::undo::undo;
use crate::access::staff::require_collection;
use crate::chain::pending::{DEFAULT_TIMEOUT, index_new_blocks};
use crate::chain::session::chain_session;
use crate::chain::task::CommitTask;
use crate::context::activity::recorded;
use crate::context::{Context, Operation, unlock_key};
use crate::error::NodeError;
use crate::jobs::watches::list::count_watches_into;
use crate::replication::owner::changes::copies_of;
use crate::storing::commit::refuse_former_name;

/// So many CIDs fit one version.
const MAX_CHANGED_CRAWLS: usize = 8000;

/// What to do to a collection.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Edit {
    /// Adds crawls, files or the crawls of other collections. It makes the collection if that is new.
    Add(Vec<String>),
    /// Takes out crawls or files.
    Remove(Vec<String>),
    Rename(String),
    Describe(Box<DescriptionEdit>),
    /// With `dry_run`, only tells what would follow.
    Delete {
        dry_run: bool,
    },
    /// Takes back the latest change that is still in force.
    Undo,
}

/// One change of one collection.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangeCollection {
    pub name: String,
    pub edit: Edit,
}

/// Makes a new version of a collection. Its copies, rules, readers and IPNS name go with it.
pub fn change_collection(context: &Context, name: &str, edit: Edit) -> Result<CollectionChanged> {
    check_collection_name(name)?;
    require_collection(context, name)?;
    context.execute(&ChangeCollection { name: name.to_owned(), edit })
}

impl Operation for ChangeCollection {
    const NAME: &str = "change-collection";
    type Output = CollectionChanged;

    fn run(&self, context: &Context) -> Result<CollectionChanged> {
        let (name, repository) = (self.name.as_str(), context.writing()?);
        repository.store.roots().require_intact(RootKind::Collections.name(), name)?;
        let pinned_before = BTreeSet::from_iter(named_cids(&repository.store, RootKind::Pins)?);
        let head = self.head(&repository)?;
        let before =
            head.map(|head| archive::crawls_under(&repository.store, &head)).transpose()?.unwrap_or_default();
        let Some((commit, after)) = self.next_version(context, &repository, head, &before)? else {
            return Ok(CollectionChanged::nothing(name, head));
        };
        let (blocks, version) = encode(&repository, commit.clone(), &before, &after)?;
        let mut report = effects_of(context, &repository, name, &commit, [&before, &after])?;
        let new = &commit.collection;
        if (head.is_none() || new != name) && has_deleted_namesake(&repository, new)? {
            report.warnings.push(format!(
                "a deleted collection was called {new} too; to bring that back, first rename this one"
            ));
        }
        if self.edit == (Edit::Delete { dry_run: true }) {
            return Ok(report);
        }
        if copies_of(context, &repository, name)?.0 > 0 {
            // A wrong passphrase must show before anything changes.
            unlock_key(context, &repository)?;
        }
        let in_collections = crawls_in_collections(&repository)?;
        for crawl in
            commit.adds.iter().filter(|it| pinned_before.contains(it) && !in_collections.contains_key(it))
        {
            mark_root(&repository, RootKind::Standalone, crawl)?;
        }
        let (_held, (action, detail)) = (repository.store.put(&blocks)?, self.describe(&version));
        recorded(context, (action, name, &detail), || {
            Ok(repository.roots().set(RootKind::Changing, CHANGE_ROOT, &version)?)
        })?;
        finish_change(context, &repository)?;
        merge_small_packs(&repository, &*context.observer);
        report.warnings.extend(commit_new_crawls(context, repository.into_reader(), &commit.adds)?);
        Ok(CollectionChanged { changed: true, version: Some(version), ..report })
    }
}

impl ChangeCollection {
    /// The version to go on from. Only `add` needs none.
    fn head(&self, repository: &Repository) -> Result<Option<Cid>> {
        let (name, head) = (&self.name, collection_head(repository, &self.name)?);
        if head.is_some() || matches!(self.edit, Edit::Add(_)) {
            return Ok(head);
        }
        let deleted =
            deleted_versions(repository)?.into_iter().find(|(commit, _)| commit.collection == *name);
        let advice = match deleted {
            Some((_, hold)) if self.edit == Edit::Undo => return Ok(Some(hold.version)),
            Some(_) => format!("; it was deleted, and `warchain collection undo {name}` brings it back"),
            None if self.edit == Edit::Undo => {
                "; one that was deleted is gone for good once its time for an undo is over".into()
            }
            None => String::new(),
        };
        Err(NodeError::NoSuchCollection
            .because(format!("{:?} is not the name of a collection here{advice}", excerpt(name))))
    }

    /// The new version and its crawls; `None` if it would change nothing.
    fn next_version(
        &self,
        context: &Context,
        repository: &WriteRepository,
        head: Option<Cid>,
        before: &[Cid],
    ) -> Result<Option<(Commit, Vec<Cid>)>> {
        let (name, store) = (self.name.as_str(), &repository.store);
        let version = |change| Commit::new(change, name, head);
        let (change, Difference { adds, removes }) = match (&self.edit, head) {
            (Edit::Add(targets), _) => {
                if head.is_none() {
                    refuse_former_name(repository, name)?;
                }
                (ChangeKind::Add, members::add(context, repository, name, before, targets)?)
            }
            (Edit::Remove(targets), _) => {
                (ChangeKind::Remove, members::remove(context, repository, name, before, targets)?)
            }
            (Edit::Rename(new), _) if new == name => return Ok(None),
            (Edit::Rename(new), _) => {
                require_free_name(repository, name, new)?;

                return Ok(Some((Commit::new(ChangeKind::Rename, new, head), before.to_vec())));
            }
            (Edit::Describe(edit), Some(head)) => {
                let old = archive::description_at(store, head)?;
                let description = Some(edit.applied_to(old.clone())?).filter(|new| *new != old);
                let is_new = description.is_some();
                return Ok(is_new
                    .then(|| (Commit { description, ..version(ChangeKind::Describe) }, before.to_vec())));
            }
            (edit, head) => {
                let undone = head.filter(|_| *edit == Edit::Undo).map(|head| undo(repository, name, head));
                // To undo a first version is to delete the collection.
                return match undone.transpose()?.flatten() {
                    None => require_no_watches(repository, name)
                        .map(|()| Some((version(ChangeKind::Delete), Vec::new()))),
                    undone => Ok(undone),
                };
            }
        };
        let count = adds.len() + removes.len();
        NodeError::TooLarge.unless(
            count <= MAX_CHANGED_CRAWLS,
            &format!("one change moves at most {MAX_CHANGED_CRAWLS} crawls"),
        )?;
        let leaving = HashSet::<_>::from_iter(&removes);
        let after = before.iter().filter(|crawl| !leaving.contains(crawl)).chain(&adds).copied().collect();
        Ok((count > 0).then(|| (Commit { adds, removes, ..version(change) }, after)))
    }

    /// The action and the detail for the activity record.
    fn describe(&self, version: &Cid) -> (&'static str, String) {
        let list = |targets: &[String]| match targets {
            [only] => only.clone(),
            _ => counted(targets.len() as u64, "item"),
        };
        let (action, what) = match &self.edit {
            Edit::Add(targets) => ("collection-add", format!("{}; ", list(targets))),
            Edit::Remove(targets) => ("collection-rm", format!("{}; ", list(targets))),
            Edit::Rename(new) => ("collection-rename", format!("to {new}; ")),
            Edit::Describe(_) => ("collection-describe", String::new()),
            Edit::Delete { .. } => ("collection-delete", String::new()),
            Edit::Undo => ("collection-undo", String::new()),
        };
        (action, format!("{what}version {version}"))
    }
}

fn require_no_watches(repository: &Repository, name: &str) -> Result<()> {
    let count = count_watches_into(repository.store.folder(), name)?;
    NodeError::CollectionRefused.unless(
        count == 0,
        &format!("{name} gets the captures of {}; `warchain watch ls` lists them, and `warchain watch rm` stops them", counted(count, "watched page")),
    )
}

/// The blocks of a version, and its CID.
fn encode(
    repository: &Repository,
    mut commit: Commit,
    before: &[Cid],
    after: &[Cid],
) -> Result<(Vec<Block>, Cid)> {
    let mut blocks = Vec::new();
    let includes_parent =
        after.starts_with(before) && !matches!(commit.change, ChangeKind::Delete | ChangeKind::Undo);
    if let Some(parent) = commit.parent.filter(|_| !includes_parent) {
        let earlier =
            archive::history(&repository.store, parent).map(|it| it.map(|(cid, _)| as_raw_block(&cid)));
        let history = List::write(earlier.collect::<Result<Vec<_>>>()?.into_iter().rev(), HASH, &mut blocks)?;
        commit.contents =
            Some(Contents { crawls: List::write(after.iter().copied(), HASH, &mut blocks)?, history });
    }
    let block = commit.to_block(HASH)?;
    let version = *block.cid();
    blocks.push(block);
    Ok((blocks, version))
}

/// Waits for the commits of the crawls that were made of some files of others, and warns of those that stay pending.
fn commit_new_crawls(context: &Context, repository: Repository, crawls: &[Cid]) -> Result<Vec<String>> {
    let (pending, mut warnings) = (named_cids(&repository.store, RootKind::Pending)?, Vec::new());
    for crawl in crawls.iter().filter(|crawl| pending.contains(crawl)) {
        let committed =
            chain_session(context, &repository, &unlock_key(context, &repository)?).and_then(|mut it| {
                it.commit(&CommitTask::Crawl(*crawl), context.timeout.unwrap_or(DEFAULT_TIMEOUT))
            });
        match committed {
            Ok(_) => index_new_blocks(&repository, context)?,
            Err(error) => warnings.push(format!("the commit of {crawl} is pending: {error}")),
        }
    }
    Ok(warnings)
}
