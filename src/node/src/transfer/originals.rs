//! Fetching the originals of revisits.

use std::collections::{BTreeSet, HashMap};

use warchain_common::Result;
use warchain_common::text::counted;
use warchain_formats::archive::{Capture, Original};
use warchain_repository::handle::completeness::is_whole;
use warchain_repository::pins::originals::{keep_originals, revisits_in};
use warchain_store::Cid;
use warchain_store::dag::cbor::TypedNode as _;

use super::copier::Copier;
use super::evidence::MAX_SUBJECTS;
use super::left_out::copy_without_withheld;

/// A revisit whose original is not here, or perhaps not the true one.
struct MissingOriginal {
    cid: Cid,
    revisit: Capture,
    stand_in: Option<Cid>,
}

struct Offer {
    revisit: Cid,
    original: Cid,
    /// Whether the original's bytes have the revisit's digest.
    is_checked: bool,
}

/// Fetches the originals that the revisits under `owner` lack here, with their receipts.
pub(crate) fn copy_originals(copier: &mut Copier, owner: &Cid) -> Result<()> {
    let repository = &copier.online.repository;
    let mut lacking = Vec::new();
    for (cid, revisit) in revisits_in(&repository.store, owner)? {
        let here = repository.catalog().original_of(&revisit)?;
        if here.as_ref().is_none_or(Original::may_have_better_match) {
            lacking.push(MissingOriginal { cid, revisit, stand_in: here.map(|it| it.cid) });
        }
    }
    let (mut originals, mut unmet, mut unchecked) = (BTreeSet::new(), 0, 0);
    for some in lacking.chunks(MAX_SUBJECTS) {
        let offers = offers_for(copier, some)?;
        for lacking in some {
            let best = offers
                .iter()
                .filter(|offer| offer.revisit == lacking.cid)
                .max_by_key(|offer| offer.is_checked);
            unmet += u64::from(best.is_none() && lacking.stand_in.is_none());
            unchecked += u64::from(best.is_some_and(|offer| !offer.is_checked));
            originals.extend(best.map(|offer| offer.original));
        }
    }
    if unmet > 0 {
        let revisits = counted(unmet, "revisit");
        copier.warnings.push(format!("no peer gave an original that bears out {revisits} under {owner}"));
    }
    if unchecked > 0 {
        let revisits = counted(unchecked, "revisit");
        copier.warnings.push(format!(
            "no digest ties {revisits} under {owner} to the original that a peer gave; only a chain that commits both does"
        ));
    }
    if originals.is_empty() {
        return Ok(());
    }
    keep_originals(&copier.online.writing()?, owner, originals, copier.online.observer())
}

/// Fetches what peers offer as originals, and returns those that can be believed: by the digest
/// of their bytes, or else by a commit on every chain that commits the revisit.
fn offers_for(copier: &mut Copier, lacking: &[MissingOriginal]) -> Result<Vec<Offer>> {
    let (store, ledger) = (&copier.online.repository.store, copier.online.repository.ledger());
    let by_cid: HashMap<Cid, &MissingOriginal> = lacking.iter().map(|it| (it.cid, it)).collect();
    let mut answer = copier.ask_about(&Vec::from_iter(by_cid.keys().copied()))?;
    answer
        .originals
        .retain(|(revisit, original)| by_cid.get(revisit).is_some_and(|it| it.stand_in != Some(*original)));
    let offered = Vec::from_iter(answer.originals.iter().map(|it| it.1));
    copy_without_withheld(copier, &offered, |copier| {
        copier.fetch_extras(&offered, "the original of a revisit")
    })?;
    let mut offers = Vec::new();
    for (revisit, original) in BTreeSet::from_iter(answer.originals.iter().copied()) {
        let repeating = &by_cid[&revisit].revisit;
        let fitting = Capture::read(store, &original).ok().filter(|it| repeating.basis_for(it).is_some());
        let Some(capture) = fitting.filter(|_| is_whole(store, &original, false).unwrap_or(false)) else {
            continue;
        };
        let is_checked = matches!(repeating.is_repeat_of(&capture, store), Ok(Some(true)));
        offers.push(Offer { revisit, original, is_checked });
    }
    let subjects =
        offers.iter().flat_map(|it| [it.original].into_iter().chain((!it.is_checked).then_some(it.revisit)));
    copier.take_receipts(&answer, &subjects.collect(), true)?;
    let chains = ledger.chains_of(&Vec::from_iter(offers.iter().flat_map(|it| [it.revisit, it.original])))?;
    let mut vouched = chains.chunks(2).map(|pair| !pair[0].is_empty() && pair[0].is_subset(&pair[1]));
    offers.retain(|offer| vouched.next().unwrap_or(false) || offer.is_checked);
    Ok(offers)
}
