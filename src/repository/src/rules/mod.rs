//! Changing the access rules, and erasing content. The module `access` applies the rules to each read.

pub mod credentials;
pub mod erasure;
pub mod request;
pub mod scope;
pub mod shared_records;
pub mod sharing;
pub mod tombstones;
pub mod update;
pub mod withheld;
