//! Finding damage, naming what it touches, and setting it aside.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use warchain_common::text::{counted, printable};
use warchain_common::{Error, Observer, Result, Time};
use warchain_formats::archive::{Commit, Crawl, File};
use warchain_ledger::chain::Entries;
use warchain_store::dag::Walk;
use warchain_store::dag::cbor::Node as _;
use warchain_store::{self, Cid, Codec, Loss, Scan, Store};

use crate::earlier_losses::unless_damaged;
use crate::replicas::{DamagedCapture, DamagedPack, Fixity, Occasion};
use crate::repository::{CHAINS, COLLECTIONS, PINS, Repository, WANTED, crawls_in_pin};
use crate::socket::forward;
use crate::whole::read_through;
use crate::{Node, Request};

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

impl Node {
    /// Rehashes every block, and checks that all that is kept is whole and the ledger valid.
    pub fn check(&self) -> Result<Checked> {
        self.require_repository()?;
        // A handle of its own, since only a reader can check the index files.
        let repository = match (Node { served: None, ..self.clone() }).inspecting() {
            Ok(repository) => repository,
            Err(error) => return self.losses_behind(error, Vec::new()),
        };
        let scan = self.scan(&repository.store)?;
        let problems =
            scan.index_fault.iter().cloned().chain(repository.catalog().index.find_fault()?).collect();
        self.survey(&repository, &scan, Checked { problems, ..Checked::default() }, false)
    }

    /// As [`Node::check`], but rebuilds the indexes, quarantines damaged packs after copying out what is
    /// intact, and fetches what is lost from peers. It leaves a fixity report.
    pub fn repair(&self) -> Result<Checked> {
        self.require_repository()?;
        forward!(self, |_| Request::Repair);
        let mut report = Fixity::begin(Occasion::Command);
        let mut restored = Vec::new();
        let found = match self.set_damage_aside(&mut restored) {
            Ok(found) => found,
            Err(error) => return self.losses_behind(error, restored),
        };
        (report.summary.packs, report.summary.blocks, report.summary.bytes) =
            (found.packs, found.blocks, found.bytes);
        report.damaged = found.damaged_packs.clone();
        let mut left = self.mend(found, &mut report)?;
        report.summary.finished = Some(Time::now());
        report.write(&self.folder)?;
        let (blocks, captures) =
            (report.summary.repaired_blocks, counted(report.summary.repaired_captures, "capture"));
        left.repairs.extend((blocks > 0).then(|| {
            let effect =
                (report.summary.repaired_captures > 0).then(|| format!(", which makes {captures} whole"));
            format!("fetched {} again{}", counted(blocks, "block"), effect.unwrap_or_default())
        }));
        Ok(Checked { report: Some(report.summary.id), ..left })
    }

    /// The answer where lost files keep the repository from being opened at all.
    fn losses_behind(&self, error: Error, repairs: Vec<String>) -> Result<Checked> {
        if error.is_io_failure() || matches!(error, Error::Store(warchain_store::Error::Version { .. })) {
            return Err(error);
        }
        let losses = self.lost_files()?;
        if losses.iter().all(|loss| loss.can_restore) {
            return Err(error);
        }
        self.observer.notice("the packs were not read, since the repository cannot be opened");
        let problems = losses.iter().map(|loss| printable(&loss.to_string()).into_owned()).collect();
        Ok(Checked { problems, repairs, ..Checked::default() })
    }

