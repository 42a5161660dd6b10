//! Publishing under IPNS names.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Digest, Result, Time};
use warchain_formats::archive;
use warchain_formats::keys::SecretKey;
use warchain_ledger::chain::HASH;
use warchain_network::ipns::{IpnsName, IpnsRecord};
use warchain_repository::access::Viewer;
use warchain_repository::handle::kept::{collection_head, was_called};
use warchain_repository::handle::{Repository, RootKind, WriteRepository};
use warchain_store::Cid;
use warchain_store::dag::cbor::TypedNode as _;

use super::local::{Publication, collection_meant_by, publications, resolve_local};
use crate::access::staff::{require_collection, require_no_limits};
use crate::context::{Context, Operation, unlock_key};
use crate::error::NodeError;
use crate::transfer::copier::go_online;

/// The label of the repository's own key.
const OWN_KEY: &str = "self";
const DEFAULT_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);
const LIFETIMES: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(100 * 366 * 24 * 3600);

/// What to publish.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Publish {
    /// A collection, whose name then follows its versions, or a CID.
    pub target: String,
    /// Which key signs. By default each collection has its own, and a CID gets the repository's.
    pub key: Option<String>,
    /// How long each record is valid; 30 days by default.
    pub lifetime: Option<Duration>,
}

impl Publish {
    pub fn new(target: impl Into<String>) -> Self {
        Self { target: target.into(), ..Self::default() }
    }
}

/// A record that was signed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Published {
    /// The IPNS name.
    pub name: String,
    /// The path that it points at.
    pub value: String,
    /// The record's sequence number.
    pub sequence: u64,
    /// When the record lapses, unless `serve` has renewed it.
    pub expires: Time,
    /// How many peers took it.
    pub peers: u64,
    /// What stands in the way of its being found.
    pub warnings: Vec<String>,
}

/// Signs a record and gives it to peers. `serve` renews it, and moves it on with its collection.
pub fn publish(context: &Context, request: &Publish) -> Result<Published> {
    match collection_meant_by(&context.reading_unfiltered()?, &request.target)? {
        Some((collection, _)) if request.key.is_none() => require_collection(context, collection)?,
        collection => {
            collection.iter().try_for_each(|(name, _)| require_collection(context, name))?;
            require_no_limits(context, "it publishes only those, each under its own key")?
        }
    }
    context.execute(request)
}

impl Operation for Publish {
    const NAME: &str = "publish";
    type Output = Published;

    fn activity(&self, output: &Published) -> Option<(&'static str, String, String)> {
        Some(("name-publish", self.target.clone(), output.name.clone()))
    }

    fn run(&self, context: &Context) -> Result<Published> {
        let lifetime = self.lifetime.unwrap_or(DEFAULT_LIFETIME);
        if !LIFETIMES.contains(&lifetime) {
            return Err(
                NodeError::InvalidRequest.because("a record's lifetime is from a second to a hundred years")
            );
        }
        let online = go_online(context)?;
        let (is_announced, record, is_here) = {
            let writable = online.writing()?;
            let collection = collection_meant_by(&writable, &self.target)?.map(|(name, _)| name);
            let usual = collection.map(|name| label_of(&writable, name)).transpose()?;
            let label = self.key.as_deref().or(usual.as_deref()).unwrap_or(OWN_KEY);
            warchain_store::check_root_name(label)?;
            let old = publications(&writable)?
                .into_iter()
                .find(|(old, _)| old == label)
                .and_then(|(_, it)| it.collection);
            if let Some(old) = old.filter(|old| Some(old.as_str()) != collection) {
                context.observer.notice(&format!(
                    "the name under the key {label} no longer follows the collection {old}"
                ));
            }
            let cid = resolve_local(&writable, &self.target)?;
            let (key, value) = (unlock_key(context, &writable)?, format!("/ipfs/{cid}"));
            let record = sign_name_record(&writable, &key, label, collection, &value, lifetime)?;
            (is_for_any_peer(&writable, &record)?, record, writable.store.has(&cid)?)
        };
        let peers =
            if is_announced { online.network.publish_and_wait(&record, online.deadline) as u64 } else { 0 };
        let mut warnings = online.dial_failures();
        warnings.extend((!is_here).then(|| format!("{} is not in this repository", record.value)));
        if !is_announced {
            warnings.push(format!(
                "{} is withheld from every peer, so the name is not announced until one may read it",
                record.value
            ));
        } else if peers == 0 {
            warnings.push(match context.server {
                Some(_) => "no peer has the record yet; `warchain serve` keeps trying".into(),
                None => "no peer has the record yet; `warchain serve` gives it out".into(),
            });
        }
        let IpnsRecord { name, value, sequence, expires, .. } = record;
        Ok(Published { name: IpnsName::Key(name).to_string(), value, sequence, expires, peers, warnings })
    }
}

