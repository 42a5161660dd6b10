//! Keeping copies at several institutions: who should hold one, who has proved to, and what was mended.
//!
//! Nobody is in charge. Partners pass signed papers to each other, and each works out from those, and from
//! who answers, whether it is its own turn to take a copy. This module has the records and the reckoning,
//! and the node acts on them.

mod fixity;
mod fixity_file;
mod message;
mod papers;
mod policy;
mod roster;
mod sample;
mod tally;
#[cfg(test)]
mod tests;

pub use self::fixity::{DamagedCapture, DamagedPack, Fixity, FixitySummary, Occasion};
pub use self::fixity_file::FixityFormat;
pub use self::fixity_file::{MAX_FIXITY_BYTES, signer_of_fixity};
pub use self::message::{
    Answer, Challenge, Holding, LoneLedger, MAX_ASKED, Question, Status, Superseded, pack_blocks,
    unpack_blocks,
};
pub use self::papers::{Paper, Papers};
pub use self::policy::{Demand, MAX_COPIES, Policy};
pub use self::roster::{Periods, Roster};
pub use self::sample::{MAX_SAMPLE, Sampler};
pub use self::tally::Tally;
pub use self::tally::{CopyState, Keeping};

/// The folder of a repository that has all of this.
pub const FOLDER: &str = "preservation";
