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
pub mod report;
mod seen;
mod sighting;
mod standing;
mod wall;
mod words;

pub use self::compare::{Compared, Counts, Pairing};
pub use self::diff::{Change, Difference, Passage, Segment};
pub use self::duplicates::{Copy, Duplicates, Group};
pub use self::history::{Disagreement, History, Visit};
pub use self::holdings::Holdings;
pub use self::judge::Verdict;
pub use self::near::{DEFAULT_SIMILARITY, NearPair};
pub use self::outline::{Page, Paged, Screening};
pub use self::seen::{Holder, Seen};
pub use self::wall::is_login_page;
