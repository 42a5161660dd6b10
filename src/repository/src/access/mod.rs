//! The one decision on who may see what.
//!
//! A [`Rule`] is resolved to the blocks that it reaches, and those are noted in the index. `Gate` then
//! answers for one [`Viewer`] and one block. It is the screen of the store that every reader is given,
//! so no way out can pass it by. Blocks that hold credentials are withheld with no rule. A tombstone removes
//! blocks for good.

mod content;
mod credentials;
mod filter;
mod index;
mod rules;

pub use self::content::roots::{StoredRoots, for_each_capture};
pub use self::credentials::{
    CredentialKind, Credentials, FoundCredentials, has_url_password, is_secret_header, is_session_name,
};
pub use self::filter::{Access, TemporaryFilter, Viewer, ViewerFilter};
pub use self::index::copies::CopyIndex;
pub use self::index::coverage::{Coverage, CoveredCapture};
pub use self::index::retained::RetainedHashes;
pub use self::index::rule_index::RuleIndex;
pub use self::rules::left_out::LeftOut;
pub use self::rules::prefix::UrlPrefix;
pub use self::rules::rule::{Action, ReaderToken, Rule, RuleId, TargetKind};
pub use self::rules::rule_set::RuleSet;
pub use self::rules::tombstone::{Acknowledgement, Erasure, ErasureResponse, Tombstone};
