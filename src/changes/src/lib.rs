//! What changed between captures, and which captures repeat each other.
//!
//! Each question is a function over [`Sources`]: start at [`compare()`]. Pages differ on every fetch, so what
//! counts is whether the article changed. In doubt the answer is `edited`, as a missed edit is the worse error.
//!
//! To add a verdict, add it to [`Verdict`] and its `properties` in `verdict.rs`, and return it from `judge/`.
//! Counts, flags and reports follow from that. The web pages have their own labels, in `verdicts.js`.

mod captures;
mod compare;
mod diff;
mod duplicates;
mod error;
mod forms;
mod history;
mod judge;
mod outline;
pub mod report;
mod seen;
mod sources;
mod text;
mod verdict;

pub use self::compare::compare;
pub use self::compare::ledger_only::compare_entries;
pub use self::compare::result::{Compared, Counts, UrlVerdict};
pub use self::diff::{Difference, diff};
pub use self::duplicates::near::{DEFAULT_SIMILARITY, NearPair, near_duplicates};
pub use self::duplicates::{DuplicateCopy, DuplicateGroup, Duplicates, duplicates};
pub use self::error::ChangesError;
pub use self::forms::{PageForms, keep_findings};
pub use self::history::{Disagreement, History, HistoryCapture, history};
pub use self::judge::wall::is_login_page;
pub use self::outline::needs_outline;
pub use self::outline::page::{PageOutcome, PageRequest, fresh_page, kept_page};
pub use self::outline::update::{check_outline, outline_batches, update_outline};
pub use self::seen::{Seen, SeenBy, seen};
pub use self::sources::Sources;
pub use self::text::align::align;
pub use self::text::word_diff::{Change, Passage, Segment};
pub use self::verdict::Verdict;
