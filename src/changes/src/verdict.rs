//! The verdicts, and what reports need to know about each.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What happened to a URL. If its captures give several verdicts, the first in this order wins.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// The headline or article differs
    Edited,
    /// It is now 404 or 410
    Gone,
    /// A login page, paywall or error stands where it was
    Walled,
    /// It is now a redirect, or redirects elsewhere
    Moved,
    /// The captures cannot tell, as when one is cut short
    Unknown,
    /// The first crawl lacks it, or was not served it
    New,
    /// The second crawl lacks it
    Absent,
    /// The body differs, but not the headline or article
    #[serde(rename = "furniture")]
    #[value(name = "furniture")]
    Boilerplate,
    /// From the ledger alone: identical or furniture
    Unchanged,
    /// The body is the same, however it travelled
    Identical,
    /// Another language or negotiated form, which is no edit
    Variant,
}

#[derive(PartialEq)]
enum Severity {
    Change,
    Doubt,
    Harmless,
}

impl Verdict {
    pub fn all() -> &'static [Self] {
        clap::ValueEnum::value_variants()
    }

    /// Its help text.
    pub fn meaning(self) -> String {
        let value = clap::ValueEnum::to_possible_value(&self);
        value.and_then(|value| Some(value.get_help()?.to_string())).unwrap_or_default()
    }

    /// Its severity, and whether reports show a word diff for it.
    fn properties(self) -> (Severity, bool) {
        match self {
            Self::Edited | Self::Walled => (Severity::Change, true),
            Self::Gone | Self::Moved => (Severity::Change, false),
            Self::Unknown | Self::Variant => (Severity::Doubt, false),
            Self::Boilerplate => (Severity::Harmless, true),
            Self::New | Self::Absent | Self::Unchanged | Self::Identical => (Severity::Harmless, false),
        }
    }

    /// Whether what a reader gets at the URL has changed.
    pub fn is_change(self) -> bool {
        self.properties().0 == Severity::Change
    }

    /// Whether the HTML report lists its URLs by default.
    pub(crate) fn needs_review(self) -> bool {
        self.properties().0 != Severity::Harmless
    }

    pub(crate) fn has_diff(self) -> bool {
        self.properties().1
    }

    pub(crate) fn because(self, reason: impl Into<String>) -> Judgement {
        Judgement { reason: Some(reason.into()), ..self.into() }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(clap::ValueEnum::to_possible_value(self).ok_or(fmt::Error)?.get_name())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Judgement {
    pub verdict: Verdict,
    pub reason: Option<String>,
    /// For an edit of text, the words removed and added.
    pub words: Option<(u64, u64)>,
}

impl From<Verdict> for Judgement {
    fn from(verdict: Verdict) -> Self {
        Self { verdict, reason: None, words: None }
    }
}
