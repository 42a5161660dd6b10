//! Giving up copies, which only a request that names them does.

use warchain_common::text::counted;
use warchain_common::{Code, Result};
use warchain_formats::keys::PublicKey;
use warchain_network::ipns::IpnsName;
use warchain_repository::handle::WriteRepository;
use warchain_repository::handle::kept::collection_head;
use warchain_repository::pins::follows::descends_from;
use warchain_store::Cid;

use super::policies::issue_policy;
use super::problems::{lost_policies, note_policy, superseded};
use crate::context::{Context, unlock_key};
use crate::error::NodeError;
use crate::names::local::resolve_local;
use crate::replication::records::policy::CopyPolicy;
use crate::replication::state::{ReplicationState, replication_state};
use crate::transfer::copier::Transfer;

/// Withdraws the policy for `name`, without fetching anything. Returns its root and what follows from
/// that, or `None` if there is no such policy.
pub(crate) fn withdraw_policy(context: &Context, name: &str) -> Result<Option<(Cid, Transfer)>> {
    let writable = context.writing()?;
    let replication = replication_state(context, &writable)?;
    let (policies, root) = (replication.own_policies(), resolve_local(&writable, name).ok());
    let is_lost = lost_policies(&replication).iter().any(|it| it == name);
    let name = match IpnsName::parse(name) {
        _ if is_lost || policies.iter().any(|it| it.name == name) => name.to_owned(),
        _ if collection_head(&writable, name)?.is_some() => name.to_owned(),
        Some((ipns, path)) => format!("{ipns}{path}"),
        None => root.map_or_else(|| name.to_owned(), |cid| cid.to_string()),
    };
    let of_old_version = || {
        let old = root.filter(|cid| cid.to_string() == name)?;
        let policy = policies.iter().find(|it| superseded(&replication, it).iter().any(|it| it.1 == old))?;
        let id = CopyPolicy::id_of(&replication.key, &name);
        let issued = replication.records.read().policy(&id).map(|it| it.issued);
        let (rules, roots, issued) = (Vec::new(), Vec::new(), issued.unwrap_or_default());
        Some(CopyPolicy {
            name: name.clone(),
            id_name: None,
            root: old,
            rules,
            roots,
            issued,
            recent: Vec::new(),
            covering: Vec::new(),
            ..policy.clone()
        })
    };
    let Some(policy) = policies.iter().find(|it| it.name == name).cloned().or_else(of_old_version) else {
        if let Some(other) = policies.iter().find(|it| !is_lost && Some(it.root) == root) {
            return Err(NodeError::ReplicationRefused.because(format!(
                "the copies of {name} were asked for as {0}; `warchain pin add {0} --copies 0` gives them up",
                other.name
            )));
        }
        return note_policy(&replication, &writable, &name, false).map(|()| None);
    };
    let (root, warnings) = (policy.root, Vec::from_iter(warning_of_lowering(&replication, &policy, 0)));
    let key = unlock_key(context, &writable)?;
    issue_policy(&replication, &writable, CopyPolicy { copies: 0, ..policy }, &key)?;
    Ok(Some((root, Transfer { warnings, ..Transfer::default() })))
}

/// Refuses to remove collections, names or pins that copies are asked for. For a writer.
pub(crate) fn require_no_copies(
    context: &Context,
    writable: &WriteRepository,
    names: &[String],
) -> Result<()> {
    let replication = replication_state(context, writable)?;
    let refuse = |name: &str, copies: String| {
        Err(NodeError::ReplicationRefused.because(format!(
            "nothing was removed, since {copies}; `warchain pin add {name} --copies 0` gives them up first"
        )))
    };
    for policy in replication.own_policies() {
        let head = resolve_local(writable, &policy.name).ok();
        let is_last_pin = names.contains(&policy.root.to_string())
            && !head.is_some_and(|head| descends_from(&writable.store, head, &policy.root));
        if names.contains(&policy.name) || is_last_pin {
            let (name, count) = (&policy.name, policy.copies);
            let holders = join_keys(&holders_of(&replication, &policy.id()));
            let holders = holders.map(|it| format!(", kept here and by {it}")).unwrap_or_default();
            return refuse(name, format!("{name} has a policy for copies (target {count}{holders})"));
        }
    }
    match lost_policies(&replication).into_iter().find(|name| names.contains(name)) {
        Some(name) => refuse(&name, format!("copies of {name} were asked for")),
        None => Ok(()),
    }
}

/// The partners that had a copy under a policy when they last spoke.
pub(crate) fn holders_of(replication: &ReplicationState, policy: &warchain_common::Digest) -> Vec<PublicKey> {
    let roster = replication.roster.read();
    roster
        .heard
        .keys()
        .filter(|key| **key != replication.key && roster.is_holder(key, policy))
        .copied()
        .collect()
}

/// Names the copies that go if `policy` asks for only `copies`.
pub(crate) fn warning_of_lowering(
    replication: &ReplicationState,
    policy: &CopyPolicy,
    copies: u8,
) -> Option<String> {
    let (holders, name) = (holders_of(replication, &policy.id()), &policy.name);
    let going = (holders.len() + 1).saturating_sub(copies.max(1).into()) as u64;
    let fall = format!("the target for {name} falls from {} to {copies}", policy.copies);
    (copies < policy.copies).then(|| match join_keys(&holders).filter(|_| going > 0) {
        Some(holders) => {
            format!(
                "{fall}; after a grace period, {} of these will delete it: {holders}",
                counted(going, "holder")
            )
        }
        None => fall,
    })
}

fn join_keys(keys: &[PublicKey]) -> Option<String> {
    (!keys.is_empty()).then(|| Vec::from_iter(keys.iter().map(PublicKey::to_string)).join(", "))
}
