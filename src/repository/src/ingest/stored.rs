//! The result of storing one input or ZIP entry, and the steps that all kinds of input share.

use std::io::Read;
use std::path::Path;
use std::thread;

use warchain_common::parallel::joined;
use warchain_common::{Digest, Result};
use warchain_formats::archive::{File, FileKind};
use warchain_formats::warc::{Compression, Span};
use warchain_store::dag::list::List;
use warchain_store::dag::unixfs::{self, Part};
use warchain_store::{Cid, IoContext};

use super::pipeline::Pipeline;
use crate::package::Package;

pub(super) struct Stored {
    pub holds: FileKind,
    pub content: Part,
    pub members: Option<List>,
    pub record: Option<Cid>,
    pub packages: Vec<Package>,
    /// Whether `content` is the input itself.
    pub is_verbatim: bool,
    /// Whether the container is damaged, so that `content` may not be what was written.
    pub is_damaged: bool,
    /// Whether a signature would be lost without the input itself.
    pub is_signed: bool,
}

impl Stored {
    pub fn new(holds: FileKind, content: Part) -> Self {
        Self {
            holds,
            content,
            members: None,
            record: None,
            packages: Vec::new(),
            is_verbatim: holds == FileKind::Plain,
            is_damaged: false,
            is_signed: false,
        }
    }

    pub fn into_file(self, name: String, sha256: Digest) -> File {
        let Self { holds, content, members, record, is_damaged, .. } = self;
        File { damaged: is_damaged, members, record, ..File::new(name, holds, content, sha256) }
    }
}

pub(super) fn store_records(
    pipeline: &mut Pipeline,
    span: &Span,
    compression: Compression,
    label: &str,
) -> Result<Stored> {
    let (content, is_damaged) = pipeline.store_container(span, compression, label)?;
    let is_verbatim = compression == Compression::None;
    Ok(Stored { is_verbatim, is_damaged, ..Stored::new(FileKind::Records, content) })
}

pub(super) fn store_plain(pipeline: &mut Pipeline, bytes: impl Read, path: &Path) -> Result<Part> {
    Ok(unixfs::write_file(bytes, pipeline.settings.hash, &mut pipeline.lane).context("read", path)?)
}

/// Runs `work` while another thread takes the SHA-256 of `span`.
pub(super) fn hash_while<T>(
    span: &Span,
    path: &Path,
    work: impl FnOnce() -> Result<T>,
) -> Result<(T, Digest)> {
    thread::scope(|scope| {
        let hashing = scope.spawn(|| Digest::of_reader(span.reader()));
        let done = work()?;
        Ok((done, joined(hashing).context("read", path)?))
    })
}
