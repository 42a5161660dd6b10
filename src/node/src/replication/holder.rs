//! Holding copies for partners: taking one, following its versions, and releasing it.

use std::collections::BTreeMap;

use serde_json::json;
use warchain_common::{Digest, Observer, Result, Time};
use warchain_repository::handle::held_copies::{
    HeldCopies, HeldCopy, held_copies, used_bytes, write_held_copies,
};
use warchain_repository::handle::indexing::index_roots;
use warchain_repository::handle::kept::is_only_followed;
use warchain_repository::handle::{Repository, RootKind, WriteRepository};
use warchain_repository::pins::follows::{descends_from, drop_version, includes, want_version};
use warchain_repository::pins::release::release_if_unneeded;
use warchain_repository::rules::update::set_rules;
use warchain_store::Cid;

use super::partners::PartnerSession;
use super::records::assessment::{Assessment, CopyState};
use super::records::policy::{CopyPolicy, policy_id_of};
use super::records::signed::SignedRecords;
use super::shared_rules::aligned_rules;

/// Whether the owner has withdrawn its policy, or has decided on this version apart from it.
fn is_released(
    copy: &HeldCopy,
    is_superseded: bool,
    records: &SignedRecords,
    assessments: &BTreeMap<Digest, Assessment>,
) -> bool {
    let is_decided = |policy: &CopyPolicy| match policy.is_live() {
        true => assessments.get(&policy.id()).is_some_and(|it| it.proven() >= policy.copies.into()),
        false => policy.issued > copy.taken,
    };
    records.policy(&policy_id_of(copy)).is_some_and(|policy| !policy.is_live())
        || (is_superseded
            && records
                .policy(&CopyPolicy::id_of(&copy.owner, &copy.root.to_string()))
                .is_some_and(is_decided))
}

fn is_pinned_or_wanted(repository: &Repository, root: &Cid) -> Result<(bool, bool)> {
    let has = |kind| repository.roots().get(kind, &root.to_string()).map(|it| it.is_some());
    // In the order in which a pin changes them.
    let is_wanted = has(RootKind::Wanted)?;
    Ok((has(RootKind::Pins)? && !is_wanted, is_wanted))
}

/// Gives up the copies of `root` that this node only holds until another takes over, and tells
/// whether no other copy needs it. For a writer.
pub(crate) fn give_up_copy(writable: &WriteRepository, root: &Cid, observer: &dyn Observer) -> Result<bool> {
    let mut copies = held_copies(writable)?;
    let gone = Vec::from_iter(copies.extract_if(.., |_, copy| copy.versions().any(|it| it == *root)));
    if gone.is_empty() || gone.iter().any(|(_, copy)| !copy.is_leaving) {
        return Ok(gone.is_empty());
    }
    write_held_copies(writable, copies)?;
    let mut others = gone.iter().flat_map(|(_, copy)| copy.versions()).filter(|it| it != root);
    others.try_for_each(|version| release_if_unneeded(writable, &version, observer)).map(|()| true)
}

/// Takes, updates and releases copies. Without `may_decide`, it only updates those that it has.
pub(crate) fn update_held_copies(
    session: &PartnerSession,
    assessments: &BTreeMap<Digest, Assessment>,
    may_decide: bool,
) -> Result<()> {
    let (repository, context) = (&session.online.repository, session.online.context());
    let old = held_copies(repository)?;
    let is_pinned_or_wanted = |copy: &HeldCopy| {
        self::is_pinned_or_wanted(repository, &copy.root).is_ok_and(|(pinned, wanted)| pinned || wanted)
    };
    if next_held_copies(session, &old, assessments, may_decide)? == old
        && old.values().all(|it| it.is_refused || is_pinned_or_wanted(it))
    {
        return Ok(());
    }
    let writable = session.online.writing()?;
    let old = held_copies(&writable)?;
    let new = next_held_copies(session, &old, assessments, may_decide)?;
    let wanted = Vec::from_iter(new.values().filter(|copy| !copy.is_refused && !is_pinned_or_wanted(copy)));
    write_held_copies(&writable, new.clone())?;
    // The rules come before the first block does.
    set_rules(&writable, aligned_rules(session, &writable)?, &*context.observer)?;
    wanted.iter().try_for_each(|copy| want_version(&writable, &copy.root))?;
    for (id, copy) in &old {
        for version in copy
            .versions()
            .filter(|version| new.values().flat_map(HeldCopy::versions).all(|it| it != *version))
        {
            match new
                .get(id)
                .and_then(|it| it.whole)
                .filter(|whole| includes(&writable.store, *whole, &version))
            {
                Some(_) => drop_version(&writable, RootKind::Pins, &version)
                    .and_then(|()| index_roots(&writable, &*context.observer))?,
                None => release_if_unneeded(&writable, &version, &*context.observer)?,
            }
        }
    }
    for (event, verb, these, others) in
        [("copy-taken", "taking", &new, &old), ("copy-released", "giving up", &old, &new)]
    {
        for HeldCopy { owner, name, bytes, .. } in these
            .iter()
            .filter(|(id, copy)| !others.contains_key(id) && (copy.bytes > 0 || **id == policy_id_of(copy)))
            .map(|(_, copy)| copy)
        {
            context.observer.record(
                event,
                &format!("{verb} a copy of {name} for {owner}"),
                &json!({"name": name, "sponsor": owner, "bytes": bytes}),
            );
        }
    }
    Ok(())
}

