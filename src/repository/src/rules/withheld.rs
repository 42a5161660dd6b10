//! Counting what a viewer is not given.

use warchain_common::Result;
use warchain_store::Cid;

use super::credentials::credentials_withheld_under;
use super::request::{MAX_NAMED, NamedCapture};
use crate::access::{Viewer, for_each_capture};
use crate::handle::Repository;
use crate::handle::kept::crawls_in_pin;

pub fn count_withheld_credential_blocks(repository: &Repository, root: &Cid) -> Result<u64> {
    Ok(credentials_withheld_under(repository, root)?.iter().map(|(_, blocks)| blocks.len() as u64).sum())
}

/// Names the captures under `root` that this handle hides, and counts them.
pub fn withheld_under(repository: &Repository, root: &Cid, named: &mut Vec<NamedCapture>) -> Result<u64> {
    let (raw, rule_set, mut count) = (repository.store.unfiltered(), repository.access.rule_set(), 0);
    if rule_set.is_empty() && rule_set.noted.is_empty() {
        return Ok(0);
    }
    for crawl in crawls_in_pin(&raw, root)? {
        for_each_capture(&raw, &crawl, |cid, capture| {
            let parts = [cid, &capture.head, &capture.payload].map(|cid| repository.store.refusal(cid));
            let refusals =
                Vec::from_iter(parts.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten());
            let is_secret =
                repository.viewer != Some(Viewer::Owner) && refusals.iter().any(|it| it.is_hidden());
            if refusals.iter().any(|it| !it.is_for_credentials()) && !is_secret {
                count += 1;
                named.extend((named.len() < MAX_NAMED).then(|| NamedCapture {
                    cid: *cid,
                    url: capture.url.clone(),
                    time: capture.time,
                }));
            }
            Ok(())
        })?;
    }
    Ok(count)
}
