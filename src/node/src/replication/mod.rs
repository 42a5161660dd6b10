//! Keeping copies at several institutions: asking for copies, holding them for others, auditing and repairing.
//!
//! There is no coordinator. Partners exchange signed records, and each node works out from those, and from who
//! answers, whether it should take a copy. `records` has the data, and `service.rs` acts on it.

pub(crate) mod answer;
pub(crate) mod audit;
pub(crate) mod copies;
pub(crate) mod fixity;
pub(crate) mod holder;
pub(crate) mod ledgers;
pub(crate) mod owner;
pub(crate) mod partners;
pub(crate) mod rebuild;
pub(crate) mod records;
pub(crate) mod service;
pub(crate) mod shared_rules;
pub(crate) mod state;

pub use self::copies::{Audited, Copies, audit, copies};
pub use self::fixity::file::{FixityFormat, MAX_FIXITY_BYTES, signer_of_fixity};
pub use self::fixity::findings::{FixityCapture, FixityFindings, fixity_findings};
pub use self::fixity::history::{FixityHistory, SignedFixity, fixity, fixity_history, sign_fixity};
pub use self::fixity::report::{Fixity, FixitySummary, Occasion};
pub use self::owner::replicate::replicate;
pub use self::rebuild::{Rebuild, Rebuilt, rebuild};
pub use self::records::assessment::{CopyState, HolderStatus};
pub use self::records::policy::MAX_COPIES;
pub use self::records::sample::MAX_SAMPLE;