fn next_held_copies(
    session: &PartnerSession,
    old: &HeldCopies,
    assessments: &BTreeMap<Digest, Assessment>,
    may_decide: bool,
) -> Result<HeldCopies> {
    let (replication, repository, now) = (session.replication, &session.online.repository, Time::now());
    let (partners, quota) = (replication.partners(repository)?, replication.config.quota);
    let (records, mut new, mut copies) =
        (replication.records.read(), HeldCopies::new(), Vec::from_iter(old.clone()));
    let is_acceptable = |policy: &&CopyPolicy| {
        policy.is_live() && policy.includes(&replication.key) && partners.contains(&policy.owner)
    };
    // If only one version fits the quota, the older is kept, since other holders can replace the present one.
    copies.sort_by_key(|(id, copy)| (copy.taken, *id == policy_id_of(copy)));
    let (mut used, mut used_by_earlier) = (used_bytes(old), 0u64);
    for (id, mut copy) in copies {
        match is_pinned_or_wanted(repository, &copy.root)? {
            (true, _) => {
                // An owner that rewrites its history, or was restored from an old backup, loses nothing by it.
                if let Some(root) = copy.whole.filter(|whole| !includes(&repository.store, copy.root, whole))
                {
                    let mut apart = HeldCopy { root, ..copy.clone() };
                    // What it took out on purpose stays for a grace period, so that an undo needs no transfer.
                    if descends_from(&repository.store, copy.root, &root) {
                        (apart.bytes, apart.spare_since) = (0, Some(now));
                    }
                    new.insert(Digest::in_cid(&root), apart);
                }
                (copy.whole, copy.is_refused) = (Some(copy.root), false);
            }
            // A started fetch ends neither pinned nor wanted only if the DAG is invalid or too large.
            (false, false) => {
                copy.is_refused |= copy.whole != Some(copy.root) && is_only_followed(repository, &copy.root)?
            }
            (false, true) => {}
        }
        let policy = records.policy(&id).filter(is_acceptable);
        if let Some(policy) =
            policy.filter(|it| it.root != copy.root && (used - copy.bytes).saturating_add(it.bytes) <= quota)
        {
            used = used - copy.bytes + policy.bytes;
            (copy.root, copy.bytes, copy.is_refused) = (policy.root, policy.bytes, false);
        }
        if let Some(policy) = policy {
            (copy.name, copy.id_name) = (policy.name.clone(), policy.id_name.clone());
        }
        let fits = quota > 0 && used_by_earlier.saturating_add(copy.bytes) <= quota;
        used_by_earlier += if fits { copy.bytes } else { 0 };
        let is_useless = copy.is_refused && copy.whole.is_none();
        copy.is_leaving = !fits || copy.is_refused || policy.is_none_or(|it| it.root != copy.root);
        // Lost settings, a lost policy or a change of partners is no request to delete a copy.
        let is_replaced =
            assessments.get(&id).zip(records.policy(&id)).is_some_and(|(assessment, policy)| {
                let others = assessment.holders.iter().filter(|it| !it.own && it.state == CopyState::Proven);
                assessment.surplus.contains(&replication.key)
                    || (copy.is_leaving && others.count() >= policy.copies.into())
            });
        let is_superseded = id != policy_id_of(&copy);
        let present = old.get(&policy_id_of(&copy)).and_then(|it| it.whole).filter(|_| is_superseded);
        let is_spare = is_useless
            || is_replaced
            || (!fits && replication.is_quota_set)
            || (policy.is_none() && copy.whole.is_none())
            || is_released(&copy, is_superseded, &records, assessments)
            || present.is_some_and(|it| descends_from(&repository.store, it, &copy.root));
        copy.spare_since = is_spare.then(|| copy.spare_since.unwrap_or(now));
        if !may_decide || copy.spare_since.is_none_or(|since| now <= since.plus(replication.periods.grace)) {
            new.insert(id, copy);
        }
    }
    let roster = replication.roster.read();
    for (id, assessment) in assessments
        .iter()
        .filter(|(id, it)| may_decide && it.takers.contains(&replication.key) && !old.contains_key(id))
    {
        let Some(CopyPolicy { owner, name, id_name, root, bytes, .. }) =
            records.policy(id).filter(is_acceptable).cloned()
        else {
            continue;
        };
        // A disconnected node sees every holder as lost, and must not take a copy for that reason.
        let has_source = assessment.holders.iter().any(|it| roster.present(&it.key).is_some());
        if has_source && used.saturating_add(bytes) <= quota {
            used += bytes;
            let (whole, is_refused, is_leaving, spare_since) = Default::default();
            new.insert(
                *id,
                HeldCopy {
                    owner,
                    name,
                    id_name,
                    root,
                    whole,
                    bytes,
                    taken: now,
                    is_refused,
                    is_leaving,
                    spare_since,
                },
            );
        }
    }
    Ok(new)
}
