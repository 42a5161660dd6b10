//! Resolving a name from what is known here, without the network.

use serde_bytes::ByteBuf;
use warchain_common::{Code, Result};
use warchain_network::PeerId;
use warchain_network::ipns::{IpnsName, IpnsRecord};
use warchain_repository::handle::kept::collection_head;
use warchain_repository::handle::{Repository, RootKind};
use warchain_repository::pins::follows::follow_of;
use warchain_store::dag::cbor::TypedNode as _;
use warchain_store::dag::path;
use warchain_store::{Cid, typed_node};

use crate::access::target::{COLLECTION_MARK, ambiguous};
use crate::context::Context;
use crate::error::NodeError;

typed_node!(
    "publication",
    1,
    /// What is published under one key.
    pub(crate) struct Publication {
        /// The collection that the name follows, if it is not fixed on a CID.
        pub collection: Option<String>,
        pub lifetime_seconds: u64,
        /// The key's peer id.
        pub name: ByteBuf,
        /// The latest IPNS record.
        pub record: ByteBuf,
    }
);

impl Publication {
    pub fn record(&self) -> Result<IpnsRecord> {
        let name = PeerId::from_bytes(&self.name)
            .map_err(|_| NodeError::NotProven.because("a publication names no key"))?;
        IpnsRecord::open(&name, &self.record)
    }
}

pub(crate) fn publications(repository: &Repository) -> Result<Vec<(String, Publication)>> {
    let read = |(label, cid)| Ok((label, Publication::read(&repository.store, &cid)?));
    repository.roots().list(RootKind::Names)?.into_iter().map(read).collect()
}

/// The CID that `name` stands for here: a CID in any spelling, the latest version of a
/// collection or of a pinned IPNS name, or a path below a directory.
pub fn resolve(context: &Context, name: &str) -> Result<Cid> {
    if let (Ok((cid, "")), None) = (path::parse_path(name), IpnsName::parse(name)) {
        return Ok(cid);
    }
    let repository = context.reading()?;
    let (root, inside) = locate_local(&repository, name)?;
    let cid = path::resolve(&repository.store, &root, inside)?;
    Ok(Cid::new_v1(cid.codec(), *cid.hash()))
}

/// The CID that a person means by `name`: a CID in any spelling, a collection, or an IPNS name
/// that is pinned or published here.
pub(crate) fn resolve_local(repository: &Repository, name: &str) -> Result<Cid> {
    if let Some((_, head)) = collection_meant_by(repository, name)? {
        return Ok(head);
    }
    if let Some((ipns, path)) = IpnsName::parse(name) {
        let unknown = || {
            let kinds = "a CID, a collection here, or a name that is pinned or published here";
            NodeError::NotACid.because(format!("{name:?} is not {kinds}"))
        };
        return version_of(repository, &format!("{ipns}{path}"))?.ok_or_else(unknown);
    }
    warchain_store::parse_cid(name).map_err(|not_a_cid| match warchain_store::check_root_name(name) {
        Ok(()) => NodeError::NoSuchCollection
            .because(format!("{name:?} is not a CID, nor the name of a collection here")),
        Err(_) => NodeError::NotACid.because(not_a_cid),
    })
}

/// As `resolve_local`, for a name that may continue with a path into a directory.
pub(crate) fn locate_local<'a>(repository: &Repository, name: &'a str) -> Result<(Cid, &'a str)> {
    let whole = || resolve_local(repository, name).map(|cid| (cid, ""));
    match IpnsName::parse(name) {
        Some((ipns, inside)) => {
            whole().or_else(|error| Ok((version_of(repository, &ipns.to_string())?.ok_or(error)?, inside)))
        }
        None => path::parse_path(name).or_else(|_| whole()),
    }
}

/// `name` as an IPNS name and a path, unless it is that of an own collection, which comes first.
pub(crate) fn ipns_name<'a>(repository: &Repository, name: &'a str) -> Result<Option<(IpnsName, &'a str)>> {
    let Some(parsed) = IpnsName::parse(name) else { return Ok(None) };
    Ok(collection_head(repository, name)?.is_none().then_some(parsed))
}

/// What a name that is pinned or published here stands for, without asking anyone.
fn version_of(repository: &Repository, name: &str) -> Result<Option<Cid>> {
    for (_, publication) in publications(repository)? {
        let record = publication.record()?;
        if IpnsName::Key(record.name).to_string() == name {
            return Ok(Some(warchain_store::parse_cid(&record.value)?));
        }
    }
    Ok(follow_of(repository, name)?.and_then(|follow| follow.pinned()))
}

/// The name and latest version of the collection that a person means by `text`, if any. It is
/// refused if it is also a name that is followed here.
pub(crate) fn collection_meant_by<'a>(
    repository: &Repository,
    text: &'a str,
) -> Result<Option<(&'a str, Cid)>> {
    if let Some(name) = text.strip_prefix(COLLECTION_MARK) {
        let unknown =
            || NodeError::NoSuchCollection.because(format!("{name:?} is not the name of a collection here"));
        return Ok(Some((name, collection_head(repository, name)?.ok_or_else(unknown)?)));
    }
    let Some(head) = collection_head(repository, text)? else { return Ok(None) };
    match IpnsName::parse(text) {
        Some((name, _)) if follow_of(repository, &name.to_string())?.is_some() => {
            Err(ambiguous(text, "followed name", &format!("/ipns/{text}")))
        }
        _ => Ok(Some((text, head))),
    }
}
