//! Running a crawl: its folder, the process that it runs in, and its result.

mod archive;
mod dweb;
mod feed;
mod post;
mod unstored;
mod webhook;

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warchain_common::text::{self, counted};
use warchain_common::{Error, Observer, Result, Time, parallel, state_file};
use warchain_crawler::{
    Archive, Crawler, Ending, Job, Outcome, PossibleEdit, Post, SegmentFile, Surroundings, Tally, is_dweb,
    segments_in,
};
use warchain_network::Multiaddr;
use warchain_store::{Cid, IoContext, durable};

use self::archive::Shelving;
use self::dweb::Dweb;
use self::post::Courier;
use self::webhook::OUTBOX;
use crate::socket::forward;
use crate::{Node, Request, Stored};

pub use self::feed::{Change, Changes};
pub(crate) use self::post::Desks;
pub(crate) use self::unstored::Unstored;

const FOLDER: &str = "crawls";
const HEADER_FILE: &str = "job.json";
const MAX_HOST_CHARS: usize = 40;

/// What a crawl did, in this run and in those that it went on from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Crawled {
    /// The sum of its puts. Where there were several, `root` is the collection's latest version.
    #[serde(flatten)]
    pub stored: Stored,
    /// The name of the collection.
    pub name: String,
    /// The crawls that it added to that.
    #[serde(with = "text::list")]
    pub crawls: Vec<Cid>,
    /// What was fetched, and what was not.
    #[serde(flatten)]
    pub tally: Tally,
    /// Whether it is over. If not, the same job goes on from here.
    pub finished: bool,
    /// How many URLs wait for their first fetch.
    pub left: u64,
    /// Whether a seed or a witness was missed, a host was left for later, or it was stopped before its end.
    pub incomplete: bool,
}

/// What a job's folder says of it.
#[derive(Serialize, Deserialize)]
struct Header {
    collection: String,
    started: Time,
    first_seed: String,
}

/// Passes on notices. A put's or a fetch's progress would hide the crawl's own.
struct Hushed(Arc<dyn Observer>);

impl Observer for Hushed {
    fn notice(&self, message: &str) {
        self.0.notice(message);
    }
}

impl Node {
    /// Crawls into a collection, committing as it goes, until nothing is left or the observer is
    /// abandoned. A shared job runs in the repository's server, or else starts one on `listen`.
    pub fn crawl(&self, job: &Job, listen: &[Multiaddr]) -> Result<Crawled> {
        Crawler::check(job)?;
        let needs_peers = job.name.is_some() || job.seed_urls()?.iter().any(is_dweb);
        if self.served.is_some() || !needs_peers {
            return self.remembering_passphrase().crawl_here(job);
        }
        if crate::socket::is_answered(&self.folder) {
            return self.crawl_in_server(job);
        }
        let on_loopback =
            [Multiaddr::from(std::net::Ipv4Addr::LOCALHOST).with(libp2p::multiaddr::Protocol::Tcp(0))];
        let quiet = self.hushed();
        let server =
            quiet.serve(if listen.is_empty() && job.name.is_none() { &on_loopback } else { listen })?;
        if job.name.is_some() {
            server
                .addresses()?
                .iter()
                .for_each(|address| self.observer.notice(&format!("peers reach this one at {address}")));
        }
        server.node().clone().with_observer(self.observer.clone()).crawl_here(job)
    }

    fn hushed(&self) -> Self {
        self.clone().with_observer(Arc::new(Hushed(self.observer.clone())))
    }

    fn crawl_in_server(&self, job: &Job) -> Result<Crawled> {
        let whole = |path: &PathBuf| Ok::<_, Error>(std::path::absolute(path).context("find", path)?);
        let (ca_files, log) = (
            job.ca_files.iter().map(whole).collect::<Result<_>>()?,
            job.log.as_ref().map(whole).transpose()?,
        );
        forward!(self, |_| Request::Crawl(Job { ca_files, log, ..job.clone() }.into()));
        Err(Error::Refused("`warchain serve` has just stopped; run the command again".into()))
    }

    fn crawl_here(&self, job: &Job) -> Result<Crawled> {
        let mut quiet = self.hushed();
        match &self.served {
            Some(served) => drop(served.network.connect(&std::mem::take(&mut quiet.peers), None)?),
            // A wrong passphrase should show before anything is fetched.
            None if !crate::socket::is_answered(&self.folder) => {
                let repository =
                    if quiet.has_repository()? { quiet.inspecting()? } else { quiet.writing()? };
                drop(quiet.unlock(&repository)?);
            }
            None => {}
        }
        let folder = self.folder.join(FOLDER).join(job.id()?);
        let (_lock, header) = quiet.take_folder(&folder, job)?;
        let courier = self.served.as_ref().filter(|_| job.name.is_some()).map(|served| Courier::new(served));
        let crawler = Crawler::open(job, &folder, self.served.as_ref().map(|served| served.key.public()))?;
        let posting = courier
            .as_ref()
            .zip(job.name.as_ref())
            .map(|(courier, name)| courier.open_desk(name, crawler.desk()))
            .transpose()?;
        let (shelving, dweb) =
            (Shelving::new(&quiet, job, &folder, &header.collection)?, Dweb::new(&quiet, job));

        let should_stop = || {
            self.observer.is_abandoned()
                || self.served.as_ref().is_some_and(|it| it.network.require_running().is_err())
        };
        let post = courier.as_ref().map(|courier| courier as &dyn Post);
        let surroundings = Surroundings {
            archive: &shelving,
            dweb: &dweb,
            post,
            observer: &*self.observer,
            should_stop: &should_stop,
        };
        let (running, stopped) = crossbeam_channel::bounded::<()>(0);
        let outcome = std::thread::scope(|scope| {
            let caller =
                job.webhook.as_ref().map(|url| scope.spawn(|| quiet.keep_calling(url, &folder, &stopped)));
            let outcome = crawler.run(&surroundings);
            drop(running);
            caller.into_iter().for_each(parallel::joined);
            outcome
        });
        drop(posting);

        let (outcome, stored) = (outcome?, shelving.sum()?);
        let is_finished = outcome.ending == Ending::NothingLeft && outcome.left == 0;
        if is_finished {
            discard(&folder)?;
        }
        let Some((stored, crawls)) = stored else { return Err(nothing_captured(job, &outcome)) };
        Ok(Crawled::new(job, outcome, stored, crawls, header.collection))
    }
}

