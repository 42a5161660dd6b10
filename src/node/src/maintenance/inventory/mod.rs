//! What a repository holds, and where each part came from.

mod breakdown;
mod files;
mod info;
mod privileged;

pub use self::breakdown::{Grouping, StatsRow, stats_by, write_stats_csv};
pub use self::files::{InputFile, list_files};
pub use self::info::{CaptureInfo, CommitInfo, Info, InfoKind, RecordPlace, info};
pub use self::privileged::{Target, privileged_read};
