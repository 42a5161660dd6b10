//! What changed between captures, and which captures repeat each other.
//!
//! Pages differ on every fetch, so the question is always whether the article did. Where that is in
//! doubt the answer is `edited`: a missed edit is worse than a false alarm.

mod align;
mod catch_all;
mod compare;
mod crawler_records;
mod cut_short;
mod diff;
mod duplicates;
mod history;
mod holdings;
mod judge;
mod known;
mod ledger_only;
mod near;
mod outline;
pub(crate) mod report;
mod seen;
mod sighting;
mod standing;
mod wall;
mod words;

pub use compare::{Compared, Counts, Pairing};
pub use diff::{Change, Difference, Passage, Segment};
pub use duplicates::{Copy, Duplicates, Group};
pub use history::{Disagreement, History, Visit};
pub(crate) use holdings::Holdings;
pub use judge::Verdict;
pub use near::{DEFAULT_SIMILARITY, NearPair};
pub(crate) use outline::{Page, Paged, Screening};
pub use seen::{Holder, Seen};
pub(crate) use wall::is_login_page;
