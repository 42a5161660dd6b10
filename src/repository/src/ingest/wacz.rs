//! WACZ input: a ZIP file whose entries hold records, indexes, other WACZ files and perhaps a signature.

use std::path::Path;

use warchain_common::{Code, Result, text};
use warchain_formats::archive::FileKind;
use warchain_formats::warc::{Compression, Span};
use warchain_store::dag::cbor::TypedNode;
use warchain_store::dag::list::List;
use warchain_store::dag::unixfs::FileBuilder;
use warchain_store::{Cid, IoContext};

use super::pipeline::Pipeline;
use super::sniff::{self, Rejection, may_hold_records, mentions};
use super::stored::{Stored, hash_while, store_plain, store_records};
use super::warnings::Finding;
use crate::RepositoryError::UnusableInput;
use crate::package::zip_entries::{Entry, UnpackBudget, Zip};
use crate::package::{Contents, DIGEST_ENTRY, MAX_NESTING, Origin, Package, PackageFaultKind};

/// `name` is what the crawl calls the input, and `label` what messages do.
pub(super) fn store(pipeline: &mut Pipeline, span: &Span, name: &str, label: &str) -> Result<Stored> {
    let unpacking = Unpacking::new(pipeline, name, label, 1, UnpackBudget::for_input(span));
    let (stored, _) =
        unpacking.store(span)?.map_err(|cause| UnusableInput.because(format!("{label}: {cause}")))?;
    Ok(stored)
}

/// A WACZ whose entries are being stored.
struct Unpacking<'a, 'p> {
    pipeline: &'a mut Pipeline<'p>,
    name: &'a str,
    label: &'a str,
    /// 1 for an input, 2 for a WACZ in it, and so on.
    depth: usize,
    budget: UnpackBudget,
    content: FileBuilder,
    members: Vec<Cid>,
    contents: Contents,
    inner: Vec<Package>,
    is_damaged: bool,
    is_signed: bool,
}

impl<'a, 'p> Unpacking<'a, 'p> {
    fn new(
        pipeline: &'a mut Pipeline<'p>,
        name: &'a str,
        label: &'a str,
        depth: usize,
        budget: UnpackBudget,
    ) -> Self {
        let content = FileBuilder::new(pipeline.settings.hash);
        let (members, contents, inner, is_damaged, is_signed) = Default::default();
        Self {
            pipeline,
            name,
            label,
            depth,
            budget,
            content,
            members,
            contents,
            inner,
            is_damaged,
            is_signed,
        }
    }

    /// What was stored and the remaining budget; or the limit that the package exceeds.
    fn store(mut self, span: &Span) -> Result<Result<(Stored, UnpackBudget), String>> {
        if self.depth > MAX_NESTING {
            return Ok(Err(format!("packages lie at most {MAX_NESTING} deep")));
        }
        let (settings, label) = (self.pipeline.settings, self.label);
        let whole = Zip { span, scratch: settings.scratch, budget: self.budget };
        let mut zip = whole;
        let mut entries = match zip.open() {
            Ok(entries) => entries,
            Err(cause) => return Ok(Err(cause)),
        };
        self.budget = zip.budget;
        if let Some(cause) = entries.fault() {
            let cause = format!("the ZIP directory cannot be read, as when a file is truncated ({cause})");
            self.damage(&format!("{label}: offset {}", span.len()), cause);
            // A WACZ stores its .warc.gz files as they are, so their members are found without any header.
            if sniff::has_gzipped_record(span).context("read", label)? {
                let (content, _) = self.pipeline.store_container(span, Compression::Gzip, label)?;
                let stored = Stored { is_damaged: true, ..Stored::new(FileKind::Wacz, content) };
                return Ok(Ok((stored, self.budget)));
            }
        }
        while let Some(entry) = entries.read_next(&mut self.budget)? {
            self.add(entry)?;
        }
        let Self { pipeline, name, budget, content, members, contents, inner, is_damaged, is_signed, .. } =
            self;
        let package = contents.check(name, Origin::Zip(whole), settings.roots)?;
        for (path, kind, cause) in package.iter().flat_map(Package::findings) {
            let finding =
                if kind == Some(PackageFaultKind::Missing) { Finding::Damage } else { Finding::Package };
            pipeline.warnings.add(&format!("{label}: {path}"), finding(cause));
        }
        let packages = package.into_iter().chain(inner).collect();
        let members = Some(List::write(members, settings.hash, &mut pipeline.lane)?);
        let content = content.finish(&mut pipeline.lane)?;
        let stored =
            Stored { members, packages, is_damaged, is_signed, ..Stored::new(FileKind::Wacz, content) };
        Ok(Ok((stored, budget)))
    }

