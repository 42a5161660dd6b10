//! Turning inputs into a crawl.
//!
//! The calling thread decompresses and frames. Workers hash, decode, extract and compress the
//! records, and their results are collected in the order of the input, so no CID depends on the
//! number of threads. Captures are sorted on disk, and so memory does not grow with a crawl.

mod describe;
mod document;
mod input;
mod pairing;
mod pipeline;
mod settings;
mod sniff;
mod stored;
mod versions;
mod wacz;
mod warnings;
mod worker;

use std::thread;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use warchain_common::external_sort::Row;
use warchain_common::{Digest, Error, Observer, Result, text};
use warchain_formats::archive::{Capture, Crawl, File};
use warchain_store::dag::cbor::{self, TypedNode};
use warchain_store::dag::list::{List, ListBuilder};
use warchain_store::{Block, Cid, Codec, HashKind, Writer};

use self::input::Input;
use self::pipeline::Pipeline;
use self::sniff::Kind;
use self::stored::{hash_while, store_plain, store_records};
use self::versions::Versions;
use crate::catalog::Catalog;
use crate::package::Package;

pub use self::document::guess_media_type;
pub use self::input::Inputs;
pub use self::settings::{Document, IngestSettings};
pub use self::sniff::is_archive_name;
pub use self::warnings::Warnings;

/// About as many capture nodes as fill a frame.
const NODES_PER_FRAME: usize = 512;
const MAX_NODE_THREADS: usize = 16;

/// One stored input.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct StoredFile {
    /// Its name.
    pub name: String,
    /// Its decompressed bytes.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub cid: Cid,
    /// The decompressed size.
    pub size: u64,
    /// The SHA-256 of the input as it was given.
    pub sha256: Digest,
    /// The input as it was given, where that is kept.
    #[serde(default, with = "text::optional", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<text::CidSchema>, nullable = false)]
    pub original: Option<Cid>,
    /// For a WACZ, its check and then those of the packages in it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<Package>,
}

impl From<&File> for StoredFile {
    fn from(file: &File) -> Self {
        let File { name, content, size, sha256, original, .. } = file.clone();
        Self { name, cid: content, size, sha256, original, packages: Vec::new() }
    }
}

/// A crawl whose blocks have all been handed to the writer.
pub struct Ingested {
    pub root: Cid,
    pub captures: u64,
    /// In the order in which they were given.
    pub files: Vec<StoredFile>,
    pub warnings: Warnings,
    /// Whether all records are sound, and none is a segment, so that the crawl need not be searched for those.
    pub has_no_segments: bool,
}

/// Stores `inputs`, and tells `each` of every capture and its document hash, in the crawl's order. Pages are
/// stored against the versions that `catalog` shows.
pub fn ingest(
    writer: &Writer,
    catalog: Catalog,
    inputs: Inputs,
    settings: IngestSettings,
    observer: &dyn Observer,
    mut each: impl FnMut(&Cid, &Capture, Option<Digest>) -> Result<()>,
) -> Result<Ingested> {
    let IngestSettings { hash, .. } = settings;
    let total = inputs.files.iter().map(|input| input.size).sum();
    let versions = Versions::new(writer, catalog)?;
    let (files, (sorted, warnings, has_no_segments)) = thread::scope(|scope| {
        let mut pipeline =
            Pipeline::start(scope, (writer, &versions), settings, inputs.warnings, (observer, total));
        let files =
            inputs.files.iter().map(|input| store_input(&mut pipeline, input)).collect::<Result<Vec<_>>>()?;
        Ok::<_, Error>((files, pipeline.finish()?))
    })?;

    let (mut nodes, mut shards) = (writer.frame_writer(), writer.frame_writer());
    let (mut list, mut sorted) = (ListBuilder::new(hash), sorted.finish()?);
    while sorted.peek_key().is_some() {
        let rows = sorted
            .by_ref()
            .take(NODES_PER_FRAME * settings.threads.min(MAX_NODE_THREADS))
            .collect::<Result<Vec<_>>>()?;
        let stored = rows.par_chunks(NODES_PER_FRAME).map(|rows| store_nodes(writer, rows, hash));
        for (cid, capture, document) in stored.collect::<Result<Vec<_>>>()?.iter().flatten() {
            list.push(*cid, &mut shards)?;
            each(cid, capture, *document)?;
        }
    }
    let captures = list.finish(&mut shards)?;

    let (mut files, packages): (Vec<File>, Vec<_>) = files.into_iter().unzip();
    let given =
        files.iter().zip(packages).map(|(file, packages)| StoredFile { packages, ..file.into() }).collect();
    files.sort_by(|a, b| (&a.name, a.sha256).cmp(&(&b.name, b.sha256)));
    let file_nodes = files.iter().map(|file| file.write(hash, &mut nodes)).collect::<Result<Vec<_>, _>>()?;
    let (kind, v) = Default::default();
    let crawl = Crawl { kind, v, files: List::write(file_nodes, hash, &mut shards)?, captures };
    let root = crawl.write(hash, &mut shards)?;
    nodes.finish()?;
    shards.finish()?;
    Ok(Ingested { root, captures: captures.count, files: given, warnings, has_no_segments })
}

/// Gives the CID, the capture and the document hash of each row.
fn store_nodes(writer: &Writer, rows: &[Row], hash: HashKind) -> Result<Vec<(Cid, Capture, Option<Digest>)>> {
    let (mut frames, mut stored) = (writer.frame_writer(), Vec::new());
    for (_, row) in rows {
        let (node, document): (serde_bytes::ByteBuf, Option<Digest>) = cbor::decode(row)?;
        let block = Block::new(Codec::DagCbor, hash, node.into_vec())?;
        frames.put(&block)?;
        stored.push((*block.cid(), cbor::decode(block.data())?, document));
    }
    frames.finish()?;
    Ok(stored)
}

fn store_input(pipeline: &mut Pipeline, input: &Input) -> Result<(File, Vec<Package>)> {
    let (span, label) = (input.open()?, input::label(&input.path));
    pipeline.warnings.start_file();
    let (mut stored, sha256) = hash_while(&span, &input.path, || match &input.kind {
        Kind::Records(compression) => store_records(pipeline, &span, *compression, &label),
        Kind::Wacz => wacz::store(pipeline, &span, &input.name, &label),
        Kind::Document(document) => document::store(pipeline, &span, document, &input.name, &label),
    })?;
    let original =
        match (pipeline.settings.exact || stored.is_damaged || stored.is_signed, stored.is_verbatim) {
            (false, _) => None,
            (true, true) => Some(stored.content.cid),
            (true, false) => Some(store_plain(pipeline, span.reader(), &input.path)?.cid),
        };
    pipeline.end_input(input.size);
    let packages = std::mem::take(&mut stored.packages);
    Ok((File { original, ..stored.into_file(input.name.clone(), sha256) }, packages))
}
