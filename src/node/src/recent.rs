//! The comparisons that a server made last, so that their further pages cost no new one.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use warchain_common::{Result, Time};
use warchain_repository::access::{Rulebook, Viewer};

use crate::Node;

const MAX_KEPT: usize = 4;
/// Blocks may be fetched or collected with no change to the catalog.
const LIFETIME: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(crate) struct Recent(Mutex<VecDeque<Kept>>);

struct Kept {
    question: (String, Viewer),
    book: Arc<Rulebook>,
    /// How often the catalog had been written, and how many rules had lapsed.
    state: (u64, usize),
    made: Instant,
    answer: Arc<dyn Any + Send + Sync>,
}

impl Node {
    /// What `work` gave this viewer for `question`, unless the rules or the holdings have changed since.
    pub fn remembering<T: Any + Send + Sync>(
        &self,
        question: String,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let Some(Recent(recent)) = self.served.as_ref().map(|served| &served.recent) else {
            return work().map(Arc::new);
        };
        let (repository, now, question) = (self.reading_ledger()?, Time::now(), (question, self.viewer));
        let book = repository.access.book();
        let lapsed = book.rules().iter().filter(|rule| rule.has_lapsed(now)).count();
        let state = (repository.catalog().index.writes(), lapsed);
        let found = {
            let mut recent = recent.lock();
            recent.retain(|it| {
                Arc::ptr_eq(&it.book, &book) && it.state == state && it.made.elapsed() < LIFETIME
            });
            recent.iter().find(|it| it.question == question).map(|it| it.answer.clone())
        };
        if let Some(answer) = found.and_then(|it| it.downcast().ok()) {
            return Ok(answer);
        }
        let answer = Arc::new(work()?);
        let mut recent = recent.lock();
        recent.push_front(Kept { question, book, state, made: Instant::now(), answer: answer.clone() });
        recent.truncate(MAX_KEPT);
        Ok(answer)
    }
}
