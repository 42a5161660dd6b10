//! Adding pages to the list of watches, and taking them off it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warchain_common::text::{counted, excerpt};
use warchain_common::{Code, Result, Time};
use warchain_crawler::{Crawler, Job};
use warchain_formats::keys;

use super::list::{Group, Settings, read_list, shown, write_list};
use crate::access::staff::{acting_staff, require_collection};
use crate::context::activity::recorded;
use crate::context::{Context, Operation, ServerConnection, define_operation};
use crate::error::NodeError;
use crate::jobs::alert_queue::Recipient;
use crate::jobs::alerts::email::{Mailer, check_address};
use crate::jobs::crawl::with_whole_paths;
use crate::storing::commit::refuse_former_name;

const DEFAULT_COLLECTION: &str = "watches";
/// Each group has its own threads and its own frontier.
const MAX_GROUPS: usize = 128;
const MAX_PAGES: usize = 100_000;
const MAX_RECIPIENTS: usize = 20;
/// More pages than this are only counted in the activity record.
const MAX_RECORDED_PAGES: usize = 5;

/// Pages to watch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AddWatches {
    /// Its seeds are the pages. Without a collection, the captures go into `watches`.
    pub job: Job,
    /// The addresses that get each alert.
    pub email: Vec<String>,
    /// How long a page may fail before that raises an alert; by default three intervals.
    pub alert_after: Option<Duration>,
}

/// What a change of the list did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct WatchesChanged {
    /// The pages that are newly watched.
    pub added: Vec<String>,
    /// Those that were watched already, and now have the settings that were given.
    pub updated: Vec<String>,
    /// Those that are no longer watched.
    pub removed: Vec<String>,
    /// What stands in the way of an alert.
    pub warnings: Vec<String>,
}

pub fn add_watches(context: &Context, request: &AddWatches) -> Result<WatchesChanged> {
    context.execute(request)
}

impl AddWatches {
    /// The settings, once all in the request is found to be usable and allowed.
    fn settings(&self, context: &Context) -> Result<Settings> {
        let collection = self.job.collection.clone().unwrap_or_else(|| DEFAULT_COLLECTION.to_owned());
        require_collection(context, &collection)?;
        let job = Job { watch: true, collection: Some(collection), ..self.job.clone() };
        let is_admin = acting_staff(context)?.is_none();
        NodeError::NotAllowed.unless(
            is_admin || (!job.allow_private && job.allow_addresses.is_empty()),
            "only an admin may have the server fetch private addresses; ask one to add this watch",
        )?;
        Crawler::check(&job)?;
        let fits = self.email.len() <= MAX_RECIPIENTS;
        NodeError::InvalidRequest
            .unless(fits, &format!("a watch has at most {MAX_RECIPIENTS} e-mail addresses"))?;
        let email = BTreeSet::from_iter(self.email.iter().map(|address| address.trim().to_owned()));
        email.iter().try_for_each(|address| {
            check_address(address).and_then(|()| Mailer::of(&context.folder).map(drop))
        })?;
        let webhook = job.webhook.clone().map(|url| Recipient::Webhook { url, may_be_private: is_admin });
        Ok(Settings {
            job: Job { seeds: Vec::new(), webhook: None, ..job },
            recipients: webhook.into_iter().chain(email.into_iter().map(Recipient::Email)).collect(),
            alert_after: self.alert_after,
        })
    }
}

impl Operation for AddWatches {
    const NAME: &str = "add-watches";
    type Output = WatchesChanged;

    fn share_inputs(&self, _: &ServerConnection) -> Result<Self> {
        Ok(Self { job: with_whole_paths(&self.job)?, ..self.clone() })
    }

