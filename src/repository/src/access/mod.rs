//! The one decision on who may see what.
//!
//! A [`Rule`] is resolved to the blocks that it reaches, and those are noted in the index. `Gate` then
//! answers for one [`Viewer`] and one block. It is the screen of the store that every reader is given,
//! so no way out can pass it by. Blocks that hold credentials are withheld with no rule. A tombstone removes
//! blocks for good.

mod claims;
mod copies;
mod credentials;
mod decoding;
mod gate;
mod holders;
mod identities;
mod plain_files;
mod prefix;
mod reach;
mod records;
mod remembered;
mod rule;
mod rulebook;
mod tombstone;

pub use self::claims::Claims;
pub use self::copies::Copies;
pub use self::credentials::{CredentialKind, FoundCredentials};
pub use self::credentials::{Credentials, LeftOut, has_url_password, is_secret_header, is_session_name};
pub use self::gate::Viewer;
pub use self::gate::{Access, Gate, Veil};
pub use self::holders::{Holders, for_each_capture};
pub use self::prefix::Prefix;
pub use self::reach::{Reach, Reached};
pub use self::remembered::Remembered;
pub use self::rule::{Action, ReaderToken, Rule, RuleId, TargetKind};
pub use self::rulebook::Rulebook;
pub use self::tombstone::{Acknowledgement, Erasure, Response, Tombstone};
use warchain_store::HashKind;

/// A digest does not say which function made it, so each is tried.
const HASHES: [HashKind; 3] = [HashKind::Sha2_256, HashKind::Blake2b256, HashKind::Blake3];
