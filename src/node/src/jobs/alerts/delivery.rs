//! Working through the queue of alerts. One process does so at a time: the server, or else a crawl that watches.

use std::collections::HashMap;
use std::fs::File;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use backon::ExponentialBackoff;
use crossbeam_channel::{Receiver, RecvTimeoutError, TryRecvError};
use warchain_common::{Error, Result, Time, state_file};
use warchain_network::Config;

use super::email::Mailer;
use super::message::{NotSent, add_proofs, compose};
use super::webhook;
use crate::context::service::retry_delays;
use crate::context::{Context, ServerState, Service};
use crate::jobs::alert_queue::{Alert, FOLDER, Recipient, Subject, path_of, queues, recipient_key};
use crate::jobs::alert_queue::{HELD, enqueue, held_names};
use crate::jobs::feed::feed_entry;
use crate::jobs::feed::is_in_feed;

const POLL: Duration = Duration::from_millis(250);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
/// A change is queued just before it enters the feed. After a crash between the two, it is queued again.
const FEED_TIME: Duration = Duration::from_secs(60);
/// After this, a chain that does not commit no longer holds an alert back.
const PROOF_TIME: Duration = Duration::from_secs(600);
/// How long a server may take to start its web interface.
const START_TIME: Duration = Duration::from_secs(5);
/// How often to see whether the page of an alert that is set aside is open again.
const REVIEW_TIME: Duration = Duration::from_secs(2);
const DEFAULT_INTERFACE: &str = "127.0.0.1:8470";

/// Where a running server offers its web interface.
#[derive(Default)]
pub(crate) struct InterfaceUrl(pub OnceLock<String>);

pub(crate) struct AlertService;

impl Service for AlertService {
    fn run(&self, context: &Context, server: &ServerState, stopped: &Receiver<()>) {
        let start = Instant::now();
        while server.state::<InterfaceUrl>().0.get().is_none() && start.elapsed() < START_TIME {
            if stopped.recv_timeout(FIRST_RETRY) != Err(RecvTimeoutError::Timeout) {
                return;
            }
        }
        deliver_alerts(&context.for_background(), stopped);
    }
}

/// A recipient that has failed.
struct Retry {
    at: Instant,
    delays: ExponentialBackoff,
    cause: String,
}

/// Delivers until `stopped` is disconnected. Outside a server, it then tries each recipient once more.
pub(crate) fn deliver_alerts(context: &Context, stopped: &Receiver<()>) {
    let (mut lock, mut retries) = (None, HashMap::<String, Retry>::new());
    let mut next_review = Instant::now();
    loop {
        let soonest = retries.values().map(|it| it.at.saturating_duration_since(Instant::now())).min();
        let is_last =
            stopped.recv_timeout(soonest.map_or(POLL, |it| it.min(POLL))) != Err(RecvTimeoutError::Timeout);
        let must_stop = || context.server.is_some() && stopped.try_recv() == Err(TryRecvError::Disconnected);
        lock =
            lock.or_else(|| File::open(context.folder.join(FOLDER)).ok().filter(|it| it.try_lock().is_ok()));
        if lock.is_some() && next_review <= Instant::now() {
            let start = Instant::now();
            // What fails here is tried again.
            _ = release_held(context);
            next_review = Instant::now() + REVIEW_TIME.max(50 * start.elapsed());
        }
        let queues = lock.as_ref().and_then(|_| queues(&context.folder).ok()).unwrap_or_default();
        retries.retain(|key, _| queues.iter().any(|names| recipient_key(&names[0]) == key));
        for names in queues {
            let key = recipient_key(&names[0]).to_owned();
            if !is_last && retries.get(&key).is_some_and(|retry| Instant::now() < retry.at) {
                continue;
            }
            let (has_sent, failure) = deliver_queue(context, &names, &must_stop);
            let earlier = retries.remove(&key);
            let Some(cause) = failure else { continue };
            if earlier.as_ref().is_none_or(|it| it.cause != cause) {
                context.observer.notice(&cause);
            }
            let earlier = earlier.filter(|_| !has_sent).map(|it| it.delays);
            let mut delays = earlier.unwrap_or_else(|| retry_delays(FIRST_RETRY, LONGEST_RETRY));
            retries.insert(
                key,
                Retry { at: Instant::now() + delays.next().unwrap_or(LONGEST_RETRY), delays, cause },
            );
        }
        if is_last {
            return;
        }
    }
}

