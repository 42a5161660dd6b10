//! Checking a receipt: the evidence that a crawl is committed.

use warchain_common::{Code, Result};
use warchain_ledger::chain::{Chain, Entries, Receipt, ValidatorHistory};
use warchain_store::dag::cbor::TypedNode as _;
use warchain_store::{Cid, Store};

use crate::handle::StateError;

/// Returns the receipt's chain and crawl.
pub fn check_receipt(store: &Store, cid: &Cid) -> Result<(Cid, Cid)> {
    let receipt = Receipt::read(store, cid)?;
    let commitment = receipt.open()?;
    let (chain, history) =
        (Chain::read(store, &receipt.chain)?, ValidatorHistory::read(store, receipt.set_changes)?);
    history.check(&chain)?;
    let height = commitment.block.header.height;
    StateError::CommitInvalid.unless(
        history.0.iter().all(|it| it.block.header.height < height),
        "its block is older than its validators",
    )?;
    commitment.check(&chain.id(), history.validators_at(&chain, height))?;
    Entries::read(store, &commitment.batch.statement)?.check(&commitment.batch.statement)?;
    Ok((receipt.chain, commitment.batch.statement.root()?))
}
