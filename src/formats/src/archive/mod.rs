//! Web archives as DAGs: captures, crawls and collections.

mod capture;
mod collection;
mod correction;
mod crawl;
pub mod document;
mod revisit;

pub use self::capture::{Capture, Correction, HttpRequest, RecordKind, RevisitReference, truncate_label};
pub use self::collection::{Commit, crawls_under, visible_crawls_under};
pub use self::crawl::{Crawl, File, FileKind, MAX_ENTRIES, MAX_NESTING};
pub use self::revisit::{MatchBasis, Original};
