//! Loading captures from the store and the ledger, reduced to what comparisons need.

pub(crate) mod crawler_records;
pub(crate) mod state;
pub(crate) mod summary;
pub(crate) mod url_history;
