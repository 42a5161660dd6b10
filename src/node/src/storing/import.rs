//! Importing a CAR file, with the receipts and tombstones in it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use warchain_common::text::{self, counted};
use warchain_common::{Code, Error, Result};
use warchain_formats::archive::require_right_links;
use warchain_ledger::chain::{BatchKey, Receipt};
use warchain_network::Config;
use warchain_repository::access::{Erasure, LeftOut, Tombstone};
use warchain_repository::chain::receipts::check_receipt;
use warchain_repository::chain::seals::keep_matching_seals;
use warchain_repository::handle::completeness::{count_captures, require_whole};
use warchain_repository::handle::indexing::index_roots;
use warchain_repository::handle::kept::{crawls_in_pin, keep_root};
use warchain_repository::handle::roots::RootKind;
use warchain_repository::handle::rule_scope::is_under_rules;
use warchain_repository::integrity::gc::merge_small_packs;
use warchain_repository::rules::credentials::search_for_credentials;
use warchain_store::dag::cbor::{self, TypedNode as _};
use warchain_store::dag::{Walk, car};
use warchain_store::{self, Cid, Codec, IoContext, Store};

use super::snapshot::close_imported_snapshots;
use crate::access::enforce::{enforce_erasures_again, take_tombstone};
use crate::context::Context;
use crate::context::operation::{Operation, ServerConnection};
use crate::error::NodeError;

/// What an import did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Imported {
    /// The first of the roots.
    #[serde(with = "text::optional")]
    pub root: Option<Cid>,
    /// The roots that the CAR names, which are now pinned.
    #[serde(with = "text::list")]
    pub roots: Vec<Cid>,
    /// How many blocks it held.
    pub blocks: u64,
    /// How many of those were new here.
    pub new_blocks: u64,
    /// How many captures are under the roots.
    pub captures: u64,
    /// The chains whose commits came with it. None is trusted until it is named to `verify`.
    #[serde(with = "text::list")]
    pub chains: Vec<Cid>,
    /// The crawls that those commits are for.
    #[serde(with = "text::list")]
    pub commits: Vec<Cid>,
    /// What was doubtful.
    pub warnings: Vec<String>,
}

