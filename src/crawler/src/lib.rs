//! A polite crawler that writes WARC into the archive as it goes, alone or with peers.
//!
//! Workers take a task from the `State`, carry it out with no lock held (`visit`), and hand back
//! records and links. Records gather in a segment, which the `Archive` stores and commits as one
//! crawl. A page counts as done only then, so after a kill it is either stored or fetched again.
//!
//! Four traits are all that it knows of the rest: `Fetcher`, `Division`, `Archive` and `Post`.

mod cookie_date;
mod cookies;
mod dispatch;
mod division;
mod fetch;
mod follow;
mod freshness;
mod frontier;
mod hosts;
mod http;
mod jar;
mod job;
mod lazy_loading;
mod link;
mod listings;
mod modules;
mod outlinks;
mod postman;
mod reading;
mod records;
mod referrer;
mod report;
mod results;
mod robot_names;
mod robots;
mod run;
mod scope;
mod segment_file;
mod segments;
mod sessions;
mod setback;
mod sharing;
mod shown;
mod skips;
mod state;
mod traps;
mod visit;

pub use self::fetch::{Answer, Cut, Failure, Fetcher, Located, Payload, Request};
pub use self::http::fuzz;
pub use self::job::{Job, Reach};
pub use self::link::is_dweb;
pub use self::postman::Post;
pub use self::report::{Cause, Tally};
pub use self::run::{Archive, Crawler, Ending, Original, Outcome, PossibleEdit, Surroundings};
pub use self::segment_file::{STORED_FOLDER, SegmentFile, segments_in};
pub use self::shown::shown_hash;
pub use self::skips::Skip;
pub use self::state::Desk;
