//! What every other crate needs: the error type, times, hashes, progress and small state files.
//!
//! Start at [`error`], which says how a crate declares its error codes. A new kind of file in a repository
//! gets a line in [`state_file::kinds`].

pub mod digest;
pub mod error;
pub mod external_sort;
pub mod ip_address;
pub mod observer;
pub mod parallel;
pub mod sled_sync;
pub mod state_file;
mod testing;
pub mod text;
pub mod time;

pub use digest::Digest;
pub use error::{Code, CommonError, Error, ErrorKind, Result};
pub use observer::{Observer, Progress};
pub use time::Time;
