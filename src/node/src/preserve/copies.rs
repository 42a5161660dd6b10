//! The report on how many copies of each collection are proven.

use serde::{Deserialize, Serialize};
use warchain_common::{Error, Result, Time, text};
use warchain_formats::keys::PublicKey;
use warchain_repository::access::Viewer;
use warchain_store::Cid;

use super::keeper::used_bytes;
use super::poll::{Circle, Memory};
use super::problems::Mismatch;
use crate::replicas::{CopyState, Demand, Keeping, Tally};
use crate::socket::forward;
use crate::{Node, Request};

/// The copies of one collection or pin.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Copies {
    /// Its sponsor's name for it.
    pub name: String,
    /// The version that is to be kept.
    #[serde(with = "text")]
    pub root: Cid,
    /// The institution that asks for the copies.
    pub sponsor: PublicKey,
    /// Its size before compression.
    pub bytes: u64,
    /// How many copies are asked for.
    pub target: u64,
    /// How many have passed an audit, and have a keeper that answers. 0 if they are not of the present version.
    pub proven: u64,
    /// The keepers, the sponsor first.
    pub keepers: Vec<Keeping>,
    /// The height of the last block of this repository's chain that has an audit of this version.
    pub height: Option<u64>,
}

/// Where the copies stand that this node asks for, keeps, or may be called on to keep.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Audited {
    /// Whether each has as many proven copies as are asked for, and there is no problem.
    pub safe: bool,
    /// When the partners were last asked.
    pub polled: Option<Time>,
    /// By name.
    pub collections: Vec<Copies>,
    /// How much this node keeps for partners at most.
    pub quota: u64,
    /// How much it does.
    pub used: u64,
    /// What is lost or at risk beyond the counts, such as a policy that is gone or out of date.
    #[serde(default)]
    pub problems: Vec<String>,
    /// Who gave no proof, and what else went wrong.
    pub warnings: Vec<String>,
}

impl Node {
    /// Challenges the keepers of each copy that is kept here too, or of those that `names` name.
    pub fn audit(&self, names: &[String]) -> Result<Audited> {
        forward!(self, |_| Request::Audit { names: names.to_vec() });
        let (node, mut warnings) = (Node { must_be_known: true, ..self.clone() }, Vec::new());
        let online = node.online()?;
        let (key, custody) = (node.unlock(&online.repository)?, node.custody(&online.repository)?);
        let circle = Circle { online: &online, custody: &custody };
        circle.poll(&custody.acquaintances(&online.repository)?, &mut Memory::default(), false)?;
        let policies = Vec::from_iter(custody.papers.read().live().filter(|it| is_among(it, names)).cloned());
        for (done, policy) in (0..).zip(&policies) {
            self.observer.advance("auditing", done, policies.len() as u64);
            let keepers = custody.claimants(policy);
            if !keepers.is_empty() {
                warnings.extend(circle.audit(policy, &keepers, &key)?);
            }
        }
        circle.review()?;
        drop(online);
        match node.commit_audits(&custody, &key) {
            Err(error) if error.is_io_failure() => return Err(error),
            committed => warnings
                .extend(committed.err().map(|it| format!("the results are not on the chain yet: {it}"))),
        }
        Ok(Audited { warnings, ..self.copies(names)? })
    }

    /// As [`Node::audit`], from what is on record, without asking anyone.
    pub fn copies(&self, names: &[String]) -> Result<Audited> {
        let repository = self.inspecting_ledger()?;
        let (custody, screened) = (self.custody(&repository)?, repository.share().seen_by(self.viewer));
        let members = Error::if_available(repository.partners(&custody.config))?.unwrap_or_default();
        let policies = Vec::from_iter(custody.papers.read().live().filter(|it| is_among(it, names)).cloned());
        let (mut collections, mut problems) = (Vec::new(), Vec::new());
        if names.is_empty() {
            // They may name what is closed.
            let screen = |it| if self.viewer == Viewer::Owner { it } else { "a policy is lost".to_owned() };
            problems.extend(custody.missing_policies(&repository)?.into_iter().map(screen));
        }
        for policy in &policies {
            // Where the rules are not in force, since no copy is here, they still say what is secret.
            let is_secret =
                || policy.rules.iter().any(|rule| rule.is_wide() && !rule.has_lapsed(Time::now()));
            if self.viewer != Viewer::Owner
                && (screened.store.hides(&policy.root)?
                    || (is_secret() && !repository.is_under_rules(&policy.root)))
            {
                continue;
            }
            let mut tally = Tally::of(
                policy,
                &custody.papers.read(),
                &custody.roster.read(),
                &custody.key,
                custody.periods,
                Time::now(),
            );
            tally
                .keepers
                .iter_mut()
                .for_each(|it| it.name = members.get(&it.key).cloned().unwrap_or_default());
            let height = repository
                .home_chain()?
                .map(|chain| repository.ledger().last_audit_of(&chain, &policy.subject()))
                .transpose()?
                .flatten();
            let is_own = policy.sponsor == custody.key;
            let mismatch = if is_own { Mismatch::of(&repository, policy)? } else { None };
            let others = tally.keepers.iter().filter(|it| !it.own && it.state == CopyState::Proven);
            let proven = match mismatch {
                None => tally.proven(),
                Some(Mismatch::NotKept) => others.count() as u64,
                Some(_) => 0,
            };
            problems.extend(mismatch.map(|it| it.describe(policy)));
            problems.extend(custody.undecided_versions(policy));
            let Demand { name, root, sponsor, bytes, copies, .. } = policy.clone();
            collections.push(Copies {
                name,
                root,
                sponsor,
                bytes,
                target: copies.into(),
                proven,
                keepers: tally.keepers,
                height,
            });
        }
        if let Some(name) =
            names.iter().find(|name| policies.iter().all(|it| !is_among(it, std::slice::from_ref(name))))
        {
            return Err(Error::NotFound(format!(
                "no policy is for {:?}; `warchain pin add --copies N` makes one",
                text::excerpt(name)
            )));
        }
        collections.sort_by(|a, b| (&a.name, a.sponsor).cmp(&(&b.name, b.sponsor)));
        Ok(Audited {
            safe: problems.is_empty() && collections.iter().all(|it| it.proven >= it.target),
            polled: Some(custody.roster.read().polled).filter(|time| *time != Time::default()),
            collections,
            problems,
            quota: custody.config.quota,
            used: used_bytes(&repository.kept()?),
            warnings: Vec::new(),
        })
    }
}

fn is_among(policy: &Demand, names: &[String]) -> bool {
    names.is_empty()
        || names.iter().any(|name| {
            *name == policy.name || warchain_store::parse_cid(name).is_ok_and(|cid| cid == policy.root)
        })
}
