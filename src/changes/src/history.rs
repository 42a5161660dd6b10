//! Every capture of one page: who made it, what it changed, and where crawlers disagree.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warchain_common::text::excerpt;
use warchain_common::{Digest, Error, Result, Time, text};
use warchain_formats::keys::PublicKey;
use warchain_ledger::index::TrustedChains;
use warchain_ledger::proof::Attestation;
use warchain_store::Cid;

use crate::captures::url_history::UrlCapture;
use crate::judge::{entries, judge_captures};
use crate::verdict::Judgement;
use crate::{PageForms, Sources, Verdict};

/// How many earlier variants are searched for a capture's counterpart.
const MAX_VARIANTS: usize = 16;

/// All that is known of one page, under all forms of its address.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct History {
    /// The URL that was asked for, in canonical form.
    pub url: String,
    /// The forms of the address that are other pages, since one crawl got something different from them.
    pub separate: Vec<String>,
    /// How many different documents or states it has had.
    pub versions: u64,
    /// Its captures by time, once for each crawler that committed them.
    pub captures: Vec<HistoryCapture>,
    /// Where two crawlers got different things at about the same time.
    pub disagreements: Vec<Disagreement>,
}

/// One capture in a history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct HistoryCapture {
    /// Its CID.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub cid: Cid,
    /// Its own address.
    pub url: String,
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
    /// An explanation, if the verdict needs one.
    pub reason: Option<String>,
    /// The previous capture of the same variant. For a served page, the previous one that was served.
    #[serde(with = "text::optional")]
    #[schema(value_type = Option<text::CidSchema>)]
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
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Disagreement {
    /// The earlier capture and the later.
    #[serde(with = "text::list")]
    #[schema(value_type = Vec<text::CidSchema>)]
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
    previous: Option<Cid>,
    judgement: Judgement,
    /// Whether reading further back in the history could not change it.
    pub is_settled: bool,
}

/// Captures by different crawlers count as simultaneous if they are at most `within` apart.
pub fn history(sources: &Sources, forms: &PageForms, within: Duration) -> Result<History> {
    let known = sources.load_history(&forms.hashes)?;
    let (mut versions, mut captures) = (HashMap::new(), Vec::new());
    // The latest capture of each variant, most recent first.
    let mut variants: HashMap<[u8; 2], Vec<&UrlCapture>> = HashMap::new();
    for (done, this) in (0..).zip(&known) {
        sources.observer.count("comparing", done, known.len() as u64);
        sources.observer.fail_if_abandoned()?;
        let step = judge_next(sources, variants.entry(this.entry.request).or_default(), this)?;
        let next = versions.len() as u64 + 1;
        let version = this.version_key().map(|key| *versions.entry(key).or_insert(next));
        captures.push(HistoryCapture::new(this, forms, version, step, &sources.trusted));
    }
    let (versions, disagreements) = (versions.len() as u64, find_disagreements(sources, &known, 0, within)?);
    Ok(History {
        url: forms.url.clone(),
        separate: forms.separate.clone(),
        versions,
        captures,
        disagreements,
    })
}

/// The disagreements whose later capture is not among the first `skipped`.
pub(crate) fn find_disagreements(
    sources: &Sources,
    known: &[UrlCapture],
    skipped: usize,
    within: Duration,
) -> Result<Vec<Disagreement>> {
    let (mut all, mut disagreements) = (known.iter().filter_map(UrlCapture::crawler), Vec::new());
    if all.next().is_none_or(|first| all.all(|other| other == first)) {
        return Ok(disagreements);
    }
    let mut by_crawler: HashMap<[u8; 2], BTreeMap<PublicKey, Vec<&UrlCapture>>> = HashMap::new();
    for (place, this) in known.iter().enumerate() {
        sources.observer.fail_if_abandoned()?;
        let Some(crawler) = this.crawler().filter(|_| !this.is_unreliable()) else { continue };
        let crawlers = by_crawler.entry(this.entry.request).or_default();
        for (other, variants) in crawlers.iter().filter(|(other, _)| place >= skipped && **other != crawler) {
            let apart = |earlier: &UrlCapture| {
                Some(earlier.entry.time?.distance(this.entry.time?)).filter(|it| *it <= within)
            };
            let recent: Vec<_> =
                variants.iter().copied().filter(|earlier| apart(earlier).is_some()).collect();
            if let Some((earlier, Judgement { verdict, .. })) = counterpart_of(sources, &recent, this)?
                && (verdict.is_change() || verdict == Verdict::New)
            {
                let seconds_apart = apart(earlier).unwrap_or_default().as_secs();
                let (captures, crawlers) = (vec![earlier.cid, this.cid], [*other, crawler]);
                disagreements.push(Disagreement { captures, crawlers, seconds_apart, verdict });
            }
        }
        judge_next(sources, crawlers.entry(crawler).or_default(), this)?;
    }
    Ok(disagreements)
}

