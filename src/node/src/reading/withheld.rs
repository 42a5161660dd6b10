//! What a reader may be told about withheld content: the same grounds that replay gives.
//!
//! Excluded and closed content is left out before anything is counted, so it changes no answer.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Error, Result, Time};
use warchain_repository::catalog::{Catalog, url_index};
use warchain_repository::handle::Repository;
use warchain_store::dag::Walk;
use warchain_store::index::Order;
use warchain_store::{Cid, Codec, Store, WithholdReason};

use super::replay::{refusal_of_url, with_view};
use crate::context::Context;

/// No more captures with one body are looked at.
const MAX_COUNTED: usize = 10_000;

/// The kind of an open refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Ground {
    /// The content was destroyed.
    Erased,
    /// A rule refuses it.
    Blocked,
    /// A rule refuses it until a date.
    Embargoed,
    /// It holds a password or a key.
    Credentials,
}

/// Why something is withheld.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Withholding {
    /// The kind of refusal.
    pub ground: Ground,
    /// The end of an embargo.
    pub until: Option<Time>,
    /// The reason that the owner gave with the rule.
    pub reason: Option<String>,
}

impl Withholding {
    /// `None` if `error` is no refusal, or one that the reader must not learn of.
    pub fn of(error: &warchain_store::Error) -> Option<Self> {
        let warchain_store::Error::Withheld { reason, terms, .. } = error else { return None };
        let ground = match reason {
            WithholdReason::Erased => Ground::Erased,
            WithholdReason::Blocked => Ground::Blocked,
            WithholdReason::Embargoed => Ground::Embargoed,
            WithholdReason::Credentials => Ground::Credentials,
            _ => return None,
        };
        Some(Self { ground, until: terms.until.as_deref().and_then(Time::parse), reason: terms.note.clone() })
    }
}

/// Whole sentences for a reader.
impl fmt::Display for Withholding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self.ground {
            Ground::Erased => "This was archived, and later erased for good",
            Ground::Blocked => "The archive's owner has blocked this",
            Ground::Embargoed => "This is under embargo",
            Ground::Credentials => "This is withheld because it holds a password or a key",
        })?;
        self.until.iter().try_for_each(|until| write!(formatter, " until {until}"))?;
        self.reason.iter().try_for_each(|reason| write!(formatter, ". The reason given is “{reason}”"))?;
        formatter.write_str(".")
    }
}

/// The captures that are withheld on one ground.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct WithheldCaptures {
    /// Why.
    #[serde(flatten)]
    pub withholding: Withholding,
    /// How many. It is 0 if a rule covers an address, of which no capture can be mentioned.
    pub captures: u64,
}

/// What is openly withheld of an address, in one collection or in all that is kept. As in a search, it may have
/// been pasted with quotation marks or tracking parameters.
pub fn withheld_at(context: &Context, url: &str, collection: Option<&str>) -> Result<Vec<WithheldCaptures>> {
    let mut tally = Tally::default();
    for url in warchain_replay::likely_urls(url) {
        let mut of_url = Tally::default();
        if for_each_refusal_at(context, &url, collection, |refusal, count| of_url.add(&refusal, count))? {
            return Ok(of_url.into_list());
        }
        tally.0.extend(of_url.0);
    }
    Ok(tally.into_list())
}

/// For a URL of which nothing is shown: fails with the ground, if that may be given.
pub fn require_none_withheld_at(context: &Context, url: &str) -> Result<()> {
    let mut latest = None;
    for_each_refusal_at(context, url, None, |refusal, _| latest = Some(refusal))?;
    let Some(mut refusal) = latest else { return Ok(()) };
    // The reader asked for an address, and no list shows the CID of a withheld capture.
    if let Some(withholding) = Withholding::of(&refusal)
        && let warchain_store::Error::Withheld { message, .. } = &mut refusal
    {
        *message = format!("{url} is withheld. {withholding}");
    }
    Err(refusal.into())
}

