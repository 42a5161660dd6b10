//! The edits and removals that watching crawls have found.
//!
//! An entry names two captures and no URL, so that the current access rules decide what is shown.

use std::path::Path;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use url::Url;
use warchain_changes::Verdict;
use warchain_common::{Code, Digest, Error, Result, Time, state_file, text};
use warchain_crawler::visible_hash;
use warchain_formats::archive::{Capture, document};
use warchain_formats::article;
use warchain_formats::url_forms::are_other_forms;
use warchain_repository::catalog::segments::joined;
use warchain_repository::handle::Repository;
use warchain_repository::handle::captures::{self, capture};
use warchain_store::{Cid, Store};

use super::alert_queue::{Recipient, Subject, enqueue};
use crate::context::Context;
use crate::context::cache::cached_by_folders;
use crate::error::NodeError;
use crate::reading::sources::sources_in;

const FOLDER: &str = "feed";
const MAX_LIMIT: usize = 500;
/// Two watches may find the same change.
static NOTING: Mutex<()> = Mutex::new(());

#[derive(Serialize, Deserialize)]
struct StoredEntry {
    #[serde(with = "text")]
    before: Cid,
    #[serde(with = "text")]
    after: Cid,
    verdict: Verdict,
    removed_words: u64,
    added_words: u64,
    /// The keys of the recipients for whom an alert was queued.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    alerted: Vec<String>,
}

/// A page that was edited, removed, walled off or moved between two captures, or a seed that has appeared.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct FeedEntry {
    /// Names it for good, and sorts by time.
    pub id: String,
    /// The page, as the later capture spells it.
    pub url: String,
    /// The earlier capture's URL, which may be another form of the address.
    pub before_url: String,
    /// What became of it.
    pub verdict: Verdict,
    /// The last capture with the old content.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub before: Cid,
    /// The first with the new.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub after: Cid,
    /// When the first was made. Revisits may show that the page stayed so for longer.
    pub before_time: Time,
    /// When the second was.
    pub after_time: Time,
    /// How many words left the article.
    pub removed_words: u64,
    /// How many came into it.
    pub added_words: u64,
}

/// One page of changes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct FeedPage {
    /// The latest first.
    pub changes: Vec<FeedEntry>,
    /// What to give as `before` for the next page, if there is one.
    pub next: Option<String>,
}

impl FeedEntry {
    /// What happened, in a few words.
    pub fn summary(&self) -> String {
        match (self.verdict, self.removed_words + self.added_words) {
            (Verdict::Edited, 1..) => format!(
                "{} removed and {} added",
                text::counted(self.removed_words, "word"),
                self.added_words
            ),
            (Verdict::Edited, 0) => "What it shows or links to differs".into(),
            (Verdict::New, _) => "It is served for the first time".into(),
            (verdict, _) => verdict.meaning(),
        }
    }
}

/// Up to `limit` changes that come before the one with the id `before`.
pub fn change_feed(context: &Context, before: Option<&str>, limit: usize) -> Result<FeedPage> {
    if !(1..=MAX_LIMIT).contains(&limit) {
        return Err(NodeError::CrawlRefused.because(format!("the limit is from 1 to {MAX_LIMIT}")));
    }
    let (repository, mut page) = (context.reading()?, FeedPage::default());
    let ids = cached_by_folders(context, &[FOLDER], || {
        let mut ids = state_file::names_in(&context.folder.join(FOLDER))?;
        ids.sort();
        Ok(ids)
    })?;
    let end = ids.partition_point(|id| before.is_none_or(|before| id.as_str() < before));
    for id in ids[..end].iter().rev() {
        let Some(change) = feed_entry(&context.folder, &repository, id)? else { continue };
        if page.changes.len() == limit {
            page.next = page.changes.last().map(|it| it.id.clone());
            break;
        }
        page.changes.push(change);
    }
    Ok(page)
}

/// `None` if either capture is withheld, or no longer kept.
pub(crate) fn feed_entry(folder: &Path, repository: &Repository, id: &str) -> Result<Option<FeedEntry>> {
    let Some(StoredEntry { before, after, verdict, removed_words, added_words, .. }) =
        state_file::read(&folder.join(FOLDER).join(id))?
    else {
        return Ok(None);
    };
    let [old, new] = [before, after].map(|cid| match captures::capture(repository, &cid) {
        Err(error) if error.is_negative_answer() || error.is_withheld() => Ok(None),
        capture => capture.map(Some),
    });
    Ok(old?.zip(new?).map(|(old, new)| {
        let (before_time, after_time) = (old.time.unwrap_or_default(), new.time.unwrap_or_default());
        FeedEntry {
            id: id.into(),
            url: new.url,
            before_url: old.url,
            verdict,
            before,
            after,
            before_time,
            after_time,
            removed_words,
            added_words,
        }
    }))
}