    fn set_damage_aside(&self, restored: &mut Vec<String>) -> Result<Checked> {
        let (_alone, lock) = match &self.served {
            Some(served) => (Some(self.wait_until_alone(served)?), served.lock.clone()),
            None => (None, self.wait_for_lock()?),
        };
        *restored = self.restore_lost_files()?;
        Store::require_roots(&self.folder)?;
        // The old catalog may be the last to know of a crawl, if it can still be read.
        let old = Repository::for_reading(&self.folder)?;
        if let Some(old) = &old
            && unless_damaged(old.vanished_roots().map(|roots| !roots.is_empty()))?
        {
            old.record_vanished_roots()?;
            restored.extend(self.restore_lost_files()?);
        }
        let mut unpinned = old.and_then(|old| old.unpinned_crawls().ok()).unwrap_or_default();
        self.served.iter().for_each(|served| served.repository().store.clear_cache());
        let repository = Repository::rebuilt(lock, &*self.observer)?;
        self.served.iter().for_each(|served| served.replace(&repository));
        self.finish_pending(&repository)?;
        unpinned.extend(repository.unpinned_crawls()?);
        let unpinned = BTreeSet::from_iter(unpinned);
        unpinned.iter().try_for_each(|crawl| repository.keep(PINS, crawl))?;
        repository.index_roots(&*self.observer)?;
        let scan = self.scan(&repository.store)?;
        repository.store.quarantine(&scan.damage)?;
        repository.store.purge()?;
        self.served.iter().for_each(|served| served.desk.doubt_ledger());
        let moved = scan
            .damage
            .iter()
            .map(|it| format!("moved {} to quarantine/, keeping its intact blocks", it.pack));
        let pinned = unpinned.iter().map(|crawl| format!("pinned {crawl} again"));
        let repairs = restored
            .iter()
            .cloned()
            .chain(["rebuilt the indexes".to_owned()])
            .chain(pinned)
            .chain(moved)
            .collect();
        self.survey(&repository, &scan, Checked { repairs, ..Checked::default() }, true)
    }

    /// Finds what is still wrong, now that the damaged packs of `earlier` are set aside.
    pub(crate) fn survey_again(&self, earlier: &Checked) -> Result<Checked> {
        let Checked { clean, damaged_captures, problems, .. } =
            self.survey(&self.inspecting()?, &Scan::default(), Checked::default(), true)?;
        Ok(Checked { clean, damaged_captures, problems, ..earlier.clone() })
    }

    fn scan(&self, store: &Store) -> Result<Scan> {
        Ok(store.scan(&|done, total| self.observer.advance("checking packs", done, total))?)
    }

    fn survey(
        &self,
        repository: &Repository,
        scan: &Scan,
        begun: Checked,
        quarantined: bool,
    ) -> Result<Checked> {
        self.mention_harmless_losses()?;
        // The survey names a ledger that cannot be read.
        self.mention_lost_signing_state(repository)
            .or_else(|it| if it.is_io_failure() { Err(it) } else { Ok(()) })?;
        self.renew_records()?;
        let mut survey = Survey {
            repository,
            scan,
            observer: &*self.observer,
            captures: BTreeMap::new(),
            problems: begun.problems,
        };
        let losses = self.lost_files()?;
        survey.problems.extend(losses.iter().map(|loss| printable(&loss.to_string()).into_owned()));
        survey.roots(&losses)?;
        match repository.lost_roots() {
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
            warnings: repository.chain_warnings()?,
            repairs: begun.repairs,
            report: None,
        })
    }
}

/// Walks all that is kept, knowing from a scan which blocks are intact.
struct Survey<'a> {
    repository: &'a Repository,
    scan: &'a Scan,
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
                let is_mendable =
                    kind == CHAINS && matches!(&outcome, Err(Error::Store(it)) if it.is_unavailable());
                self.note(&format!("{kind}/{name}"), outcome)?;
                if let Some(problem) = self.problems.last_mut().filter(|_| is_mendable) {
                    problem.push_str("; if a peer has the chain, `warchain chain sync` fetches it again");
                }
            }
        }
        for crawl in &crawls {
            if let Err(error) = self.crawl(crawl) {
                self.note(&format!("crawl {crawl}"), Err(error))?;
                Error::if_available(self.captures_in_ledger(crawl))?;
            }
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
            WANTED => Ok(()),
            CHAINS => self
                .repository
                .ledger()
                .audit(&warchain_store::parse_cid(name)?, &cid, self.observer)
                .map(drop),
            PINS | COLLECTIONS => {
                // A pin whose root block is lost may stand for crawls that the catalog or the ledger still knows.
                let found = match crawls_in_pin(store, &cid) {
                    Ok(found) => found,
                    Err(error) => {
                        crawls.extend(
                            self.repository
                                .catalog()
                                .crawls()?
                                .into_iter()
                                .chain((kind == PINS).then_some(cid)),
                        );
                        return Err(error);
                    }
                };
                let is_plain = found.is_empty() && Commit::read(store, &cid).is_err();
                crawls.extend(found);
                if is_plain { self.whole(&cid) } else { Ok(()) }
            }
            _ => self.whole(&cid),
        }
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
