//! Fetching what a reader asks for and the repository lacks. It is not pinned, so gc removes it.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Error, Result, text};
use warchain_formats::archive::{Capture, Commit, Crawl};
use warchain_network::ipns::Name;
use warchain_network::{Book, Config};
use warchain_store::Cid;
use warchain_store::dag::cbor::{self, Node as _};
use warchain_store::dag::path;

use crate::copy::Copier;
use crate::evidence::CRAWLS_PER_QUESTION;
use crate::repository::{PENDING, PINS, Repository, crawls_in_pin};
use crate::socket::forward;
use crate::whole::is_whole;
use crate::{Node, Request, Verified};

/// What something is fetched for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Need {
    /// To be read: a file, a directory, or a capture with its original.
    Content,
    /// To be verified: also the receipts, and for a file the crawl that holds it.
    Proof,
    /// The same, on the chain with this id.
    ProofOn(#[serde(with = "text")] Cid),
    /// To be proven to others: a capture's node and receipts, and its original's, without the body.
    Receipts,
}

/// What came from peers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transfer {
    /// The blocks that were fetched. Those that were already here are not counted.
    pub blocks: u64,
    /// Their size.
    pub bytes: u64,
    /// The size of those that came twice.
    pub duplicate_bytes: u64,
    /// Who gave them.
    pub providers: Vec<Source>,
    /// What could not be had, or was refused.
    pub warnings: Vec<String>,
}

/// One peer's part in a transfer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    /// Its id.
    pub peer: String,
    /// The bytes that it gave.
    pub bytes: u64,
}

/// What a fetch did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fetched {
    /// What the name and its path led to.
    #[serde(with = "text")]
    pub cid: Cid,
    /// What came.
    #[serde(flatten)]
    pub transfer: Transfer,
}

impl Node {
    /// Fetches what `name` stands for from peers: a CID or an IPNS name, perhaps with a path.
    pub fn fetch(&self, name: &str, need: Need) -> Result<Fetched> {
        forward!(self, |_| Request::Fetch { name: name.to_owned(), need });
        let online = self.online()?;
        let (root, path) = online.locate(name)?;
        let (cid, transfer) = online.copy(&root, &|| Ok(()), |copier| {
            let crawl = copier.hint_at_crawls_of(&root)?;
            let cid = copier.along(&root, &path)?;
            match (copier.for_need(&cid, need), crawl) {
                (Err(Error::NotFound(cause)), Some(crawl)) => Err(Error::NotFound(format!(
                    "{cause}; a ledger lists it in the crawl {crawl}, so a node that keeps that has it"
                ))),
                (outcome, _) => outcome.map(|()| cid),
            }
        })?;
        self.merge_small_packs(&online.repository);
        Ok(Fetched { cid, transfer })
    }

    /// Fetches `name` unless it is whole here or no peer is known, and returns a name for it that
    /// needs no network.
    pub fn obtain(&self, name: &str) -> Result<String> {
        let is_at_hand = |repository: Repository| -> Result<bool> {
            Ok(repository.ipns_name(name)?.is_none() && self.holds_content(&repository, name)?)
        };
        if !self.has_peers() || is_at_hand(self.reading()?)? {
            return Ok(name.to_owned());
        }
        match self.fetch_telling(name, Need::Content) {
            Err(error) if error.is_negative_answer() && self.holds_content(&self.reading()?, name)? => {
                self.observer.notice(&format!("{error}; using the version that is here"));
                Ok(name.to_owned())
            }
            fetched => Ok(fetched?.to_string()),
        }
    }

    /// As [`Node::verify`], but fetches `name` and its commit if they are not here. Damage is
    /// mended only from peers that the caller names, since a yes would otherwise hide it.
    pub fn verify_or_fetch(&self, name: &str, chain: Option<Cid>) -> Result<Verified> {
        let cid = self.resolve(name);
        if !self.has_peers() || cid.as_ref().map_or(Ok(false), |cid| self.has_with_commit(cid))? {
            match self.verify(&cid?, chain) {
                Err(error) if error.is_negative_answer() && !self.peers.is_empty() => {}
                // Named peers may know of other crawlers, and of revocations.
                Ok(verified)
                    if !self.peers.is_empty() && self.fetch_telling(name, Need::Receipts).is_ok() =>
                {
                    return self.verify(&verified.subject.cid(), chain);
                }
                outcome => return outcome,
            }
        }
        self.verify(&self.fetch_telling(name, chain.map_or(Need::Proof, Need::ProofOn))?, chain)
    }

    /// Fetches a capture's node and commit if peers are named, or are known and it cannot be proven
    /// here. Returns a name for it that needs no network.
    pub fn obtain_commit(&self, name: &str, chain: Option<Cid>) -> Result<String> {
        let is_lacking = || {
            self.resolve(name)
                .and_then(|cid| self.prove_on(&cid, chain))
                .is_err_and(|it| it.is_negative_answer())
        };
        if self.has_peers() && is_lacking() {
            return Ok(self.fetch_telling(name, Need::Receipts)?.to_string());
        }
        // Named peers may know of a stronger commit.
        if !self.peers.is_empty()
            && let Err(error) = self.fetch_telling(name, Need::Receipts)
        {
            self.observer.notice(&format!("{error}; using the commits that are known here"));
        }
        Ok(name.to_owned())
    }