    fn run(&self, context: &Context) -> Result<WatchesChanged> {
        let (mut settings, urls) = (self.settings(context)?, canonical(&self.job.seeds)?);
        settings.job = with_whole_paths(&settings.job)?;
        let repository = context.writing()?;
        refuse_former_name(&repository, settings.collection())?;
        let (mut groups, mut report) = (read_list(&context.folder)?, WatchesChanged::default());
        let earlier = groups.iter().filter(|group| urls.iter().any(|url| group.pages.contains_key(url)));
        let losses = BTreeSet::from_iter(earlier.flat_map(|group| lost_settings(&group.settings, &settings)));
        report.warnings.extend(losses);
        let mut pages = take_pages(context, &mut groups, &urls)?;
        (report.updated, report.added) = urls.iter().cloned().partition(|url| pages.contains_key(url));
        pages.extend(report.added.iter().map(|url| (url.clone(), Time::now().whole_seconds())));
        let every = settings.job.interval.as_secs_f64();
        let to = settings.recipients.iter().map(|it| format!("; alerts to {}", it.label()));
        let detail = format!("every {every} s into {}{}", settings.collection(), String::from_iter(to));
        report.warnings.extend(
            context.server.is_none().then(|| "pages are watched only while `warchain serve` runs".into()),
        );
        match groups.iter_mut().find(|group| group.settings == settings) {
            Some(group) => group.pages.extend(pages),
            None => groups.push(Group { id: hex::encode(keys::random::<8>()?), settings, pages }),
        }
        groups.retain(|group| !group.pages.is_empty());
        let cause = format!(
            "watches have at most {MAX_GROUPS} different sets of settings; give this one the flags of another"
        );
        NodeError::TooLarge.unless(groups.len() <= MAX_GROUPS, &cause)?;
        let count = groups.iter().map(|group| group.pages.len()).sum::<usize>();
        NodeError::TooLarge.unless(count <= MAX_PAGES, &format!("at most {MAX_PAGES} pages are watched"))?;
        recorded(context, ("watch-add", &describe(&urls), &detail), || write_list(context, groups))?;
        Ok(report)
    }
}

/// What a person may not expect to change when they give a watched page other settings.
fn lost_settings(old: &Settings, new: &Settings) -> Vec<String> {
    let dropped = old.recipients.iter().filter(|old| new.recipients.iter().all(|new| new.key() != old.key()));
    let dropped =
        dropped.map(|it| format!("alerts no longer go to {}; name it again to keep it", it.label()));
    let (from, to) = (old.collection(), new.collection());
    dropped
        .chain((from != to).then(|| format!("the captures now go into {to}, and no longer into {from}")))
        .collect()
}

/// Stops watching pages. Their captures stay, and so do the alerts that still wait.
pub fn remove_watches(context: &Context, urls: &[String]) -> Result<WatchesChanged> {
    context.execute(&RemoveWatches { urls: urls.to_vec() })
}

define_operation!("remove-watches", RemoveWatches { urls: Vec<String> } -> WatchesChanged, |context| remove_here(context, urls));

fn remove_here(context: &Context, urls: &[String]) -> Result<WatchesChanged> {
    let (urls, _writer) = (canonical(urls)?, context.writing()?);
    let mut groups = read_list(&context.folder)?;
    let taken = take_pages(context, &mut groups, &urls)?;
    if let Some(url) = urls.iter().find(|url| !taken.contains_key(*url)) {
        let cause = format!(
            "{} is not watched, so nothing is removed; `warchain watch ls` lists what is",
            excerpt(url)
        );
        return Err(NodeError::NotHere.because(cause));
    }
    recorded(context, ("watch-rm", &describe(&urls), ""), || write_list(context, groups))?;
    Ok(WatchesChanged { removed: urls.into_iter().collect(), ..WatchesChanged::default() })
}

fn canonical(urls: &[String]) -> Result<BTreeSet<String>> {
    NodeError::InvalidRequest.unless(!urls.is_empty(), "name at least one URL")?;
    // A word would pass for a host's name, and be tried for ever.
    if let Some(word) = urls.iter().find(|url| !url.contains(['.', ':'])) {
        let cause =
            format!("{:?} is not a web address; write one such as https://example.org/page", excerpt(word));
        return Err(NodeError::InvalidRequest.because(cause));
    }
    Ok(Job::new(urls.iter().map(|url| url.trim())).seed_urls()?.into_iter().map(String::from).collect())
}

/// Takes those of `urls` that are watched out of their groups.
fn take_pages(
    context: &Context,
    groups: &mut [Group],
    urls: &BTreeSet<String>,
) -> Result<BTreeMap<String, Time>> {
    let mut taken = BTreeMap::new();
    for group in groups {
        let count = taken.len();
        taken.extend(group.pages.extract_if(.., |url, _| urls.contains(url)));
        if taken.len() > count {
            let not_theirs = |_| {
                "one of these pages is watched for a collection that is not yours; ask its curator or an admin".to_owned()
            };
            require_collection(context, group.settings.collection()).map_err(|it| it.reworded(not_theirs))?;
        }
    }
    Ok(taken)
}

fn describe(urls: &BTreeSet<String>) -> String {
    let named = Vec::from_iter(urls.iter().take(MAX_RECORDED_PAGES).map(|url| shown(url))).join(" ");
    match urls.len().saturating_sub(MAX_RECORDED_PAGES) {
        0 => named,
        more => format!("{named} and {}", counted(more as u64, "more page")),
    }
}
