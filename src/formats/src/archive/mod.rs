//! Web archives as DAGs: captures, crawls and collections.

mod capture;
mod collection;
mod correction;
mod crawl;
mod description;
pub mod document;
mod revisit;

pub use self::capture::{Capture, Correction, HttpRequest, RecordKind, RevisitReference, truncate_label};
pub use self::collection::{
    ChangeKind, Commit, Contents, as_raw_block, changes_in_force, crawls_under, description_at, history,
    require_right_links, visible_crawls_under,
};
pub use self::crawl::{Crawl, File, FileKind, MAX_ENTRIES, MAX_NESTING};
pub use self::description::{Description, StartingPage};
pub use self::revisit::{MatchBasis, Original};
