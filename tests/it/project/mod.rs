//! What holds for the project as a whole: its layout, its manual, and what is installed beside it.

pub(crate) mod command_line;
pub(crate) mod deploying;
mod error_codes;
#[path = "../../fuzz/src/lib.rs"]
mod fuzz_targets;
mod guides;
mod layout;
