//! What a capture's status means, and the order in which captures of one URL are preferred.

use warchain_common::Time;

/// A capture, or its ledger entry.
pub(crate) trait Candidate {
    /// Whether it is an error, a partial body or the like, so that any other capture is preferred.
    fn is_unreliable(&self) -> bool;
    fn time(&self) -> Option<Time>;
    fn state(&self) -> PageState;
    fn repeats(&self, other: &Self) -> bool;

    fn is_served(&self) -> bool {
        self.state() == PageState::Served
    }

    /// Sorts reliable captures first, and then the latest first.
    fn rank(&self) -> [u8; RANK_BYTES] {
        let mut rank = [self.is_unreliable().into(); RANK_BYTES];
        rank[1..].copy_from_slice(&Time::sort_key(self.time()).map(|byte| !byte));
        rank
    }
}

pub(crate) const RANK_BYTES: usize = 1 + size_of::<i64>();

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum PageState {
    Served,
    Redirected,
    Gone,
    Refused,
}

impl PageState {
    pub fn of(status: Option<u16>) -> Self {
        match status {
            Some(404 | 410) => Self::Gone,
            Some(400..) => Self::Refused,
            Some(300..=303 | 305..) => Self::Redirected,
            _ => Self::Served,
        }
    }
}

/// Whether a status describes one request or a temporary failure, and not the page.
pub(crate) fn is_transient(status: Option<u16>) -> bool {
    matches!(status, Some(206 | 304 | 408 | 429 | 500..))
}
