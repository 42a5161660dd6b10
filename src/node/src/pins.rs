//! Pinning. A pin is first recorded as wanted, so that one which is cut short is taken up again.

use std::collections::HashSet;
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use warchain_common::text::{self, counted};
use warchain_common::{Error, Result};
use warchain_formats::archive::{Capture, Commit, Crawl};
use warchain_formats::keys::PublicKey;
use warchain_store::dag::cbor::{self, Node as _};
use warchain_store::{Cid, Codec, Store};

use crate::copy::{Copier, Online};
use crate::repository::{COLLECTIONS, PINS, Repository, WANTED, crawls_in_pin, named_cids};
use crate::served::Served;
use crate::socket::forward;
use crate::whole::count_captures;
use crate::{Node, Request, Transfer};

/// What a pin did. All of it is durable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pinned {
    /// What is pinned.
    #[serde(with = "text")]
    pub root: Cid,
    /// The name that is followed, if one was given.
    pub name: Option<String>,
    /// How many captures are under it.
    pub captures: u64,
    /// The chains that commit its crawls. None is trusted until it is named to `verify`.
    #[serde(with = "text::list")]
    pub chains: Vec<Cid>,
    /// How many institutions are to keep it, if that was asked for.
    pub copies: Option<u8>,
    /// Those whose turn that is, this one first.
    pub keepers: Vec<PublicKey>,
    /// What came from peers.
    #[serde(flatten)]
    pub transfer: Transfer,
}

/// One pin in a listing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pin {
    /// Its root.
    #[serde(with = "text")]
    pub cid: Cid,
    /// What that is; unknown until its block is here.
    pub kind: Option<PinKind>,
    /// Whether all of it has come. If not, `serve` or another `pin add` goes on with it.
    pub complete: bool,
    /// The IPNS name that it follows, or the name of a collection that is this repository's own.
    pub name: Option<String>,
}

/// What is pinned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PinKind {
    /// A crawl.
    Crawl,
    /// A version of a collection.
    Collection,
    /// One capture.
    Capture,
    /// A file, a directory, or any other DAG.
    Plain,
}

impl PinKind {
    fn of(store: &Store, cid: &Cid) -> Result<Self> {
        Ok(match cbor::type_of(&store.get(cid)?).as_deref() {
            Some(Crawl::TYPE) => Self::Crawl,
            Some(Commit::TYPE) => Self::Collection,
            Some(Capture::TYPE) => Self::Capture,
            _ => Self::Plain,
        })
    }
}

impl Node {
    /// Keeps a CID, or follows an IPNS name, fetching from peers what is missing or damaged here.
    pub fn pin(&self, name: &str) -> Result<Pinned> {
        forward!(self, |_| Request::Pin { name: name.to_owned() });
        let online = self.online()?;
        if let Some((ipns, path)) = online.repository.ipns_name(name)? {
            return online.follow(&format!("{ipns}{path}"));
        }
        let root = online.target_of(name)?;
        online.pin(&root, false, |turn| turn.keep(WANTED, &root))
    }

    /// Goes on with a pin unless it was removed meanwhile, and returns a root that is newly whole.
    pub(crate) fn resume_pin(&self, name: &str) -> Result<Option<Cid>> {
        let online = self.online()?;
        let pinned = match name.strip_prefix("/ipns/") {
            Some(name) => online.catch_up(name)?,
            None => Some(online.pin(&warchain_store::parse_cid(name)?, true, |_| Ok(()))?),
        };
        pinned.iter().flat_map(|it| &it.transfer.warnings).for_each(|warning| self.observer.notice(warning));
        Ok(pinned.map(|pinned| pinned.root))
    }

    /// Asks again for the commits of crawls that came without, as from Kubo.
    pub(crate) fn seek_evidence(&self) -> Result<()> {
        let repository = self.inspecting()?;
        let committed: HashSet<_> = repository.ledger().roots()?.into_iter().collect();
        let mut unproven = repository.crawls()?;
        unproven.retain(|crawl| !committed.contains(crawl));
        let Some(first) = unproven.first() else { return Ok(()) };
        let seek = |copier: &mut Copier| {
            copier.receipts_of(&unproven)?;
            unproven.iter().try_for_each(|crawl| match repository.ledger().batches_of(crawl)?[..] {
                [] => Ok(()),
                _ => copier.originals_of(crawl),
            })
        };
        self.online()?.copy(first, &|| Ok(()), seek).map(drop)
    }

    /// Every pin and own collection, the unfinished first.
    pub fn pins(&self) -> Result<Vec<Pin>> {
        let repository = self.managing()?;
        let (store, follows) = (&repository.store, repository.follows()?);
        let wanted = named_cids(store, WANTED)?;
        let pinned = named_cids(store, PINS)?.into_iter().filter(|cid| !wanted.contains(cid));
        let followed = |cid: Cid| follows.iter().find(|it| it.versions().any(|version| version == cid));
        let named =
            wanted.iter().copied().chain(pinned).map(|cid| (cid, followed(cid).map(|it| it.name.clone())));
        let own = store.roots().list(COLLECTIONS)?.into_iter().map(|(name, head)| (head, Some(name)));
        let pin = |(cid, name)| {
            Ok(Pin {
                cid,
                kind: Error::if_available(PinKind::of(store, &cid))?,
                complete: !wanted.contains(&cid),
                name,
            })
        };
        let shown = named.chain(own).filter(|(cid, _)| matches!(store.hides(cid), Ok(false)));
        shown.map(pin).collect()
    }
}

