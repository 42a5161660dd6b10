//! Fetching `ipfs://` and `ipns://` URLs from peers.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use url::Url;
use warchain_common::{Code, Digest, Error, ErrorKind, Result, Time};
use warchain_crawler::{
    ContentVersion, CrawlProblem, FetchFailure, FetchRequest, FetchResponse, Fetcher, Job, PayloadBuffer,
    Truncation,
};
use warchain_formats::warc::HttpHead;
use warchain_repository::ingest::guess_media_type;
use warchain_store::dag::directory::{self, EntryKind};
use warchain_store::dag::unixfs::FileReader;
use warchain_store::dag::{self, path};
use warchain_store::{Cid, Codec};

use crate::context::Context;
use crate::error::NodeError;
use crate::names::remote::resolve_name;
use crate::transfer::copier::{Copier, go_online};

/// The pages under a name are read from one version, until its entry is fetched again or this has passed.
const NAME_LIFE: Duration = Duration::from_secs(600);
const ESCAPED_IN_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// WARC has no other way to say that a page is gone.
const GONE: &[u8] = b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n";

pub(crate) struct DwebFetcher {
    context: Context,
    /// The path that each name stood for, and when.
    names: Mutex<HashMap<String, (String, Instant)>>,
}

impl DwebFetcher {
    pub fn new(context: &Context, job: &Job) -> Self {
        Self { context: context.clone().with_timeout(job.patience), names: Mutex::default() }
    }

    /// The root that a URL starts at, and the path from there.
    fn start_of(&self, url: &Url, is_anew: bool) -> Result<(Cid, Vec<u8>)> {
        let host = url.host_str().unwrap_or_default();
        let known =
            self.names.lock().get(host).filter(|(_, at)| !is_anew && at.elapsed() < NAME_LIFE).cloned();
        let value = match known {
            _ if url.scheme() == "ipfs" => format!("/ipfs/{host}"),
            Some((value, _)) => value,
            None => {
                let (value, mut names) =
                    (resolve_name(&self.context, &format!("/ipns/{host}"))?.value, self.names.lock());
                names.retain(|_, (_, at)| at.elapsed() < NAME_LIFE);
                names.insert(host.into(), (value.clone(), Instant::now()));
                value
            }
        };
        let (root, inside) = path::parse_path(&value)?;
        Ok((root, inside.bytes().chain(percent_decode_str(url.path())).collect()))
    }

    /// Runs `work` on what a URL leads to; `None` if a name's present version has no such path.
    fn at<T>(
        &self,
        url: &Url,
        is_anew: bool,
        work: impl FnOnce(&mut Copier, &Cid, &Cid) -> Result<T>,
    ) -> Result<Option<T>, FetchFailure> {
        let outcome = self.start_of(url, is_anew).and_then(|(root, inside)| {
            let online = go_online(&self.context)?;
            online
                .copy(&root, |copier| copier.along(&root, &inside).and_then(|cid| work(copier, &root, &cid)))
        });
        match outcome {
            Ok((value, _)) => Ok(Some(value)),
            Err(Error::Store(warchain_store::Error::NoSuchPath(_))) if url.scheme() == "ipns" => Ok(None),
            Err(error) if error.is_io_failure() => Err(FetchFailure::Fatal(error)),
            Err(_)
                if self.context.server.as_ref().is_some_and(|it| it.network.require_running().is_err()) =>
            {
                Err(FetchFailure::Stopped)
            }
            Err(error) if error.kind() == Some(ErrorKind::OverLimit) => {
                Err(FetchFailure::Permanent(CrawlProblem::Limit, error.to_string()))
            }
            // Peers were waited for as long as the job allows. That says nothing of the root's other paths.
            Err(error) => Err(FetchFailure::Permanent(CrawlProblem::Unreachable, error.to_string())),
        }
    }
}

