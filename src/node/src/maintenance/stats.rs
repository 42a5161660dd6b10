//! Counting what a repository holds, and the space that it takes.

use serde::{Deserialize, Serialize};
use warchain_common::{Result, text};
use warchain_formats::archive::Crawl;
use warchain_ledger::chain::ENTRY_BYTES;
use warchain_repository::chain::state::{home_chain, last_chain_block};
use warchain_repository::handle::RootKind;
use warchain_repository::handle::kept::{all_crawls, collection_head};
use warchain_store::dag::cbor::TypedNode as _;
use warchain_store::{Cid, IoContext, durable};

use crate::context::Context;
use crate::pinning::size::crawl_bytes;

/// What a repository holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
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
    #[schema(value_type = Option<text::CidSchema>)]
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

/// Counts what is kept, and the space that it takes.
pub fn stats(context: &Context) -> Result<Stats> {
    let repository = context.reading_for_listing()?;
    let (store, roots) = (&repository.store, repository.roots());
    let mut stats = Stats {
        collections: roots
            .names(RootKind::Collections)?
            .into_iter()
            .filter(|name| matches!(collection_head(&repository, name), Ok(Some(_))))
            .collect(),
        chain: home_chain(&repository)?,
        ..Stats::default()
    };
    let mut entry_blocks = std::collections::BTreeMap::new();
    for root in all_crawls(&repository)? {
        if store.hides(&root)? {
            continue;
        }
        let crawl = Crawl::read(store, &root)?;
        stats.crawls += 1;
        stats.captures += crawl.captures.count;
        stats.files += crawl.files.count;
        stats.content_bytes += crawl_bytes(&store.unfiltered(), &crawl)?;
        let batches =
            repository.ledger().batches_of(&root)?.into_iter().map(|it| it.commitment.batch.statement);
        entry_blocks.extend(batches.map(|it| (it.entries, u64::from(it.count) * ENTRY_BYTES as u64)));
    }
    let last = stats.chain.map(|chain| last_chain_block(&repository, &chain)).transpose()?.flatten();
    stats.height = last.map_or(0, |block| block.header.height);
    let indexes = context.folder.join("index");
    for name in durable::names_in(&indexes)? {
        stats.index_bytes += indexes.join(&name).metadata().context("read", &indexes)?.len();
    }
    let usage = store.usage()?;
    let unique_bytes = usage.content_bytes.saturating_sub(entry_blocks.values().sum());
    Ok(Stats {
        pending: roots.names(RootKind::Pending)?.len() as u64,
        packs: usage.packs,
        blocks: usage.blocks,
        deduplicated_bytes: stats.content_bytes.saturating_sub(unique_bytes),
        pack_bytes: usage.pack_bytes,
        bytes_saved: stats.content_bytes.saturating_sub(usage.pack_bytes),
        ..stats
    })
}
