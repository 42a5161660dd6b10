//! Comparing captures, and finding edits and duplicates.

pub(crate) mod compare;
pub(crate) mod duplicates;
pub(crate) mod extraction;
pub(crate) mod forms;
pub(crate) mod history;
pub(crate) mod odd_responses;
