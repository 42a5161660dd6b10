//! The API, the gateway and the web interface.

pub(crate) mod api;
pub(crate) mod browsing;
pub(crate) mod file_names;
pub(crate) mod gateway;
pub(crate) mod load;
pub(crate) mod pages;
pub(crate) mod reading;
pub(crate) mod signed_in;
mod urls;