impl Crawled {
    fn new(job: &Job, outcome: Outcome, mut stored: Stored, crawls: Vec<Cid>, name: String) -> Self {
        let Outcome { ending, tally, left, has_missed_seed, peers, warnings } = outcome;
        let finished = ending == Ending::NothingLeft && left == 0;
        stored.warnings.splice(..0, warnings);
        if !finished && !job.watch {
            stored.warnings.push(format!(
                "the crawl is not finished, with {} left; the same command goes on with it",
                counted(left, "URL")
            ));
        }
        if peers < job.witnesses {
            stored.warnings.push(format!(
                "only {peers} of {} witnesses were there at the end, so some pages may have fewer",
                job.witnesses
            ));
        }
        let incomplete = has_missed_seed
            || (finished && peers < job.witnesses)
            || (!finished && !job.watch && ending != Ending::OutOfTime);
        Self { stored, name, crawls, tally, finished, left, incomplete }
    }
}

fn nothing_captured(job: &Job, outcome: &Outcome) -> Error {
    match (&outcome.warnings[..], outcome.ending) {
        ([], Ending::NothingLeft) if job.name.is_some() => {
            Error::NotFound("the job is finished, and none of its hosts fell to this peer".into())
        }
        ([], _) => Error::Refused("the crawl ended before anything was captured".into()),
        (causes, _) => Error::Refused(format!("nothing was captured: {}", causes.join("; "))),
    }
}

impl Node {
    /// Locks a job's folder, which is made if no earlier run left one.
    fn take_folder(&self, folder: &Path, job: &Job) -> Result<(File, Header)> {
        durable::create_dir(folder)?;
        let Some(lock) = try_lock(folder)? else {
            return Err(Error::Refused("this crawl is already running on this repository".into()));
        };
        let path = folder.join(HEADER_FILE);
        let earlier = match state_file::read::<Header>(&path) {
            Ok(Some(header)) if !job.restart => return Ok((lock, header)),
            Err(error) if !job.restart || error.is_io_failure() => return Err(error),
            earlier => earlier.ok().flatten(),
        };
        if let Some(name) = earlier.map(|it| it.collection).or(job.collection.clone()).or(job.name.clone()) {
            self.store_left_segments(folder, job, &name)?;
        }
        // The webhook is still owed what an earlier run found.
        empty(folder, &[OUTBOX])?;
        let header = Header::new(job)?;
        state_file::write(&path, &header).map(|()| (lock, header))
    }

    /// Beginning anew forgets the queues, but what was fetched may be gone from the web by now.
    fn store_left_segments(&self, folder: &Path, job: &Job, collection: &str) -> Result<()> {
        for (_, segment) in segments_in(folder)? {
            let file = SegmentFile::read(&segment)?;
            file.trim()?;
            let versions = file.exchanges.iter().filter(|it| job.watch && it.is_new_version());
            let suspects = PossibleEdit::all_at(versions.map(|it| &it.url), job);
            if !file.exchanges.is_empty() {
                Shelving::new(self, job, folder, collection)?.store(&segment, &suspects)?;
            }
        }
        Ok(())
    }
}

/// `None` while a run has the job's folder.
fn try_lock(folder: &Path) -> Result<Option<File>> {
    let lock = File::open(folder).context("open", folder)?;
    Ok((!matches!(lock.try_lock(), Err(TryLockError::WouldBlock))).then_some(lock))
}

impl Header {
    fn new(job: &Job) -> Result<Self> {
        let (started, seed) = (Time::now(), job.seed_urls()?.remove(0));
        let plain = |c: char| if c.is_ascii_alphanumeric() || c == '.' { c } else { '-' };
        let host = String::from_iter(
            seed.authority()
                .trim_start_matches(|c: char| !c.is_ascii_alphanumeric())
                .chars()
                .map(plain)
                .take(MAX_HOST_CHARS),
        );
        let own = || format!("{host}-{}", started.to_digits());
        Ok(Self {
            collection: job.collection.clone().or(job.name.clone()).unwrap_or_else(own),
            started,
            first_seed: seed.into(),
        })
    }
}

/// The header goes first, so that a folder which is half removed is never gone on from.
fn empty(folder: &Path, kept: &[&str]) -> Result<()> {
    durable::remove(&folder.join(HEADER_FILE))?;
    for path in durable::names_in(folder)?
        .iter()
        .filter(|it| !kept.contains(&it.as_str()))
        .map(|name| folder.join(name))
    {
        if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) }
            .context("remove", &path)?;
    }
    Ok(())
}

fn discard(folder: &Path) -> Result<()> {
    empty(folder, &[])?;
    match fs::remove_dir(folder) {
        // An erasure has just left its request there.
        Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => discard(folder),
        removed => Ok(removed.context("remove", folder)?),
    }
}
