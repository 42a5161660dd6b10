//! What a change of a collection frees, what stays and why, and which partners let go.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use warchain_common::text::{self, counted};
use warchain_common::{Error, Result, Time};
use warchain_formats::archive::{ChangeKind, Commit, Crawl};
use warchain_formats::keys::PublicKey;
use warchain_repository::access::Viewer;
use warchain_repository::handle::kept::{collection_head, crawls_in_pin, named_cids};
use warchain_repository::handle::{Repository, RootKind};
use warchain_repository::pins::originals::needed_originals;
use warchain_store::Cid;
use warchain_store::dag::cbor::TypedNode as _;

use super::files::files_of;
use super::finish::undone_by;
use super::finish::{crawls_in_collections, labels_following, only_in, reason_to_stay_pinned, undo_deadline};
use crate::access::staff::manages;
use crate::context::Context;
use crate::pinning::size::content_bytes;
use crate::replication::owner::changes::copies_of;

/// What a change of a collection did, or would do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct CollectionChanged {
    /// The collection's name from now on.
    pub name: String,
    /// Whether a new version was made. A dry run makes none, and nor does a request for what is so already.
    pub changed: bool,
    /// The latest version.
    #[serde(with = "text::optional")]
    #[schema(value_type = Option<text::CidSchema>)]
    pub version: Option<Cid>,
    /// What that version does.
    pub change: Option<ChangeKind>,
    /// For an undo, the change that it takes back.
    pub undoes: Option<ChangeKind>,
    /// The crawls that join it.
    #[serde(with = "text::list")]
    #[schema(value_type = Vec<text::CidSchema>)]
    pub added: Vec<Cid>,
    /// The crawls that leave it.
    #[serde(with = "text::list")]
    #[schema(value_type = Vec<text::CidSchema>)]
    pub removed: Vec<Cid>,
    /// The files that nothing keeps once the time for an undo is over.
    pub freed_files: u64,
    /// Their size before compression. The disk gains less where other files share their content.
    pub freed_bytes: u64,
    /// What leaves the collection, and is still kept.
    pub stays: Vec<Staying>,
    /// The partners that let go of what leaves, after their grace period.
    pub partners: Vec<Partner>,
    /// Until when what leaves is kept, so that the change can be undone.
    pub undo_until: Option<Time>,
    /// What else follows.
    pub warnings: Vec<String>,
}

/// A crawl that leaves a collection, and is still kept, whole or in part.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Staying {
    /// The crawl; or, for the originals of revisits, the crawl that needs them.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub cid: Cid,
    /// Why.
    pub reason: String,
}

/// An institution that has a copy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Partner {
    /// Its key.
    pub key: PublicKey,
    /// Its name on the chain; may be empty.
    pub name: String,
}

impl CollectionChanged {
    pub(crate) fn nothing(name: &str, head: Option<Cid>) -> Self {
        let warnings = vec!["the collection is so already, and gets no new version".to_owned()];
        Self { name: name.to_owned(), version: head, warnings, ..Self::default() }
    }
}

/// What follows from `commit`, which is not yet a version of the collection `name`.
pub(crate) fn effects_of(
    context: &Context,
    repository: &Repository,
    name: &str,
    commit: &Commit,
    [before, after]: [&[Cid]; 2],
) -> Result<CollectionChanged> {
    let (added, removed, is_delete) =
        (only_in(after, before), only_in(before, after), commit.change == ChangeKind::Delete);
    let undone = undone_by(repository, commit)?;
    let mut report = CollectionChanged {
        name: commit.collection.clone(),
        version: commit.parent,
        change: Some(commit.change),
        undoes: undone.map(|(_, it)| it.change),
        warnings: warnings_of_rules(repository, name, &added)?,
        ..CollectionChanged::default()
    };
    if is_delete || !removed.is_empty() {
        report.stays = staying(context, repository, name, &removed)?;
        let rule_set = repository.access.rule_set();
        let is_ruled = rule_set
            .rules()
            .iter()
            .any(|it| it.withholds() && it.is_for_own_collection(name) && !it.has_lapsed(Time::now()));
        report.warnings.extend((is_ruled && !is_delete && !report.stays.is_empty()).then(|| {
            format!("what leaves stays under the rules of {name}, in other collections too; `warchain access allow CID` opens a crawl that has left")
        }));
        let freed = only_in(&removed, &Vec::from_iter(report.stays.iter().map(|it| it.cid)));
        (report.freed_files, report.freed_bytes) = size_of_freed(repository, &freed, &added)?;
        for (crawl, originals) in needed_originals(repository, &freed)? {
            let reason = format!(
                "its revisits need {} of the collection, which it keeps",
                counted(originals.len() as u64, "capture")
            );
            report.stays.push(Staying { cid: crawl, reason });
        }
        report.partners = copies_of(context, repository, name)?
            .1
            .into_iter()
            .map(|(key, name)| Partner { key, name })
            .collect();
        report.undo_until = Some(undo_deadline(context)?);
    }
    if is_delete && !labels_following(repository, name)?.is_empty() {
        report
            .warnings
            .push("its IPNS name is no longer published; peers may give its last record for 48 hours".into());
    }
    Ok(CollectionChanged { added, removed, ..report })
}

