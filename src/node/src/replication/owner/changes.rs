//! Carrying a collection's policy through a change that a curator makes. Each step can be repeated.

use warchain_common::{Error, Result};
use warchain_formats::keys::PublicKey;
use warchain_repository::handle::{Repository, WriteRepository};
use warchain_repository::pins::follows::descends_from;
use warchain_store::Cid;

use super::policies::{current_policy, issue_policy};
use super::problems::note_policy;
use super::withdraw::holders_of;
use crate::context::{Context, unlock_key};
use crate::replication::records::policy::CopyPolicy;
use crate::replication::state::replication_state;
use crate::transfer::terms::chain_and_configured_partners;

/// How many copies of a collection are asked for, and the key and name of each partner that has one.
pub(crate) fn copies_of(
    context: &Context,
    repository: &Repository,
    name: &str,
) -> Result<(u8, Vec<(PublicKey, String)>)> {
    let replication = replication_state(context, repository)?;
    let Some(policy) = replication.own_policies().into_iter().find(|it| it.name == name) else {
        return Ok(Default::default());
    };
    let names = Error::if_available(chain_and_configured_partners(repository, &replication.config))?
        .unwrap_or_default();
    let named = |key| (key, names.get(&key).cloned().unwrap_or_default());
    Ok((policy.copies, holders_of(&replication, &policy.id()).into_iter().map(named).collect()))
}

/// Gives the policy of the collection `old_name`, if it has one, its new name and version. `copies` is for a delete,
/// and for its undo.
pub(crate) fn update_policy(
    context: &Context,
    repository: &WriteRepository,
    [old_name, name]: [&str; 2],
    head: Cid,
    copies: Option<u8>,
) -> Result<()> {
    let replication = replication_state(context, repository)?;
    let old = replication.records.read().policy_named(&replication.key, old_name).cloned();
    if let Some(old) = old.filter(|old| old.is_live() || copies > Some(0)) {
        // A repository that was restored from an old backup must not roll the copies back.
        let moves_on = copies != Some(0) && descends_from(&repository.store, head, &old.root);
        let draft = match moves_on {
            true => current_policy(&replication, repository, old.name.clone(), head, old.copies, None)?,
            false => old.clone(),
        };
        let id_name = draft.id_name.clone().or((name != old_name).then(|| old_name.to_owned()));
        let new =
            CopyPolicy { name: name.to_owned(), id_name, copies: copies.unwrap_or(old.copies), ..draft };
        if new != old {
            issue_policy(&replication, repository, new, &unlock_key(context, repository)?)?;
        }
    }
    if name == old_name { Ok(()) } else { note_policy(&replication, repository, old_name, false) }
}
