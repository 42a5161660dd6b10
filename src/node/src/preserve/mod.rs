//! A node's part in keeping collections safe: asking for copies, keeping others', auditing, and mending.

mod audit;
mod copies;
mod custody;
mod keeper;
mod ledgers;
mod mend;
mod poll;
mod problems;
mod rebuild;
mod reports;
mod scrub;
mod shared_rules;
mod sponsor;
mod withdraw;

pub use self::copies::{Audited, Copies};
pub(crate) use self::custody::Custody;
pub use self::rebuild::{Rebuild, Rebuilt};
pub use self::reports::{FixityHistory, SignedFixity};
