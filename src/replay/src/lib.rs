//! Replay: finding a URL's captures, choosing one, and rewriting its links to stay inside the archive.
//!
//! Start at [`View`] and [`choose()`]. There is no session: time and variant travel in each [`Address`].
//! A rule for choosing among captures goes in `Rank` in `choose/`, and a new kind of link in `rewrite/`.

mod address;
mod bias;
pub mod cdx;
mod choose;
mod error;
mod filter;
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
pub use self::choose::jsonp::Callback;
pub use self::choose::page_at::page_at;
pub use self::choose::sample::influences;
pub use self::choose::{Caveat, Choice, MementoQuery, choose, choose_among, translations};
pub use self::error::ReplayError;
pub use self::filter::CaptureFilter;
pub use self::memento::{Memento, requested_range};
pub use self::query::{MatchType, whole_url};
pub use self::search::pages::{ListedPage, ListedUrl, Selection, UrlListing, list_urls};
pub use self::search::spelling::likely_urls;
pub use self::search::{Found, FoundUrl, Search, SearchContext, search_urls, title_of};
pub use self::variants::influence::Influence;
pub use self::variants::input::Input;
pub use self::variants::variant::Variant;
pub use self::view::{FetchingBlocks, ReplayCache, View};
