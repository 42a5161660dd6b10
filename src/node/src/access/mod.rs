//! The commands that withhold or erase content. The rules themselves are in `warchain_repository::rules`.

pub(crate) mod crawl_folder;
pub(crate) mod enforce;
pub(crate) mod erase;
pub(crate) mod rules;
pub mod staff;
pub(crate) mod target;
pub(crate) mod unstored;

pub use self::erase::{Erase, Erased, erase};
pub use self::rules::{add_rule, remove_rule};
