//! Database-driven sites: a folder and a database as one snapshot, which any of three vendors can take back.
//!
//! A snapshot has each table twice over: in standard SQL, for any vendor, and as its own vendor's
//! statements, for an exact copy. Rows are stored once, in a form that belongs to no vendor.

mod browse;
mod database;
mod decimal;
mod diff;
mod mapping;
mod merge;
mod restore;
mod runs;
mod scan;
mod schema;
mod snapshot;
mod sql_type;
mod take;
mod tokens;
mod value;
mod xml;

pub use self::browse::{ColumnSummary, SiteFile, SiteRow, SiteSummary, TableSummary};
pub use self::database::DatabaseUrl;
pub use self::diff::{ChangeCounts, ChangeKind, FieldChange, SiteChange, SiteChanges};
pub use self::mapping::TypeMapping;
pub use self::restore::{Restore, Restored, Widened};
pub use self::snapshot::{About, EntryKind, SourceDatabase};
pub use self::xml::SCHEMA as XML_SCHEMA;

pub use self::diff::{Listing, diff};
pub use self::snapshot::Snapshot;
pub use self::take::{Site, Taken};
pub use self::xml::write as write_xml;
