//! Giving back disk space, and counting what it is spent on.

use serde::{Deserialize, Serialize};
use warchain_common::{Error, Result, text};
use warchain_formats::archive::{Container, Crawl, File};
use warchain_ledger::chain::ENTRY_BYTES;
use warchain_sites::About;
use warchain_store::dag::cbor::Node as _;
use warchain_store::dag::unixfs::FileReader;
use warchain_store::{Cid, IoContext, Store, durable};

use crate::repository::{COLLECTIONS, LOOSE, PENDING, Repository, WANTED};
use crate::socket::forward;
use crate::{Node, Request};

/// What `gc` did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Freed {
    /// Packs that were removed, rewritten or merged.
    pub packs_removed: u64,
    /// Blocks that nothing needed.
    pub blocks_removed: u64,
    /// Disk space given back.
    pub bytes_freed: u64,
}

/// What a repository holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stats {
    /// The crawls that are kept.
    pub crawls: u64,
    /// Their captures.
    pub captures: u64,
    /// Their files.
    pub files: u64,
    /// The names of the collections.
    pub collections: Vec<String>,
    /// The chain that puts are committed on.
    #[serde(with = "text::optional")]
    pub chain: Option<Cid>,
    /// Its height.
    pub height: u64,
    /// The crawls whose commit is still to come.
    pub pending: u64,
    /// Pack files.
    pub packs: u64,
    /// The blocks in them.
    pub blocks: u64,
    /// The size of all files once decompressed, with any kept originals.
    pub content_bytes: u64,
    /// How much of that is repeated, and stored only once.
    pub deduplicated_bytes: u64,
    /// The size of the packs.
    pub pack_bytes: u64,
    /// The size of the indexes.
    pub index_bytes: u64,
    /// `content_bytes` less the packs: what deduplication and compression save together.
    pub bytes_saved: u64,
}

impl Node {
    /// Removes every block that no pin, collection, chain or pending commit needs.
    pub fn gc(&self) -> Result<Freed> {
        self.require_repository()?;
        forward!(self, |_| Request::Gc);
        let repository = self.writing()?;
        let refuse = |loss: String| Err(Error::NotFound(format!("nothing is removed: {loss}")));
        self.lost_files()?.iter().map(ToString::to_string).try_for_each(refuse)?;
        repository.lost_roots()?.into_iter().try_for_each(refuse)?;
        repository.store.inventory().remove_drafts()?;
        repository.remember_withheld()?;
        self.release_spare_originals(&repository)?;
        warchain_repository::access::LeftOut::forget_unused(&repository.store)?;
        let roots = repository.store.roots();
        let loose = roots.names(LOOSE)?;
        let collected = repository.store.collect(|marker| {
            let mut kept = Vec::new();
            for kind in roots.kinds()?.iter().filter(|kind| *kind != WANTED) {
                kept.extend(roots.list(kind)?);
            }
            // The index must not be left naming a certificate that a later block has replaced.
            repository.index_chains(&*self.observer)?;
            roots.list(WANTED)?.iter().try_for_each(|(_, root)| marker.keep_present(root))?;
            for (done, (_, root)) in (0..).zip(&kept) {
                self.observer.advance("marking", done, kept.len() as u64);
                marker.keep(root)?;
            }
            Ok::<_, Error>(())
        });
        let collected = collected.map_err(|error| match error.is_negative_answer() {
            true => Error::NotFound(format!(
                "nothing is removed while something that is kept is not whole: {error}"
            )),
            false => error,
        })?;
        loose.iter().try_for_each(|name| roots.remove(LOOSE, name))?;
        Ok(Freed {
            packs_removed: collected.packs_removed,
            blocks_removed: collected.blocks_removed,
            bytes_freed: collected.bytes_freed,
        })
    }

    /// Failing to merge costs only tidiness, so it does not fail the work that came before.
    pub(crate) fn merge_small_packs(&self, repository: &Repository) {
        if let Err(error) = repository.store.merge_small_packs() {
            self.observer.notice(&format!("small packs were not merged: {error}"));
        }
    }

    /// Counts what is kept, and the space that it takes.
    pub fn stats(&self) -> Result<Stats> {
        let repository = self.managing()?;
        let (store, roots) = (&repository.store, repository.store.roots());
        let mut stats = Stats {
            collections: roots
                .names(COLLECTIONS)?
                .into_iter()
                .filter(|name| matches!(repository.collection(name), Ok(Some(_))))
                .collect(),
            chain: repository.home_chain()?,
            ..Stats::default()
        };
        let mut entry_blocks = std::collections::BTreeMap::new();
        for root in repository.crawls()? {
            if store.hides(&root)? {
                continue;
            }
            let crawl = Crawl::read(store, &root)?;
            stats.crawls += 1;
            stats.captures += crawl.captures.count;
            stats.files += crawl.files.count;
            stats.content_bytes += crawl_bytes(&store.unscreened(), &crawl)?;
            let batches =
                repository.ledger().batches_of(&root)?.into_iter().map(|it| it.commitment.batch.statement);
            entry_blocks.extend(batches.map(|it| (it.entries, u64::from(it.count) * ENTRY_BYTES as u64)));
        }
        let last = stats.chain.map(|chain| repository.last_block(&chain)).transpose()?.flatten();
        stats.height = last.map_or(0, |block| block.header.height);
        let indexes = self.folder.join("index");
        for name in durable::names_in(&indexes)? {
            stats.index_bytes += indexes.join(&name).metadata().context("read", &indexes)?.len();
        }
        let usage = store.usage()?;
        let unique_bytes = usage.content_bytes.saturating_sub(entry_blocks.values().sum());
        Ok(Stats {
            pending: roots.names(PENDING)?.len() as u64,
            packs: usage.packs,
            blocks: usage.blocks,
            deduplicated_bytes: stats.content_bytes.saturating_sub(unique_bytes),
            pack_bytes: usage.pack_bytes,
            bytes_saved: stats.content_bytes.saturating_sub(usage.pack_bytes),
            ..stats
        })
    }
}

/// The size of a crawl's files once decompressed, with any kept originals.
pub(crate) fn crawl_bytes(store: &Store, crawl: &Crawl) -> Result<u64> {
    crawl.read_files(store).try_fold(0u64, |sum, file| Ok(sum.saturating_add(content_bytes(store, &file?)?)))
}

fn content_bytes(store: &Store, file: &File) -> Result<u64> {
    let mut bytes = file.size;
    if let Some(about) = Error::if_available(About::of(store, file))?.flatten() {
        bytes = bytes.saturating_add(about.file_bytes).saturating_add(about.row_bytes);
    }
    if let Some(original) = file.original.filter(|original| *original != file.content)
        && store.refusal(&original)?.is_none()
    {
        bytes = bytes.saturating_add(FileReader::open(store, &original)?.size());
    }
    for member in file.all_members(store) {
        let member = member?;
        bytes = bytes.saturating_add(if member.holds == Container::Plain { member.size } else { 0 });
    }
    Ok(bytes)
}
