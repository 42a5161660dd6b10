//! Every capture of one URL: who made it, what it changed, and where crawlers disagree.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Error, Result, Time, text};
use warchain_formats::keys::PublicKey;
use warchain_formats::urlkey;
use warchain_ledger::chain::Trust;
use warchain_ledger::proof::Attestation;
use warchain_store::Cid;

use crate::judge::Judgement;
use crate::known::Known;
use crate::{Holdings, Verdict, ledger_only};

/// How many earlier forms a capture is tried against, to find its like.
const MAX_FORMS: usize = 16;

/// All that is known of one URL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    /// The URL, in canonical form.
    pub url: String,
    /// How many different documents or states it has had.
    pub versions: u64,
    /// Its captures by time, once for each crawler that committed them.
    pub captures: Vec<Visit>,
    /// Where two crawlers got different things at about the same time.
    pub disagreements: Vec<Disagreement>,
}

/// One capture in a history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Visit {
    /// Its CID.
    #[serde(with = "text")]
    pub cid: Cid,
    /// The time that its crawler claims.
    pub time: Option<Time>,
    /// Its HTTP status.
    pub status: Option<u16>,
    /// Its document hash, or its original's.
    pub document_hash: Option<Digest>,
    /// Which version it shows, from 1. A version that comes back keeps its number.
    pub version: Option<u64>,
    /// How it differs from `previous`.
    pub verdict: Verdict,
    /// Why, where the verdict does not say it all.
    pub reason: Option<String>,
    /// The capture before it, of the same form. For a page that is served, the last that was.
    #[serde(with = "text::optional")]
    pub previous: Option<Cid>,
    /// Whether its content is another capture's.
    pub revisit: bool,
    /// Whether it can be read here. If not, only the ledger knows of it.
    pub held: bool,
    /// Its first commit by this crawler, unless it came without one.
    #[serde(flatten)]
    pub commit: Option<Attestation>,
    /// Whether that commit is on a chain that is trusted here.
    pub trusted: bool,
}

/// Two crawlers' captures that are close in time, and differ.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Disagreement {
    /// The earlier capture and the later.
    #[serde(with = "text::list")]
    pub captures: Vec<Cid>,
    /// Their crawlers.
    pub crawlers: [PublicKey; 2],
    /// The seconds between them.
    pub seconds_apart: u64,
    /// How the later differs.
    pub verdict: Verdict,
}

/// How a capture differs from the one that it is compared with.
pub(crate) struct Step {
    like: Option<(Cid, Judgement)>,
    /// Whether it would be the same after any earlier captures.
    pub is_settled: bool,
}

