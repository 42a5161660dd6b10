//! Keeping copies for partners: taking one in turn, following its versions, and letting it go.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use warchain_common::{Digest, Result, Time, state_file, text};
use warchain_formats::keys::PublicKey;
use warchain_store::Cid;

use super::poll::Circle;
use crate::Node;
use crate::follow::descends_from;
use crate::replicas::{CopyState, Demand, FOLDER, Papers, Tally};
use crate::repository::{PINS, Repository, WANTED};

const FILE: &str = "kept.json";
/// A DAG's nodes make it larger than the content that its sponsor declares, by far less than this.
const ALLOWED_FACTOR: u64 = 3;
const ALLOWED_EXTRA_BYTES: u64 = 1 << 20;

/// A copy that is kept for a partner.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Replica {
    pub sponsor: PublicKey,
    pub name: String,
    /// The version that is wanted.
    #[serde(with = "text")]
    pub root: Cid,
    /// The last that came whole.
    #[serde(with = "text::optional")]
    pub whole: Option<Cid>,
    pub bytes: u64,
    /// Where the quota is too small, the copies that were taken last go first.
    taken: Time,
    /// Whether `root` is not what its sponsor declared.
    is_refused: bool,
    pub is_leaving: bool,
    /// Since when it has not been needed.
    pub spare_since: Option<Time>,
}

/// By the id of the policy; a version that the policy no longer includes, by its own digest.
type Kept = BTreeMap<Digest, Replica>;

#[derive(Serialize, Deserialize)]
struct KeptFile {
    copies: Kept,
}

impl Replica {
    pub fn policy_id(&self) -> Digest {
        Demand::id_of(&self.sponsor, &self.name)
    }

    /// Whether the sponsor has withdrawn its policy, or has decided on this version apart from it.
    fn is_released(&self, is_superseded: bool, papers: &Papers, tallies: &BTreeMap<Digest, Tally>) -> bool {
        let is_decided = |policy: &Demand| match policy.is_live() {
            true => tallies.get(&policy.id()).is_some_and(|it| it.proven() >= policy.copies.into()),
            false => policy.issued > self.taken,
        };
        papers.policy(&self.policy_id()).is_some_and(|policy| !policy.is_live())
            || (is_superseded
                && papers
                    .policy(&Demand::id_of(&self.sponsor, &self.root.to_string()))
                    .is_some_and(is_decided))
    }

    pub fn versions(&self) -> impl Iterator<Item = Cid> + use<> {
        [self.root].into_iter().chain(self.whole)
    }
}

/// How much of the quota these copies take.
pub(super) fn used_bytes(kept: &Kept) -> u64 {
    kept.values().fold(0, |sum, copy| sum.saturating_add(copy.bytes))
}

impl Repository {
    pub(crate) fn kept(&self) -> Result<Kept> {
        let file = state_file::read::<KeptFile>(&self.store.folder().join(FOLDER).join(FILE))?;
        Ok(file.map(|file| file.copies).unwrap_or_default())
    }

    /// The partner for which a root is kept, if any.
    pub(crate) fn sponsor_of(&self, root: &Cid) -> Result<Option<PublicKey>> {
        Ok(self
            .kept()?
            .into_values()
            .find(|copy| copy.versions().any(|it| it == *root))
            .map(|copy| copy.sponsor))
    }

    /// How much may be fetched for a root that is wanted only for a partner.
    pub(crate) fn allowance_for(&self, root: &Cid) -> Result<Option<u64>> {
        if !self.is_only_followed(root)? {
            return Ok(None);
        }
        let declared =
            self.kept()?.into_values().filter(|copy| copy.root == *root).map(|copy| copy.bytes).max();
        Ok(declared.map(|bytes| bytes.saturating_mul(ALLOWED_FACTOR).saturating_add(ALLOWED_EXTRA_BYTES)))
    }