impl Fetcher for DwebFetcher {
    fn locate(
        &self,
        FetchRequest { url, resolves_name: is_entry, .. }: &FetchRequest,
    ) -> Result<Option<ContentVersion>, FetchFailure> {
        self.at(url, *is_entry, |copier, root, cid| {
            let version = Digest::of(&cid.to_bytes()).short_key();
            if url.scheme() == "ipfs" {
                return Ok(ContentVersion { version, dedup_key: Some(version) });
            }
            // Under a name, identical files at different URLs are all captured. A repeated folder is crawled once.
            let is_folder = Codec::of(cid) == Some(Codec::DagPb)
                && matches!(EntryKind::of(&copier.block(cid)?), Ok(EntryKind::Directory));
            Ok(ContentVersion {
                version,
                dedup_key: is_folder
                    .then(|| Digest::of(format!("{root} {cid} {}", url.authority()).as_bytes()).short_key()),
            })
        })
    }

    fn fetch(
        &self,
        FetchRequest { url, .. }: &FetchRequest,
        mut payload: PayloadBuffer,
    ) -> Result<FetchResponse, FetchFailure> {
        let (time, limit) = (Time::now(), payload.remaining_bytes);
        let Some(Content { media_type, links, is_whole }) =
            self.at(url, false, |copier, _, cid| read(copier, url, cid, &mut payload))?
        else {
            let head = Bytes::from_static(GONE);
            return Ok(FetchResponse {
                head: Some((head.clone(), HttpHead::parse(head))),
                ..payload.into_response(time)?
            });
        };
        let answer = payload.into_response(time)?;
        let start = answer.payload.read_at(0, 1024).map_err(Error::from_stream)?;
        let media_type = media_type.unwrap_or_else(|| guess_media_type(url.path(), &start));
        Ok(FetchResponse {
            media_type: Some(media_type.into()),
            links,
            truncation: (!is_whole).then(|| Truncation::at_limit(limit)),
            ..answer
        })
    }
}

struct Content {
    media_type: Option<&'static str>,
    links: Vec<String>,
    is_whole: bool,
}

fn read(copier: &mut Copier, url: &Url, cid: &Cid, payload: &mut PayloadBuffer) -> Result<Content> {
    let block = copier.block(cid)?;
    if Codec::of(cid) == Some(Codec::DagCbor) {
        let links = dag::links(&block)?.iter().map(|cid| format!("ipfs://{cid}/")).collect();
        return Ok(Content {
            media_type: Some("application/vnd.ipld.dag-cbor"),
            links,
            is_whole: payload.push(block.data())?,
        });
    }
    match EntryKind::of(&block)? {
        EntryKind::Symlink(target) => Ok(Content {
            media_type: Some("inode/symlink"),
            links: Vec::new(),
            is_whole: payload.push(&target)?,
        }),
        EntryKind::Directory => {
            let entries = copier.reading(|source| directory::entries(source, cid))?;
            let folder = url.as_str().trim_end_matches('/');
            let links = Vec::from_iter(
                entries.iter().map(|it| format!("{folder}/{}", percent_encode(&it.name, ESCAPED_IN_NAMES))),
            );
            let list = String::from_iter(
                entries.iter().zip(&links).map(|(entry, link)| format!("# {}\r\n{link}\r\n", entry.cid)),
            );
            Ok(Content { media_type: Some("text/uri-list"), links, is_whole: payload.push(list.as_bytes())? })
        }
        EntryKind::File(size) if size > payload.remaining_bytes => Err(NodeError::TooLarge.because(format!(
            "it has {size} bytes, and the limit is {}; see --max-body",
            payload.remaining_bytes
        ))),
        EntryKind::File(_) => {
            copier.dags(&[*cid])?;
            copier.sink.flush()?;
            let (mut file, mut is_whole) = (FileReader::open(&copier.online.repository.store, cid)?, true);
            while is_whole && let Some(chunk) = file.next_chunk()? {
                is_whole = payload.push(&chunk)?;
            }
            Ok(Content { media_type: None, links: Vec::new(), is_whole })
        }
    }
}