/// Compares `this` with its counterpart among `variants`, and replaces that one. An error or a redirect never
/// replaces a served page, so an edit made in the meantime is still found.
pub(crate) fn judge_next<'k>(
    sources: &Sources,
    variants: &mut Vec<&'k UrlCapture>,
    this: &'k UrlCapture,
) -> Result<Step> {
    if this.forwards() {
        return Ok(forwarding_step(variants.first().copied(), this));
    }
    let served =
        Vec::from_iter(variants.iter().copied().filter(|variant| variant.is_served() && this.is_served()));
    let counterpart = counterpart_of(sources, if served.is_empty() { variants } else { &served }, this)?;
    // Without the texts, an "edit" with new language labels may be a new variant beside the old one.
    let is_same_variant = counterpart.as_ref().is_some_and(|(counterpart, it)| {
        let is_doubtful = counterpart.summary.as_ref().and(this.summary.as_ref()).is_none()
            && entries::are_variants(&counterpart.entry, &this.entry);
        it.verdict != Verdict::Variant && !is_doubtful
    });
    let is_settled =
        variants.len() == MAX_VARIANTS || (is_same_variant && !(this.is_served() && served.is_empty()));
    if !this.is_unreliable() {
        let replaced = counterpart.as_ref().filter(|_| this.is_served() && is_same_variant);
        variants.retain(|variant| {
            variant.is_served() && replaced.is_none_or(|(counterpart, _)| counterpart.cid != variant.cid)
        });
        variants.insert(0, this);
        variants.truncate(MAX_VARIANTS);
    }
    let (previous, judgement) = counterpart.map(|(counterpart, it)| (counterpart.cid, it)).unzip();
    Ok(Step { previous, judgement: judgement.unwrap_or_else(|| Verdict::New.into()), is_settled })
}

/// A redirect to another form of the address is a move only where the page last was. Sites repeat it for years.
fn forwarding_step(latest: Option<&UrlCapture>, this: &UrlCapture) -> Step {
    let target = this.summary.as_ref().and_then(|it| it.forwards_to()).map(excerpt);
    let target = target.map_or_else(|| "another form of its address".to_owned(), |it| it.to_string());
    let judgement = match latest {
        Some(latest) if latest.entry.url == this.entry.url => Verdict::Moved.because(format!("to {target}")),
        _ => Verdict::Variant.because(format!("it only redirects to {target}")),
    };
    Step { previous: latest.map(|it| it.cid), judgement, is_settled: latest.is_some() }
}

/// The first of `variants` that is the same variant as `this`, or else the first.
fn counterpart_of<'k>(
    sources: &Sources,
    variants: &[&'k UrlCapture],
    this: &UrlCapture,
) -> Result<Option<(&'k UrlCapture, Judgement)>> {
    let mut first = None;
    let has_counterpart =
        entries::has_counterpart(&this.entry, variants.iter().map(|variant| &variant.entry));
    for variant in variants {
        let by_content = match variant.summary.as_ref().zip(this.summary.as_ref()) {
            Some((before, after)) => {
                Error::if_available(judge_captures(sources, before, after, &Default::default()))?
            }
            None => None,
        };
        let judgement = by_content
            .unwrap_or_else(|| entries::judge_entries(&variant.entry, &this.entry, has_counterpart));
        if judgement.verdict != Verdict::Variant {
            return Ok(Some((variant, judgement)));
        }
        first.get_or_insert((*variant, judgement));
    }
    Ok(first)
}

impl HistoryCapture {
    pub(crate) fn new(
        known: &UrlCapture,
        forms: &PageForms,
        version: Option<u64>,
        step: Step,
        trusted: &TrustedChains,
    ) -> Self {
        let Step { previous, judgement: Judgement { verdict, reason, .. }, .. } = step;
        Self {
            cid: known.cid,
            url: known.summary.as_ref().map_or(forms.address_of(&known.entry.url), |it| &it.url).to_owned(),
            time: known.entry.time,
            status: known.entry.status,
            document_hash: known.document(),
            version,
            verdict,
            reason,
            previous,
            revisit: known.entry.is_revisit(),
            held: known.summary.is_some(),
            trusted: known.commit.as_ref().is_some_and(|commit| trusted.contains(&commit.chain)),
            commit: known.commit.as_deref().cloned(),
        }
    }
}
