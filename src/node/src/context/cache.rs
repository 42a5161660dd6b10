//! A server's cache of expensive results, such as comparisons that are read page by page.

use std::any::Any;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use quick_cache::unsync::Cache;
use warchain_common::{Result, Time};
use warchain_repository::access::RuleSet;

use super::Context;

/// A file system may give one time to two changes that are this close.
const CLOCK_STEP: Duration = Duration::from_secs(2);
const MAX_KEPT: usize = 4;
/// Blocks may be fetched or collected with no change to the catalog.
const LIFETIME: Duration = Duration::from_secs(600);

pub(crate) struct ResultCache(Mutex<Cache<String, CachedResult>>);

impl Default for ResultCache {
    fn default() -> Self {
        Self(Cache::new(MAX_KEPT).into())
    }
}

struct CachedResult {
    rule_set: Arc<RuleSet>,
    /// How often the catalog had been written, and how many rules had lapsed.
    state: (u64, usize),
    made: Instant,
    answer: Arc<dyn Any + Send + Sync>,
}

/// What `work` gave this viewer for `question`, unless the rules or the catalog have changed since.
pub fn cached<T: Any + Send + Sync>(
    context: &Context,
    question: String,
    work: impl FnOnce() -> Result<T>,
) -> Result<Arc<T>> {
    let Some(ResultCache(recent)) = context.server.as_ref().map(|server| &**server.state::<ResultCache>())
    else {
        return work().map(Arc::new);
    };
    let (repository, now, question) =
        (context.reading_ledger()?, Time::now(), format!("{question} {:?}", context.viewer));
    let rule_set = repository.access.rule_set();
    let lapsed = rule_set.rules().iter().filter(|rule| rule.has_lapsed(now)).count();
    let state = (repository.catalog().index.writes(), lapsed);
    let found = {
        let mut recent = recent.lock();
        recent.retain(|_, it| {
            Arc::ptr_eq(&it.rule_set, &rule_set) && it.state == state && it.made.elapsed() < LIFETIME
        });
        recent.get(&question).map(|it| it.answer.clone())
    };
    if let Some(answer) = found.and_then(|it| it.downcast().ok()) {
        return Ok(answer);
    }
    let answer = Arc::new(work()?);
    recent
        .lock()
        .insert(question, CachedResult { rule_set, state, made: Instant::now(), answer: answer.clone() });
    Ok(answer)
}

/// As `cached`, for work on the files in these folders of the repository.
pub(crate) fn cached_by_folders<T: Send + Sync + 'static>(
    context: &Context,
    folders: &[&str],
    work: impl FnOnce() -> Result<T>,
) -> Result<Arc<T>> {
    let mut times = Vec::new();
    for folder in folders {
        match context.folder.join(folder).metadata().and_then(|it| it.modified()) {
            Ok(time) if time.elapsed().is_ok_and(|age| age > CLOCK_STEP) => times.push(Some(time)),
            Err(error) if error.kind() == ErrorKind::NotFound => times.push(None),
            _ => return work().map(Arc::new),
        }
    }
    cached(context, format!("folders {folders:?} {times:?}"), work)
}
