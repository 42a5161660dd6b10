//! The crawler's view of the repository: it stores segments, and finds earlier captures.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use quick_cache::sync::Cache;
use url::Url;
use warchain_changes::PageForms;
use warchain_common::{Digest, Error, Result, Time, state_file};
use warchain_crawler::{CrawlArchive, Job, OriginalCapture, PossibleEdit, STORED_FOLDER};
use warchain_formats::archive::{Capture, crawls_under};
use warchain_formats::url_forms::is_forwarding;
use warchain_ledger::index::CommittedBatch;
use warchain_replay::{FetchingBlocks, Input, ReplayCache, View};
use warchain_repository::access::Viewer;
use warchain_repository::catalog::url_index::{host_in, key_of};
use warchain_repository::chain::state::own_commit;
use warchain_repository::handle::kept::{collection_head, renamed_to};
use warchain_repository::handle::keys::own_public_key;
use warchain_repository::handle::{Repository, RootKind};
use warchain_repository::rules::shared_records::has_withheld_copies;
use warchain_store::Cid;

use super::alert_queue::Recipient;
use super::feed::note_change;
use crate::access::crawl_folder::CrawlHeader;
use crate::access::unstored::{STORE_REQUEST, erased_bodies};
use crate::chain::pending::DEFAULT_TIMEOUT;
use crate::chain::sync::sync_chain;
use crate::context::Context;
use crate::reading::sources::sources_in;
use crate::storing::commit::Stored;
use crate::storing::put::{Put, PutSegment};

/// The chain is not waited for while the crawl goes on. What stays pending is committed later.
const COMMIT_TIME: Duration = Duration::from_secs(2);
const MAX_CACHED_HOSTS: usize = 4096;
const MAX_WARNINGS: usize = 20;

/// Gets the URL and the capture time of each page that a stored segment shows to have changed.
pub(crate) type OnChanges<'a> = &'a (dyn Fn(&[(String, Time)]) -> Result<()> + Sync);

/// A job, its folder, and who is told of the changes that it finds.
pub(crate) struct CrawlSetup<'a> {
    pub job: &'a Job,
    pub folder: PathBuf,
    pub recipients: Vec<Recipient>,
    pub on_changes: OnChanges<'a>,
}

pub(crate) struct CrawlStore<'a> {
    context: &'a Context,
    setup: &'a CrawlSetup<'a>,
    collection: String,
    /// A rename of the collection after this is followed.
    started: Time,
    /// Opened anew after each put.
    repository: RwLock<Arc<Repository>>,
    /// The crawls of the collection.
    own: Mutex<HashSet<Cid>>,
    /// Whether a revisit may refer to each other crawl, under the rules as they were last read.
    referable: Mutex<HashMap<Cid, bool>>,
    content_cookies: Cache<String, Vec<String>>,
    erased_bodies: RwLock<HashSet<Digest>>,
    last_request: Mutex<Option<Vec<u8>>>,
}

impl<'a> CrawlStore<'a> {
    pub fn new(context: &'a Context, setup: &'a CrawlSetup<'a>, header: &CrawlHeader) -> Result<Self> {
        let repository = context.reading_ledger_unfiltered()?;
        let collection =
            renamed_to(&repository, &header.collection, header.started)?.unwrap_or(header.collection.clone());
        let earlier = collection_head(&repository, &collection)?
            .map(|head| crawls_under(&repository.store, &head))
            .transpose()?;
        Ok(Self {
            context,
            setup,
            collection,
            started: header.started,
            erased_bodies: erased_bodies(&repository).into(),
            repository: Arc::new(repository).into(),
            own: Mutex::new(earlier.into_iter().flatten().collect()),
            referable: Mutex::default(),
            last_request: Mutex::default(),
            content_cookies: Cache::new(MAX_CACHED_HOSTS),
        })
    }

    fn reopen(&self) -> Result<()> {
        let repository = self.context.reading_ledger_unfiltered()?;
        *self.erased_bodies.write() = erased_bodies(&repository);
        *self.repository.write() = repository.into();
        self.referable.lock().clear();
        Ok(())
    }

