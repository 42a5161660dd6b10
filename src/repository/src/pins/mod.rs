//! Why content is kept, and releasing it when nothing needs it.

pub mod follows;
pub mod originals;
pub mod release;
pub mod requests;
pub mod undo;
