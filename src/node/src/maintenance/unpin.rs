//! Removing a pin, a followed name or a collection.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Result, text};

use warchain_network::ipns::IpnsName;

use warchain_repository::handle::held_copies::owner_of_copy;
use warchain_repository::handle::kept::is_only_followed;
use warchain_repository::handle::unpacked::unpacked_crawl;
use warchain_repository::handle::{RootKind, WriteRepository};
use warchain_repository::pins::follows::{Follow, followed_names};
use warchain_repository::pins::release::{StillKept, release_pins, require_unneeded, still_kept};
use warchain_store::Cid;

use warchain_repository::pins::undo::give_up_held_crawl;

use crate::access::staff::{require_collection, require_no_limits};
use crate::chain::pending::detach_pending;
use crate::context::activity::record_done;
use crate::context::{Context, define_operation};
use crate::error::NodeError;
use crate::names::local::{collection_meant_by, publications, resolve_local};
use crate::replication::holder::give_up_copy;
use crate::replication::owner::withdraw::require_no_copies;

/// What `pin rm` did. Blocks stay until the next gc, and commits stay for ever.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Unpinned {
    /// The roots that are no longer pinned.
    #[serde(with = "text::list")]
    #[schema(value_type = Vec<text::CidSchema>)]
    pub roots: Vec<Cid>,
    /// The crawls that nothing keeps any more.
    #[serde(with = "text::list")]
    #[schema(value_type = Vec<text::CidSchema>)]
    pub released: Vec<Cid>,
    /// The collection whose name and history were dropped, if it was one.
    #[serde(default)]
    pub collection: Option<String>,
    /// What was under it and is still kept.
    #[serde(default)]
    #[schema(required)]
    pub left: Vec<StillKept>,
    /// What stays, and how to remove that.
    #[serde(default)]
    #[schema(required)]
    pub warnings: Vec<String>,
}

/// Removes the pin of a CID, stops following a name, or drops an own collection's history. It
/// refuses what has copies at partners, until `replicate` has given them up.
pub fn unpin(context: &Context, name: &str) -> Result<Unpinned> {
    match collection_meant_by(&context.reading_unfiltered()?, name)? {
        Some((collection, _)) => require_collection(context, collection)?,
        None => require_no_limits(context, "other pins are not theirs to remove")?,
    }
    context.execute(&Unpin { name: name.to_owned() })
}

define_operation!(
    "unpin", Unpin { name: String } -> Unpinned,
    |context| unpin_here(context, name).inspect(|_| record_done(context, "pin-rm", name, ""))
);

fn unpin_here(context: &Context, name: &str) -> Result<Unpinned> {
    let repository = context.writing()?;
    let roots = repository.roots();
    if let Some((name, head)) = collection_meant_by(&repository, name)? {
        return drop_collection(context, &repository, name, head);
    }
    let mut follows = followed_names(&repository)?;
    let mut versions = Vec::new();
    let cids: Vec<Cid> = match IpnsName::parse(name) {
        Some((ipns, path)) => {
            let others =
                Vec::from_iter(follows.extract_if(.., |follow| follow.name != format!("{ipns}{path}")));
            let is_shared = |cid: &Cid| others.iter().flat_map(Follow::versions).any(|it| it == *cid);
            let is_its_own =
                |cid: &Cid| !is_shared(cid) && is_only_followed(&repository, cid).unwrap_or(false);
            versions.extend(follows.iter().flat_map(Follow::versions));
            versions.iter().copied().filter(is_its_own).collect()
        }
        None => {
            let cid = resolve_local(&repository, name)?;
            follows.retain(|follow| follow.versions().any(|version| version == cid));
            versions.push(cid);
            [cid].into_iter().chain(unpacked_crawl(&repository.store, &cid)?).collect()
        }
    };
    let is_kept = |cid: &Cid| {
        [RootKind::Pins, RootKind::Wanted]
            .iter()
            .any(|kind| !matches!(roots.get(*kind, &cid.to_string()), Ok(None)))
    };
    let cids = Vec::from_iter(cids.into_iter().filter(is_kept));
    if cids.is_empty() && follows.is_empty() {
        if let [crawl] = versions[..]
            && give_up_held_crawl(&repository, &crawl)?
        {
            let warnings =
                vec!["the change that took it out of its collection can no longer be undone".to_owned()];
            return Ok(Unpinned {
                roots: versions.clone(),
                released: versions,
                collection: None,
                left: Vec::new(),
                warnings,
            });
        }
        return Err(NodeError::NotHere
            .because(format!("{} is not pinned; `warchain pin ls` lists what is", name.trim())));
    }
    let names = follows.iter().map(|follow| follow.name.clone()).chain(cids.iter().map(Cid::to_string));
    require_no_copies(context, &repository, &Vec::from_iter(names))?;
    cids.iter().try_for_each(|cid| require_unneeded(&repository, cid))?;
    for cid in &cids {
        // A copy goes only when it is named itself.
        let is_given_up =
            IpnsName::parse(name).is_none() && give_up_copy(&repository, cid, &*context.observer)?;
        if let Some(owner) = owner_of_copy(&repository, cid)?.filter(|_| !is_given_up) {
            return Err(NodeError::PinRefused.because(format!(
                "{cid} is a copy that is kept for {owner}; to give it up, lower the quota in config.toml, or take that key from its partners and try again"
            )));
        }
    }
    follows
        .iter()
        .try_for_each(|follow| roots.remove(RootKind::Follows, &Follow::root_name(&follow.name)))?;
    let (mut released, originals) = (Vec::new(), BTreeSet::from_iter(roots.list(RootKind::Originals)?));
    for cid in &cids {
        roots.remove(RootKind::Pending, &cid.to_string())?;
        released.extend(release_pins(&repository, &[*cid], &*context.observer)?);
        roots.remove(RootKind::Followed, &cid.to_string())?;
        roots.remove(RootKind::Unpacked, &cid.to_string())?;
        roots.remove(RootKind::Standalone, &cid.to_string())?;
        give_up_held_crawl(&repository, cid)?;
    }
    let mut rescued = roots.list(RootKind::Originals)?;
    rescued.retain(|entry| !originals.contains(entry));
    let (left, warnings) = still_kept(&repository, &versions, rescued)?;
    Ok(Unpinned { roots: cids, released, collection: None, left, warnings })
}

fn drop_collection(
    context: &Context,
    repository: &WriteRepository,
    name: &str,
    head: Cid,
) -> Result<Unpinned> {
    require_no_copies(context, repository, &[name.to_owned()])?;
    let roots = repository.roots();
    detach_pending(repository, name)?;
    let mut published = publications(repository)?;
    published.retain(|(_, publication)| publication.collection.as_deref() == Some(name));
    published.iter().try_for_each(|(label, _)| roots.remove(RootKind::Names, label))?;
    roots.remove(RootKind::Collections, name)?;
    let (left, mut warnings) = still_kept(repository, &[head], Vec::new())?;
    warnings.extend(published.iter().map(|(label, _)| {
        format!("the name under the key {label} is no longer published; peers may give its last record for 48 hours")
    }));
    Ok(Unpinned {
        roots: vec![head],
        released: Vec::new(),
        collection: Some(name.to_owned()),
        left,
        warnings,
    })
}
