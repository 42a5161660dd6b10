//! The keys of a URL. [`canonical`] says which captures are of the same URL, and is hashed into the
//! ledger. [`surt`] is looser: it orders captures, and says what a rule covers. Both are part of the
//! format, so they use no Unicode table and no outside URL parser.
//!
//! [`lookup_key`] agrees with other archives' indexes, and may join URLs that name different pages.
//! [`sessionless_key`] is the same for the addresses that a page has in different sessions.

mod frozen;
mod lookup;
mod sessions;

pub(crate) use self::frozen::without_www;
pub use self::frozen::{canonical, escaped, hash, is_absolute, resolve, surt, unwrapped};
pub use self::lookup::{lookup_key, sessionless_key};
pub use self::sessions::has_doubtful_session;
