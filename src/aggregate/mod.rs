//! Finding a page among many archives, with no central index.
//!
//! Each archive signs a short sheet of hints about what it holds, and sheets spread between peers. A
//! reader asks only the archives whose hints match, and merges their TimeMaps itself.

mod client;
mod forwarding;
mod link_format;
mod lookup;
mod memory;
mod place;
pub(crate) mod redirect;
mod sheet;
mod shelf;
#[cfg(test)]
mod tests;

pub(crate) use client::Client;
pub(crate) use lookup::{Archive, look_up};
pub use lookup::{Asked, Looked, Outcome, RemoteMemento};
pub(crate) use memory::Memory;
pub use sheet::Readers;
pub(crate) use sheet::{Sheet, Summary, check_base_url};
pub(crate) use shelf::{Lead, Shelf};
