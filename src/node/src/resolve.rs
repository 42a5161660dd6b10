//! From what a person types to a CID: collections and names that are known here, IPNS and DNSLink.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use warchain_common::{Error, Result, Time, text};
use warchain_network::PeerId;
use warchain_network::ipns::{Name, Record};
use warchain_repository::access::Viewer;
use warchain_store::dag::path;
use warchain_store::{self, Cid, IoContext};

use crate::copy::Online;
use crate::repository::{COLLECTIONS, Repository};
use crate::socket::forward;
use crate::{Node, Request};

const LOOKUP_TIME: Duration = Duration::from_secs(30);
const RETRY_GAP: Duration = Duration::from_millis(500);
/// How many names may lead to one another.
const MAX_HOPS: usize = 16;

/// What a name points at.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resolved {
    /// The name that was asked about.
    pub name: String,
    /// The path that it leads to, starting with `/ipfs/`.
    pub value: String,
    /// The CID in that path.
    #[serde(with = "text")]
    pub cid: Cid,
    /// The last key on the way. DNSLink alone has none, and is only as trustworthy as DNS.
    pub key: Option<String>,
    /// The sequence number of that key's record.
    pub sequence: Option<u64>,
    /// When that record lapses.
    pub expires: Option<Time>,
}

impl Node {
    /// Looks up an IPNS name or a domain with a DNSLink record.
    pub fn resolve_name(&self, name: &str) -> Result<Resolved> {
        if !self.has_peers() && !self.has_repository()? {
            // DNSLink needs no peer, and a question must not leave a repository behind.
            let folder = tempfile::tempdir_in(&self.scratch).context("write in", &self.scratch)?;
            return Node { folder: folder.path().to_owned(), ..self.clone() }.online()?.resolve(name);
        }
        forward!(self, |_| Request::ResolveName { name: name.to_owned() });
        self.online()?.resolve(name)
    }

    /// The latest valid record of a key: this repository's own, or one from the DHT.
    pub fn name_record(&self, name: &PeerId) -> Result<Record> {
        self.online()?.record_of(name)
    }
}

impl Repository {
    /// The CID that a person means by `name`: a CID in any spelling, a collection, or an IPNS name
    /// that is pinned or published here.
    pub fn resolve(&self, name: &str) -> Result<Cid> {
        if let Some((_, head)) = self.collection_meant_by(name)? {
            return Ok(head);
        }
        if let Some((ipns, path)) = Name::parse(name) {
            let unknown = || {
                let kinds = "a CID, a collection here, or a name that is pinned or published here";
                Error::Refused(format!("{name:?} is not {kinds}"))
            };
            return self.version_of(&format!("{ipns}{path}"))?.ok_or_else(unknown);
        }
        warchain_store::parse_cid(name).map_err(|not_a_cid| match warchain_store::Roots::check_name(name) {
            Ok(()) => Error::Refused(format!("{name:?} is not a CID, nor the name of a collection here")),
            Err(_) => not_a_cid.into(),
        })
    }

    /// As [`Repository::resolve`], for a name that may go on with a path into a directory.
    pub fn locate<'a>(&self, name: &'a str) -> Result<(Cid, &'a str)> {
        let whole = || self.resolve(name).map(|cid| (cid, ""));
        match Name::parse(name) {
            Some((ipns, inside)) => {
                whole().or_else(|error| Ok((self.version_of(&ipns.to_string())?.ok_or(error)?, inside)))
            }
            None => path::parse_path(name).or_else(|_| whole()),
        }
    }

    /// The latest version of this repository's own collection of that name, if there is one.
    pub fn collection(&self, name: &str) -> Result<Option<Cid>> {
        let is_name = warchain_store::Roots::check_name(name).is_ok();
        let head = if is_name { self.store.roots().get(COLLECTIONS, name)? } else { None };
        let refusal = head
            .filter(|_| self.viewer != Some(Viewer::Owner))
            .map(|head| self.store.refusal(&head))
            .transpose()?;
        Ok(head.filter(|_| !refusal.flatten().is_some_and(|it| it.is_hidden())))
    }

    /// `name` as an IPNS name and a path, unless it is that of an own collection, which comes first.
    pub fn ipns_name<'a>(&self, name: &'a str) -> Result<Option<(Name, &'a str)>> {
        let Some(parsed) = Name::parse(name) else { return Ok(None) };
        Ok(self.collection(name)?.is_none().then_some(parsed))
    }

    /// What a name that is pinned or published here stands for, without asking anyone.
    pub fn version_of(&self, name: &str) -> Result<Option<Cid>> {
        for (_, publication) in self.publications()? {
            let record = publication.record()?;
            if Name::Key(record.name).to_string() == name {
                return Ok(Some(warchain_store::parse_cid(&record.value)?));
            }
        }
        Ok(self.follow_of(name)?.and_then(|follow| follow.pinned()))
    }
}

