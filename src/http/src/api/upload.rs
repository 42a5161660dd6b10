//! The body of a put. It goes to a private file first, so that one which is cut off stores nothing
//! and a slow one keeps no other writer waiting.

use std::path::Path;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use tempfile::TempDir;
use tokio::io::{AsyncWriteExt, BufWriter};
use tokio::sync::OwnedRwLockReadGuard;
use warchain_common::Result;
use warchain_node::{Context, Put, Stored, check_url, daemon, storing};
use warchain_repository::ingest::Document;
use warchain_store::IoContext;

use crate::error::HttpError;
use crate::failure::Failure;
use crate::message::query::Parameters;
use crate::state::ServerState;

const DEFAULT_NAME: &str = "upload";
const MAX_NAME_BYTES: usize = 255;
const WRITE_BYTES: usize = 1 << 20;
/// What clients declare when they were told no type.
const GENERIC_TYPES: [&str; 2] = ["application/x-www-form-urlencoded", "application/octet-stream"];

/// A body that has arrived completely. Dropping it removes the file.
pub(crate) struct Upload {
    put: Put,
    folder: TempDir,
    bytes: u64,
    _in_progress: OwnedRwLockReadGuard<()>,
}

impl Upload {
    /// Checks the parameters and headers before it reads any of the body.
    pub async fn receive(
        state: &ServerState,
        query: &Parameters,
        headers: &HeaderMap,
        body: Body,
    ) -> Result<Self, Failure> {
        let mut put = options(query, headers)?;
        let name = file_name(query, put.document.as_ref())?;
        let in_progress = state.puts.clone().read_owned().await;
        if state.shutdown.has_begun() {
            return Err(Failure::stopping());
        }
        let spooled = spool(state, &name, headers, body).await;
        if spooled.as_ref().is_err_and(|it| it.status == StatusCode::INSUFFICIENT_STORAGE)
            && !is_larger_than_disk(headers, state.node.folder())
        {
            daemon::note_disk_full(&state.node, 0);
        }
        let (folder, bytes) = spooled?;
        put.paths = vec![folder.path().join(name)];
        Ok(Self { put, folder, bytes, _in_progress: in_progress })
    }

    /// Messages call the file by its name, and not by where it was spooled.
    pub fn store(&self, node: &Context) -> Result<Stored, Failure> {
        let folder = format!("{}/", self.folder.path().display());
        let outcome = storing::put(node, &self.put);
        daemon::note_put(node, outcome.as_ref().map(drop), self.bytes);
        let mut stored = outcome
            .map_err(Failure::from)
            .map_err(|it| Failure { message: it.message.replace(&folder, ""), ..it })?;
        stored.warnings.iter_mut().for_each(|warning| *warning = warning.replace(&folder, ""));
        Ok(stored)
    }
}

/// Writes the body to `name` in a new folder, and gives its size.
async fn spool(
    state: &ServerState,
    name: &str,
    headers: &HeaderMap,
    body: Body,
) -> Result<(TempDir, u64), Failure> {
    let folder = daemon::spool_folder(&state.node)?;
    check_framing(headers, folder.path())?;
    let (path, mut body, mut bytes) = (folder.path().join(name), body.into_data_stream(), 0);
    let file = tokio::fs::File::create_new(&path).await.context("create", &path)?;
    let mut file = BufWriter::with_capacity(WRITE_BYTES, file);
    while let Some(part) = state.bodies.next_part(&mut body).await? {
        file.write_all(&part).await.context("write to", &path)?;
        bytes += part.len() as u64;
    }
    file.flush().await.context("write to", &path)?;
    Ok((folder, bytes))
}

fn options(query: &Parameters, headers: &HeaderMap) -> Result<Put, Failure> {
    let declared = headers.get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok());
    if declared.is_some_and(|it| it.to_ascii_lowercase().starts_with("multipart/form-data")) {
        let cause = "send the file itself as the body, and not a form";
        return Err(Failure::invalid(StatusCode::UNSUPPORTED_MEDIA_TYPE, cause));
    }
    let (time, media_type) = (query.optional("time")?, query.optional("media_type")?);
    let document = match query.one("url", |url| check_url(url).map(|()| url.to_owned()))? {
        Some(url) => {
            let declared = declared.filter(|it| !GENERIC_TYPES.contains(it)).map(str::to_owned);
            Some(Document { url, time, media_type: media_type.or(declared) })
        }
        None if time.is_some() || media_type.is_some() => {
            return Err(Failure::bad_request("time and media_type are for one document, which needs url"));
        }
        None => None,
    };
    Ok(Put {
        document,
        collection: query
            .one("collection", |name| warchain_store::check_root_name(name).map(|()| name.to_owned()))?,
        exact: query.flag("exact")?,
        hash: query.optional("hash")?.unwrap_or_default(),
        timeout: query.seconds("timeout")?,
        ..Put::default()
    })
}

/// The name that the crawl keeps. A document's comes from its URL, whose ending tells its type.
fn file_name(query: &Parameters, document: Option<&Document>) -> Result<String, Failure> {
    let check = |name: &str| {
        let is_path = matches!(name, "" | "." | "..") || name.contains(|c: char| c == '/' || c.is_control());
        if is_path || name.len() > MAX_NAME_BYTES {
            return Err(format!("expected a file name of up to {MAX_NAME_BYTES} bytes, with no folder"));
        }
        Ok(name.to_owned())
    };
    let in_url =
        document.and_then(|it| check(it.url.split(['?', '#']).next()?.split('/').skip(3).last()?).ok());
    Ok(query.one("name", check)?.or(in_url).unwrap_or_else(|| DEFAULT_NAME.into()))
}

fn declared_length(headers: &HeaderMap) -> Option<u64> {
    headers.get(header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

/// The refusal of such a body says nothing about how full the disk is.
fn is_larger_than_disk(headers: &HeaderMap, folder: &Path) -> bool {
    let size = rustix::fs::statvfs(folder).map_or(0, |disk| disk.f_blocks.saturating_mul(disk.f_frsize));
    declared_length(headers).is_some_and(|length| length > size)
}

fn check_framing(headers: &HeaderMap, folder: &Path) -> Result<(), Failure> {
    if headers.get(header::CONTENT_ENCODING).is_some_and(|it| it != "identity") {
        let cause = "leave out Content-Encoding; a compressed archive is told by its content";
        return Err(Failure::invalid(StatusCode::UNSUPPORTED_MEDIA_TYPE, cause));
    }
    // Some file systems give no size at all.
    let disk = rustix::fs::statvfs(folder).ok().filter(|disk| disk.f_blocks > 0);
    match declared_length(headers) {
        None if !headers.contains_key(header::TRANSFER_ENCODING) => Err(Failure::invalid(
            StatusCode::LENGTH_REQUIRED,
            "a put needs a body, with Content-Length or in chunks",
        )),
        Some(length) if disk.is_some_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) < length) => {
            let cause = format!("the server's disk has no room for {length} bytes");
            Err(Failure::new(StatusCode::INSUFFICIENT_STORAGE, HttpError::ServerFailed, cause))
        }
        _ => Ok(()),
    }
}
