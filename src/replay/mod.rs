//! Reading the archive as the web that it was: finding a URL's captures, choosing among them, and
//! rewriting them to stay inside the archive.
//!
//! Nothing here keeps state about a reader. The time and the variant that a page was shown in are
//! written into the addresses of its parts and links.

mod address;
mod bias;
pub(crate) mod cdx;
mod choose;
mod influence;
mod loose;
mod memento;
mod query;
mod range;
mod request;
pub(crate) mod rewrite;
mod sample;
mod search;
pub(crate) mod timemap;
pub(crate) mod timestamp;
mod traits;
mod variant;
mod view;

pub(crate) use address::{Address, Modifier, Pin, escaped};
pub use bias::{Bias, HostBias};
pub(crate) use choose::{Ask, Caveat, Choice};
pub use influence::{Influence, Input};
pub(crate) use memento::Memento;
pub use query::Match;
pub(crate) use query::whole_url;
pub(crate) use range::asked_range;
pub use search::{Found, FoundUrl, Search};
pub(crate) use variant::{Variant, language_tag, primary};
pub(crate) use view::{Blocks, Memory, View};
