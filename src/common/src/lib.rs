//! What every other crate needs: the error type, times, hashes, progress and small state files.

pub mod digest;
pub mod error;
pub mod ip_address;
pub mod observer;
pub mod parallel;
pub mod sled_sync;
pub mod spill;
pub mod state_file;
mod testing;
pub mod text;
pub mod time;

pub use digest::Digest;
pub use error::{Code, Error, ErrorKind, Result};
pub use observer::{Observer, Progress};
pub use time::Time;
