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

pub(crate) use self::claims::Claims;
pub(crate) use self::copies::Copies;
pub use self::credentials::{CredentialKind, FoundCredentials};
pub(crate) use self::credentials::{
    Credentials, LeftOut, has_url_password, is_secret_header, is_session_name,
};
pub use self::gate::Viewer;
pub(crate) use self::gate::{Access, Gate, Veil};
pub(crate) use self::holders::{Holders, for_each_capture};
pub(crate) use self::prefix::Prefix;
pub(crate) use self::reach::{Reach, Reached};
pub(crate) use self::remembered::Remembered;
pub use self::rule::{Action, ReaderToken, Rule, RuleId, TargetKind};
pub(crate) use self::rulebook::Rulebook;
pub(crate) use self::tombstone::{Acknowledgement, Erasure, Response, Tombstone};
use crate::store::HashKind;

/// A digest does not say which function made it, so each is tried.
const HASHES: [HashKind; 3] = [HashKind::Sha2_256, HashKind::Blake2b256, HashKind::Blake3];
