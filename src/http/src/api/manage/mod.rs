//! The routes for running an archive from day to day.

pub(super) mod collections;
pub(super) mod inventory;
pub(super) mod staff;
pub(super) mod watches;
