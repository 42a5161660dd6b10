//! Finding damage, naming what it touches, and setting it aside.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use warchain_common::text::printable;
use warchain_common::{Error, Observer, Result, Time};
use warchain_formats::archive::{self, Commit, Crawl, File};
use warchain_ledger::chain::Entries;
use warchain_store::dag::Walk;
use warchain_store::dag::cbor::TypedNode as _;
use warchain_store::index::Order;
use warchain_store::{Cid, Codec, Loss, PackScan, Store, check};

use super::damage::{DamagedCapture, DamagedPack};
use super::earlier_losses::unless_damaged;
use super::lost_files::{lost_files, renew_records, report_harmless_losses, report_lost_signing_state};
use super::lost_roots::lost_roots;
use crate::activity;
use crate::catalog::url_index::under;
use crate::chain::warnings::chain_warnings;
use crate::handle::completeness::read_through;
use crate::handle::kept::crawls_in_pin;
use crate::handle::{Repository, RootKind, StateFiles};

/// What a check found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checked {
    /// Whether nothing is wrong now.
    pub clean: bool,
    /// The packs that were read.
    pub packs: u64,
    /// The blocks in them that match their hashes.
    pub blocks: u64,
    /// The bytes that were read.
    pub bytes: u64,
    /// Packs whose bytes are not those that were written.
    pub damaged_packs: Vec<DamagedPack>,
    /// Captures that cannot be read whole.
    pub damaged_captures: Vec<DamagedCapture>,
    /// All else that is wrong: files, crawls, the ledger, an index.
    pub problems: Vec<String>,
    /// What is no damage, but needs the owner: commits that wait, and blocks that are dated in the future.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// What `--repair` did.
    pub repairs: Vec<String>,
    /// The id of the fixity report that it left.
    pub report: Option<String>,
}

/// The report for a repository that cannot be opened because of lost files.
pub fn report_unopenable(state_files: &StateFiles, error: Error, repairs: Vec<String>) -> Result<Checked> {
    if error.is_io_failure() || matches!(error, Error::Store(warchain_store::Error::Version { .. })) {
        return Err(error);
    }
    let losses = lost_files(state_files)?;
    if losses.iter().all(|loss| loss.can_restore) {
        return Err(error);
    }
    state_files.observer.notice("the packs were not read, since the repository cannot be opened");
    let problems = losses.iter().map(|loss| printable(&loss.to_string()).into_owned()).collect();
    Ok(Checked { problems, repairs, ..Checked::default() })
}

pub fn scan_packs(store: &Store, observer: &dyn Observer) -> Result<PackScan> {
    Ok(check::scan(store, &|done, total| observer.advance("checking packs", done, total))?)
}

pub fn survey(
    state_files: &StateFiles,
    repository: &Repository,
    scan: &PackScan,
    begun: Checked,
    quarantined: bool,
) -> Result<Checked> {
    report_harmless_losses(state_files)?;
    // The survey names a ledger that cannot be read.
    unless_damaged(report_lost_signing_state(state_files, repository))?;
    renew_records(state_files)?;
    let mut survey = Survey {
        repository,
        scan,
        observer: state_files.observer,
        captures: BTreeMap::new(),
        problems: begun.problems,
    };
    let losses = lost_files(state_files)?;
    survey.problems.extend(losses.iter().map(|loss| printable(&loss.to_string()).into_owned()));
    survey.roots(&losses)?;
    survey.problems.extend(activity::breaks(state_files.folder)?.iter().map(ToString::to_string));
    match lost_roots(repository) {
        Ok(losses) => survey.problems.extend(losses),
        Err(error) => survey.note("the list of crawls", Err(error))?,
    }
    let damaged_packs = Vec::from_iter(scan.damage.iter().map(|it| DamagedPack::new(it, quarantined)));
    let Survey { captures, problems, .. } = survey;
    Ok(Checked {
        clean: (quarantined || damaged_packs.is_empty()) && captures.is_empty() && problems.is_empty(),
        packs: scan.packs,
        blocks: scan.blocks,
        bytes: scan.bytes,
        damaged_packs,
        damaged_captures: captures.into_values().collect(),
        problems,
        warnings: chain_warnings(repository)?,
        repairs: begun.repairs,
        report: None,
    })
}

