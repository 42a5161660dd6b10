//! Resolving IPNS names and DNSLink records over the network.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Result, Time, text};
use warchain_network::PeerId;
use warchain_network::ipns::{IpnsName, IpnsRecord};
use warchain_store::dag::path;
use warchain_store::{Cid, IoContext};

use super::local::{ipns_name, locate_local, publications};
use crate::context::{Context, define_operation};
use crate::error::NodeError;
use crate::transfer::copier::{Online, go_online, has_peers};

const LOOKUP_TIME: Duration = Duration::from_secs(30);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// How many names may lead to one another.
const MAX_HOPS: usize = 16;

/// What a name points at.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Resolved {
    /// The name that was asked about.
    pub name: String,
    /// The path that it leads to, starting with `/ipfs/`.
    pub value: String,
    /// The CID in that path.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub cid: Cid,
    /// The last key on the way. DNSLink alone has none, and is only as trustworthy as DNS.
    pub key: Option<String>,
    /// The sequence number of that key's record.
    pub sequence: Option<u64>,
    /// When that record lapses.
    pub expires: Option<Time>,
}

/// Looks up an IPNS name or a domain with a DNSLink record.
pub fn resolve_name(context: &Context, name: &str) -> Result<Resolved> {
    if !has_peers(context) && !context.has_repository()? {
        // DNSLink needs no peer, and a question must not leave a repository behind.
        let folder = tempfile::tempdir_in(&context.scratch).context("write in", &context.scratch)?;
        let temporary = Context { folder: folder.path().to_owned(), ..context.clone() };
        return resolve_remote(&go_online(&temporary)?, name);
    }
    context.execute(&ResolveName { name: name.to_owned() })
}

define_operation!(
    "resolve-name", ResolveName { name: String } -> Resolved,
    |context| resolve_remote(&go_online(context)?, name)
);

/// The latest valid record of a key: this repository's own, or one from the DHT.
pub fn name_record(context: &Context, name: &PeerId) -> Result<IpnsRecord> {
    record_of(&go_online(context)?, name)
}

/// The root that `name` starts at, and the path from there.
pub(crate) fn locate_remote(online: &Online, name: &str) -> Result<(Cid, String)> {
    let is_ipns = ipns_name(&online.repository, name)?.is_some();
    let name = if is_ipns { resolve_remote(online, name)?.value } else { name.to_owned() };
    locate_local(&online.repository, &name).map(|(root, inside)| (root, inside.to_owned()))
}

/// What `name` leads to, fetching the directories on the way.
pub(crate) fn target_of(online: &Online, name: &str) -> Result<Cid> {
    match locate_remote(online, name)? {
        (root, path) if path.trim_matches('/').is_empty() => Ok(root),
        (root, path) => Ok(online.copy(&root, |copier| copier.along(&root, &path))?.0),
    }
}

pub(crate) fn resolve_remote(online: &Online, text: &str) -> Result<Resolved> {
    let not_a_name = |text: &str| {
        NodeError::InvalidRequest
            .because(format!("{:?} is neither an IPNS name nor a domain", text::excerpt(text)))
    };
    let first = IpnsName::parse(text).ok_or_else(|| not_a_name(text))?.0;
    let (mut value, mut last) = (text.to_owned(), None);
    for _ in 0..MAX_HOPS {
        let (name, path) = IpnsName::parse(&value).ok_or_else(|| not_a_name(&value))?;
        let next = match &name {
            IpnsName::Key(key) => last.insert(record_of(online, key)?).value.clone(),
            IpnsName::Domain(domain) => online.network.find_dnslink(domain, lookup_deadline(online))?,
        };
        value = format!("{}{path}", next.trim_end_matches('/'));
        if value.starts_with("/ipfs/") {
            return Ok(Resolved {
                name: first.to_string(),
                cid: path::parse_path(&value)?.0,
                value,
                key: last.as_ref().map(|record| IpnsName::Key(record.name).to_string()),
                sequence: last.as_ref().map(|record| record.sequence),
                expires: last.map(|record| record.expires),
            });
        }
    }
    Err(NodeError::InvalidRequest.because(format!("{first} leads through more than {MAX_HOPS} names")))
}

/// With a deadline, this asks again until then.
fn record_of(online: &Online, name: &PeerId) -> Result<IpnsRecord> {
    let own = publications(&online.repository)?
        .into_iter()
        .filter_map(|(_, publication)| publication.record().ok());
    let mut found = own.filter(|record| record.name == *name).max_by_key(IpnsRecord::order);
    while found.is_none() {
        found = online.network.find_record(*name, lookup_deadline(online));
        if found.is_some()
            || online.deadline.is_none_or(|deadline| Instant::now() + RETRY_INTERVAL > deadline)
        {
            break;
        }
        online.network.require_running()?;
        online.observer().advance("resolving", 0, 1);
        online.observer().fail_if_abandoned()?;
        std::thread::sleep(RETRY_INTERVAL);
    }
    let name = IpnsName::Key(*name);
    match found {
        Some(record) if record.is_current() => Ok(record),
        Some(record) => {
            Err(NodeError::NotHere.because(format!("the record of {name} expired at {}", record.expires)))
        }
        None => {
            let notes: String = online.dial_failures().iter().map(|failure| format!("; {failure}")).collect();
            Err(NodeError::NoPeer.because(format!("no peer has a record for {name}{notes}")))
        }
    }
}

fn lookup_deadline(online: &Online) -> Instant {
    online.deadline.into_iter().fold(Instant::now() + LOOKUP_TIME, Instant::min)
}
