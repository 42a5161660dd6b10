//! The collections that are kept here, as a curator presents them.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Error, Result, Time, text};
use warchain_formats::archive::{self, ChangeKind, Commit, Crawl, Description, FileKind};
use warchain_formats::keys::PublicKey;
use warchain_network::Config;
use warchain_repository::access::Viewer;
use warchain_repository::catalog::tallies::{Facet, Tally, for_each_tally};
use warchain_repository::handle::held_copies::held_copies;
use warchain_repository::handle::kept::{collection_head, named_cids};
use warchain_repository::handle::{Repository, RootKind};
use warchain_repository::package::description::description_in;
use warchain_repository::pins::undo::{UndoHold, undo_holds};
use warchain_store::Cid;
use warchain_store::dag::cbor::TypedNode as _;

use super::describe::MAX_PAGES;
use crate::access::staff::manages;
use crate::context::Context;
use crate::error::NodeError;
use crate::names::local::resolve_local;
use crate::pinning::size::crawl_bytes;
use crate::reading::replay::refusal_of_url;
use crate::transfer::terms::chain_and_configured_partners;

/// So many of a collection's first crawls are searched for a WACZ that describes it.
const MAX_DESCRIBING_CRAWLS: usize = 100;

/// Why a collection is here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum CollectionKind {
    /// It is this repository's own.
    Own,
    /// It is kept for a partner.
    Copy,
    /// It is one version, which was pinned or named by its CID.
    Pinned,
    /// It was deleted, and that can still be undone.
    Deleted,
}

/// One collection in a listing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct CollectionSummary {
    /// Its owner's name for it.
    pub name: String,
    /// Its curator's title, or else that of its first WACZ.
    pub title: Option<String>,
    /// The captures in its crawls.
    pub captures: u64,
    /// The size of their bodies, and of its snapshots of sites.
    pub bytes: u64,
    /// Its latest version that is here.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub version: Cid,
    /// When that was made.
    pub changed: Time,
    /// Why it is here.
    pub kind: CollectionKind,
    /// For a copy, the partner's key.
    pub owner: Option<PublicKey>,
    /// That partner's name on the chain, if it has one.
    pub owner_name: Option<String>,
    /// For one that was deleted, until when it can be brought back.
    pub undo_until: Option<Time>,
    /// Whether the caller may change it.
    pub may_change: bool,
}

/// All about one collection.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct CollectionDetails {
    /// What a listing has.
    #[serde(flatten)]
    pub summary: CollectionSummary,
    /// What it holds, and why.
    pub description: Option<String>,
    /// Who made it.
    pub creator: Option<String>,
    /// How it may be used.
    pub rights: Option<String>,
    /// What it is about.
    pub subjects: Vec<String>,
    /// Its curator's starting pages, or else up to 1,000 pages that its WACZ files list.
    pub pages: Vec<archive::StartingPage>,
    /// Its crawls, oldest first.
    #[serde(with = "text::list")]
    #[schema(value_type = Vec<text::CidSchema>)]
    pub crawls: Vec<Cid>,
}

/// A collection before it is counted.
struct Found {
    name: String,
    version: Cid,
    kind: CollectionKind,
    owner: Option<PublicKey>,
}

/// This repository's own collections by name, then the copies that it keeps, then the versions that it has pinned.
pub fn collections(context: &Context) -> Result<Vec<CollectionSummary>> {
    let (repository, mut listed) = (context.reading_unfiltered()?, Vec::new());
    let names = partner_names(context, &repository)?;
    for found in all_collections(&repository)? {
        let details = Error::if_available(describe(context, &repository, found, &names, 0))?;
        listed.extend(details.map(|it| it.summary));
    }
    Ok(listed)
}

/// A collection by its name here, by the name of a copy or of a followed IPNS name, or by a version's CID.
pub fn collection(context: &Context, name: &str) -> Result<CollectionDetails> {
    let repository = context.reading_unfiltered()?;
    let visible = repository.share().seen_by(context.viewer);
    let mut all = all_collections(&repository)?;
    let is_shown =
        |it: &Found| is_managed(context, it) || matches!(visible.store.refusal(&it.version), Ok(None));
    let named = Vec::from_iter(all.extract_if(.., |it| it.name == name && is_shown(it)));
    if named.len() > 1 && named[0].kind != CollectionKind::Own {
        return Err(NodeError::InvalidRequest.because(format!(
            "several collections of others are called {name}; name one by its version, which `warchain collection ls` shows"
        )));
    }
    let found = match named.into_iter().next() {
        Some(found) => found,
        None => {
            let version = resolve_local(&visible, name)?;
            let readable = if context.viewer == Viewer::Owner { &repository } else { &visible };
            let name = Commit::read(&readable.store, &version)?.collection;
            let unlisted = Found { name, version, kind: CollectionKind::Pinned, owner: None };
            all.into_iter().find(|it| it.version == version).unwrap_or(unlisted)
        }
    };
    describe(context, &repository, found, &partner_names(context, &repository)?, MAX_PAGES)
}

