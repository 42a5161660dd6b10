//! Copying blocks from peers, with the receipts, originals and access terms that belong to them.

pub(crate) mod archive;
pub(crate) mod copier;
pub(crate) mod evidence;
pub(crate) mod intake;
pub(crate) mod left_out;
pub(crate) mod need;
pub(crate) mod originals;
pub(crate) mod terms;

pub use self::copier::{PeerContribution, Transfer};
pub use self::need::Need;
