//! What can be read from a response: outlinks, fingerprints, and signs of session ids and traps.

mod analysis;
mod lazy_loading;
mod outlinks;
mod sessions;
mod sitemaps;
pub(crate) mod traps;
pub(crate) mod visible_hash;

pub(crate) use self::analysis::Analysis;
pub(crate) use self::outlinks::{MAX_LINKS, Outlink};
pub(crate) use self::sessions::{SessionCandidate, SessionSample, differ_at_most_in_session};
pub(crate) use self::traps::{DuplicateCounts, MAX_REDIRECTS};
