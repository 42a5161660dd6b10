//! Losses that a count of proven copies does not show: the policy itself is gone, or is out of date.

use warchain_common::Result;
use warchain_formats::keys::PublicKey;
use warchain_repository::handle::held_copies::held_copies;
use warchain_repository::handle::{HasRoots, Repository, RootKind};
use warchain_repository::pins::follows::descends_from;
use warchain_store::Cid;

use crate::names::local::resolve_local;
use crate::replication::records::policy::{CopyPolicy, policy_id_of};
use crate::replication::state::ReplicationState;

/// How a policy of this node's own differs from what the node has.
pub(crate) enum Mismatch {
    /// Its collection, name or pin is gone.
    NotKept,
    /// Its name stands for a later version.
    Behind(Cid),
    /// Its name stands for a version that does not include the policy's.
    Diverged(Cid),
}

impl Mismatch {
    pub fn of(repository: &Repository, policy: &CopyPolicy) -> Result<Option<Self>> {
        let (store, root) = (&repository.store, &policy.root);
        if policy.name == root.to_string() {
            // In the order in which a pin changes them.
            let pin = store
                .typed_roots()
                .get(RootKind::Wanted, &policy.name)?
                .or(store.typed_roots().get(RootKind::Pins, &policy.name)?);
            return Ok((pin.is_none() && !store.is_erased(root)?).then_some(Self::NotKept));
        }
        Ok(match resolve_local(repository, &policy.name) {
            Err(error) if error.is_io_failure() => return Err(error),
            Err(_) => Some(Self::NotKept),
            Ok(head) if head == *root => None,
            Ok(head) if descends_from(store, head, root) => Some(Self::Behind(head)),
            Ok(head) => Some(Self::Diverged(head)),
        })
    }

    pub fn describe(&self, CopyPolicy { name, root, copies, .. }: &CopyPolicy) -> String {
        match self {
            Self::NotKept => format!(
                "copies of {name} are asked for, but this node no longer keeps it; `warchain pin add {root}` fetches it again"
            ),
            Self::Behind(head) => format!(
                "the latest version of {name}, {head}, has no copies yet; `warchain serve` gives it to the holders"
            ),
            Self::Diverged(head) => format!(
                "{name} is now {head}, which has no copies, since it does not include the version that has them, {root}; `warchain pin add {name} --copies {copies}` asks for copies of it"
            ),
        }
    }
}

/// The names that this node has asked for copies of, and has no policy for under its present key.
pub(crate) fn lost_policies(replication: &ReplicationState) -> Vec<String> {
    let (records, roster) = (replication.records.read(), replication.roster.read());
    let is_lost = |name: &&String| records.policy_named(&replication.key, name).is_none();
    roster.requested.iter().filter(is_lost).cloned().collect()
}

/// Notes apart from its policy whether copies of `name` are wanted, so that the policy's loss shows.
pub(crate) fn note_policy(
    replication: &ReplicationState,
    repository: &Repository,
    name: &str,
    is_live: bool,
) -> Result<()> {
    let mut roster = replication.roster.write();
    let has_changed =
        if is_live { roster.requested.insert(name.to_owned()) } else { roster.requested.remove(name) };
    if has_changed { roster.write(repository.store.folder()) } else { Ok(()) }
}

/// Each holder that holds a version which the policy's present one does not include, with that version.
pub(crate) fn superseded(replication: &ReplicationState, policy: &CopyPolicy) -> Vec<(PublicKey, Cid)> {
    let (roster, id, mut held) = (replication.roster.read(), policy.id(), Vec::new());
    for (key, status) in roster.heard.keys().filter_map(|key| Some((key, roster.present(key)?))) {
        let versions = status.superseded.iter().filter(|it| it.policy == id);
        if policy.includes(key) || policy.former.contains(key) {
            held.extend(versions.map(|it| (*key, it.root)));
        }
    }
    held
}

/// The old versions under `policy` whose fate its owner has yet to decide.
pub(crate) fn undecided_versions(replication: &ReplicationState, policy: &CopyPolicy) -> Vec<String> {
    let (name, mut held) = (&policy.name, superseded(replication, policy));
    held.retain(|(holder, _)| [policy.owner, *holder].contains(&replication.key));
    let describe = |(holder, root)| {
        format!(
            "{holder} holds {root}, a version of {name} that the present one does not include; at the owner, `warchain pin add {root} --copies N` keeps it, and `--copies 0` gives it up"
        )
    };
    held.into_iter().map(describe).collect()
}

/// The policies that this node should have, as their owner or as a holder, and has not.
pub(crate) fn missing_policies(
    replication: &ReplicationState,
    repository: &Repository,
) -> Result<Vec<String>> {
    let own = |name| {
        format!(
            "copies of {name} were asked for, but this key has no policy for it; a holder that answers gives a lost one back, or `warchain pin add {name} --copies N` signs a new one"
        )
    };
    let mut problems = Vec::from_iter(lost_policies(replication).into_iter().map(own));
    for copy in held_copies(repository)?.into_values() {
        if replication.records.read().policy(&policy_id_of(&copy)).is_none() {
            problems.push(format!(
                "the policy for the copy of {} that is kept for {} is lost, so nobody audits it; a partner that answers gives it back",
                copy.name, copy.owner
            ));
        }
    }
    Ok(problems)
}
