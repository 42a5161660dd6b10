//! Listing the rules and erasures.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Digest, Result, Time, text};
use warchain_formats::keys::PublicKey;
use warchain_repository::access::{Erasure, FoundCredentials, Rule, Tombstone, Viewer};
use warchain_repository::handle::Repository;
use warchain_repository::rules::credentials::unrevealed_credentials;

use crate::context::Context;
use crate::error::NodeError;
use crate::replication::records::signed::SignedRecords;
use crate::replication::state::replication_state;

/// All that is withheld here.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    /// Oldest first.
    pub rules: Vec<Rule>,
    /// Oldest first.
    pub erasures: Vec<ErasureSummary>,
    /// The crawls with credentials that not everyone gets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub credentials: Vec<FoundCredentials>,
}

/// The rules and erasures. They are for the owner alone, since they name what is hidden.
pub fn list_rules(context: &Context) -> Result<Rules> {
    if context.viewer != Viewer::Owner {
        return Err(NodeError::InvalidRule.because("only the owner may list the rules"));
    }
    let repository = context.reading_unfiltered()?;
    let erasures =
        list_erasures(&repository, &replication_state(context, &repository)?.holders_by_root(&repository)?)?;
    let credentials = unrevealed_credentials(&repository)?;
    Ok(Rules { rules: repository.access.rule_set().rules().to_vec(), erasures, credentials })
}

/// One tombstone in a listing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ErasureSummary {
    /// Its id.
    pub id: Digest,
    /// Who signed it.
    pub authority: PublicKey,
    /// When.
    pub time: Time,
    /// Why.
    pub reason: Option<String>,
    /// How many captures it names.
    pub captures: u64,
    /// How many blocks.
    pub blocks: u64,
    /// Whether it is carried out here. If not, it only explains why blocks are absent.
    pub obeyed: bool,
    /// The partners that have signed that they erased it too.
    #[serde(with = "text::list")]
    pub acknowledged_by: Vec<PublicKey>,
    /// Those that have signed that they do not accept the authority.
    #[serde(with = "text::list")]
    pub declined_by: Vec<PublicKey>,
    /// The holders of this repository's copies that have done neither.
    #[serde(with = "text::list")]
    pub unanswered_by: Vec<PublicKey>,
}

/// `holders` has those of each crawl, by its digest.
fn list_erasures(
    repository: &Repository,
    holders: &BTreeMap<Digest, BTreeSet<PublicKey>>,
) -> Result<Vec<ErasureSummary>> {
    let (rule_set, records) = (repository.access.rule_set(), SignedRecords::read(repository.store.folder())?);
    let summary = |(id, tombstone): (&Digest, &std::sync::Arc<Tombstone>)| {
        let Erasure { authority, time, reason, captures, blocks, roots, .. } = &tombstone.content;
        let concerned =
            BTreeSet::from_iter(roots.iter().filter_map(|root| holders.get(root)).flatten().copied());
        let by = |erased| {
            let answers = records.acknowledgements().map(|it| &it.content);
            answers.filter(|it| it.tombstone == *id && it.erased == erased).map(|it| it.holder).collect()
        };
        ErasureSummary {
            id: *id,
            authority: *authority,
            time: *time,
            reason: reason.clone(),
            captures: captures.len() as u64,
            blocks: blocks.len() as u64,
            obeyed: rule_set.obeyed.contains_key(id),
            acknowledged_by: by(true),
            declined_by: by(false),
            unanswered_by: concerned
                .into_iter()
                .filter(|key| key != authority && records.acknowledgement(*id, *key).is_none())
                .collect(),
        }
    };
    let mut erasures = Vec::from_iter(rule_set.tombstones().map(summary));
    erasures.sort_by_key(|it| it.time);
    Ok(erasures)
}
