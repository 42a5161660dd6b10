//! What every new crawl goes through, whatever it is made from: its blocks, its batches, and its commit.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use warchain_common::text::{self, counted};
use warchain_common::{Code, Digest, Result, Time};
use warchain_formats::keys::SecretKey;
use warchain_ledger::chain::{Batch, BatchBuilder, Entry, EntryKey, GenesisFile, HASH, HashScheme};
use warchain_repository::access::{Rule, RuleId};
use warchain_repository::catalog::segments::{self, warnings_of_segments};
use warchain_repository::chain::seals::keep_seal;
use warchain_repository::chain::state::{Pending, chain_tip, home_chain, require_home_chain};
use warchain_repository::handle::indexing::index_roots;
use warchain_repository::handle::kept::{collection_head, was_called};
use warchain_repository::handle::roots::RootKind;
use warchain_repository::handle::{Repository, WriteRepository};
use warchain_repository::ingest::{Ingested, StoredFile};
use warchain_repository::integrity::gc::merge_small_packs;
use warchain_repository::integrity::lost_roots::lost_chain_root;
use warchain_repository::rules::credentials::{search_for_credentials, warning_of_credentials};
use warchain_repository::rules::shared_records::warnings_of_shared_captures;
use warchain_repository::rules::tombstones::PARTLY_ERASED;
use warchain_store::dag::cbor::TypedNode as _;
use warchain_store::{Cid, Writer};

use crate::access::enforce::enforce_erasures_again;
use crate::chain::pending::{DEFAULT_TIMEOUT, register_crawl};
use crate::chain::session::chain_session;
use crate::chain::task::CommitTask;
use crate::context::Context;
use crate::context::activity::record;
use crate::context::keys::unlock_key;
use crate::error::NodeError;

/// What a put did. All that it names is durable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Stored {
    /// The crawl.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub root: Cid,
    /// How many captures it has.
    pub captures: u64,
    /// The inputs, in the order given.
    pub files: Vec<StoredFile>,
    /// What was damaged or doubtful.
    pub warnings: Vec<String>,
    /// Whether an input is cut short or malformed. Its bytes are stored all the same.
    pub damaged: bool,
    /// Whether the crawl is on the chain. If not, it stays pending.
    pub committed: bool,
    /// The height of the block that completed its commit.
    pub height: Option<u64>,
    /// The chain's id.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub chain: Cid,
    /// The latest version of the collection, if one was named.
    #[serde(with = "text::optional")]
    #[schema(value_type = Option<text::CidSchema>)]
    pub collection: Option<Cid>,
    /// The size of the new packs.
    pub added_bytes: u64,
    /// The size of the blocks that were not stored again.
    pub duplicate_bytes: u64,
}

/// Calls `store` to write a crawl and its entries, then registers and commits the crawl.
pub(crate) fn store_and_commit(
    context: &Context,
    repository: WriteRepository,
    collection: Option<&String>,
    timeout: Option<Duration>,
    purpose: Purpose,
    store: impl FnOnce(&WriteRepository, &Writer, &mut dyn FnMut(Entry) -> Result<()>) -> Result<Ingested>,
) -> Result<Stored> {
    if let Some(loss) = lost_chain_root(&repository)? {
        return Err(NodeError::ChainRefused.because(loss));
    }
    collection
        .iter()
        .try_for_each(|name| repository.store.roots().require_intact(RootKind::Collections.name(), name))?;
    collection.iter().try_for_each(|name| refuse_former_name(&repository, name))?;
    if !context.peers.is_empty() && home_chain(&repository)?.is_none() {
        return Err(NodeError::ChainRefused.because("--peer names a node of this repository's chain, and it has none; `warchain join` that chain first"));
    }
    let key = unlock_key(context, &repository)?;
    let closure = collection.and_then(|name| Some(repository.access.rule_set().closing_rule_of(name)?.id));
    let Staged { crawl, pending, warnings: own, added_bytes, duplicate_bytes } =
        stage_crawl(&repository, collection, &key, closure, |writer, enter| {
            let crawl = store(&repository, writer, enter)?;
            record(context, "put", &crawl.root.to_string(), &describe_put(&crawl, collection))?;
            Ok(crawl)
        })?;
    let (damaged, roots, chain) = (crawl.warnings.has_damage(), repository.roots(), pending.chain);
    let mut warnings = if purpose == Purpose::Command { crawl.warnings.into_messages() } else { Vec::new() };
    warnings.extend(own);

    enforce_erasures_again(context, &repository)?;
    if repository
        .access
        .rule_set()
        .obeyed
        .values()
        .any(|it| it.content.roots.contains(&Digest::in_cid(&crawl.root)))
    {
        warnings.push(PARTLY_ERASED.into());
    }
    register_crawl(context, &repository, &pending)?;
    // The input may have repaired blocks that kept something else out of the catalog.
    index_roots(&repository, &*context.observer)?;
    warnings.extend(warnings_of_segments(repository.catalog(), &crawl.root)?);
    warnings.extend(warning_of_credentials(&repository, &crawl.root)?);
    warnings.extend(warnings_of_shared_captures(&repository, &crawl.root, collection.map(String::as_str))?);
    let collection = collection.map(|name| roots.get(RootKind::Collections, name)).transpose()?.flatten();
    merge_small_packs(&repository, &*context.observer);
    let (repository, timeout) = (repository.into_reader(), timeout.unwrap_or(DEFAULT_TIMEOUT));
    let height = chain_session(context, &repository, &key)
        .and_then(|mut it| it.commit(&CommitTask::Crawl(crawl.root), timeout));
    let height = height.and_then(|height| {
        warnings.extend(after_commit(context, &repository)?);
        Ok(height)
    });
    if let (Err(error), Purpose::Command) = (&height, purpose) {
        warnings.push(format!("the commit is pending: {error}"));
    }
    Ok(Stored {
        root: crawl.root,
        captures: crawl.captures,
        files: crawl.files,
        warnings,
        damaged,
        committed: height.is_ok(),
        height: height.ok(),
        chain,
        collection,
        added_bytes,
        duplicate_bytes,
    })
}

