//! How long work tells its caller what it is doing.

use serde::{Deserialize, Serialize};

use crate::{Code, CommonError};

/// How far one task has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// What is being done, such as "storing".
    pub task: String,
    /// Units done.
    pub done: u64,
    /// Units in all, or 0 if that is not known.
    pub total: u64,
}

/// Receives progress and notices. `()` ignores them.
pub trait Observer: Send + Sync {
    fn progress(&self, _progress: Progress) {}

    /// Something happened that a person would want to know, such as waiting for another writer.
    fn notice(&self, _message: &str) {}

    /// A server did something that a program may want to follow. `event` names its kind.
    fn record(&self, _event: &str, message: &str, _fields: &serde_json::Value) {
        self.notice(message);
    }

    /// Whether nobody waits for the answer any more. A fetch or a crawl then ends.
    fn is_abandoned(&self) -> bool {
        false
    }
}

impl Observer for () {}

impl dyn Observer + '_ {
    pub fn advance(&self, task: &str, done: u64, total: u64) {
        self.progress(Progress { task: task.to_owned(), done, total });
    }

    pub fn fail_if_abandoned(&self) -> crate::Result<()> {
        if self.is_abandoned() { Err(CommonError::Abandoned.because("the caller has gone")) } else { Ok(()) }
    }

    /// For loops over small items: reports only now and then.
    pub fn count(&self, task: &str, done: u64, total: u64) {
        if done.is_multiple_of(1024) {
            self.advance(task, done, total);
        }
    }
}
