//! Posting each change to a URL, in order and at least once, when both its proofs can be given.

use std::path::Path;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use serde_json::json;
use url::Url;
use warchain_common::{Code, Error, Result, state_file};
use warchain_store::{Cid, IoContext, durable};

use super::feed::{OUTBOX, feed_entry};
use crate::context::Context;
use crate::context::service::retry_delays;
use crate::error::NodeError;
use crate::lookup::client::HttpClient;
use crate::reading::verify::commands::prove;

const POLL: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
const CALL_TIME: Duration = Duration::from_secs(10);
/// One change that is never taken must not hold up the rest for ever.
const LONGEST_WAIT: Duration = Duration::from_secs(86_400);
/// The outbox is written just before the feed.
const FEED_TIME: Duration = Duration::from_secs(5);

pub(crate) fn deliver_changes(context: &Context, url: &str, job_folder: &Path, stopped: &Receiver<()>) {
    let (mut interval, mut last_failure, mut delays) = (POLL, None, None);
    loop {
        let is_last = stopped.recv_timeout(interval) != Err(RecvTimeoutError::Timeout);
        let failure =
            empty_outbox(context, url, &job_folder.join(OUTBOX)).err().map(|error| error.to_string());
        if let Some(cause) = failure.as_ref().filter(|_| failure != last_failure) {
            context.observer.notice(&format!("cannot call the webhook yet: {cause}"));
        }
        delays = failure.as_ref().map(|_| delays.unwrap_or_else(|| retry_delays(2 * POLL, LONGEST_RETRY)));
        (interval, last_failure) = (delays.as_mut().and_then(Iterator::next).unwrap_or(POLL), failure);
        if is_last {
            return;
        }
    }
}

fn empty_outbox(context: &Context, url: &str, outbox: &Path) -> Result<()> {
    let mut ids = state_file::names_in(outbox)?;
    ids.sort();
    for id in ids {
        let path = outbox.join(&id);
        let age = path
            .metadata()
            .and_then(|it| it.modified())
            .context("read", &path)?
            .elapsed()
            .unwrap_or_default();
        match post_change(context, url, &id) {
            Ok(false) if age < FEED_TIME => return Ok(()),
            Err(error) if age < LONGEST_WAIT => return Err(error),
            Err(error) => context
                .observer
                .notice(&format!("the webhook is not told of {id}, after a day of tries: {error}")),
            Ok(_) => {}
        }
        durable::remove(&path)?;
    }
    Ok(())
}

/// Tells whether there is such a change to post.
fn post_change(context: &Context, url: &str, id: &str) -> Result<bool> {
    let Some(change) = feed_entry(&context.folder, &context.reading()?, id)? else { return Ok(false) };
    let proof = |cid: &Cid| Ok::<_, Error>(data_encoding::BASE64.encode(&prove(context, cid)?.to_bytes()?));
    let mut body = json!(change);
    (body["before_proof"], body["after_proof"]) =
        (proof(&change.before)?.into(), proof(&change.after)?.into());
    // Its owner typed this address, so it may be private.
    let host = Url::parse(url).ok().and_then(|url| url.host_str().map(str::to_owned));
    match HttpClient::new(host, Instant::now() + CALL_TIME)
        .post_json(url, body.to_string().as_bytes())
        .map_err(|cause| NodeError::CrawlRefused.because(cause))?
    {
        200..300 => Ok(true),
        status => Err(NodeError::CrawlRefused.because(format!("it answers with status {status}"))),
    }
}
