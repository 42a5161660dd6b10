//! Reading the archive as the web that it was: finding a URL's captures, choosing among them, and
//! rewriting them to stay inside the archive.
//!
//! Nothing here keeps state about a reader. The time and the variant that a page was shown in are
//! written into the addresses of its parts and links.

mod address;
mod bias;
pub mod cdx;
mod choose;
mod error;
mod memento;
mod query;
mod request;
pub mod rewrite;
mod search;
pub mod timemap;
pub mod timestamp;
mod variants;
mod view;

pub use self::address::{Address, CapturePin, Modifier, escaped};
pub use self::bias::{Bias, HostBias, bias};
pub use self::choose::sample::influences;
pub use self::choose::{Caveat, Choice, ReplayRequest, choose, choose_among, translations};
pub use self::error::ReplayError;
pub use self::memento::{Memento, requested_range};
pub use self::query::{MatchType, whole_url};
pub use self::search::{Found, FoundUrl, Search, search_urls};
pub use self::variants::influence::Influence;
pub use self::variants::input::Input;
pub use self::variants::variant::Variant;
pub use self::view::{FetchingBlocks, ReplayCache, View};
