//! The adapter to Malachite. No other module names that library.

mod context;
pub mod engine;
