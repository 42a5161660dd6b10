//! Failed file operations, lost writes and killed processes.
//!
//! `shim` records or fails a command's file operations, `disk` works out from the record what a
//! crash could leave, and `scenario` says what must hold afterwards.

mod backup;
mod collections;
mod disk;
mod failures;
mod kills;
mod ledger;
mod power;
mod scenario;
mod shim;
mod upgrade;