/// Walks all that is kept, knowing from a scan which blocks are intact.
struct Survey<'a> {
    repository: &'a Repository,
    scan: &'a PackScan,
    observer: &'a dyn Observer,
    captures: BTreeMap<Cid, DamagedCapture>,
    problems: Vec<String>,
}

impl Survey<'_> {
    fn roots(&mut self, losses: &[Loss]) -> Result<()> {
        let (roots, mut crawls) = (self.repository.store.roots(), BTreeSet::new());
        let unreadable = BTreeSet::from_iter(losses.iter().filter(|it| !it.can_restore).map(|it| &it.name));
        for kind in roots.kinds()? {
            for name in roots.names(&kind)? {
                if unreadable.contains(&format!("roots/{kind}/{name}")) {
                    continue;
                }
                let outcome = self.root(&kind, &name, &mut crawls);
                let is_repairable = kind == RootKind::Chains.name()
                    && matches!(&outcome, Err(Error::Store(it)) if it.is_unavailable());
                self.note(&format!("{kind}/{name}"), outcome)?;
                if let Some(problem) = self.problems.last_mut().filter(|_| is_repairable) {
                    problem.push_str("; if a peer has the chain, `warchain chain sync` fetches it again");
                }
            }
        }
        let mut unlisted = HashSet::new();
        for crawl in &crawls {
            if let Err(error) = self.crawl(crawl) {
                self.note(&format!("crawl {crawl}"), Err(error))?;
                Error::if_available(self.captures_in_ledger(crawl))?;
                unlisted.insert(*crawl);
            }
        }
        unlisted.extend(self.captures.values().filter(|it| it.url.is_none()).map(|it| it.crawl));
        if !unlisted.is_empty() {
            // A fault of the index is reported by itself.
            unless_damaged(self.captures_in_catalog(&unlisted))?;
        }
        if !self.captures.is_empty() {
            crawls.iter().try_for_each(|crawl| Error::if_available(self.revisits(crawl)).map(drop))?;
        }
        Ok(())
    }

    fn root(&self, kind: &str, name: &str, crawls: &mut BTreeSet<Cid>) -> Result<()> {
        let store = &self.repository.store;
        let Some(cid) = store.roots().get(kind, name)? else { return Ok(()) };
        match kind {
            _ if kind == RootKind::Wanted.name() => Ok(()),
            _ if kind == RootKind::Chains.name() => self
                .repository
                .ledger()
                .audit(&warchain_store::parse_cid(name)?, &cid, self.observer)
                .map(drop),
            _ if kind == RootKind::Pins.name() || kind == RootKind::Collections.name() => {
                // A pin whose root block is lost may stand for crawls that the catalog or the ledger still knows.
                let found = match crawls_in_pin(store, &cid) {
                    Ok(found) => found,
                    Err(error) => {
                        crawls.extend(self.repository.catalog().crawls()?);
                        let may_be_crawl = Codec::of(&cid) == Some(Codec::DagCbor);
                        crawls.extend((kind == RootKind::Pins.name() && may_be_crawl).then_some(cid));
                        return Err(error);
                    }
                };
                let is_plain = found.is_empty() && Commit::read(store, &cid).is_err();
                crawls.extend(found);
                if is_plain { self.whole(&cid) } else { self.versions(&cid) }
            }
            _ => self.whole(&cid),
        }
    }

    /// Checks a collection's history, and the lists by which its latest version keeps that and its crawls.
    fn versions(&self, head: &Cid) -> Result<()> {
        let store = &self.repository.store;
        if Commit::read(store, head).is_err() {
            return Ok(());
        }
        let mut is_linked = true;
        for version in archive::history(store, *head) {
            if let Some(contents) = version?.1.contents.filter(|_| is_linked) {
                is_linked = false;
                contents
                    .crawls
                    .iter(store)
                    .chain(contents.history.iter(store))
                    .try_for_each(|it| it.map(drop))?;
            }
        }
        Ok(())
    }

    fn crawl(&mut self, root: &Cid) -> Result<()> {
        let store = &self.repository.store;
        let crawl = Crawl::read(store, root)?;
        for (done, cid) in (0..).zip(crawl.captures.iter(store)) {
            self.observer.count("checking captures", done, crawl.captures.count);
            self.capture(&cid?, root)?;
        }
        for cid in crawl.files.iter(store) {
            let cid = cid?;
            if let Err(error) = self.whole(&cid) {
                let name = File::read(store, &cid).map_or_else(|_| cid.to_string(), |file| file.name);
                self.note(&format!("file {name} of crawl {root}"), Err(error))?;
            }
        }
        Ok(())
    }

    fn capture(&mut self, cid: &Cid, crawl: &Cid) -> Result<()> {
        if Error::if_available(self.whole(cid))?.is_none() {
            self.report(cid, crawl);
        }
        Ok(())
    }

    /// Where a crawl's own list is lost, its entries still name its captures.
    fn captures_in_ledger(&mut self, crawl: &Cid) -> Result<()> {
        for recorded in self.repository.ledger().batches_of(crawl)? {
            let statement = &recorded.commitment.batch.statement;
            for entry in Entries::read(&self.repository.store, statement)?.iter() {
                self.capture(&statement.hash()?.cid(Codec::DagCbor, &entry?.capture.0), crawl)?;
            }
        }
        Ok(())
    }

    /// The catalog outlives the blocks that it was built from, and so can name captures that nothing else does.
    fn captures_in_catalog(&mut self, crawls: &HashSet<Cid>) -> Result<()> {
        let repository = self.repository;
        for row in repository.catalog().rows_of_each_crawl(under(""), Order::Ascending, Some(crawls))? {
            let row = row?;
            self.capture(&row.cid, &row.crawl)?;
            if let Some(lost) = self.captures.get_mut(&row.cid).filter(|it| it.url.is_none()) {
                (lost.surt, lost.time) = (Some(row.key), Some(row.time).filter(|it| *it != Time::default()));
            }
        }
        Ok(())
    }

    fn revisits(&mut self, crawl: &Cid) -> Result<()> {
        let store = &self.repository.store;
        for (cid, capture) in Crawl::read(store, crawl)?.read_captures(store).flatten() {
            let original = self.repository.catalog().original_of(&capture)?;
            if original.is_some_and(|original| self.captures.contains_key(&original.cid)) {
                self.report(&cid, crawl);
            }
        }
        Ok(())
    }

    fn report(&mut self, cid: &Cid, crawl: &Cid) {
        self.captures.entry(*cid).or_insert_with(|| DamagedCapture::of(&self.repository.store, *cid, *crawl));
    }

    /// Fails on the first block under `root` that is damaged or missing.
    fn whole(&self, root: &Cid) -> Result<()> {
        let store = &self.repository.store;
        read_through(store, &mut Walk::from_root(*root), |leaf| Ok(self.scan.is_intact(store, leaf)?))
    }

    /// Records a fault in what is stored. A failure to read the disk ends the check.
    fn note(&mut self, what: &str, outcome: Result<()>) -> Result<()> {
        let cause = match outcome {
            Ok(()) => return Ok(()),
            Err(error) if error.is_io_failure() => return Err(error),
            Err(Error::Store(warchain_store::Error::Damaged(cid))) => format!("block {cid} is damaged"),
            Err(Error::Store(warchain_store::Error::Missing(cid))) => format!("block {cid} is missing"),
            Err(other) => other.to_string(),
        };
        self.problems.push(printable(&format!("{what}: {cause}")).into_owned());
        Ok(())
    }
}