    /// Whoever may read this collection must be able to read the original too, and to prove it here.
    fn is_referable(&self, repository: &Repository, crawl: &Cid) -> Result<bool> {
        if self.own.lock().contains(crawl) {
            return Ok(true);
        }
        if let Some(known) = self.referable.lock().get(crawl) {
            return Ok(*known);
        }
        let commit = commit_by_own_key(repository, crawl)?;
        let is_open = repository.share().seen_by(Viewer::Stranger).store.refusal(crawl)?.is_none()
            && !has_withheld_copies(repository, crawl)?;
        let is_referable = is_open && !commit.is_empty();
        self.referable.lock().insert(*crawl, is_referable);
        Ok(is_referable)
    }

    /// The latest capture of a URL that `fits`. Error responses of an outage are skipped.
    fn latest(&self, url: &str, fits: impl Fn(&Capture) -> Result<bool>) -> Result<Option<(Cid, Capture)>> {
        let repository = self.repository.read().clone();
        repository.catalog().latest_original(
            url,
            &|crawl| self.is_referable(&repository, crawl),
            &|capture| {
                let is_outage = matches!(capture.status, Some(408 | 429 | 500..));
                let is_usable = !is_outage
                    && !capture.truncated
                    && !capture.wrong_digest
                    && capture.request_key().is_none();
                Ok(is_usable
                    && capture.time.is_some()
                    && fits(capture)?
                    && repository.store.has(&capture.payload)?)
            },
        )
    }

    /// As `latest`, under any form of the page's address. A redirect from one form to another is no version.
    fn latest_of_page(&self, url: &str, fits: impl Fn(&Capture) -> bool) -> Result<Option<Cid>> {
        let (repository, mut found) = (self.repository.read().clone(), Vec::new());
        for address in PageForms::of(&sources_in(self.context, &repository, &[])?, url)?.addresses {
            found.extend(self.latest(&address, |it| Ok(fits(it) && !is_forwarding(it, &repository.store)?))?);
        }
        Ok(found.into_iter().max_by_key(|(_, capture)| capture.time).map(|(cid, _)| cid))
    }

    /// The time of the capture that shows a change, if there is one.
    fn look_for_change(&self, page: &PossibleEdit) -> Result<Option<Time>> {
        let Some((after, capture)) = self.latest(&page.after, |_| Ok(true))? else { return Ok(None) };
        if Error::if_available(is_forwarding(&capture, &self.repository.read().store))? == Some(true) {
            return Ok(None);
        }
        // A page that comes back after an error or a redirect may have been edited meanwhile.
        let is_served = |it: &Capture| it.status.is_none_or(|status| (200..300).contains(&status));
        let is_before = |it: &Capture| it.time < capture.time && (is_served(it) || !is_served(&capture));
        let was_missing = |it: &Capture| it.time < capture.time && it.status >= Some(400);
        let before = match self.latest_of_page(&page.before, is_before)? {
            None if page.is_named => self.latest_of_page(&page.before, was_missing)?,
            before => before,
        };
        let Some(before) = before else { return Ok(None) };
        let is_change = note_change(self.context, &before, &after, page.is_named, &self.setup.recipients)?;
        Ok(capture.time.filter(|_| is_change))
    }

    /// The sum of the job's puts, and their roots. It waits for pending commits.
    pub fn sum(self) -> Result<Option<(Stored, Vec<Cid>)>> {
        let Self { context, setup: CrawlSetup { job, folder, .. }, collection, .. } = &self;
        let folder = folder.join(STORED_FOLDER);
        let (mut names, mut parts) = (state_file::names_in(&folder)?, Vec::<Stored>::new());
        names.sort_by_key(|name| (name.len(), name.clone()));
        names
            .iter()
            .try_for_each(|name| state_file::read(&folder.join(name)).map(|part| parts.extend(part)))?;
        let (mut warnings, pending) =
            (Vec::new(), context.reading_unfiltered()?.roots().names(RootKind::Pending)?);
        if parts.iter().any(|part| pending.contains(&part.root.to_string())) {
            let waiting = Context { timeout: job.timeout.or(Some(DEFAULT_TIMEOUT)), ..(*context).clone() };
            match sync_chain(&waiting) {
                Err(error) if error.is_io_failure() => return Err(error),
                synced => {
                    warnings = synced
                        .map_or_else(|it| vec![format!("the commit is pending: {it}")], |it| it.warnings)
                }
            }
        }
        let repository = context.reading_ledger_unfiltered()?;
        for part in parts.iter_mut().filter(|part| !part.committed) {
            let commit = commit_by_own_key(&repository, &part.root)?;
            part.height = commit.iter().map(|it| it.commitment.block.header.height).max();
        }

        let Some(mut sum) = parts.last().cloned() else { return Ok(None) };
        let mut said = Vec::from_iter(parts.iter().flat_map(|it| it.warnings.clone()).chain(warnings));
        said.dedup();
        said.truncate(MAX_WARNINGS);
        sum.collection = collection_head(&repository, collection)?;
        sum.root = sum.collection.filter(|_| parts.len() > 1).unwrap_or(sum.root);
        sum.height = parts.iter().try_fold(0, |highest, part| Some(part.height?.max(highest)));
        let total = |part: fn(&Stored) -> u64| parts.iter().map(part).sum();
        let sum = Stored {
            captures: total(|it| it.captures),
            added_bytes: total(|it| it.added_bytes),
            duplicate_bytes: total(|it| it.duplicate_bytes),
            files: parts.iter().flat_map(|it| it.files.clone()).collect(),
            damaged: parts.iter().any(|it| it.damaged),
            committed: sum.height.is_some(),
            warnings: said,
            ..sum
        };
        Ok(Some((sum, parts.iter().map(|it| it.root).collect())))
    }
}

