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
pub mod redirect;
mod sheet;
mod shelf;
#[cfg(test)]
mod tests;

pub use self::client::Client;
pub use self::lookup::{Archive, look_up};
pub use self::lookup::{Asked, Looked, Outcome, RemoteMemento};
pub use self::memory::Memory;
pub use self::sheet::{Sheet, Summary};
pub use self::shelf::{Lead, Shelf};