impl Holdings<'_> {
    /// Captures by different crawlers count as simultaneous if they are at most `within` apart.
    pub fn history(&self, url: &str, within: Duration) -> Result<History> {
        let known = self.known_of(&urlkey::hash(url))?;
        let (mut versions, mut captures) = (HashMap::new(), Vec::new());
        // The latest capture of each form, most recent first.
        let mut forms: HashMap<[u8; 2], Vec<&Known>> = HashMap::new();
        for (done, this) in (0..).zip(&known) {
            self.observer.count("comparing", done, known.len() as u64);
            self.observer.require_attended()?;
            let step = self.follow(forms.entry(this.entry.request).or_default(), this)?;
            let next = versions.len() as u64 + 1;
            let version = this.version_key().map(|key| *versions.entry(key).or_insert(next));
            captures.push(Visit::new(this, version, step, &self.trusted));
        }
        let (versions, disagreements) = (versions.len() as u64, self.disagreements(&known, 0, within)?);
        Ok(History { url: urlkey::canonical(url), versions, captures, disagreements })
    }

    /// The disagreements whose later capture is not among the first `skipped`.
    pub(crate) fn disagreements(
        &self,
        known: &[Known],
        skipped: usize,
        within: Duration,
    ) -> Result<Vec<Disagreement>> {
        let (mut all, mut disagreements) = (known.iter().filter_map(Known::crawler), Vec::new());
        if all.next().is_none_or(|first| all.all(|other| other == first)) {
            return Ok(disagreements);
        }
        let mut by_crawler: HashMap<[u8; 2], BTreeMap<PublicKey, Vec<&Known>>> = HashMap::new();
        for (place, this) in known.iter().enumerate() {
            self.observer.require_attended()?;
            let Some(crawler) = this.crawler().filter(|_| !this.is_poor()) else { continue };
            let crawlers = by_crawler.entry(this.entry.request).or_default();
            for (other, forms) in crawlers.iter().filter(|(other, _)| place >= skipped && **other != crawler)
            {
                let apart = |earlier: &Known| {
                    Some(earlier.entry.time?.distance(this.entry.time?)).filter(|it| *it <= within)
                };
                let recent: Vec<_> =
                    forms.iter().copied().filter(|earlier| apart(earlier).is_some()).collect();
                if let Some((earlier, Judgement { verdict, .. })) = self.like_of(&recent, this)?
                    && (verdict.is_change() || verdict == Verdict::New)
                {
                    let seconds_apart = apart(earlier).unwrap_or_default().as_secs();
                    disagreements.push(Disagreement {
                        captures: vec![earlier.cid, this.cid],
                        crawlers: [*other, crawler],
                        seconds_apart,
                        verdict,
                    });
                }
            }
            self.follow(crawlers.entry(crawler).or_default(), this)?;
        }
        Ok(disagreements)
    }

    /// Compares `this` with its like among `forms`, and takes that one's place. An error or a redirect
    /// takes no page's place, so that an edit made behind it shows.
    pub(crate) fn follow<'k>(&self, forms: &mut Vec<&'k Known>, this: &'k Known) -> Result<Step> {
        let served =
            Vec::from_iter(forms.iter().copied().filter(|form| form.is_served() && this.is_served()));
        let like = self.like_of(if served.is_empty() { forms } else { &served }, this)?;
        // Without the texts, an "edit" under new labels may be a form that lives on beside the old.
        let is_own_form = like.as_ref().is_some_and(|(like, it)| {
            let is_doubtful = like.sighting.as_ref().and(this.sighting.as_ref()).is_none()
                && ledger_only::are_variants(&like.entry, &this.entry);
            it.verdict != Verdict::Variant && !is_doubtful
        });
        let is_settled =
            forms.len() == MAX_FORMS || (is_own_form && !(this.is_served() && served.is_empty()));
        if !this.is_poor() {
            let replaced = like.as_ref().filter(|_| this.is_served() && is_own_form);
            forms.retain(|form| form.is_served() && replaced.is_none_or(|(like, _)| like.cid != form.cid));
            forms.insert(0, this);
            forms.truncate(MAX_FORMS);
        }
        Ok(Step { like: like.map(|(like, judgement)| (like.cid, judgement)), is_settled })
    }

    /// The first of `forms` that `this` is no variant of, or else the first.
    fn like_of<'k>(&self, forms: &[&'k Known], this: &Known) -> Result<Option<(&'k Known, Judgement)>> {
        let mut first = None;
        let has_like = ledger_only::has_like(&this.entry, forms.iter().map(|form| &form.entry));
        for form in forms {
            let by_content = match form.sighting.as_ref().zip(this.sighting.as_ref()) {
                Some((before, after)) => Error::if_available(self.judge(before, after, &Default::default()))?,
                None => None,
            };
            let judgement =
                by_content.unwrap_or_else(|| ledger_only::judge(&form.entry, &this.entry, has_like));
            if judgement.verdict != Verdict::Variant {
                return Ok(Some((form, judgement)));
            }
            first.get_or_insert((*form, judgement));
        }
        Ok(first)
    }
}

impl Visit {
    pub(crate) fn new(known: &Known, version: Option<u64>, step: Step, trusted: &Trust) -> Self {
        let (previous, judgement) = step.like.unzip();
        let Judgement { verdict, reason, .. } = judgement.unwrap_or_else(|| Verdict::New.into());
        Self {
            cid: known.cid,
            time: known.entry.time,
            status: known.entry.status,
            document_hash: known.document(),
            version,
            verdict,
            reason,
            previous,
            revisit: known.entry.is_revisit(),
            held: known.sighting.is_some(),
            trusted: known.commit.as_ref().is_some_and(|commit| trusted.contains(&commit.chain)),
            commit: known.commit.as_deref().cloned(),
        }
    }
}