    fn damage(&mut self, place: &str, cause: String) {
        self.pipeline.warnings.add(place, Finding::Damage(cause));
        self.is_damaged = true;
    }

    fn add(&mut self, mut entry: Entry) -> Result<()> {
        let label = format!("{}: {}", self.label, text::excerpt(&entry.name));
        let (path, hash) = (Path::new(&label), self.pipeline.settings.hash);
        if let Some(cause) = entry.fault.take() {
            self.damage(&label, cause);
        }
        if entry.is_folder() {
            return Ok(());
        }
        let Entry { name, bytes, place, .. } = &entry;
        self.is_signed |= name == DIGEST_ENTRY && mentions(bytes, b"signature").context("read", path)?;
        let (mut stored, sha256) = hash_while(bytes, path, || self.store_entry(&entry, &label))?;
        self.contents.add(name, sha256, |limit| Ok(bytes.read_at(0, limit).context("read", path)?))?;
        if stored.holds != FileKind::Plain {
            self.content.push(stored.content, &mut self.pipeline.lane)?;
        }
        // The entries of an inner package have counted themselves.
        if stored.members.is_none() {
            self.pipeline.end_member(place.as_ref().map_or(0, |place| place.end.saturating_sub(place.start)));
        }
        self.is_damaged |= stored.is_damaged;
        self.is_signed |= stored.is_signed;
        self.inner.append(&mut stored.packages);
        self.members.push(stored.into_file(name.clone(), sha256).write(hash, &mut self.pipeline.lane)?);
        Ok(())
    }

    fn store_entry(&mut self, entry: &Entry, label: &str) -> Result<Stored> {
        if entry.is_package().context("read", label)? {
            let name = format!("{}/{}", self.name, entry.name);
            match Unpacking::new(self.pipeline, &name, label, self.depth + 1, self.budget)
                .store(&entry.bytes)?
            {
                Ok((stored, budget)) => {
                    self.budget = budget;
                    return Ok(stored);
                }
                Err(cause) => {
                    let cause = format!("this WACZ is kept, but not read: {cause}");
                    self.pipeline.warnings.add(label, Finding::Damage(cause));
                }
            }
        } else if let Some(compression) = self.compression_of(&entry.name, &entry.bytes, label)? {
            return store_records(self.pipeline, &entry.bytes, compression, label);
        }
        Ok(Stored::new(FileKind::Plain, store_plain(self.pipeline, entry.bytes.reader(), Path::new(label))?))
    }

    /// `None` for an entry that holds no records.
    fn compression_of(&mut self, name: &str, bytes: &Span, label: &str) -> Result<Option<Compression>> {
        if !may_hold_records(name) {
            return Ok(None);
        }
        let cause = match sniff::records_in(bytes, name).context("read", label)? {
            Ok(compression) => return Ok(Some(compression)),
            Err(Rejection::OverLimit(cause)) => cause,
            Err(_) => "this entry holds no records; its bytes are kept".to_owned(),
        };
        let is_damaged = sniff::is_archive_name(name) && !bytes.is_empty();
        self.pipeline
            .warnings
            .add(label, if is_damaged { Finding::Damage(cause) } else { Finding::Doubt(cause) });
        Ok(None)
    }
}
