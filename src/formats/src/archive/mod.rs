//! Web archives as DAGs: captures, crawls and collections.

mod capture;
mod collection;
mod correction;
mod crawl;
pub mod document;
mod revisit;

pub use self::capture::{Capture, HttpRequest, RecordKind, Reference, shortened};
pub use self::collection::shown_crawls_under;
pub use self::collection::{Commit, crawls_under};
pub use self::crawl::{Container, Crawl, File, MAX_ENTRIES, MAX_NESTING};
pub use self::revisit::Basis;
pub use self::revisit::Original;