/// The deleted collections that the caller can bring back, the latest first.
pub fn deleted_collections(context: &Context) -> Result<Vec<CollectionSummary>> {
    let (repository, mut listed) = (context.reading_unfiltered()?, Vec::new());
    for (commit, hold) in
        deleted_versions(&repository)?.into_iter().filter(|(it, _)| manages(context, &it.collection))
    {
        let (store, mut captures, mut bytes) = (&repository.store, 0, 0);
        for crawl in hold.read_crawls(&repository)? {
            let crawl = Crawl::read(store, &crawl)?;
            (captures, bytes) = (captures + crawl.captures.count, bytes + crawl_bytes(store, &crawl)?);
        }
        listed.push(CollectionSummary {
            title: commit
                .parent
                .map(|it| archive::description_at(store, it))
                .transpose()?
                .and_then(|it| it.title),
            name: commit.collection,
            captures,
            bytes,
            version: hold.version,
            changed: commit.time,
            kind: CollectionKind::Deleted,
            owner: None,
            owner_name: None,
            undo_until: Some(hold.until),
            may_change: true,
        });
    }
    Ok(listed)
}

/// The deletes that can be undone, the latest first.
pub(crate) fn deleted_versions(repository: &Repository) -> Result<Vec<(Commit, UndoHold)>> {
    let mut deleted = Vec::new();
    for hold in undo_holds(repository)? {
        let commit = Commit::read(&repository.store, &hold.version)?;
        deleted.extend((commit.change == ChangeKind::Delete).then_some((commit, hold)));
    }
    deleted.sort_by_key(|(commit, hold)| std::cmp::Reverse((commit.time, hold.until)));
    Ok(deleted)
}

/// The name and the crawls of each collection that the caller may know of.
pub(crate) fn crawls_by_collection(
    context: &Context,
    repository: &Repository,
) -> Result<Vec<(String, Vec<Cid>)>> {
    let (visible, mut listed) = (repository.share().seen_by(context.viewer), Vec::new());
    for found in all_collections(repository)? {
        if is_managed(context, &found) || visible.store.refusal(&found.version)?.is_none() {
            let crawls = Error::if_available(archive::crawls_under(&repository.store, &found.version))?;
            // Another's collection may have the name of one here.
            let is_own = found.kind == CollectionKind::Own;
            let name = if is_own { found.name } else { format!("{} ({})", found.name, found.version) };
            listed.extend(crawls.map(|crawls| (name, crawls)));
        }
    }
    Ok(listed)
}

/// The context in which a curator lists the files or versions of a collection, even while a rule withholds it.
pub fn as_manager_of(context: &Context, name: &str) -> Result<Context> {
    let is_managed =
        manages(context, name) && collection_head(&context.reading_unfiltered()?, name)?.is_some();
    Ok(if is_managed { context.clone().seen_by(Viewer::Owner) } else { context.clone() })
}

fn is_managed(context: &Context, found: &Found) -> bool {
    context.viewer == Viewer::Owner || (found.kind == CollectionKind::Own && manages(context, &found.name))
}

fn all_collections(repository: &Repository) -> Result<Vec<Found>> {
    let own = |(name, version)| Found { name, version, kind: CollectionKind::Own, owner: None };
    let mut found = Vec::from_iter(repository.roots().list(RootKind::Collections)?.into_iter().map(own));
    let copies = Vec::from_iter(held_copies(repository)?.into_values());
    let is_version = |cid: &Cid| Commit::read(&repository.store, cid).is_ok();
    for copy in copies.iter().filter(|copy| copy.spare_since.is_none() || copy.bytes > 0) {
        let (name, kind, owner) = (copy.name.clone(), CollectionKind::Copy, Some(copy.owner));
        found.extend(copy.whole.filter(is_version).map(|version| Found { name, version, kind, owner }));
    }
    let listed = HashSet::<_>::from_iter(
        found.iter().map(|it| it.version).chain(copies.iter().flat_map(|it| it.versions())),
    );
    let crawls = HashSet::<_>::from_iter(repository.catalog().crawls()?);
    for version in named_cids(&repository.store, RootKind::Pins)? {
        if !listed.contains(&version)
            && !crawls.contains(&version)
            && let Ok(commit) = Commit::read(&repository.store, &version)
        {
            found.push(Found { name: commit.collection, version, kind: CollectionKind::Pinned, owner: None });
        }
    }
    Ok(found)
}

