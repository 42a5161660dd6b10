//! Keeping content from other nodes: pins, followed names, and the IPFS Pinning Service API.

pub(crate) mod active;
pub(crate) mod download;
pub(crate) mod follow;
pub(crate) mod pins;
pub(crate) mod requests;
pub(crate) mod service;
pub(crate) mod size;

pub use self::download::{PinKind, Pinned};
pub use self::pins::{Pin, pin, pins};
pub use self::requests::{
    PinObject, PinRequest, PinState, cancel_pin_request, delegates, pin_request, pin_requests, pin_state,
    request_pin,
};
