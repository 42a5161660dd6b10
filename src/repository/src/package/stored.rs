//! Checking the packages of a file that is already stored.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use bytes::Bytes;
use warchain_common::{Digest, Error, Result};
use warchain_formats::archive::{File, FileKind};
use warchain_formats::warc::Span;
use warchain_store::IoContext;
use warchain_store::dag::BlockSource;
use warchain_store::dag::cbor::TypedNode;
use warchain_store::dag::unixfs::FileReader;

use super::PackageFaultKind::{self, Unchecked};
use super::contents::{Listed, plain_path};
use super::zip_entries::{UnpackBudget, Zip};
use super::{Contents, MAX_NESTING, Origin, Package, SignatureStatus, TrustedRoots, is_wacz_name};

/// The packages of a file, the outer before the inner; `None` if their manifests cannot be read here.
pub fn check_stored(
    file: &File,
    source: &impl BlockSource,
    roots: &TrustedRoots,
    scratch: &Path,
) -> Result<Option<Vec<Package>>> {
    // This pass holds the members to the limits, which bounds the recursion below.
    let within_limits = file.all_members(source).try_for_each(|member| member.map(drop));
    let by_members = within_limits.and_then(|()| check_members(file, &file.name, source, roots));
    let Some(packages) = Error::if_available(by_members)? else { return Ok(None) };
    // The members' hashes are only the crawler's claim. A signature is checked against the original bytes.
    let mut signatures = packages.iter().flat_map(|package| &package.signature);
    let is_signed = signatures.any(|it| it.status == SignatureStatus::Unchecked);
    let is_unchecked = packages.iter().flat_map(|package| &package.faults).any(|it| it.kind == Unchecked);
    let Some(original) = file.original.filter(|_| is_signed || is_unchecked) else {
        return Ok(Some(packages));
    };
    let by_bytes = || -> Result<Vec<Package>> {
        let span = Span::spool(FileReader::open(source, &original)?, scratch).map_err(Error::from_stream)?;
        check_zip(&span, &file.name, 1, &mut UnpackBudget::for_input(&span), roots, scratch)
    };
    // The original may be erased or withheld, or `scratch` full. The signatures then stay unchecked.
    Ok(by_bytes().ok().filter(|checked| !checked.is_empty()).or(Some(packages)))
}

/// The members that are named as a WACZ, and were stored as plain bytes.
pub fn unread_packages(file: &File, source: &impl BlockSource) -> Result<Vec<File>> {
    Ok(members_of(file, source)?.into_iter().filter(is_unread).collect())
}

/// As [`unread_packages`], if no package in `file` was read. Format 1 read none, whatever the limits allowed.
pub fn unopened_packages(file: &File, source: &impl BlockSource) -> Result<Vec<File>> {
    let mut members = members_of(file, source)?;
    let was_opened = members.iter().any(|it| it.file_kind == FileKind::Wacz);
    members.retain(|it| !was_opened && is_unread(it));
    Ok(members)
}

fn members_of(file: &File, source: &impl BlockSource) -> Result<Vec<File>> {
    match file.all_members(source).collect() {
        Err(error) if !Error::is_io_failure(&error) => Ok(Vec::new()),
        members => members,
    }
}

fn is_unread(member: &File) -> bool {
    member.file_kind == FileKind::Plain && member.size > 0 && is_wacz_name(&member.name)
}

fn check_members(
    file: &File,
    name: &str,
    source: &impl BlockSource,
    roots: &TrustedRoots,
) -> Result<Vec<Package>> {
    let Some(members) = &file.members else { return Ok(Vec::new()) };
    let (mut contents, mut inner, mut by_path) = (Contents::default(), Vec::new(), BTreeMap::new());
    for member in members.iter(source) {
        let member = File::read(source, &member?)?;
        contents.add(&member.name, member.sha256, |limit| {
            let (mut bytes, content) = (Vec::new(), FileReader::open(source, &member.content)?);
            content.take(limit as u64).read_to_end(&mut bytes).map_err(Error::from_stream)?;
            Ok(Bytes::from(bytes))
        })?;
        inner.extend(check_members(&member, &format!("{name}/{}", member.name), source, roots)?);
        by_path.entry(plain_path(&member.name).to_owned()).or_insert(member);
    }
    let fault_at = |path: &str, listed: &Listed| {
        let found = by_path.get(path).map(|member| Error::if_available(fault_of(member, listed, source)));
        Ok(found.transpose()?.flatten().unwrap_or(Some(Unchecked)))
    };
    Ok(contents.check(name, Origin::Stored(&fault_at), roots)?.into_iter().chain(inner).collect())
}

fn fault_of(member: &File, listed: &Listed, source: &impl BlockSource) -> Result<Option<PackageFaultKind>> {
    let open = || FileReader::open(source, &member.content);
    // Compressed records are stored decompressed, and those are not the bytes that were listed.
    if (member.name.ends_with(".gz") && member.file_kind != FileKind::Plain)
        || Digest::of_reader(open()?).map_err(Error::from_stream)? != member.sha256
    {
        return Ok(Some(Unchecked));
    }
    listed.fault_of(member.size, open()?).map_err(Error::from_stream)
}

fn check_zip(
    span: &Span,
    name: &str,
    depth: usize,
    budget: &mut UnpackBudget,
    roots: &TrustedRoots,
    scratch: &Path,
) -> Result<Vec<Package>> {
    let whole = Zip { span, scratch, budget: *budget };
    let mut zip = whole;
    let Ok(mut entries) = zip.open() else { return Ok(Vec::new()) };
    *budget = zip.budget;
    let (mut contents, mut inner) = (Contents::default(), Vec::new());
    while let Some(entry) = entries.read_next(budget)? {
        if entry.is_folder() {
            continue;
        }
        let sha256 = Digest::of_reader(entry.bytes.reader()).context("read a ZIP in", scratch)?;
        let read = |limit| Ok(entry.bytes.read_at(0, limit).context("read a ZIP in", scratch)?);
        contents.add(&entry.name, sha256, read)?;
        if depth < MAX_NESTING && entry.is_package().context("read a ZIP in", scratch)? {
            let name = format!("{name}/{}", entry.name);
            inner.extend(check_zip(&entry.bytes, &name, depth + 1, budget, roots, scratch)?);
        }
    }
    Ok(contents.check(name, Origin::Zip(whole), roots)?.into_iter().chain(inner).collect())
}
