//! The product as its users meet it: real processes on real files.
//!
//! Tests that need an outside program or the shared corpus are ignored, and `.ci/run` runs them.

mod bad_input;
mod command;
mod compare;
mod corpus;
mod crashes;
mod duplicates;
mod extraction;
mod format;
mod history;
mod ingest;
mod interface;
mod layering;
mod other_tools;
mod proofs;
mod records;
mod serving;
mod storage;
mod transfer;
mod trees;
mod trees_with_kubo;