/// The label of a collection's key. A collection that is renamed keeps its label, and so its IPNS name.
fn label_of(repository: &Repository, collection: &str) -> Result<String> {
    let (published, head) = (publications(repository)?, collection_head(repository, collection)?);
    let had_name = |label: &str, name: &str| -> Result<bool> {
        let head = if name == collection { head } else { collection_head(repository, name)? };
        head.map_or(Ok(false), |head| was_called(&repository.store, head, label, Time(i64::MIN)))
    };
    let mut is_taken = false;
    for (label, publication) in &published {
        match publication.collection.as_deref() {
            Some(name) if name == collection && had_name(label, name)? => return Ok(label.clone()),
            Some(name) if label == collection => is_taken = had_name(label, name)?,
            _ => {}
        }
    }
    let first = head.filter(|_| is_taken).and_then(|head| archive::history(&repository.store, head).last());
    Ok(first.transpose()?.map_or_else(
        || collection.to_owned(),
        |(cid, _)| format!("{collection:.40}-{:.8}", Digest::in_cid(&cid).to_string()),
    ))
}

/// Has the names that follow a collection follow it under its new name.
pub(crate) fn rename_in_publications(repository: &WriteRepository, old: &str, new: &str) -> Result<()> {
    for (label, publication) in publications(repository)? {
        if publication.collection.as_deref() == Some(old) {
            let block = Publication { collection: Some(new.to_owned()), ..publication }.to_block(HASH)?;
            let _held = repository.store.put([&block])?;
            repository.roots().set(RootKind::Names, &label, block.cid())?;
        }
    }
    Ok(())
}

/// Whether some peer may read what a record points at. The readers of a closed collection follow it by its name.
pub(crate) fn is_for_any_peer(repository: &Repository, record: &IpnsRecord) -> Result<bool> {
    let Some(Ok(cid)) = record.value.strip_prefix("/ipfs/").map(str::parse::<Cid>) else { return Ok(true) };
    let rule_set = repository.access.rule_set();
    let named = rule_set.rules().iter().flat_map(|rule| &rule.peers).map(|key| Viewer::Peer(*key));
    for viewer in [Viewer::Stranger].into_iter().chain(named) {
        if repository.share().seen_by(viewer).store.refusal(&cid)?.is_none() {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(crate) fn is_half_spent(publication: &Publication, record: &IpnsRecord) -> bool {
    Time::now().plus(Duration::from_secs(publication.lifetime_seconds) / 2) > record.expires
}

/// What is published under a label. It is first signed again if it has passed half its lifetime, or if its collection
/// has a new version.
pub(crate) fn renew_name(
    context: &Context,
    key: &SecretKey,
    label: &str,
) -> Result<Option<(Publication, IpnsRecord)>> {
    let stale = |repository: &Repository| -> Result<Option<(Publication, String)>> {
        let Some((publication, record)) = published_under(repository, label)? else { return Ok(None) };
        let head =
            publication.collection.as_deref().map(|name| collection_head(repository, name)).transpose()?;
        let value = head.flatten().map_or_else(|| record.value.clone(), |head| format!("/ipfs/{head}"));
        Ok((value != record.value || is_half_spent(&publication, &record)).then_some((publication, value)))
    };
    if stale(&context.reading_unfiltered()?)?.is_some() {
        let writable = context.writing()?;
        if let Some((old, value)) = stale(&writable)? {
            let lifetime = Duration::from_secs(old.lifetime_seconds);
            sign_name_record(&writable, key, label, old.collection.as_deref(), &value, lifetime)?;
        }
    }
    published_under(&context.reading_unfiltered()?, label)
}

fn published_under(repository: &Repository, label: &str) -> Result<Option<(Publication, IpnsRecord)>> {
    let Some(cid) = repository.roots().get(RootKind::Names, label)? else { return Ok(None) };
    let publication = Publication::read(&repository.store, &cid)?;
    let record = publication.record()?;
    Ok(Some((publication, record)))
}

fn sign_name_record(
    repository: &WriteRepository,
    key: &SecretKey,
    label: &str,
    collection: Option<&str>,
    value: &str,
    lifetime: Duration,
) -> Result<IpnsRecord> {
    let key = if label == OWN_KEY { key.clone() } else { key.derive(&format!("warchain name 1 {label}")) };
    let after_last = published_under(repository, label)?.map_or(0, |(_, last)| last.sequence + 1);
    // The clock keeps the sequence rising even in a repository restored from an old backup.
    let sequence = after_last.max(Time::now().0.max(0) as u64 / 1_000_000_000);
    let record = IpnsRecord::sign(&key, value, sequence, Time::now().plus(lifetime))?;
    let (kind, v) = Default::default();
    let publication = Publication {
        kind,
        v,
        collection: collection.map(str::to_owned),
        lifetime_seconds: lifetime.as_secs(),
        name: record.name.to_bytes().into(),
        record: record.bytes.clone().into(),
    };
    let block = publication.to_block(HASH)?;
    let _held = repository.store.put([&block])?;
    repository.roots().set(RootKind::Names, label, block.cid())?;
    Ok(record)
}
