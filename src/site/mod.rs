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

pub use browse::{ColumnSummary, SiteFile, SiteRow, SiteSummary, TableSummary};
pub use database::DatabaseUrl;
pub use diff::{ChangeCounts, ChangeKind, FieldChange, SiteChange, SiteChanges};
pub use mapping::TypeMapping;
pub use restore::{Restore, Restored, Widened};
pub use snapshot::{About, EntryKind, SourceDatabase};
pub use xml::SCHEMA as XML_SCHEMA;

pub(crate) use diff::{Listing, diff};
pub(crate) use snapshot::Snapshot;
pub(crate) use take::{Site, Taken};
pub(crate) use xml::write as write_xml;
