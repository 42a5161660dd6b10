//! The commands that only read. A new one is a file here, with a function that takes `&Context`, and a `pub mod` line.

pub mod car;
pub mod changes;
pub mod describe;
pub mod export;
pub mod fetch;
pub mod get;
pub mod log;
pub mod outlines;
pub mod replay;
pub mod rules;
pub mod site;
pub mod sources;
pub mod tree;
pub mod verify;
pub mod withheld;

pub use self::changes::{
    Compare, Duplicate, FindDuplicates, check_url, compare, compare_to_csv, compare_to_html, diff,
    duplicates, history, history_page, seen,
};
pub use self::describe::{Described, Matches, MatchingCapture, MatchingFile, describe, find};
pub use self::export::{ExportFormat, Exported, count_credentials_withheld, count_withheld, export};
pub use self::fetch::{Fetched, fetch, obtain, obtain_commit, verify_or_fetch};
pub use self::get::{Got, Listed, Listing, get, get_committed, get_text, list, list_as};
pub use self::log::{Version, log, log_with_changes};
pub use self::replay::{
    bias, capture_at, committed_near, is_on_ledger, refusal_of_url, row_by_cid, search, with_view,
    with_view_among,
};
pub use self::rules::{ErasureSummary, Rules, list_rules};
pub use self::site::{
    SiteExported, describe_site, diff_sites, export_site, find_snapshot, list_site_changes, list_site_files,
    list_site_rows, open_snapshot, restore_site,
};
pub use self::tree::{DirectoryEntry, EntryType, GotTree, TreeCounts, get_tree, is_tree, list_directory};
pub use self::verify::claims::VerificationClaims;
pub use self::verify::commands::{describe_proof, prove, prove_from, prove_on, verify};
pub use self::verify::report::{CheckedCrawl, Subject, Verified};