impl Online<'_> {
    /// Fetches and pins `root`, which `want` records as wanted. With `only_new`, the crawls of a
    /// collection that are already kept are not read again.
    pub fn pin(
        &self,
        root: &Cid,
        only_new: bool,
        want: impl FnOnce(&Repository) -> Result<()>,
    ) -> Result<Pinned> {
        let (roots, name) = (self.repository.store.roots(), root.to_string());
        let _pinning =
            self.node().served.as_deref().map(|served| Pinning::start(served, root, self)).transpose()?;
        want(&self.turn()?)?;
        let require_wanted = || match roots.get(WANTED, &name)? {
            Some(_) => Ok(()),
            None => Err(Error::Refused(format!("the pin of {root} was removed meanwhile"))),
        };
        require_wanted()?;
        let is_mending = !only_new && roots.get(PINS, &name)?.is_some();
        let held = HashSet::from_iter(if is_mending { Vec::new() } else { self.repository.crawls()? });
        let copied = self.copy(root, &require_wanted, |copier| copier.pin(root, &held, &require_wanted));
        if copied.as_ref().map_or_else(Error::is_hopeless, |_| true) {
            self.turn()?.store.roots().remove(WANTED, &name)?;
        }
        let ((), transfer) = copied.map_err(|error| match error {
            Error::NotFound(cause) if self.node().served.is_some() => {
                Error::NotFound(format!("{cause}; `serve` keeps trying until `pin rm`"))
            }
            Error::NotFound(cause) => Error::NotFound(format!(
                "{cause}; what has come is kept, and `pin add` or `serve` goes on from there"
            )),
            other => other,
        })?;
        self.node().merge_small_packs(&self.repository);
        self.repository.pinned(root, transfer)
    }
}

impl Repository {
    pub fn pinned(&self, root: &Cid, transfer: Transfer) -> Result<Pinned> {
        let (store, crawls) = (&self.store, crawls_in_pin(&self.store, root)?);
        let captures = u64::from(PinKind::of(store, root)? == PinKind::Capture);
        let mut pinned = Pinned {
            root: *root,
            name: None,
            captures,
            chains: Vec::new(),
            copies: None,
            keepers: Vec::new(),
            transfer,
        };
        let mut unproven = Vec::<&Cid>::new();
        for crawl in &crawls {
            pinned.captures += Crawl::read(store, crawl)?.captures.count;
            let batches = self.ledger().batches_of(crawl)?;
            unproven.extend(batches.is_empty().then_some(crawl));
            pinned.chains.extend(batches.iter().map(|batch| batch.chain));
        }
        pinned.transfer.warnings.extend(unproven.first().map(|first| {
            let crawls = counted(unproven.len() as u64, "crawl");
            format!(
                "no peer gave the commit of {crawls}, such as {first}; `serve` keeps asking, or pin it again"
            )
        }));
        pinned.chains.sort();
        pinned.chains.dedup();
        Ok(pinned)
    }
}

impl Copier<'_> {
    fn pin(
        &mut self,
        root: &Cid,
        held: &HashSet<Cid>,
        require_wanted: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let (repository, observer) = (&self.online.repository, &*self.online.node().observer);
        self.hint_at_crawls_of(root)?;
        // An earlier try may have stopped at blocks that were erased.
        if Codec::of(root) == Some(Codec::DagCbor)
            && repository.store.has(root)?
            && repository.store.roots().get(PINS, &root.to_string())?.is_none()
        {
            self.ask_for_terms(root)?;
        }
        self.intake.veil = repository.is_under_rules(root).then_some((&repository.access.veil, *root));
        repository.allowance_for(root)?.into_iter().for_each(|bytes| self.session.limit_to(bytes));
        self.archive(root, held)?;
        let crawls = crawls_in_pin(&repository.store, root)?;
        let (old, new): (Vec<Cid>, Vec<Cid>) =
            crawls.iter().partition(|crawl| held.contains(crawl) && *crawl != root);
        count_captures(&repository.store, &new)?;
        {
            let turn = self.online.turn()?;
            require_wanted()?;
            let kept = turn.crawls()?;
            if let Some(gone) = old.iter().find(|crawl| kept.binary_search(crawl).is_err()) {
                return Err(Error::NotFound(format!(
                    "{gone} was unpinned meanwhile; pin {root} again to fetch it"
                )));
            }
            turn.store.roots().set(PINS, &root.to_string(), root)?;
            self.online.node().enforce_erasures(&turn)?;
            turn.index_roots(observer)?;
            self.online.node().settle_requests(&turn, root)?;
            repository.access.veil.arriving.write().remove(root);
            self.intake.veil = None;
        }
        let mut unproven = new.clone();
        for crawl in old {
            unproven.extend(repository.ledger().batches_of(&crawl)?.is_empty().then_some(crawl));
        }
        self.receipts_of(&unproven)?;
        if PinKind::of(&repository.store, root)? == PinKind::Capture {
            self.receipts_of_capture(root)?;
            self.originals_of(root)?;
        }
        unproven.iter().try_for_each(|crawl| self.originals_of(crawl))?;
        self.online.network.require_running()
    }
}

/// Keeps a server from fetching one root twice at once.
struct Pinning<'a>(&'a Served, Cid);

impl<'a> Pinning<'a> {
    fn start(served: &'a Served, root: &Cid, online: &Online) -> Result<Self> {
        while !served.pinning.lock().insert(*root) {
            if online.deadline.is_some_and(|deadline| Instant::now() > deadline) {
                return Err(Error::NotFound(format!("the time is up, and `serve` is still fetching {root}")));
            }
            thread::sleep(Duration::from_millis(20));
        }
        Ok(Self(served, *root))
    }
}

impl Drop for Pinning<'_> {
    fn drop(&mut self) {
        self.0.pinning.lock().remove(&self.1);
    }
}