pub(crate) fn is_in_feed(folder: &Path, id: &str) -> Result<bool> {
    Ok(state_file::read_bytes(&folder.join(FOLDER).join(id))?.is_some())
}

/// Adds two captures to the feed if a reader would call them different, and alerts each recipient once. Returns
/// whether they are different.
pub(crate) fn note_change(
    context: &Context,
    before: &Cid,
    after: &Cid,
    is_named: bool,
    recipients: &[Recipient],
) -> Result<bool> {
    // Without an access filter, so that an edit under an embargo is listed when that ends.
    let repository = context.reading_ledger_unfiltered()?;
    let diff = || {
        let [old, new] = [capture(&repository, before)?, capture(&repository, after)?];
        let mut difference =
            warchain_changes::diff(&sources_in(context, &repository, &[])?, (*before, &old), (*after, &new))?;
        let [old, new] = [joined(repository.catalog(), &old)?, joined(repository.catalog(), &new)?];
        if is_named && hides_edit(difference.verdict, [&old, &new], &repository.store)? {
            difference.verdict = Verdict::Edited;
        }
        Ok::<_, Error>(difference)
    };
    let difference = match diff() {
        Err(error) if error.is_negative_answer() || error.is_withheld() => return Ok(false),
        difference => difference?,
    };
    let (verdict, removed_words, added_words) =
        (difference.verdict, difference.removed_words, difference.added_words);
    let id = format!("{:020}-{after}", difference.after_time.unwrap_or_default().0);
    let path = context.folder.join(FOLDER).join(&id);
    let is_news = verdict.is_change() || (is_named && verdict == Verdict::New);
    if !is_news {
        return Ok(false);
    }
    let _one_at_a_time = NOTING.lock();
    let earlier = state_file::read::<StoredEntry>(&path)?;
    let is_new = earlier.is_none();
    let (before, after, alerted) = (*before, *after, Vec::new());
    let mut entry =
        earlier.unwrap_or(StoredEntry { before, after, verdict, removed_words, added_words, alerted });
    let untold = Vec::from_iter(recipients.iter().filter(|it| !entry.alerted.contains(&it.key())));
    untold.iter().try_for_each(|it| enqueue(&context.folder, it, &id, Subject::Change(id.clone())))?;
    if is_new || !untold.is_empty() {
        entry.alerted.extend(untold.iter().map(|it| it.key()));
        state_file::write(&path, &entry)?;
    }
    if is_new && let Some(change) = feed_entry(&context.folder, &repository.seen_by(context.viewer), &id)? {
        context.observer.notice(&format!("{verdict}: {}", text::excerpt(&change.url)));
    }
    Ok(true)
}

/// Whether the visible page changed although the verdict, which compares only the article, says that it did not.
fn hides_edit(verdict: Verdict, [old, new]: [&Capture; 2], store: &Store) -> Result<bool> {
    if !matches!(verdict, Verdict::Boilerplate | Verdict::Variant) || new.status >= Some(300) {
        return Ok(false);
    }
    // A move to https changes where each relative link leads, and is no edit.
    let old_base = if are_other_forms(&old.url, &new.url) { &new.url } else { &old.url };
    // The crawler sends the same request each time, so a different variant means that the site changed.
    let shown = shown_in(old, old_base, store)?.zip(shown_in(new, &new.url, store)?);
    Ok(shown.map_or(verdict == Verdict::Variant, |(a, b)| a != b))
}

/// `None` unless it is a page. Links are resolved against `base`.
fn shown_in(capture: &Capture, base: &str, store: &Store) -> Result<Option<Digest>> {
    let (capture, most) = (capture.corrected(store)?, document::MAX_PAGE_BYTES);
    let media_type = capture.media_type.as_deref();
    let is_readable =
        capture.body.as_ref().is_some_and(|it| it.size <= most) && !capture.correction.is_undecodable;
    if !is_readable || !document::may_be_page(media_type) {
        return Ok(None);
    }
    let body = capture.read_body(store, most)?;
    let url = Url::parse(base).ok().filter(|_| article::is_html(media_type, &body));
    Ok(url.map(|url| visible_hash(&article::decode(&body, capture.charset.as_deref()), &url)))
}
