//! Finding damage and lost files, and collecting garbage.

pub mod backup_marker;
pub mod backup_update;
pub mod check;
pub mod damage;
pub mod earlier_losses;
pub mod gaps;
pub mod gc;
pub mod layout;
pub mod lost_files;
pub mod lost_inventory;
pub mod lost_roots;
