//! Keeping the ledger of an owner whose chain has no other member, and so no other copy.
//!
//! Its blocks are only held for a repair to ask for. They are not indexed, and prove nothing here.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Result, state_file};
use warchain_formats::keys::PublicKey;
use warchain_ledger::chain::QuorumCertificate;
use warchain_repository::handle::RootKind;
use warchain_repository::handle::held_copies::{REPLICATION_FOLDER, held_copies};
use warchain_repository::integrity::gc::merge_small_packs;
use warchain_store::dag::cbor::TypedNode as _;
use warchain_store::{Cid, dag};

use super::records::message::SoloLedger;
use super::state::ReplicationState;
use crate::context::Context;
use crate::error::NodeError;
use crate::transfer::copier::go_online;

const FILE: &str = "ledgers.json";
/// An owner's ledgers may be this much larger than the copies that are kept for it.
const ALLOWED_EXTRA_BYTES: u64 = 64 << 20;

/// The bytes that were fetched for each owner's ledgers.
#[derive(Default, Serialize, Deserialize)]
struct FetchedLedgers {
    bytes: BTreeMap<PublicKey, u64>,
}

pub(crate) fn keep_ledgers(context: &Context, replication: &ReplicationState) -> Result<()> {
    let (repository, mut allowances) = (context.reading_unfiltered()?, BTreeMap::<_, u64>::new());
    for copy in held_copies(&repository)?.into_values() {
        let allowance = allowances.entry(copy.owner).or_insert(ALLOWED_EXTRA_BYTES);
        *allowance = allowance.saturating_add(copy.bytes);
    }
    let (roots, path) = (repository.roots(), context.folder.join(REPLICATION_FOLDER).join(FILE));
    let mut fetched = state_file::read::<FetchedLedgers>(&path)?.unwrap_or_default();
    for name in roots.names(RootKind::Ledgers)? {
        if let Some(owner) =
            name.split('-').next().and_then(|it| it.parse().ok()).filter(|it| !allowances.contains_key(it))
        {
            fetched.bytes.remove(&owner);
            state_file::write(&path, &fetched)?;
            context.writing()?.roots().remove(RootKind::Ledgers, &name)?;
        }
    }
    for (owner, allowance) in allowances {
        let Some(SoloLedger { chain, end }) =
            replication.roster.read().present(&owner).and_then(|it| it.ledger.as_deref().copied())
        else {
            continue;
        };
        let name = format!("{owner}-{:016x}", warchain_common::Digest::in_cid(&chain).short_key());
        let (known, bytes) = (roots.get(RootKind::Ledgers, &name)?, fetched.bytes.entry(owner).or_default());
        if known != Some(end) && *bytes <= allowance {
            let outcome = fetch_ledger(context, &name, known, end, bytes, allowance);
            state_file::write(&path, &fetched)?;
            outcome?;
        }
    }
    Ok(())
}

fn fetch_ledger(
    context: &Context,
    name: &str,
    known: Option<Cid>,
    end: Cid,
    bytes: &mut u64,
    allowance: u64,
) -> Result<()> {
    let online = go_online(context)?;
    let store = &online.repository.store;
    let header = known.and_then(|known| QuorumCertificate::read(store, &known).ok()).map(|it| it.header);
    let (before, mut seen) = (*bytes, 0);
    let copied = online.copy(&end, |copier| {
        let fetched = copier.session.fetch(&[end], &mut copier.sink, &mut |block| {
            seen += block.data().len() as u64;
            if seen > allowance {
                return Err(NodeError::TooLarge.because(format!("the ledger {name} is too large to keep")));
            }
            Ok(dag::links(block)?
                .into_iter()
                .filter(|link| ![known, header].contains(&Some(*link)))
                .collect())
        });
        *bytes = before + copier.session.bytes_from.values().sum::<u64>();
        fetched.and_then(|()| copier.sink.flush())?;
        Ok(online.writing()?.roots().set(RootKind::Ledgers, name, &end)?)
    });
    copied.map(|_| merge_small_packs(&online.repository, &*context.observer))
}
