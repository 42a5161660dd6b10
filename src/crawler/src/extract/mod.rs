//! What can be read from a response: outlinks, fingerprints, and signs of session ids and traps.

pub(crate) mod analysis;
pub(crate) mod lazy_loading;
pub(crate) mod outlinks;
pub(crate) mod sessions;
pub(crate) mod sitemaps;
pub(crate) mod traps;
pub(crate) mod visible_hash;
