//! The records that partners exchange, and what follows from them. Nothing here uses the network.

pub(crate) mod assessment;
pub(crate) mod message;
pub(crate) mod policy;
pub(crate) mod roster;
pub(crate) mod sample;
pub(crate) mod signed;
#[cfg(test)]
mod tests;
