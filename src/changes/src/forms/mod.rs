//! Which forms of an address are one page. All are, unless one crawl got different content from two of them.

mod findings;
pub(crate) mod split;

use warchain_common::{Digest, Result};
use warchain_formats::url_forms::PageUrl;
use warchain_formats::urlkey;
use warchain_store::index::IndexChanges;

use self::findings::Findings;
use crate::Sources;

/// Findings that took this many steps are kept in the index.
pub(crate) const WORTH_KEEPING: usize = 16;

/// The addresses under which one page was captured.
pub struct PageForms {
    /// The URL that was asked for, in canonical form.
    pub url: String,
    /// Canonical URLs. Their captures may be withheld. For an unknown page it has `url` alone.
    pub addresses: Vec<String>,
    /// The hash of each.
    pub hashes: Vec<Digest>,
    /// The other forms from which a crawl got something different.
    pub separate: Vec<String>,
    /// Whether [`keep_findings`] would make the next question much cheaper.
    pub was_costly: bool,
}

impl PageForms {
    pub fn of(sources: &Sources, url: &str) -> Result<Self> {
        Self::keeping_findings(sources, url, &mut IndexChanges::default())
    }

    /// Adds to `changes` what was costly to find. Apply them only if `sources` has no access filter.
    pub(crate) fn keeping_findings(sources: &Sources, url: &str, changes: &mut IndexChanges) -> Result<Self> {
        let (asked, url, mut known) = (PageUrl::of(url), urlkey::canonical(url), Vec::new());
        for (form, address) in asked.forms() {
            let hash = [urlkey::hash(&address)];
            if !sources.entry_places(&hash, (0, 0), 1)?.is_empty()
                || !sources.capture_places(&hash, (0, 0), 1)?.is_empty()
            {
                known.push(((form, hash[0]), address));
            }
        }
        let (page, forms) = (urlkey::hash(&asked.page), Vec::from_iter(known.iter().map(|(form, _)| *form)));
        let findings =
            if forms.len() > 1 { Findings::of(sources, &page, &forms)? } else { Findings::default() };
        let (split, was_costly) = (findings.split(), findings.work >= WORTH_KEEPING);
        if was_costly {
            findings.keep(&page, changes)?;
        }
        let (mut addresses, mut separate) = (Vec::new(), Vec::new());
        for ((form, _), address) in known {
            if split.part_of(form) == split.part_of(asked.form) {
                addresses.push(address);
            } else if findings.has_differed(form) {
                separate.push(address);
            }
        }
        if addresses.is_empty() {
            addresses.push(url.clone());
        }
        let hashes = addresses.iter().map(|address| urlkey::hash(address)).collect();
        Ok(Self { url, addresses, hashes, separate, was_costly })
    }

    pub(crate) fn address_of(&self, hash: &Digest) -> &str {
        self.hashes.iter().position(|it| it == hash).map_or(&self.url, |at| &self.addresses[at])
    }
}

/// Writes to the index what was costly to find about a URL's forms. `sources` must have no access filter.
pub fn keep_findings(sources: &Sources, url: &str) -> Result<()> {
    let mut changes = IndexChanges::default();
    PageForms::keeping_findings(sources, url, &mut changes)?;
    Ok(sources.catalog.index.apply(changes)?)
}
