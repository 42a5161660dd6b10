//! The warnings of a put.

use warchain_common::text::{counted, printable};

/// Past this many of each kind, findings are only counted; but each damaged file is named.
const MAX_LISTED: usize = 100;
const MAX_SKIPPED_LISTED: usize = 20;

pub(super) enum Finding {
    /// The input is cut short or malformed.
    Damage(String),
    /// The input is well formed, but doubtful.
    Doubt(String),
    /// A WACZ fails its hashes or signature. Counted separately, so that record warnings cannot hide it.
    Package(String),
    /// A file in a folder is no archive.
    Skipped(String),
}

/// The findings of one put, in the order of the input.
#[derive(Debug, Default)]
pub struct Warnings {
    listed: Vec<String>,
    damage: FindingCount,
    doubts: FindingCount,
    packages: FindingCount,
    skipped: FindingCount,
    has_listed_this_file: bool,
}

#[derive(Debug, Default)]
struct FindingCount {
    listed: usize,
    unlisted: u64,
}

impl Warnings {
    /// Whether any input is cut short or malformed.
    pub fn has_damage(&self) -> bool {
        self.damage.listed > 0
    }

    pub fn into_messages(mut self) -> Vec<String> {
        for (count, noun) in [
            (self.damage, "more damaged place"),
            (self.doubts, "more warning"),
            (self.packages, "more package warning"),
            (self.skipped, "more skipped file"),
        ] {
            self.listed
                .extend((count.unlisted > 0).then(|| format!("and {}", counted(count.unlisted, noun))));
        }
        self.listed
    }

    pub(super) fn start_file(&mut self) {
        self.has_listed_this_file = false;
    }

    pub(super) fn add(&mut self, place: &str, finding: Finding) {
        let (count, limit, cause) = match finding {
            Finding::Damage(cause) => {
                let is_first = !std::mem::replace(&mut self.has_listed_this_file, true);
                (&mut self.damage, if is_first { usize::MAX } else { MAX_LISTED }, cause)
            }
            Finding::Doubt(cause) => (&mut self.doubts, MAX_LISTED, cause),
            Finding::Package(cause) => (&mut self.packages, MAX_LISTED, cause),
            Finding::Skipped(cause) => (&mut self.skipped, MAX_SKIPPED_LISTED, format!("skipped: {cause}")),
        };
        if count.listed < limit {
            count.listed += 1;
            self.listed.push(printable(&format!("{place}: {cause}")).into_owned());
        } else {
            count.unlisted += 1;
        }
    }
}
