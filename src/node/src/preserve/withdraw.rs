//! Giving up copies, which only a request that names them does.

use warchain_common::text::counted;
use warchain_common::{Error, Result};
use warchain_formats::keys::PublicKey;
use warchain_network::ipns::Name;
use warchain_store::Cid;

use super::Custody;
use crate::follow::descends_from;
use crate::replicas::Demand;
use crate::repository::Repository;
use crate::{Node, Transfer};

impl Node {
    /// Withdraws the policy for `name`, without fetching anything. Returns its root and what follows from
    /// that, or `None` if there is no such policy.
    pub(super) fn withdraw_policy(&self, name: &str) -> Result<Option<(Cid, Transfer)>> {
        let turn = self.writing()?;
        let custody = self.custody(&turn)?;
        let (policies, root) = (custody.own_policies(), turn.resolve(name).ok());
        let is_lost = custody.lost_policies().iter().any(|it| it == name);
        let name = match Name::parse(name) {
            _ if is_lost || policies.iter().any(|it| it.name == name) => name.to_owned(),
            _ if turn.collection(name)?.is_some() => name.to_owned(),
            Some((ipns, path)) => format!("{ipns}{path}"),
            None => root.map_or_else(|| name.to_owned(), |cid| cid.to_string()),
        };
        let of_old_version = || {
            let old = root.filter(|cid| cid.to_string() == name)?;
            let policy = policies.iter().find(|it| custody.superseded(it).iter().any(|it| it.1 == old))?;
            let issued =
                custody.papers.read().policy(&Demand::id_of(&custody.key, &name)).map(|it| it.issued);
            let (rules, roots, issued) = (Vec::new(), Vec::new(), issued.unwrap_or_default());
            Some(Demand { name: name.clone(), root: old, rules, roots, issued, ..policy.clone() })
        };
        let Some(policy) = policies.iter().find(|it| it.name == name).cloned().or_else(of_old_version) else {
            if let Some(other) = policies.iter().find(|it| !is_lost && Some(it.root) == root) {
                return Err(Error::Refused(format!(
                    "the copies of {name} were asked for as {0}; `warchain pin add {0} --copies 0` gives them up",
                    other.name
                )));
            }
            return custody.note_policy(&turn, &name, false).map(|()| None);
        };
        let (root, warnings) = (policy.root, Vec::from_iter(custody.warning_of_lowering(&policy, 0)));
        custody.issue(&turn, Demand { copies: 0, ..policy }, &self.unlock(&turn)?)?;
        Ok(Some((root, Transfer { warnings, ..Transfer::default() })))
    }

    /// Refuses to remove collections, names or pins that copies are asked for. For the holder of the turn.
    pub(crate) fn require_no_copies(&self, turn: &Repository, names: &[String]) -> Result<()> {
        let custody = self.custody(turn)?;
        let refuse = |name: &str, copies: String| {
            Err(Error::Refused(format!(
                "nothing was removed, since {copies}; `warchain pin add {name} --copies 0` gives them up first"
            )))
        };
        for policy in custody.own_policies() {
            let head = turn.resolve(&policy.name).ok();
            let is_last_pin = names.contains(&policy.root.to_string())
                && !head.is_some_and(|head| descends_from(&turn.store, head, &policy.root));
            if names.contains(&policy.name) || is_last_pin {
                let (name, count) = (&policy.name, policy.copies);
                let keepers = list(&custody.keepers_of(&policy.id()));
                let keepers = keepers.map(|it| format!(", kept here and by {it}")).unwrap_or_default();
                return refuse(name, format!("{name} has a policy for copies (target {count}{keepers})"));
            }
        }
        match custody.lost_policies().into_iter().find(|name| names.contains(name)) {
            Some(name) => refuse(&name, format!("copies of {name} were asked for")),
            None => Ok(()),
        }
    }
}

impl Custody {
    /// The partners that had a copy under a policy when they last spoke.
    fn keepers_of(&self, policy: &warchain_common::Digest) -> Vec<PublicKey> {
        let roster = self.roster.read();
        roster
            .heard
            .keys()
            .filter(|key| **key != self.key && roster.is_keeper(key, policy))
            .copied()
            .collect()
    }

    /// Names the copies that go if `policy` asks for only `copies`.
    pub(super) fn warning_of_lowering(&self, policy: &Demand, copies: u8) -> Option<String> {
        let (keepers, name) = (self.keepers_of(&policy.id()), &policy.name);
        let going = (keepers.len() + 1).saturating_sub(copies.max(1).into()) as u64;
        let fall = format!("the target for {name} falls from {} to {copies}", policy.copies);
        (copies < policy.copies).then(|| match list(&keepers).filter(|_| going > 0) {
            Some(keepers) => {
                format!(
                    "{fall}; after a grace, {} of these will delete it: {keepers}",
                    counted(going, "keeper")
                )
            }
            None => fall,
        })
    }
}

fn list(keys: &[PublicKey]) -> Option<String> {
    (!keys.is_empty()).then(|| Vec::from_iter(keys.iter().map(PublicKey::to_string)).join(", "))
}
