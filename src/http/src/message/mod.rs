//! Reading the parts of a request, and writing a response.

pub(crate) mod body;
pub(crate) mod file_name;
pub(crate) mod headers;
pub(crate) mod query;
pub(crate) mod reply;
