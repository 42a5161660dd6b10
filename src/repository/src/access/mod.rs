//! Access control: who may read which block.
//!
//! `rules/` stores each [`Rule`], and `index/` resolves it to blocks. [`ViewerFilter`] then decides for one
//! [`Viewer`] and one block. Every reader's store has that filter, so no route can bypass it. Blocks with
//! credentials are withheld without any rule. A [`Tombstone`] removes blocks permanently.

mod content;
mod credentials;
mod filter;
mod index;
mod newly_covered;
mod rules;

pub use self::content::roots::{StoredRoots, for_each_capture};
pub(crate) use self::content::segment_search::{for_each_capture_or_continued, index_segments};
pub use self::credentials::{
    CredentialKind, Credentials, FoundCredentials, has_url_password, is_secret_header, is_session_name,
};
pub use self::filter::{Access, TemporaryFilter, Viewer, ViewerFilter};
pub use self::index::copies::CopyIndex;
pub use self::index::coverage::{Coverage, CoveredCapture};
pub use self::index::retained::RetainedHashes;
pub use self::index::rule_index::RuleIndex;
pub use self::newly_covered::take_newly_covered;
pub use self::rules::left_out::LeftOut;
pub use self::rules::prefix::UrlPrefix;
pub use self::rules::rule::{Action, ReaderToken, Rule, RuleId, TargetKind};
pub use self::rules::rule_set::RuleSet;
pub use self::rules::staff::{Role, Staff, StaffToken};
pub use self::rules::tombstone::{Acknowledgement, Erasure, ErasureResponse, Tombstone};
