//! Adding and listing pins.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use warchain_common::{Error, Result, text};
use warchain_formats::keys::PublicKey;
use warchain_repository::handle::held_copies::held_copies;
use warchain_repository::handle::kept::{all_crawls, keep_root, named_cids};
use warchain_repository::handle::{HasRoots, RootKind};
use warchain_repository::pins::follows::followed_names;
use warchain_store::Cid;

use super::download::{PinKind, Pinned, pin_root};
use super::follow::{follow_name, pin_latest_version};
use crate::context::{Context, define_operation};
use crate::names::local::ipns_name;
use crate::names::remote::target_of;
use crate::transfer::copier::{Copier, go_online};
use crate::transfer::need::copy_receipts;
use crate::transfer::originals::copy_originals;

/// One pin in a listing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Pin {
    /// Its root.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub cid: Cid,
    /// What that is; unknown until its block is here.
    pub kind: Option<PinKind>,
    /// Whether all of it has come. If not, `serve` or another `pin add` goes on with it.
    pub complete: bool,
    /// The IPNS name that it follows, or the name of a collection: this repository's own, or a partner's.
    pub name: Option<String>,
    /// The partner that it is kept for, if it is a copy.
    pub owner: Option<PublicKey>,
}

/// Keeps a CID, or follows an IPNS name, fetching from peers what is missing or damaged here.
pub fn pin(context: &Context, name: &str) -> Result<Pinned> {
    context.execute(&AddPin { name: name.to_owned() })
}

define_operation!("pin", AddPin { name: String } -> Pinned, |context| pin_here(context, name),
    recorded as |pinned| ("pin-add", pinned.root.to_string(), pinned.name.clone().unwrap_or_default())
);

fn pin_here(context: &Context, name: &str) -> Result<Pinned> {
    let online = go_online(context)?;
    if let Some((ipns, path)) = ipns_name(&online.repository, name)? {
        return follow_name(&online, &format!("{ipns}{path}"));
    }
    let root = target_of(&online, name)?;
    pin_root(&online, &root, false, |writable| keep_root(writable, RootKind::Wanted, &root))
}

/// Goes on with a pin unless it was removed meanwhile, and returns a root that is newly whole.
pub(crate) fn resume_pin(context: &Context, name: &str) -> Result<Option<Cid>> {
    let online = go_online(context)?;
    let pinned = match name.strip_prefix("/ipns/") {
        Some(name) => pin_latest_version(&online, name)?,
        None => Some(pin_root(&online, &warchain_store::parse_cid(name)?, true, |_| Ok(()))?),
    };
    pinned.iter().flat_map(|it| &it.transfer.warnings).for_each(|warning| context.observer.notice(warning));
    Ok(pinned.map(|pinned| pinned.root))
}

/// Asks again for the commits of crawls that arrived without them, as from Kubo.
pub(crate) fn seek_evidence(context: &Context) -> Result<()> {
    let repository = context.reading_unfiltered()?;
    let committed: HashSet<_> = repository.ledger().roots()?.into_iter().collect();
    let mut unproven = all_crawls(&repository)?;
    unproven.retain(|crawl| !committed.contains(crawl));
    let Some(first) = unproven.first() else { return Ok(()) };
    let seek = |copier: &mut Copier| {
        copy_receipts(copier, &unproven)?;
        unproven.iter().try_for_each(|crawl| match repository.ledger().batches_of(crawl)?[..] {
            [] => Ok(()),
            _ => copy_originals(copier, crawl),
        })
    };
    go_online(context)?.copy(first, seek).map(drop)
}

/// Every pin and own collection, the unfinished first.
pub fn pins(context: &Context) -> Result<Vec<Pin>> {
    let repository = context.reading_for_listing()?;
    let (store, follows) = (&repository.store, followed_names(&repository)?);
    let wanted = named_cids(store, RootKind::Wanted)?;
    let pinned = named_cids(store, RootKind::Pins)?.into_iter().filter(|cid| !wanted.contains(cid));
    let followed = |cid: Cid| follows.iter().find(|it| it.versions().any(|version| version == cid));
    let named =
        wanted.iter().copied().chain(pinned).map(|cid| (cid, followed(cid).map(|it| it.name.clone())));
    let own =
        store.typed_roots().list(RootKind::Collections)?.into_iter().map(|(name, head)| (head, Some(name)));
    let copies = held_copies(&repository)?;
    let pin = |(cid, name): (Cid, Option<String>)| {
        let copy = copies.values().find(|copy| copy.versions().any(|it| it == cid));
        Ok(Pin {
            cid,
            kind: Error::if_available(PinKind::of(store, &cid))?,
            complete: !wanted.contains(&cid),
            name: name.or(copy.map(|it| it.name.clone())),
            owner: copy.map(|it| it.owner),
        })
    };
    let shown = named.chain(own).filter(|(cid, _)| matches!(store.hides(cid), Ok(false)));
    shown.map(pin).collect()
}
