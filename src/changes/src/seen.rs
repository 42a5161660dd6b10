//! Which crawlers have already captured a URL, according to the ledger.

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Result, Time, text};
use warchain_formats::keys::PublicKey;
use warchain_formats::urlkey;
use warchain_ledger::chain::Entry;
use warchain_ledger::index::EntryMatch;
use warchain_store::{Cid, Codec};

use crate::Sources;

/// Who holds one URL.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Seen {
    /// The URL as it was asked.
    pub url: String,
    /// Whether any crawler has committed a capture of it.
    pub seen: bool,
    /// The time of the first.
    pub since: Option<Time>,
    /// The time of the latest.
    pub last: Option<Time>,
    /// The latest capture.
    #[serde(with = "text::optional")]
    #[schema(value_type = Option<text::CidSchema>)]
    pub cid: Option<Cid>,
    /// Its HTTP status.
    pub status: Option<u16>,
    /// Its document hash, unless it is a revisit.
    pub document_hash: Option<Digest>,
    /// The crawlers, earliest first.
    pub holders: Vec<SeenBy>,
}

/// One crawler that has committed a URL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct SeenBy {
    /// Its key.
    pub crawler: PublicKey,
    /// What its chain calls it; may be empty.
    pub name: String,
    /// The time of its first capture.
    pub since: Time,
    /// The time of its latest.
    pub last: Time,
    /// Whether its chain is trusted here.
    pub trusted: bool,
}

/// Answers for many URLs at once, reading each batch at most once. A capture whose time is
/// unknown counts from its commit. Server errors and POSTs do not count: they hold no page.
pub fn seen(sources: &Sources, urls: &[String]) -> Result<Vec<Seen>> {
    let mut answers: Vec<_> = urls.iter().map(|url| Seen { url: url.clone(), ..Seen::default() }).collect();
    let hashes: Vec<_> = urls.iter().map(|url| urlkey::hash(url)).collect();
    sources.ledger.for_each_entry_of(&hashes, |recorded, entries| {
        let statement = &recorded.commitment.batch.statement;
        let (crawler, hash) = (statement.crawler, statement.hash()?);
        let holds_page =
            |entry: &Entry| entry.request == [0; 2] && !matches!(entry.status, Some(408 | 429 | 500..));
        for EntryMatch { key_index: asked, entry, .. } in entries.iter().filter(|hit| holds_page(&hit.entry))
        {
            let time = entry.time.unwrap_or(recorded.commitment.block.header.time);
            let name = recorded.commitment.author.1.clone();
            let trusted = sources.trusted.contains(&recorded.chain);
            let holder = SeenBy { crawler, name, since: time, last: time, trusted };
            answers[*asked].add(holder, hash.cid(Codec::DagCbor, &entry.capture.0), entry);
        }
        Ok(())
    })?;
    for answer in &mut answers {
        answer.holders.sort_by_key(|holder| (holder.since, holder.crawler));
    }
    Ok(answers)
}

impl Seen {
    fn add(&mut self, holder: SeenBy, cid: Cid, entry: &Entry) {
        let time = holder.since;
        self.seen = true;
        self.since = Some(self.since.map_or(time, |since| since.min(time)));
        if (Some(time), Some(cid)) > (self.last, self.cid) {
            (self.last, self.cid, self.status, self.document_hash) =
                (Some(time), Some(cid), entry.status, entry.document);
        }
        match self.holders.iter_mut().find(|known| known.crawler == holder.crawler) {
            Some(known) => {
                (known.since, known.last) = (known.since.min(time), known.last.max(time));
                known.trusted |= holder.trusted;
            }
            None => self.holders.push(holder),
        }
    }
}