fn staying(context: &Context, repository: &Repository, name: &str, leaving: &[Cid]) -> Result<Vec<Staying>> {
    let (store, visible) = (&repository.store, repository.share().seen_by(context.viewer));
    let (collections, mut pins, mut stays) =
        (crawls_in_collections(repository)?, BTreeMap::new(), Vec::new());
    for pin in named_cids(store, RootKind::Pins)? {
        let crawls = Error::if_available(crawls_in_pin(store, &pin))?.unwrap_or_default();
        pins.extend(crawls.into_iter().filter(|crawl| *crawl != pin).map(|crawl| (crawl, pin)));
    }
    for crawl in leaving {
        let reason = match collections.get(crawl).into_iter().flatten().find(|other| *other != name) {
            Some(other) if manages(context, other) || collection_head(&visible, other)?.is_some() => {
                Some(format!("it is also in the collection {other}"))
            }
            Some(_) => Some("it is also kept for another reason".to_owned()),
            None => pins.get(crawl).map(|pin| format!("the pin {pin} includes it")),
        };
        let reason = reason.or(reason_to_stay_pinned(repository, crawl)?.map(str::to_owned));
        stays.extend(reason.map(|reason| Staying { cid: *crawl, reason }));
    }
    Ok(stays)
}

/// How many files only these crawls have, and their size.
fn size_of_freed(repository: &Repository, freed: &[Cid], joining: &[Cid]) -> Result<(u64, u64)> {
    let (store, freed, mut counted) = (&repository.store, BTreeSet::from_iter(freed), BTreeSet::new());
    for crawl in joining {
        counted.extend(files_of(store, crawl)?.into_iter().map(|(_, file)| file.content));
    }
    let (mut files, mut bytes) = (0, 0u64);
    // A crawl that is damaged must not stand in the way of its own removal.
    for crawl in freed.iter().filter_map(|crawl| Crawl::read(store, crawl).ok()) {
        for file in crawl.read_files(store).filter_map(Result::ok).filter(|file| counted.insert(file.content))
        {
            if repository.catalog().crawls_with_file(&file.content)?.iter().all(|crawl| freed.contains(crawl))
            {
                let size = Error::if_available(content_bytes(store, &file))?.unwrap_or(file.size);
                (files, bytes) = (files + 1, bytes.saturating_add(size));
            }
        }
    }
    Ok((files, bytes))
}

/// Rules stay with a crawl wherever it goes, and a collection's rules reach each crawl that joins it.
fn warnings_of_rules(repository: &Repository, name: &str, joining: &[Cid]) -> Result<Vec<String>> {
    let (rule_set, public) =
        (repository.access.rule_set(), repository.share().seen_by(Viewer::Stranger).store);
    let is_ruled = rule_set
        .rules()
        .iter()
        .any(|it| it.withholds() && it.is_for_own_collection(name) && !it.has_lapsed(Time::now()));
    let mut differing = 0;
    for crawl in joining {
        differing += u64::from(public.hides(crawl)? != is_ruled);
    }
    let crawls = counted(differing, "crawl");
    Ok(Vec::from_iter((differing > 0).then(|| match is_ruled {
        true => format!("the rules of {name} now withhold {crawls} that anyone could read, in other collections too; what the chain has of them stays public"),
        false => format!("a rule that came with them still withholds {crawls}; `warchain access ls` lists it"),
    })))
}
