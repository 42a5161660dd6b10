//! From what a person types to a CID: collections, IPNS and DNSLink.

pub(crate) mod local;
pub(crate) mod publish;
pub(crate) mod remote;

pub use self::local::resolve;
pub use self::publish::{Publish, Published, publish};
pub use self::remote::{Resolved, name_record, resolve_name};
