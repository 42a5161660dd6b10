//! A serving node over HTTP, on three origins. The first has the web interface, the API under `/api/v1/`
//! and a trustless IPFS gateway. The second has replay, so that archived scripts reach none of those.
//! The third replays closed collections to browsers, so that the scripts of open ones cannot read them.
//!
//! Start at `server.rs`. Connections run on a small async runtime. The node blocks, so each request's work
//! runs on a thread of its own, and is cancelled if the client disconnects (`state.rs`).
//!
//! - An API route is one handler with a `#[utoipa::path]` annotation in `api/`, plus one line in the table in
//!   `api/mod.rs`. The annotation decides its path, its parameters and whether it needs the token.
//!   The OpenAPI document is made from the annotations.
//! - Other routes of the first origin go in `routes/`, and pages and their files in `web/`.
//! - `replay/` answers on the other two origins, and `failure.rs` chooses the status of an error.

mod api;
mod auth;
mod error;
mod failure;
mod login;
mod message;
mod metrics;
mod net;
mod replay;
mod routes;
mod server;
mod state;
#[cfg(test)]
mod tests;
mod web;

pub use self::error::HttpError;
pub use self::server::{HttpAddresses, HttpServer};
pub use self::state::HttpLimits;