/// Calls `each` with every open refusal in order of time, and with the number of captures that it is for.
/// Tells whether the URL has a capture that may be mentioned.
fn for_each_refusal_at(
    context: &Context,
    url: &str,
    collection: Option<&str>,
    mut each: impl FnMut(warchain_store::Error, u64),
) -> Result<bool> {
    // What is not a URL has no captures.
    let Ok(url) = &warchain_replay::whole_url(url) else { return Ok(false) };
    with_view(context, collection, false, |view| {
        let (store, raw, mut has_captures) = (view.catalog.store, view.catalog.store.unfiltered(), false);
        let (all, range) =
            (Catalog { store: &raw, ..view.catalog }, url_index::exactly(&url_index::key_of(url)));
        for row in all.rows(range, Order::Ascending, view.crawls.as_deref())? {
            let cid = row?.cid;
            if !store.hides(&cid)? {
                has_captures = true;
            } else if let Some(refusal) = open_refusal(store, &cid)? {
                has_captures = true;
                each(refusal, 1);
            }
        }
        // As replay does, it looks under other session ids last.
        if !has_captures
            && refusal_of_url(context, url)?.is_none_or(|it| it.is_hidden())
            && view.by_distance_of_url(url, Time::now())?.next().is_none()
        {
            let kind = url_index::OtherKey::Sessionless;
            let range = url_index::exactly(&kind.of(url));
            for row in all.rows_by(kind, range, Order::Ascending, view.crawls.as_deref())? {
                open_refusal(store, &row?.cid)?.into_iter().for_each(|refusal| each(refusal, 1));
            }
        }
        if let Some(refusal) = refusal_of_url(context, url)?.filter(|it| !has_captures && !it.is_hidden()) {
            each(refusal, 0);
        }
        Ok(has_captures)
    })
}

/// The captures with a certain body that are openly withheld.
pub(super) fn withheld_with_body(repository: &Repository, sha256: &Digest) -> Result<Vec<WithheldCaptures>> {
    let mut tally = Tally::default();
    for (cid, _) in repository.unfiltered().catalog().captures_with_body(sha256, MAX_COUNTED)? {
        open_refusal(&repository.store, &cid)?.iter().for_each(|refusal| tally.add(refusal, 1));
    }
    Ok(tally.into_list())
}

/// The grounds on which a crawl's file, or a part of it, is withheld. `None` if it must not be mentioned.
pub(crate) fn grounds_in_file(
    repository: &Repository,
    crawl: &Cid,
    file: &Cid,
) -> Result<Option<BTreeSet<Withholding>>> {
    let (store, raw) = (&repository.store, repository.store.unfiltered());
    let (mut grounds, mut walk) = (BTreeSet::new(), Walk::from_root(*file));
    walk.push(*crawl);
    while let Some(cid) = walk.next_cid() {
        match store.refusal(&cid)? {
            Some(refusal) if refusal.is_hidden() => return Ok(None),
            refusal => grounds.extend(refusal.as_ref().and_then(Withholding::of)),
        }
        if cid != *crawl
            && Codec::of(&cid) != Some(Codec::Raw)
            && let Some(block) = Error::if_available(raw.get(&cid))?
        {
            walk.descend(&block)?;
        }
    }
    Ok(Some(grounds))
}

/// Why `store` does not list a capture, if it does not and may say so.
fn open_refusal(store: &Store, cid: &Cid) -> Result<Option<warchain_store::Error>> {
    let erased = store.hides(cid)?.then(|| warchain_store::Error::erased(cid));
    Ok(store.refusal(cid)?.or(erased).filter(|it| !it.is_hidden()))
}

/// Counts captures by the ground on which they are withheld.
#[derive(Default)]
struct Tally(BTreeMap<Withholding, u64>);

impl Tally {
    fn add(&mut self, refusal: &warchain_store::Error, captures: u64) {
        if let Some(withholding) = Withholding::of(refusal) {
            *self.0.entry(withholding).or_default() += captures;
        }
    }

    fn into_list(self) -> Vec<WithheldCaptures> {
        self.0.into_iter().map(|(withholding, captures)| WithheldCaptures { withholding, captures }).collect()
    }
}
