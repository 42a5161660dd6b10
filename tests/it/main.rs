//! The product as its users meet it: real processes on real files.
//!
//! Tests that need an outside program or the shared corpus are ignored, and `.ci/run` runs them.

mod command;
mod crashes;
mod records;
