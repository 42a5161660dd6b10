//! Database-driven sites: a folder and a database as one snapshot, which restores to PostgreSQL, MySQL or SQLite.
//!
//! A snapshot has each table's definition twice: in standard SQL, for any vendor, and as the source vendor's own
//! statements, for an exact copy. Rows are stored once, in a vendor-neutral form.
//!
//! Start at `snapshot` for the format, then `take` and `restore`. A new column type goes in `sql/types.rs`, a catalog
//! query in `database`, and a check on stored SQL in `restore/confine`.

mod database;
mod diff;
mod edits;
mod error;
mod restore;
mod snapshot;
mod sql;
mod take;
mod type_mapping;
mod xml;

pub use self::database::DatabaseUrl;
pub use self::diff::{ChangeCounts, ChangeKind, DiffListing, FieldChange, SiteChange, SiteChanges, diff};
pub use self::edits::Edits;
pub use self::error::SiteError;
pub use self::restore::{Restore, RestoreReport, WidenedColumn};
pub use self::snapshot::browse::{ColumnSummary, SiteFile, SiteRow, SiteSummary, TableSummary};
pub use self::snapshot::{EntryKind, Snapshot, SnapshotInfo, SourceDatabase};
pub use self::take::{SiteSource, StoredSnapshot};
pub use self::type_mapping::TypeMapping;
pub use self::xml::SCHEMA as XML_SCHEMA;
pub use self::xml::write as write_xml;
