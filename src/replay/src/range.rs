//! Byte ranges: those that a reader asks for, and those that a crawler was given.

use std::ops::Range;

use crate::Memento;

/// One range of a Range header, empty if it lies outside the body. Several ranges get the whole.
pub fn asked_range(header: &str, size: u64) -> Option<Range<u64>> {
    Some(match header.trim().strip_prefix("bytes=")?.split_once('-')? {
        ("", suffix) => size.saturating_sub(suffix.parse().ok()?)..size,
        (first, "") => first.parse().ok()?..size,
        (first, last) => {
            let (first, last): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
            (first <= last).then_some(first..last.saturating_add(1).min(size))?
        }
    })
}

impl Memento {
    /// For a partial answer, the bytes that it holds, and the size of the whole if that was told.
    pub fn captured_range(&self) -> Option<(Range<u64>, Option<u64>)> {
        let told = self.fields.get("Content-Range").filter(|_| self.status == 206)?;
        let (held, size) = told.strip_prefix("bytes ")?.split_once('/')?;
        let first: u64 = held.split_once('-')?.0.trim().parse().ok()?;
        Some((first..first.checked_add(self.size())?, size.trim().parse().ok()))
    }
}