    fn has_with_commit(&self, cid: &Cid) -> Result<bool> {
        let repository = self.inspecting_ledger()?;
        let (store, catalog) = (&repository.store, repository.catalog());
        let is_capture = !repository.ledger().batches_with(&[Digest::in_cid(cid)])?.is_empty();
        let is_kept = [PINS, PENDING]
            .iter()
            .any(|kind| matches!(store.roots().get(kind, &cid.to_string()), Ok(Some(_))));
        let is_collection = || {
            crawls_in_pin(store, cid).is_ok_and(|crawls| {
                !crawls.is_empty() && crawls.iter().all(|crawl| catalog.has(crawl).unwrap_or(false))
            })
        };
        Ok(is_kept
            || (is_capture && store.has(cid)?)
            || !catalog.crawls_with_file(cid)?.is_empty()
            || is_collection())
    }

    fn fetch_telling(&self, name: &str, need: Need) -> Result<Cid> {
        let fetched = self.fetch(name, need)?;
        fetched.transfer.warnings.iter().for_each(|warning| self.observer.notice(warning));
        Ok(fetched.cid)
    }

    pub(crate) fn has_peers(&self) -> bool {
        !self.peers.is_empty() || Config::exists(&self.folder) || Book::exists(&self.folder)
    }

    /// Also true where `name` is at fault, so that reading it gives the reason.
    fn holds_content(&self, repository: &Repository, name: &str) -> Result<bool> {
        let (store, rehash) = (&repository.store, !self.peers.is_empty());
        let Ok((root, inside)) = repository.locate(name) else { return Ok(Name::parse(name).is_none()) };
        let check = || -> Result<_> {
            let cid = path::resolve(store, &root, inside)?;
            if store.refusal(&cid)?.is_some() || store.hides(&cid)? {
                return Ok(true);
            }
            let block = store.get(&cid)?;
            if matches!(cbor::type_of(&block).as_deref(), Some(Crawl::TYPE | Commit::TYPE)) {
                return Ok(true);
            }
            let revisit = Capture::from_block(&block).ok().filter(Capture::is_revisit);
            let has_original = revisit
                .map_or(Ok(true), |it| repository.catalog().original_of(&it).map(|it| it.is_some()))?;
            Ok(has_original && is_whole(&store.unscreened(), &cid, rehash)?)
        };
        Ok(Error::if_available(check()).map_or(true, |held| held == Some(true)))
    }
}

impl Copier<'_> {
    pub fn for_need(&mut self, cid: &Cid, need: Need) -> Result<()> {
        let (repository, node) = (&self.online.repository, self.online.node());
        let is_archive = matches!(
            cbor::type_of(&self.block(cid)?).as_deref(),
            Some(Capture::TYPE | Crawl::TYPE | Commit::TYPE)
        );
        if is_archive {
            repository.mark_loose(&[*cid])?;
        }
        let fetched = self.fetch_for(cid, need);
        if is_archive && !repository.access.book().is_empty() {
            self.intake.flush()?;
            let turn = self.online.turn()?;
            node.clear_again(&turn)?;
            turn.index_roots(&*node.observer)?;
        }
        fetched
    }

    fn fetch_for(&mut self, cid: &Cid, need: Need) -> Result<()> {
        let kind = cbor::type_of(&self.block(cid)?);
        match (kind.as_deref(), need) {
            (Some(Crawl::TYPE | Commit::TYPE), Need::Content) => Ok(()),
            (Some(Capture::TYPE), Need::Receipts) => {
                self.intake.flush()?;
                self.receipts_of_capture(cid)?;
                self.originals_of(cid)
            }
            (Some(Crawl::TYPE | Commit::TYPE), Need::Receipts) => {
                self.intake.flush()?;
                self.receipts_of(&crawls_in_pin(&self.online.repository.store, cid)?)
            }
            (_, Need::Receipts) => self.receipts_of(&self.online.repository.catalog().crawls_with_file(cid)?),
            (Some(Crawl::TYPE | Commit::TYPE), _) => {
                self.archive(cid, &HashSet::new())?;
                self.receipts_of(&crawls_in_pin(&self.online.repository.store, cid)?)
            }
            (Some(Capture::TYPE), _) => {
                self.archive(cid, &HashSet::new())?;
                if need != Need::Content {
                    self.receipts_of_capture(cid)?;
                }
                self.originals_of(cid)
            }
            (_, Need::Content) => self.archive(cid, &HashSet::new()),
            _ => {
                let receipts = self.ask_about(&[*cid])?.receipts();
                let is_elsewhere =
                    |chain| matches!(need, Need::ProofOn(named) if Digest::in_cid(&named) != chain);
                let commitments = receipts.iter().map(|(_, commitment)| commitment);
                let earliest = commitments
                    .min_by_key(|it| (is_elsewhere(it.batch.statement.chain), it.block.header.time));
                let crawl = earliest.map(|it| it.batch.statement.root()).transpose()?;
                let crawl = crawl
                    .ok_or_else(|| Error::Unproven(format!("no peer knows a crawl that commits {cid}")))?;
                self.session.hint(crawl);
                self.archive(&crawl, &HashSet::new())?;
                self.receipts_of(&[crawl])?;
                self.online.node().index_for_now(&self.online.turn()?, cid, &crawl)
            }
        }
    }

    pub fn receipts_of(&mut self, crawls: &[Cid]) -> Result<()> {
        crawls.chunks(CRAWLS_PER_QUESTION).try_for_each(|some| {
            self.take_receipts(&self.ask_about(some)?, &some.iter().copied().collect(), false)
        })
    }

    pub fn receipts_of_capture(&mut self, capture: &Cid) -> Result<()> {
        self.take_receipts(&self.ask_about(&[*capture])?, &[*capture].into(), true)
    }
}