/// Stores the blocks of a CAR file, or of standard input for `-`, and pins its roots.
pub fn import(context: &Context, path: &Path) -> Result<Imported> {
    context.execute(&Import { path: path.to_owned() })
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Import {
    #[serde(with = "text::path")]
    path: PathBuf,
}

impl Operation for Import {
    const NAME: &str = "import";
    type Output = Imported;

    fn share_inputs(&self, server: &ServerConnection) -> Result<Self> {
        Ok(Self { path: server.share(&self.path)? })
    }

    fn activity(&self, output: &Imported) -> Option<(&'static str, String, String)> {
        Some(("import", Vec::from_iter(output.roots.iter().map(Cid::to_string)).join(" "), String::new()))
    }

    fn run(&self, context: &Context) -> Result<Imported> {
        let path = self.path.as_path();
        let (input, size): (Box<dyn Read>, u64) = if path == "-" {
            (Box::new(io::stdin()), 0)
        } else {
            let file = File::open(path).context("read", path)?;
            let size = file.metadata().context("read", path)?.len();
            (Box::new(file), size)
        };
        let refused =
            |cause: warchain_store::Error| NodeError::NotACar.because(format!("{}: {cause}", path.display()));
        let mut reader = car::CarReader::new(BufReader::with_capacity(256 << 10, input)).map_err(refused)?;
        let repository = context.writing()?;
        let (store, writer) = (&repository.store, repository.store.writer()?);
        let (mut content, mut nodes) = (writer.frame_writer().for_content(), writer.frame_writer());
        let (mut blocks, mut receipts, mut seals, mut tombstones) =
            (0, BTreeSet::new(), Vec::new(), Vec::new());
        let mut left_out = Vec::new();
        while let Some(block) = reader.next_block().map_err(refused)? {
            if Codec::of(block.cid()) == Some(Codec::Raw) { &mut content } else { &mut nodes }.put(&block)?;
            match (Codec::of(block.cid()) == Some(Codec::DagCbor))
                .then(|| cbor::type_of(&block))
                .flatten()
                .as_deref()
            {
                Some(Receipt::TYPE) => _ = receipts.insert(*block.cid()),
                Some(BatchKey::TYPE) => seals.extend(BatchKey::from_block(&block)),
                Some(Tombstone::TYPE) => tombstones.extend(Tombstone::open(block.data())),
                Some(LeftOut::TYPE) => left_out.extend(LeftOut::from_block(&block)),
                _ => {}
            }
            blocks += 1;
            context.observer.advance("importing", reader.offset(), size.max(reader.offset()));
        }
        content.finish()?;
        nodes.finish()?;
        let written = writer.finish()?;

        let mut warnings = Vec::new();
        for tombstone in &tombstones {
            take_tombstone(context, &repository, tombstone, &Config::read(&context.folder)?)?;
            let Erasure { authority, blocks, .. } = &tombstone.content;
            warnings.push(format!("{authority} has erased {} of it", counted(blocks.len() as u64, "block")));
        }
        let mut roots = reader
            .roots()
            .iter()
            .map(|root| warchain_store::parse_cid(&root.to_string()))
            .collect::<Result<Vec<_>, _>>()?;
        roots.retain(|root| !receipts.contains(root));
        let (mut captures, subjects) = (0, subjects_under(store, &roots)?);
        for list in &left_out {
            let subject = list.root().filter(|root| subjects.contains(root));
            subject.iter().try_for_each(|root| LeftOut::keep(store, root, list.blocks()))?;
        }
        for root in &roots {
            let lacking = |cause| {
                NodeError::InvalidRequest.because(format!(
                    "{} lacks part of {root}, so nothing is pinned: {cause}",
                    path.display()
                ))
            };
            captures += count_whole(store, root)
                .map_err(|error| if error.is_negative_answer() { lacking(error) } else { error })?;
        }
        for subject in &subjects {
            // The others are searched when the new roots are indexed.
            if !LeftOut::listed(store, subject)?.is_empty() {
                search_for_credentials(&repository, subject)?;
            }
            if let absent @ 1.. = LeftOut::absent(store, subject)?.len() as u64 {
                let blocks = counted(absent, "block");
                warnings.push(format!("{subject} has {blocks} with credentials withheld, and left out"));
            }
        }
        for root in &roots {
            warnings.extend(close_imported_snapshots(context, &repository, root)?);
        }
        let (mut chains, mut commits) = (BTreeSet::new(), BTreeSet::new());
        for receipt in receipts {
            match check_receipt(store, &receipt) {
                Ok((chain, crawl)) => {
                    commits.insert(crawl);
                    keep_matching_seals(
                        &repository,
                        &seals,
                        [&Receipt::read(store, &receipt)?.open()?.batch.statement],
                    )?;
                    keep_root(&repository, RootKind::Receipts, &receipt)?;
                    chains.insert(chain);
                }
                Err(error) if error.is_io_failure() => return Err(error),
                Err(error) => warnings.push(format!("the receipt {receipt} is ignored: {error}")),
            }
        }
        roots.iter().try_for_each(|root| keep_root(&repository, RootKind::Pins, root))?;
        enforce_erasures_again(context, &repository)?;
        index_roots(&repository, &*context.observer)?;
        if !seals.is_empty() && !roots.iter().all(|root| is_under_rules(&repository, root)) {
            warnings.push("it comes from a closed collection, and is open here until `warchain access close` names its root".into());
        }
        if reader.roots().is_empty() {
            warnings.push(
                "the CAR names no root, so gc will remove those of its blocks that nothing else needs".into(),
            );
        }
        let new_blocks = written.new_blocks();
        drop(written);
        merge_small_packs(&repository, &*context.observer);
        Ok(Imported {
            root: roots.first().copied(),
            roots,
            blocks,
            new_blocks,
            captures,
            chains: Vec::from_iter(chains),
            commits: Vec::from_iter(commits),
            warnings,
        })
    }
}

/// `roots`, and the crawls under those that can be read.
fn subjects_under(store: &Store, roots: &[Cid]) -> Result<BTreeSet<Cid>> {
    let mut subjects = BTreeSet::from_iter(roots.iter().copied());
    for root in roots {
        subjects.extend(Error::if_available(crawls_in_pin(store, root))?.unwrap_or_default());
    }
    Ok(subjects)
}

/// Counts the captures under `root`. All of it must be here and well formed, or once pinned it
/// would stop the catalog from being built.
fn count_whole(store: &Store, root: &Cid) -> Result<u64> {
    require_whole(store, &mut Walk::from_root(*root), false)?;
    require_right_links(store, root)?;
    count_captures(store, &crawls_in_pin(store, root)?)
}
