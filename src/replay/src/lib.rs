//! Reading the archive as the web that it was: finding a URL's captures, choosing among them, and
//! rewriting them to stay inside the archive.
//!
//! Nothing here keeps state about a reader. The time and the variant that a page was shown in are
//! written into the addresses of its parts and links.

mod address;
mod bias;
pub mod cdx;
mod choose;
mod influence;
mod loose;
mod memento;
mod query;
mod range;
mod request;
pub mod rewrite;
mod sample;
mod search;
pub mod timemap;
pub mod timestamp;
mod traits;
mod variant;
mod view;

pub use self::address::{Address, Modifier, Pin, escaped};
pub use self::bias::{Bias, HostBias};
pub use self::choose::{Ask, Caveat, Choice};
pub use self::influence::{Influence, Input};
pub use self::memento::Memento;
pub use self::query::Match;
pub use self::query::whole_url;
pub use self::range::asked_range;
pub use self::search::{Found, FoundUrl, Search};
pub use self::variant::Variant;
pub use self::view::{Blocks, Memory, View};
