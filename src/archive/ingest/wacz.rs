//! WACZ input: a ZIP file whose entries hold records, indexes and perhaps a signature.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::path::Path;

use serde::Deserialize;
use zip::ZipArchive;

use super::pipeline::Pipeline;
use super::sniff::{self, Unfit};
use super::warnings::Finding;
use super::zip_entries::{self, Entry};
use super::{Stored, hashed_meanwhile, store_plain, store_records};
use crate::archive::Container;
use crate::store::dag::cbor::Node;
use crate::store::dag::list::List;
use crate::store::dag::unixfs::FileBuilder;
use crate::store::{Cid, IoContext};
use crate::warc::{Compression, DeclaredDigest, Span};
use crate::{Digest, Result, text};

const MAX_ENTRIES: usize = 100_000;
/// The entries may unpack to this many bytes, or to [`MAX_EXPANSION`] times the ZIP if that is more.
const UNPACKED_BYTES: u64 = 1 << 30;
const MAX_EXPANSION: u64 = 100;
const MANIFEST_ENTRY: &str = "datapackage.json";
const SIGNATURE_ENTRY: &str = "datapackage-digest.json";
const SEARCHED_BYTES: usize = 1 << 20;
const MAX_MANIFEST_BYTES: usize = 32 << 20;

/// Says why a ZIP file cannot be put, if it cannot.
pub(super) fn inspect(span: &Span, name: &str) -> io::Result<Result<(), Unfit>> {
    let not_wacz = Unfit::Other("a ZIP file with no WARC in it");
    let Ok(mut zip) = ZipArchive::new(span.reader()) else {
        let was_wacz = sniff::is_archive_name(name) || mentions(span, b".warc")?;
        return Ok(if was_wacz { Ok(()) } else { Err(not_wacz) });
    };
    if zip.len() > MAX_ENTRIES {
        let cause = format!("it has {} ZIP entries, and the limit is {MAX_ENTRIES}", zip.len());
        return Ok(Err(Unfit::OverLimit(cause)));
    }
    let (mut unpacked, mut has_records) = (0u64, false);
    let is_package = zip.index_for_name(MANIFEST_ENTRY).is_some();
    for number in 0..zip.len() {
        let Ok(entry) = zip.by_index_raw(number) else { continue };
        unpacked = unpacked.saturating_add(entry.size().max(entry.compressed_size()));
        let name = String::from_utf8_lossy(entry.name_raw());
        has_records |= sniff::is_archive_name(&name) || (is_package && may_hold_records(&name));
    }
    let limit = unpacked_limit(span);
    if unpacked > limit {
        let cause =
            format!("its ZIP entries unpack to {unpacked} bytes, and the limit is {limit}; unpack it first");
        return Ok(Err(Unfit::OverLimit(cause)));
    }
    Ok(if has_records { Ok(()) } else { Err(not_wacz) })
}

fn unpacked_limit(span: &Span) -> u64 {
    UNPACKED_BYTES.max(span.len().saturating_mul(MAX_EXPANSION))
}

fn may_hold_records(name: &str) -> bool {
    sniff::is_archive_name(name)
        || (name.to_ascii_lowercase().starts_with("archive/") && !name.ends_with('/'))
}

fn mentions(span: &Span, word: &[u8]) -> io::Result<bool> {
    Ok(memchr::memmem::find(&span.read_at(0, SEARCHED_BYTES)?, word).is_some())
}

pub(super) fn store(pipeline: &mut Pipeline, span: &Span, label: &str) -> Result<Stored> {
    let (hash, scratch) = (pipeline.settings.hash, pipeline.settings.scratch);
    let mut package = Package::new(pipeline, span, label);
    match ZipArchive::new(span.reader()) {
        Ok(mut zip) => {
            let mut places = Vec::new();
            for number in 0..zip.len() {
                let entry = zip_entries::listed(&mut zip, number, span, scratch)?;
                places.push(entry.place.clone());
                package.add(entry)?;
            }
            // Of entries with one name the directory gives only one, and the rest lie in the gaps.
            let mut places = places.into_iter().collect::<Option<Vec<_>>>().unwrap_or_default();
            places.sort_by_key(|place| place.start);
            let ends = [0].into_iter().chain(places.iter().map(|place| place.end));
            for (end, next) in ends.zip(&places) {
                package.add_unlisted(
                    end..next.start,
                    Some("the ZIP's directory hides this entry, as when two have one name"),
                )?;
            }
        }
        Err(cause) => {
            let place = format!("{label}: offset {}", span.len());
            package.damage(
                &place,
                format!("the ZIP directory cannot be read, as when a file is truncated ({cause})"),
            );
            // A WACZ stores its .warc.gz files as they are, so their members are found without any header.
            if sniff::has_gzipped_record(span).context("read", label)? {
                let (content, _) = pipeline.store_container(span, Compression::Gzip, label)?;
                return Ok(Stored { is_damaged: true, ..Stored::new(Container::Wacz, content) });
            }
            package.add_unlisted(0..span.len(), None)?;
        }
    }
    package.check_manifest();
    let Package { content, members, is_damaged, is_signed, .. } = package;
    let members = Some(List::write(members, hash, &mut pipeline.lane)?);
    let content = content.finish(&mut pipeline.lane)?;
    Ok(Stored { members, is_damaged, is_signed, ..Stored::new(Container::Wacz, content) })
}

