//! The product as its users meet it: real processes on real files.
//!
//! Tests that need an outside program or the shared corpus are ignored, and `.ci/run` runs them.

mod access;
mod chain;
mod changes;
mod crawler;
mod durability;
mod http;
mod ingest;
mod managing;
mod network;
mod project;
mod replay;
mod replication;
mod sites;
mod support;