/// Sends one recipient's alerts in order. Returns whether any went, and why one did not.
fn deliver_queue(
    context: &Context,
    names: &[String],
    must_stop: &dyn Fn() -> bool,
) -> (bool, Option<String>) {
    let (mut has_sent, mut failure) = (false, None);
    for name in names.iter().take_while(|_| !must_stop()) {
        let (path, mut label) = (path_of(&context.folder, name), String::new());
        let outcome = state_file::read::<Alert>(&path).and_then(|alert| {
            let Some(alert) = alert else { return Ok(Ok(false)) };
            label = format!(" to {}", alert.to.label());
            let sent = deliver(context, &alert)?;
            match &sent {
                Ok(true) => state_file::remove(&path)?,
                // It may have been discarded meanwhile.
                Err(NotSent::Rejected(cause) | NotSent::Unavailable(cause))
                    if alert.failure.as_ref() != Some(cause) && path.exists() =>
                {
                    state_file::write(&path, &Alert { failure: Some(cause.clone()), ..alert })?
                }
                _ => {}
            }
            Ok(sent)
        });
        let describe = |cause| Some(format!("cannot deliver an alert{label} yet: {cause}"));
        match outcome.unwrap_or_else(|error: Error| Err(NotSent::Rejected(error.to_string()))) {
            Ok(is_done) => has_sent |= is_done,
            Err(NotSent::Rejected(cause)) => failure = describe(cause),
            Err(NotSent::Unavailable(cause)) => return (has_sent, describe(cause)),
        }
    }
    (has_sent, failure)
}

/// `true` once the alert needs no further try.
fn deliver(context: &Context, alert: &Alert) -> Result<Result<bool, NotSent>> {
    let age = alert.queued.distance(Time::now());
    if matches!(&alert.subject, Subject::Change(id) if !is_in_feed(&context.folder, id)?) {
        return Ok(Ok(age > FEED_TIME));
    }
    let Some(mut message) = compose(context, alert, &interface_url(context)?)? else {
        let is_held = is_only_withheld(context, alert)?;
        if is_held {
            state_file::write(
                &path_of(&context.folder, &format!("{HELD}{}-{}", alert.to.key(), alert.id)),
                alert,
            )?;
        }
        let fate = if is_held {
            "waits while its page is withheld"
        } else {
            "is not sent, since its page is withheld or no longer kept"
        };
        context.observer.notice(&format!("the alert {} {fate}", alert.id));
        return Ok(Ok(true));
    };
    let sent = match &alert.to {
        Recipient::Email(address) => Mailer::of(&context.folder)
            .map_err(|error| NotSent::Unavailable(error.to_string()))
            .and_then(|mailer| mailer.send(address, &alert.id, &message)),
        Recipient::Webhook { url, may_be_private } => match add_proofs(context, &mut message.fields) {
            Err(error) if age < PROOF_TIME => Err(NotSent::Unavailable(error.to_string())),
            _ => webhook::post(url, *may_be_private, &message),
        },
    };
    Ok(sent.map(|()| true))
}

/// For a change that cannot be shown now: whether both its captures are still there.
fn is_only_withheld(context: &Context, alert: &Alert) -> Result<bool> {
    let Subject::Change(id) = &alert.subject else { return Ok(false) };
    Ok(feed_entry(&context.folder, &context.reading_unfiltered()?, id)?.is_some())
}

/// Puts each alert that was set aside back into its queue, once its page is open or gone.
fn release_held(context: &Context) -> Result<()> {
    for name in held_names(&context.folder)? {
        let path = path_of(&context.folder, &name);
        let Ok(Some(alert)) = state_file::read::<Alert>(&path) else { continue };
        if feed_entry(&context.folder, &context.reading()?, &alert.id)?.is_some()
            || !is_only_withheld(context, &alert)?
        {
            enqueue(&context.folder, &alert.to, &alert.id, alert.subject)?;
            state_file::remove(&path)?;
        }
    }
    Ok(())
}

fn interface_url(context: &Context) -> Result<String> {
    if let Some(url) = context.server.as_ref().and_then(|server| server.state::<InterfaceUrl>().0.get()) {
        return Ok(url.clone());
    }
    let Config { http_url, http, .. } = Config::read(&context.folder)?;
    let listening = || format!("http://{}", http.as_deref().unwrap_or(DEFAULT_INTERFACE));
    Ok(http_url.map_or_else(listening, |url| url.origin().ascii_serialization()))
}