#[derive(Default, Deserialize)]
struct Manifest {
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct Resource {
    path: String,
    #[serde(default)]
    hash: String,
}

/// A WACZ whose entries are being stored.
struct Package<'a, 'p> {
    pipeline: &'a mut Pipeline<'p>,
    span: &'a Span,
    label: &'a str,
    content: FileBuilder,
    members: Vec<Cid>,
    checksums: HashMap<String, Digest>,
    unpacked_bytes: u64,
    manifest: Manifest,
    is_damaged: bool,
    is_signed: bool,
}

impl<'a, 'p> Package<'a, 'p> {
    fn new(pipeline: &'a mut Pipeline<'p>, span: &'a Span, label: &'a str) -> Self {
        let content = FileBuilder::new(pipeline.settings.hash);
        let (members, checksums, unpacked_bytes, manifest, is_damaged, is_signed) = Default::default();
        Self {
            pipeline,
            span,
            label,
            content,
            members,
            checksums,
            unpacked_bytes,
            manifest,
            is_damaged,
            is_signed,
        }
    }

    fn damage(&mut self, place: &str, cause: String) {
        self.pipeline.warnings.add(place, Finding::Damage(cause));
        self.is_damaged = true;
    }

    fn add_unlisted(&mut self, mut gap: Range<u64>, complaint: Option<&str>) -> Result<()> {
        // Less room than the shortest header holds at most a data descriptor.
        while gap.end.saturating_sub(gap.start) > 30 && self.members.len() < MAX_ENTRIES {
            let limit = unpacked_limit(self.span).saturating_sub(self.unpacked_bytes);
            let found = zip_entries::unlisted(self.span, gap.start, limit, self.pipeline.settings.scratch)?;
            let Some(mut entry) = found else { break };
            entry.fault = entry.fault.or(complaint.map(|cause| format!("offset {}: {cause}", gap.start)));
            gap.start = entry.place.as_ref().map_or(gap.end, |place| place.end);
            self.add(entry)?;
        }
        Ok(())
    }

    fn add(&mut self, Entry { name, bytes, place, fault }: Entry) -> Result<()> {
        let label = format!("{}: {}", self.label, text::excerpt(&name));
        let (path, hash) = (Path::new(&label), self.pipeline.settings.hash);
        self.unpacked_bytes += bytes.len();
        if let Some(cause) = fault {
            self.damage(&label, cause);
        }
        if name.ends_with('/') && bytes.is_empty() {
            return Ok(());
        }
        self.is_signed |= name == SIGNATURE_ENTRY && mentions(&bytes, b"signature").context("read", path)?;
        if name == MANIFEST_ENTRY {
            let json = bytes.read_at(0, MAX_MANIFEST_BYTES).context("read", path)?;
            self.manifest = serde_json::from_slice(&json).unwrap_or_default();
        }
        let compression = self.compression_of(&name, &bytes, &label)?;
        let pipeline = &mut *self.pipeline;
        let (stored, sha256) = hashed_meanwhile(&bytes, path, || match compression {
            Some(compression) => store_records(pipeline, &bytes, compression, &label),
            None => Ok(Stored::new(Container::Plain, store_plain(pipeline, bytes.reader(), path)?)),
        })?;
        if compression.is_some() {
            self.content.push(stored.content, &mut pipeline.lane)?;
        }
        self.is_damaged |= stored.is_damaged;
        self.checksums.entry(name.clone()).or_insert(sha256);
        self.members.push(stored.into_file(name, sha256).write(hash, &mut pipeline.lane)?);
        pipeline.end_member(place.map_or(0, |place| place.end.saturating_sub(place.start)));
        Ok(())
    }

    /// `None` for an entry that holds no records.
    fn compression_of(&mut self, name: &str, bytes: &Span, label: &str) -> Result<Option<Compression>> {
        if !may_hold_records(name) {
            return Ok(None);
        }
        let cause = match sniff::records_in(bytes, name).context("read", label)? {
            Ok(compression) => return Ok(Some(compression)),
            Err(Unfit::OverLimit(cause)) => cause,
            Err(_) => "this entry holds no records; its bytes are kept".to_owned(),
        };
        let is_ruined = sniff::is_archive_name(name) && !bytes.is_empty();
        self.pipeline
            .warnings
            .add(label, if is_ruined { Finding::Damage(cause) } else { Finding::Doubt(cause) });
        Ok(None)
    }

    fn check_manifest(&mut self) {
        for Resource { path, hash } in &self.manifest.resources {
            let declared =
                DeclaredDigest::parse(hash).filter(|_| hash.to_ascii_lowercase().starts_with("sha256:"));
            let finding = match (self.checksums.get(path.trim_start_matches("./")), declared) {
                (None, _) => {
                    Finding::Damage(format!("{MANIFEST_ENTRY} lists this entry, but it is not there"))
                }
                (Some(found), Some(declared)) if !declared.is_sha256(found) => {
                    Finding::Doubt(format!("this entry does not match its hash in {MANIFEST_ENTRY}"))
                }
                _ => continue,
            };
            self.pipeline.warnings.add(&format!("{}: {}", self.label, text::excerpt(path)), finding);
        }
    }
}