fn describe_put(crawl: &Ingested, collection: Option<&String>) -> String {
    let files = match &crawl.files[..] {
        [only] => text::excerpt(&only.name).into_owned(),
        files => counted(files.len() as u64, "file"),
    };
    let into = collection.map(|name| format!(", into {name}")).unwrap_or_default();
    match crawl.files.is_empty() && crawl.captures == 0 {
        true => format!("a snapshot of a site{into}"),
        false => format!("{} from {files}{into}", counted(crawl.captures, "capture")),
    }
}

/// A script that still uses the old name of a withheld collection would publish what it puts.
pub(crate) fn refuse_former_name(repository: &Repository, name: &str) -> Result<()> {
    let rule_set = repository.access.rule_set();
    let own = rule_set.rules().iter().filter(|it| it.withholds() && it.is_for_own_collection(&it.target));
    if own.clone().any(|rule| rule.target == name) || collection_head(repository, name)?.is_some() {
        return Ok(());
    }
    for Rule { target, .. } in own {
        if let Some(head) = collection_head(repository, target)?
            && was_called(&repository.store, head, name, Time(i64::MIN))?
        {
            return Err(NodeError::NameTaken.because(format!(
                "the collection {name} was renamed, and a rule withholds it; put into it under its new name, which `warchain collection ls` shows, or choose another name"
            )));
        }
    }
    Ok(())
}

/// A crawl that is durable, with a pending commit that any later writer can finish.
pub(crate) struct Staged {
    pub crawl: Ingested,
    pub pending: Pending,
    warnings: Vec<String>,
    added_bytes: u64,
    duplicate_bytes: u64,
}

/// Calls `store` to write a crawl and its entries. They are keyed if `closure` names the rule that closes it.
pub(crate) fn stage_crawl(
    repository: &WriteRepository,
    collection: Option<&String>,
    key: &SecretKey,
    closure: Option<RuleId>,
    store: impl FnOnce(&Writer, &mut dyn FnMut(Entry) -> Result<()>) -> Result<Ingested>,
) -> Result<Staged> {
    let seal = closure.map(|id| EntryKey(key.secret_for(&format!("closed collection\0{id}"))));
    let (writer, roots) = (repository.store.writer()?, repository.roots());
    let (mut lane, mut batches) = (writer.frame_writer(), BatchBuilder::new(Time::now()).keyed_with(seal));
    let crawl = store(&writer, &mut |entry| batches.push(entry, &mut lane))?;
    let mut warnings = Vec::new();
    if batches.future_dates() > 0 {
        let captures = counted(batches.future_dates(), "capture");
        warnings.push(format!("the date of {captures} lies in the future, and is committed as unknown"));
    }

    let chain = match home_chain(repository)? {
        Some(chain) => chain,
        None => {
            // No later put can restore the genesis blocks, so they get a frame of their own.
            lane.end_frame()?;
            let genesis = GenesisFile::alone(key.public(), Time::now())?;
            genesis.blocks()?.iter().try_for_each(|block| lane.put(block))?;
            lane.end_frame()?;
            genesis.chain
        }
    };
    let (kind, v) = Default::default();
    let batches = batches.finish(&chain, &crawl.root, key, &mut lane)?;
    let pending = Pending { kind, v, root: crawl.root, collection: collection.cloned(), chain, batches };
    let pending_cid = pending.write(HASH, &mut lane)?;
    lane.finish()?;
    let written = writer.finish()?;
    tracing::debug!(root = %crawl.root, captures = crawl.captures, "stored a crawl");

    if let Some(seal) = &seal {
        pending.batches.iter().try_for_each(|cid| {
            keep_seal(repository, &Batch::read(&repository.store, cid)?.statement, seal)
        })?;
        if repository
            .ledger()
            .batches_of(&crawl.root)?
            .iter()
            .any(|it| it.commitment.batch.statement.scheme == HashScheme::Plain)
        {
            warnings
                .push("this crawl was committed before with plain hashes, which closing cannot hide".into());
        }
    }
    search_for_credentials(repository, &crawl.root)?;
    if crawl.has_no_segments {
        segments::add_none(repository.catalog(), &crawl.root)?;
    }
    roots.set(RootKind::Pending, &crawl.root.to_string(), &pending_cid)?;
    let (added_bytes, duplicate_bytes) = (written.pack_bytes(), written.duplicate_bytes());
    Ok(Staged { crawl, pending, warnings, added_bytes, duplicate_bytes })
}

/// Indexes the new blocks, unless a server does so in the background. Warns if the commit is not on the peers'
/// chain.
fn after_commit(context: &Context, repository: &Repository) -> Result<Option<String>> {
    if context.server.is_none() {
        index_roots(repository, &*context.observer)?;
    }
    let tip = chain_tip(repository, &require_home_chain(repository)?)?;
    let alone =
        "the commit is on this repository's own chain of one; `warchain join` makes a peer's chain its own";
    let is_on_own_chain = !context.peers.is_empty() && tip.membership().members.len() == 1;
    Ok(is_on_own_chain.then(|| alone.to_owned()))
}

/// Who stores a crawl, which decides what the warnings cover.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Command,
    /// The crawler reports on its records itself, and waits for pending commits at its end.
    CrawlSegment,
}
