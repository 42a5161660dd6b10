//! Reading stored crawls, records and files, which may be incomplete or malformed.

pub(crate) mod archives;
pub(crate) mod decoding;
pub(crate) mod identities;
pub(crate) mod plain_files;
pub(crate) mod records;
pub(crate) mod roots;
pub(crate) mod segment_search;