impl Online<'_> {
    /// The root that `name` starts at, and the path from there.
    pub fn locate(&self, name: &str) -> Result<(Cid, String)> {
        let is_ipns = self.repository.ipns_name(name)?.is_some();
        let name = if is_ipns { self.resolve(name)?.value } else { name.to_owned() };
        self.repository.locate(&name).map(|(root, inside)| (root, inside.to_owned()))
    }

    /// What `name` leads to, fetching the directories on the way.
    pub fn target_of(&self, name: &str) -> Result<Cid> {
        match self.locate(name)? {
            (root, path) if path.trim_matches('/').is_empty() => Ok(root),
            (root, path) => Ok(self.copy(&root, &|| Ok(()), |copier| copier.along(&root, &path))?.0),
        }
    }

    pub fn resolve(&self, text: &str) -> Result<Resolved> {
        let not_a_name = |text: &str| {
            Error::Refused(format!("{:?} is neither an IPNS name nor a domain", text::excerpt(text)))
        };
        let first = Name::parse(text).ok_or_else(|| not_a_name(text))?.0;
        let (mut value, mut last) = (text.to_owned(), None);
        for _ in 0..MAX_HOPS {
            let (name, path) = Name::parse(&value).ok_or_else(|| not_a_name(&value))?;
            let next = match &name {
                Name::Key(key) => last.insert(self.record_of(key)?).value.clone(),
                Name::Domain(domain) => self.network.find_dnslink(domain, self.lookup_deadline())?,
            };
            value = format!("{}{path}", next.trim_end_matches('/'));
            if value.starts_with("/ipfs/") {
                return Ok(Resolved {
                    name: first.to_string(),
                    cid: path::parse_path(&value)?.0,
                    value,
                    key: last.as_ref().map(|record| Name::Key(record.name).to_string()),
                    sequence: last.as_ref().map(|record| record.sequence),
                    expires: last.map(|record| record.expires),
                });
            }
        }
        Err(Error::Refused(format!("{first} leads through more than {MAX_HOPS} names")))
    }

    /// With a deadline, this asks again until then.
    fn record_of(&self, name: &PeerId) -> Result<Record> {
        let own = self
            .repository
            .publications()?
            .into_iter()
            .filter_map(|(_, publication)| publication.record().ok());
        let mut found = own.filter(|record| record.name == *name).max_by_key(Record::order);
        while found.is_none() {
            found = self.network.find_record(*name, self.lookup_deadline());
            if found.is_some() || self.deadline.is_none_or(|deadline| Instant::now() + RETRY_GAP > deadline) {
                break;
            }
            self.network.require_running()?;
            self.node().observer.advance("resolving", 0, 1);
            self.node().observer.require_attended()?;
            std::thread::sleep(RETRY_GAP);
        }
        let name = Name::Key(*name);
        match found {
            Some(record) if record.is_current() => Ok(record),
            Some(record) => {
                Err(Error::NotFound(format!("the record of {name} expired at {}", record.expires)))
            }
            None => {
                let notes: String =
                    self.dial_failures().iter().map(|failure| format!("; {failure}")).collect();
                Err(Error::NotFound(format!("no peer has a record for {name}{notes}")))
            }
        }
    }

    pub fn lookup_deadline(&self) -> Instant {
        self.deadline.into_iter().fold(Instant::now() + LOOKUP_TIME, Instant::min)
    }
}
