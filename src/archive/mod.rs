//! Web archives as DAGs: captures, crawls and collections, how they come in and how they go out.

mod capture;
mod catalog;
mod collection;
mod correction;
mod crawl;
pub(crate) mod document;
pub(crate) mod export;
pub(crate) mod ingest;
pub(crate) mod package;
mod revisit;
pub(crate) mod url_index;

#[doc(hidden)]
pub use capture::{Capture, HttpRequest, RecordKind, Reference};
pub(crate) use catalog::{Catalog, Span};
pub(crate) use collection::shown_crawls_under;
pub(crate) use collection::{Commit, crawls_under};
#[doc(hidden)]
pub use crawl::{Container, Crawl, File};
pub use ingest::{Document, StoredFile};
pub use package::{Package, PackageFault, PackageFaultKind, PackageSignature, SignatureStatus};
pub use revisit::Basis;
pub(crate) use revisit::Original;
