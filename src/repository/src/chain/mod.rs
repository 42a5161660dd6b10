//! What a repository stores of its chains. Nothing here needs the network or makes a block.

pub mod checkpoints;
pub mod clock;
pub mod clone_guard;
pub mod commits;
pub mod forks;
pub mod receipts;
pub mod seals;
pub mod standing;
pub mod state;
pub mod trust;
pub mod warnings;
