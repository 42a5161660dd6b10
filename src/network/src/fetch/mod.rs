//! Fetching a DAG over Bitswap from the peers that have it.

mod frontier;
mod provider;
mod search;
mod session;

pub use self::session::{FetchOptions, FetchSession, FetchTarget};