    fn is_pinned_or_wanted(&self, root: &Cid) -> Result<(bool, bool)> {
        let has = |kind| self.store.roots().get(kind, &root.to_string()).map(|it| it.is_some());
        // In the order in which a pin changes them.
        let is_wanted = has(WANTED)?;
        Ok((has(PINS)? && !is_wanted, is_wanted))
    }
}

impl Node {
    /// Gives up the copies of `root` that this node only holds until another takes over, and tells
    /// whether no other copy needs it. For the holder of the turn.
    pub(crate) fn give_up_copy(&self, turn: &Repository, root: &Cid) -> Result<bool> {
        let mut copies = turn.kept()?;
        let gone = Vec::from_iter(copies.extract_if(.., |_, copy| copy.versions().any(|it| it == *root)));
        if gone.is_empty() || gone.iter().any(|(_, copy)| !copy.is_leaving) {
            return Ok(gone.is_empty());
        }
        state_file::write(&turn.store.folder().join(FOLDER).join(FILE), &KeptFile { copies })?;
        let mut others = gone.iter().flat_map(|(_, copy)| copy.versions()).filter(|it| it != root);
        others.try_for_each(|version| self.let_go(turn, &version)).map(|()| true)
    }
}

impl Circle<'_> {
    /// Takes, moves on and lets go of copies. Without `may_decide`, it only moves on those that it has.
    pub(super) fn keep_share(&self, tallies: &BTreeMap<Digest, Tally>, may_decide: bool) -> Result<()> {
        let (repository, node) = (&self.online.repository, self.online.node());
        let old = repository.kept()?;
        let is_pinned_or_wanted = |copy: &Replica| {
            repository.is_pinned_or_wanted(&copy.root).is_ok_and(|(pinned, wanted)| pinned || wanted)
        };
        if self.next_share(&old, tallies, may_decide)? == old
            && old.values().all(|it| it.is_refused || is_pinned_or_wanted(it))
        {
            return Ok(());
        }
        let turn = self.online.turn()?;
        let old = turn.kept()?;
        let new = self.next_share(&old, tallies, may_decide)?;
        let wanted =
            Vec::from_iter(new.values().filter(|copy| !copy.is_refused && !is_pinned_or_wanted(copy)));
        state_file::write(&turn.store.folder().join(FOLDER).join(FILE), &KeptFile { copies: new.clone() })?;
        // The rules come before the first block does.
        turn.set_rules(self.aligned_rules(&turn)?, node)?;
        wanted.iter().try_for_each(|copy| turn.want_version(&copy.root))?;
        for (id, copy) in &old {
            for version in copy
                .versions()
                .filter(|version| new.values().flat_map(Replica::versions).all(|it| it != *version))
            {
                match new
                    .get(id)
                    .and_then(|it| it.whole)
                    .filter(|whole| descends_from(&turn.store, *whole, &version))
                {
                    Some(_) => {
                        turn.drop_version(PINS, &version).and_then(|()| turn.index_roots(&*node.observer))?
                    }
                    None => node.let_go(&turn, &version)?,
                }
            }
        }
        for (event, verb, these, others) in
            [("copy-taken", "taking", &new, &old), ("copy-released", "giving up", &old, &new)]
        {
            for Replica { sponsor, name, bytes, .. } in
                these.iter().filter(|(id, _)| !others.contains_key(id)).map(|(_, copy)| copy)
            {
                node.observer.record(
                    event,
                    &format!("{verb} a copy of {name} for {sponsor}"),
                    &json!({"name": name, "sponsor": sponsor, "bytes": bytes}),
                );
            }
        }
        Ok(())
    }

    fn next_share(&self, old: &Kept, tallies: &BTreeMap<Digest, Tally>, may_decide: bool) -> Result<Kept> {
        let (custody, repository, now) = (self.custody, &self.online.repository, Time::now());
        let (partners, quota) = (custody.partners(repository)?, custody.config.quota);
        let (papers, mut new, mut copies) = (custody.papers.read(), Kept::new(), Vec::from_iter(old.clone()));
        let is_welcome = |policy: &&Demand| {
            policy.is_live() && policy.includes(&custody.key) && partners.contains(&policy.sponsor)
        };
        // Where only one version fits, the present one is the one that others can replace.
        copies.sort_by_key(|(id, copy)| (copy.taken, *id == copy.policy_id()));
        let (mut used, mut used_by_earlier) = (used_bytes(old), 0u64);
        for (id, mut copy) in copies {
            match repository.is_pinned_or_wanted(&copy.root)? {
                (true, _) => {
                    // A sponsor that rewrites its history, or was restored from an old backup, loses nothing by it.
                    let apart =
                        copy.whole.filter(|whole| !descends_from(&repository.store, copy.root, whole));
                    new.extend(apart.map(|root| (Digest::in_cid(&root), Replica { root, ..copy.clone() })));
                    (copy.whole, copy.is_refused) = (Some(copy.root), false);
                }
                // A fetch that was begun ends so only if the DAG is at fault.
                (false, false) => {
                    copy.is_refused |=
                        copy.whole != Some(copy.root) && repository.is_only_followed(&copy.root)?
                }
                (false, true) => {}
            }
            let policy = papers.policy(&id).filter(is_welcome);
            if let Some(policy) = policy
                .filter(|it| it.root != copy.root && (used - copy.bytes).saturating_add(it.bytes) <= quota)
            {
                used = used - copy.bytes + policy.bytes;
                (copy.root, copy.bytes, copy.is_refused) = (policy.root, policy.bytes, false);
            }
            let fits = quota > 0 && used_by_earlier.saturating_add(copy.bytes) <= quota;
            used_by_earlier += if fits { copy.bytes } else { 0 };
            let is_useless = copy.is_refused && copy.whole.is_none();
            copy.is_leaving = !fits || copy.is_refused || policy.is_none_or(|it| it.root != copy.root);
            // Lost settings, a lost policy or a change of partners is no request to delete a copy.
            let is_replaced = tallies.get(&id).zip(papers.policy(&id)).is_some_and(|(tally, policy)| {
                let others = tally.keepers.iter().filter(|it| !it.own && it.state == CopyState::Proven);
                tally.surplus.contains(&custody.key)
                    || (copy.is_leaving && others.count() >= policy.copies.into())
            });
            let is_superseded = id != copy.policy_id();
            let present = old.get(&copy.policy_id()).and_then(|it| it.whole).filter(|_| is_superseded);
            let is_spare = is_useless
                || is_replaced
                || (!fits && custody.is_quota_set)
                || (policy.is_none() && copy.whole.is_none())
                || copy.is_released(is_superseded, &papers, tallies)
                || present.is_some_and(|it| descends_from(&repository.store, it, &copy.root));
            copy.spare_since = is_spare.then(|| copy.spare_since.unwrap_or(now));
            if !may_decide || copy.spare_since.is_none_or(|since| now <= since.plus(custody.periods.grace)) {
                new.insert(id, copy);
            }
        }
        let roster = custody.roster.read();
        for (id, tally) in tallies
            .iter()
            .filter(|(id, it)| may_decide && it.takers.contains(&custody.key) && !old.contains_key(id))
        {
            let Some(Demand { sponsor, name, root, bytes, .. }) =
                papers.policy(id).filter(is_welcome).cloned()
            else {
                continue;
            };
            // A node that is cut off sees every keeper as lost.
            let has_source = tally.keepers.iter().any(|it| roster.present(&it.key).is_some());
            if has_source && used.saturating_add(bytes) <= quota {
                used += bytes;
                let (whole, is_refused, is_leaving, spare_since) = Default::default();
                new.insert(
                    *id,
                    Replica {
                        sponsor,
                        name,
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
}