/// The batches with which this repository's key committed `crawl`, on any chain.
fn commit_by_own_key(repository: &Repository, crawl: &Cid) -> Result<Vec<CommittedBatch>> {
    own_public_key(repository)?.map_or(Ok(Vec::new()), |key| own_commit(repository, crawl, &key, |_| true))
}

impl CrawlArchive for CrawlStore<'_> {
    fn latest_original(&self, url: &Url) -> Result<Option<OriginalCapture>> {
        let Some((_, capture)) = self.latest(url.as_str(), |_| Ok(true))? else { return Ok(None) };
        // Other tools match a revisit's digest as text, so it must be spelt as in the original's record.
        let head = Error::if_available(capture.read_head(&self.repository.read().store))?.flatten();
        let as_written = head.and_then(|it| Some(it.field("WARC-Payload-Digest")?.into_owned()));
        let Capture { url, time, status, body, payload_digest, .. } = capture;
        let payload_digest = payload_digest.map(|parsed| as_written.unwrap_or(parsed)).unwrap_or_default();
        Ok(time.zip(body).map(|(time, body)| OriginalCapture { url, time, status, body, payload_digest }))
    }

    fn content_cookies(&self, url: &Url) -> Result<Vec<String>> {
        let key = key_of(url.as_str());
        let Some(host) = host_in(&key) else { return Ok(Vec::new()) };
        self.content_cookies.get_or_insert_with(host, || {
            let (repository, cache) = (self.repository.read().clone(), ReplayCache::default());
            let view = View {
                catalog: repository.catalog(),
                crawls: None,
                blocks: FetchingBlocks::new(&repository.store, None),
                cache: &cache,
            };
            let influences =
                Error::if_available(warchain_replay::influences(&view, host))?.unwrap_or_default();
            let names = influences
                .iter()
                .filter_map(|it| if let Input::Cookie(name) = &it.input { Some(name.clone()) } else { None });
            Ok(names.collect())
        })
    }

    fn is_erased(&self, body: &Digest) -> bool {
        self.erased_bodies.read().contains(body)
    }

    fn take_request_to_store(&self) -> Result<bool> {
        let request = state_file::read_bytes(&self.setup.folder.join(STORE_REQUEST))?;
        let is_requested = std::mem::replace(&mut *self.last_request.lock(), request.clone()) != request;
        if is_requested {
            // The request comes from an erasure, so the erased bodies must be read again.
            self.reopen()?;
        }
        Ok(is_requested)
    }

    fn store(&self, segment: &Path, suspects: &[PossibleEdit]) -> Result<()> {
        let put = Put {
            collection: Some(self.collection.clone()),
            timeout: Some(COMMIT_TIME),
            ..Put::new([segment])
        };
        let stored = self.context.execute(&PutSegment(put, self.started))?;
        state_file::write(
            &self.setup.folder.join(STORED_FOLDER).join(segment.file_stem().unwrap_or_default()),
            &stored,
        )?;
        self.own.lock().insert(stored.root);
        self.reopen()?;
        let mut changes = Vec::new();
        for page in suspects {
            changes.extend(self.look_for_change(page)?.map(|time| (page.after.clone(), time)));
        }
        (self.setup.on_changes)(&changes)
    }
}
