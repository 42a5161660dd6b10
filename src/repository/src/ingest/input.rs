//! Finding the inputs of a put and telling what each is, before anything is stored.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use warchain_common::{Code, Error, Result, Time};
use warchain_formats::warc::{self, Compression, Span};
use warchain_formats::{archive, urlkey};
use warchain_store::dag::unixfs::FileReader;
use warchain_store::{IoContext, Store};

use super::settings::Document;
use super::sniff::{self, Kind, Rejection};
use super::warnings::{Finding, Warnings};
use crate::RepositoryError::{InvalidDocument, UnusableInput};

pub(super) struct Input {
    /// The name that the crawl keeps.
    pub name: String,
    pub path: PathBuf,
    pub kind: Kind,
    /// The bytes of a pipe, which can be read only once. Files are reopened later, to limit open files.
    spooled: Option<Span>,
    pub size: u64,
}

impl Input {
    pub fn open(&self) -> Result<Span> {
        match &self.spooled {
            Some(span) => Ok(span.clone()),
            None => Ok(File::open(&self.path).and_then(Span::of_file).context("read", &self.path)?),
        }
    }
}

/// The inputs of one put, all known to be usable.
pub struct Inputs {
    pub(super) files: Vec<Input>,
    pub(super) warnings: Warnings,
}

impl Inputs {
    /// Finds the archives among files and folders; `-` is standard input. Pipes are spooled into
    /// `repository`, which is itself left out of any folder.
    pub fn archives(paths: &[PathBuf], repository: &Path) -> Result<Self> {
        let mut inputs = Self { files: Vec::new(), warnings: Warnings::default() };
        for path in paths {
            if path.is_dir() {
                inputs.add_folder(path, repository)?;
                continue;
            }
            let (span, spooled) = open(path, repository)?;
            let name = name_of(path);
            let kind = sniff::kind_of(&span, &name)
                .context("read", path)?
                .map_err(|cause| UnusableInput.because(format!("{}: {cause}", label(path))))?;
            inputs.files.push(Input { name, path: path.clone(), kind, size: span.len(), spooled });
        }
        if inputs.files.is_empty() {
            return Err(UnusableInput.because("name at least one file to put"));
        }
        Ok(inputs)
    }

    /// The packages among `members` that can be read, if there are any. They are spooled into `scratch`.
    pub fn stored_packages(members: &[archive::File], store: &Store, scratch: &Path) -> Result<Option<Self>> {
        let mut files = Vec::new();
        for archive::File { name, content, .. } in members {
            let spool =
                || Span::spool(FileReader::open(store, content)?, scratch).map_err(Error::from_stream);
            let span = match spool() {
                Err(error) if error.is_withheld() => continue,
                span => span?,
            };
            if let Ok(kind) = sniff::kind_of(&span, name).context("read", name)? {
                let (name, path) = (name.clone(), name.into());
                files.push(Input { name, path, kind, size: span.len(), spooled: Some(span) });
            }
        }
        Ok((!files.is_empty()).then(|| Self { files, warnings: Warnings::default() }))
    }

    /// Takes any one file as the content of a URL.
    pub fn document(path: &Path, document: &Document, repository: &Path) -> Result<Self> {
        let url = document.url.trim();
        if !urlkey::is_absolute(url) || url.contains(char::is_control) {
            return Err(InvalidDocument
                .because(format!("{url:?} is not a whole URL, such as https://example.org/page")));
        }
        if document.media_type.as_ref().is_some_and(|it| !it.contains('/') || it.contains(char::is_control)) {
            return Err(InvalidDocument.because("a media type looks like text/html"));
        }
        if url.len() + document.media_type.as_ref().map_or(0, String::len) > warc::MAX_HEAD_BYTES / 2 {
            return Err(InvalidDocument
                .because(format!("the URL is over the limit of {} bytes", warc::MAX_HEAD_BYTES / 2)));
        }
        if path.is_dir() {
            return Err(
                InvalidDocument.because(format!("{} is a folder, and --url takes one file", path.display()))
            );
        }
        let (span, spooled) = open(path, repository)?;
        // The file's own time keeps the CIDs the same when it is put again.
        let time = match (document.time, &spooled) {
            (Some(time), _) => time,
            (None, Some(_)) => Time::now().whole_seconds(),
            (None, None) => Time::from(path.metadata().and_then(|it| it.modified()).context("read", path)?)
                .whole_seconds(),
        };
        let kind = Kind::Document(Document { url: url.to_owned(), time: Some(time), ..document.clone() });
        let input = Input { name: name_of(path), path: path.to_owned(), kind, size: span.len(), spooled };
        Ok(Self { files: vec![input], warnings: Warnings::default() })
    }

    fn add_folder(&mut self, folder: &Path, repository: &Path) -> Result<()> {
        let repository = repository.canonicalize().context("open", repository)?;
        let is_repository = |entry: &walkdir::DirEntry| {
            entry.file_type().is_dir() && entry.path().canonicalize().is_ok_and(|path| path == repository)
        };
        let before = self.files.len();
        let walk = walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name();
        for entry in walk.into_iter().filter_entry(|entry| !is_repository(entry)) {
            let entry = match entry {
                Ok(entry) if entry.file_type().is_file() => entry,
                Ok(_) => continue,
                Err(error) if error.loop_ancestor().is_some() => continue,
                Err(error) => match error.path().filter(|path| path.is_symlink() && !path.exists()) {
                    Some(link) => {
                        self.warnings.add(&label(link), Finding::Skipped("it is a link to nothing".into()));
                        continue;
                    }
                    None => return Err(UnusableInput.because(error.to_string())),
                },
            };
            let path = entry.into_path();
            let parts = path.strip_prefix(folder).unwrap_or(&path).iter().map(|part| part.to_string_lossy());
            let name = parts.collect::<Vec<_>>().join("/");
            let span = File::open(&path).and_then(Span::of_file).context("read", &path)?;
            let kind = match sniff::kind_of(&span, &name).context("read", &path)? {
                Ok(kind) => kind,
                Err(Rejection::OverLimit(cause)) => {
                    return Err(UnusableInput.because(format!("{}: {cause}", label(&path))));
                }
                // Skipping a damaged archive would lose it unnoticed.
                Err(_) if sniff::is_archive_name(&name) && !span.is_empty() => {
                    Kind::Records(Compression::of(&span.read_at(0, 16).context("read", &path)?))
                }
                Err(cause) => {
                    self.warnings.add(&label(&path), Finding::Skipped(cause.to_string()));
                    continue;
                }
            };
            self.files.push(Input { name, path, kind, size: span.len(), spooled: None });
        }
        if self.files.len() == before {
            return Err(UnusableInput.because(format!(
                "{} holds no WARC, ARC or WACZ file; warchain add stores other files",
                folder.display()
            )));
        }
        Ok(())
    }
}

/// How messages name an input.
pub(super) fn label(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { path.display().to_string() }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

/// The input's bytes, and the same again if they had to be spooled.
fn open(path: &Path, scratch: &Path) -> Result<(Span, Option<Span>)> {
    let span = if path == "-" {
        Span::spool(io::stdin().lock(), scratch).context("spool standard input in", scratch)?
    } else {
        let file = File::open(path).context("read", path)?;
        if file.metadata().context("read", path)?.is_file() {
            return Ok((Span::of_file(file).context("read", path)?, None));
        }
        Span::spool(file, scratch).context("spool", path)?
    };
    Ok((span.clone(), Some(span)))
}
