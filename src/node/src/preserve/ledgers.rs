//! Keeping the ledger of a sponsor whose chain has no other member, and so no other copy.
//!
//! Its blocks are only held for a repair to ask for. They are not indexed, and prove nothing here.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use warchain_common::{Error, Result, state_file};
use warchain_formats::keys::PublicKey;
use warchain_ledger::chain::Certificate;
use warchain_store::dag::cbor::Node as _;
use warchain_store::{Cid, dag};

use super::custody::Custody;
use crate::Node;
use crate::replicas::{FOLDER, LoneLedger};
use crate::repository::{LEDGERS, Repository};

const FILE: &str = "ledgers.json";
/// A sponsor's ledgers may be this much larger than the copies that are kept for it.
const ALLOWED_EXTRA_BYTES: u64 = 64 << 20;

/// The bytes that were fetched for each sponsor's ledgers.
#[derive(Default, Serialize, Deserialize)]
struct Fetched {
    bytes: BTreeMap<PublicKey, u64>,
}

impl Repository {
    /// This repository's chain, if `key` is its only member.
    pub(super) fn lone_ledger(&self, key: &PublicKey) -> Result<Option<Box<LoneLedger>>> {
        let Some(chain) = self.home_chain()? else { return Ok(None) };
        let is_alone = Error::if_available(self.is_only_member(key))? == Some(true);
        is_alone.then(|| Ok(LoneLedger { chain, end: self.chain_end(&chain)? }.into())).transpose()
    }
}

impl Node {
    pub(super) fn keep_ledgers(&self, custody: &Custody) -> Result<()> {
        let (repository, mut allowances) = (self.inspecting()?, BTreeMap::<_, u64>::new());
        for copy in repository.kept()?.into_values() {
            let allowance = allowances.entry(copy.sponsor).or_insert(ALLOWED_EXTRA_BYTES);
            *allowance = allowance.saturating_add(copy.bytes);
        }
        let (roots, path) = (repository.store.roots(), self.folder.join(FOLDER).join(FILE));
        let mut fetched = state_file::read::<Fetched>(&path)?.unwrap_or_default();
        for name in roots.names(LEDGERS)? {
            if let Some(sponsor) = name
                .split('-')
                .next()
                .and_then(|it| it.parse().ok())
                .filter(|it| !allowances.contains_key(it))
            {
                fetched.bytes.remove(&sponsor);
                state_file::write(&path, &fetched)?;
                self.writing()?.store.roots().remove(LEDGERS, &name)?;
            }
        }
        for (sponsor, allowance) in allowances {
            let Some(LoneLedger { chain, end }) =
                custody.roster.read().present(&sponsor).and_then(|it| it.ledger.as_deref().copied())
            else {
                continue;
            };
            let name = format!("{sponsor}-{:016x}", warchain_common::Digest::in_cid(&chain).short_key());
            let (known, bytes) = (roots.get(LEDGERS, &name)?, fetched.bytes.entry(sponsor).or_default());
            if known != Some(end) && *bytes <= allowance {
                let outcome = self.fetch_ledger(&name, known, end, bytes, allowance);
                state_file::write(&path, &fetched)?;
                outcome?;
            }
        }
        Ok(())
    }

    fn fetch_ledger(
        &self,
        name: &str,
        known: Option<Cid>,
        end: Cid,
        bytes: &mut u64,
        allowance: u64,
    ) -> Result<()> {
        let online = self.online()?;
        let store = &online.repository.store;
        let header = known.and_then(|known| Certificate::read(store, &known).ok()).map(|it| it.header);
        let (before, mut seen) = (*bytes, 0);
        let copied = online.copy(&end, &|| Ok(()), |copier| {
            let fetched = copier.session.fetch(&[end], &mut copier.intake, &mut |block| {
                seen += block.data().len() as u64;
                if seen > allowance {
                    return Err(Error::OverLimit(format!("the ledger {name} is too large to keep")));
                }
                Ok(dag::links(block)?
                    .into_iter()
                    .filter(|link| ![known, header].contains(&Some(*link)))
                    .collect())
            });
            *bytes = before + copier.session.bytes_from.values().sum::<u64>();
            fetched.and_then(|()| copier.intake.flush())?;
            Ok(online.turn()?.store.roots().set(LEDGERS, name, &end)?)
        });
        copied.map(|_| self.merge_small_packs(&online.repository))
    }
}