fn partner_names(context: &Context, repository: &Repository) -> Result<BTreeMap<PublicKey, String>> {
    if held_copies(repository)?.is_empty() {
        return Ok(BTreeMap::new());
    }
    let partners = chain_and_configured_partners(repository, &Config::read(&context.folder)?);
    Ok(Error::if_available(partners)?.unwrap_or_default())
}

fn describe(
    context: &Context,
    repository: &Repository,
    found: Found,
    partner_names: &BTreeMap<PublicKey, String>,
    max_pages: usize,
) -> Result<CollectionDetails> {
    let (store, is_managed) = (&repository.store, is_managed(context, &found));
    let visible = repository.share().seen_by(context.viewer);
    let counted = if is_managed { repository } else { &visible };
    let crawls = archive::visible_crawls_under(&counted.store, &found.version)?;
    let Tally(captures, bytes) = tally_of(counted, &crawls)?;
    let mut about = archive::description_at(store, found.version)?;
    fill_from_packages(&mut about, &visible, &crawls, max_pages)?;
    about.pages.truncate(max_pages);
    if !is_managed {
        about.pages.retain(|page| matches!(refusal_of_url(context, &page.url), Ok(None)));
    }
    let Description { title, description, creator, rights, subjects, pages } = about;
    let summary = CollectionSummary {
        may_change: is_managed && found.kind == CollectionKind::Own,
        name: found.name,
        title,
        captures,
        bytes,
        version: found.version,
        changed: Commit::read(store, &found.version)?.time,
        kind: found.kind,
        owner: found.owner,
        owner_name: found.owner.and_then(|key| partner_names.get(&key).cloned()).filter(|it| !it.is_empty()),
        undo_until: None,
    };
    Ok(CollectionDetails { summary, description, creator, rights, subjects, pages, crawls })
}

/// The captures of these crawls that the repository's viewer may see, and the size of their content.
pub(crate) fn tally_of(repository: &Repository, crawls: &[Cid]) -> Result<Tally> {
    let (mut uncounted, mut total) = (HashSet::from_iter(crawls.iter().copied()), Tally::default());
    let has_rules = !repository.access.rule_set().is_empty();
    for_each_tally(repository.catalog(), &uncounted.clone(), Facet::Total, has_rules, |crawl, _, tally| {
        uncounted.remove(crawl);
        total.add(tally);
    })?;
    // The snapshot of a site has no captures.
    for crawl in uncounted {
        if let Some(crawl) =
            Error::if_available(Crawl::read(&repository.store, &crawl))?.filter(|it| it.captures.count == 0)
        {
            total.add(Tally(0, crawl_bytes(&repository.store.unfiltered(), &crawl)?));
        }
    }
    Ok(total)
}

/// Takes what the curator has not said from the WACZ files among `crawls`.
fn fill_from_packages(
    about: &mut Description,
    repository: &Repository,
    crawls: &[Cid],
    max_pages: usize,
) -> Result<()> {
    let (store, max_pages) = (&repository.store, if about.pages.is_empty() { max_pages } else { 0 });
    for crawl in crawls.iter().take(MAX_DESCRIBING_CRAWLS) {
        let Some(crawl) = Error::if_available(Crawl::read(store, crawl))? else { continue };
        for file in crawl.read_files(store) {
            if about.title.is_some() && about.pages.len() >= max_pages {
                return Ok(());
            }
            let Some(file) = Error::if_available(file)?.filter(|it| it.file_kind == FileKind::Wacz) else {
                continue;
            };
            let found = description_in(&file, store, max_pages.saturating_sub(about.pages.len()))?;
            about.title = about.title.take().or(found.title);
            about.description = about.description.take().or(found.description);
            about.pages.extend(found.pages);
        }
    }
    Ok(())
}
