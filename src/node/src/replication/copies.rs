//! The report on how many copies of each collection are proven.

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Error, Result, Time, text};
use warchain_formats::keys::PublicKey;
use warchain_repository::access::Viewer;
use warchain_repository::chain::state::home_chain;
use warchain_repository::handle::RootKind;
use warchain_repository::handle::held_copies::{held_copies, used_bytes};
use warchain_repository::handle::rule_scope::is_under_rules;
use warchain_store::Cid;

use super::audit::{audit_policy, claimed_holders, commit_audits};
use super::owner::problems::{Mismatch, missing_policies, undecided_versions};
use super::partners::{PartnerSession, PollCache};
use super::records::assessment::{CopyState, HolderStatus};
use super::records::policy::CopyPolicy;
use super::state::replication_state;
use crate::context::{Context, define_operation, unlock_key};
use crate::error::NodeError;
use crate::transfer::copier::go_online;
use crate::transfer::terms::chain_and_configured_partners;

/// The copies of one collection or pin.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Copies {
    /// Its owner's name for it.
    pub name: String,
    /// The version that is to be kept.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub root: Cid,
    /// The institution that asks for the copies.
    #[serde(rename = "sponsor")]
    pub owner: PublicKey,
    /// Its size before compression.
    pub bytes: u64,
    /// How many copies are asked for.
    pub target: u64,
    /// How many have passed an audit, and have a holder that answers. 0 if they are not of the present version.
    pub proven: u64,
    /// The holders, the owner first.
    #[serde(rename = "keepers")]
    pub holders: Vec<HolderStatus>,
    /// The height of the last block of this repository's chain that has an audit of this version.
    pub height: Option<u64>,
}

/// Where the copies stand that this node asks for, keeps, or may be called on to keep.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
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
    #[schema(required)]
    pub problems: Vec<String>,
    /// Who gave no proof, and what else went wrong.
    pub warnings: Vec<String>,
}

/// Challenges the holders of each copy that is kept here too, or of those that `names` name.
pub fn audit(context: &Context, names: &[String]) -> Result<Audited> {
    context.execute(&AuditCopies { names: names.to_vec() })
}

define_operation!(
    "audit", AuditCopies { names: Vec<String> } -> Audited,
    |context| audit_here(context, names)
);

fn audit_here(context: &Context, names: &[String]) -> Result<Audited> {
    let (identified, mut warnings) = (Context { needs_own_key: true, ..context.clone() }, Vec::new());
    let online = go_online(&identified)?;
    let (key, replication) =
        (unlock_key(&identified, &online.repository)?, replication_state(&identified, &online.repository)?);
    let session = PartnerSession { online: &online, replication: &replication };
    session.poll(&replication.known_keys(&online.repository)?, &mut PollCache::default(), false)?;
    let policies =
        Vec::from_iter(replication.records.read().live().filter(|it| is_among(it, names)).cloned());
    for (done, policy) in (0..).zip(&policies) {
        context.observer.advance("auditing", done, policies.len() as u64);
        let holders = claimed_holders(&replication, policy);
        if !holders.is_empty() {
            warnings.extend(audit_policy(&session, policy, &holders, &key)?);
        }
    }
    session.review()?;
    drop(online);
    match commit_audits(&identified, &replication, &key) {
        Err(error) if error.is_io_failure() => return Err(error),
        committed => {
            warnings.extend(committed.err().map(|it| format!("the results are not on the chain yet: {it}")))
        }
    }
    Ok(Audited { warnings, ..copies(context, names)? })
}

/// As `audit`, from stored records, without asking anyone.
pub fn copies(context: &Context, names: &[String]) -> Result<Audited> {
    let repository = context.reading_ledger_unfiltered()?;
    let (replication, filtered) =
        (replication_state(context, &repository)?, repository.share().seen_by(context.viewer));
    let members = Error::if_available(chain_and_configured_partners(&repository, &replication.config))?
        .unwrap_or_default();
    let policies =
        Vec::from_iter(replication.records.read().live().filter(|it| is_among(it, names)).cloned());
    let (mut collections, mut problems) = (Vec::new(), Vec::new());
    if names.is_empty() {
        // These messages may name closed collections.
        let redact = |it| if context.viewer == Viewer::Owner { it } else { "a policy is lost".to_owned() };
        problems.extend(missing_policies(&replication, &repository)?.into_iter().map(redact));
    }
    for policy in &policies {
        // With no copy here the policy's rules are not in force, but they still say what is secret.
        let is_secret = || policy.rules.iter().any(|rule| rule.is_wide() && !rule.has_lapsed(Time::now()));
        if context.viewer != Viewer::Owner
            && (filtered.store.hides(&policy.root)?
                || (is_secret() && !is_under_rules(&repository, &policy.root)))
        {
            continue;
        }
        let mut assessment = replication.assess(policy);
        assessment
            .holders
            .iter_mut()
            .for_each(|it| it.name = members.get(&it.key).cloned().unwrap_or_default());
        let height = home_chain(&repository)?
            .map(|chain| repository.ledger().last_audit_of(&chain, &policy.subject()))
            .transpose()?
            .flatten();
        let is_own = policy.owner == replication.key;
        let mismatch = if is_own { Mismatch::of(&repository, policy)? } else { None };
        // A change of a collection moves its root and its policy one after the other.
        let is_settled = || -> Result<bool> {
            Ok(repository.roots().names(RootKind::Changing)?.is_empty()
                && replication.records.read().policy(&policy.id()) == Some(policy))
        };
        let mismatch = if mismatch.is_some() && is_settled()? { mismatch } else { None };
        let others = assessment.holders.iter().filter(|it| !it.own && it.state == CopyState::Proven);
        let proven = match mismatch {
            None => assessment.proven(),
            Some(Mismatch::NotKept) => others.count() as u64,
            Some(_) => 0,
        };
        problems.extend(mismatch.map(|it| it.describe(policy)));
        problems.extend(undecided_versions(&replication, policy));
        let CopyPolicy { name, root, owner, bytes, copies, .. } = policy.clone();
        collections.push(Copies {
            name,
            root,
            owner,
            bytes,
            target: copies.into(),
            proven,
            holders: assessment.holders,
            height,
        });
    }
    if let Some(name) =
        names.iter().find(|name| policies.iter().all(|it| !is_among(it, std::slice::from_ref(name))))
    {
        return Err(NodeError::NotHere.because(format!(
            "no policy is for {:?}; `warchain pin add --copies N` makes one",
            text::excerpt(name)
        )));
    }
    collections.sort_by(|a, b| (&a.name, a.owner).cmp(&(&b.name, b.owner)));
    Ok(Audited {
        safe: problems.is_empty() && collections.iter().all(|it| it.proven >= it.target),
        polled: Some(replication.roster.read().polled).filter(|time| *time != Time::default()),
        collections,
        problems,
        quota: replication.config.quota,
        used: used_bytes(&held_copies(&repository)?),
        warnings: Vec::new(),
    })
}

fn is_among(policy: &CopyPolicy, names: &[String]) -> bool {
    names.is_empty()
        || names.iter().any(|name| {
            *name == policy.name || warchain_store::parse_cid(name).is_ok_and(|cid| cid == policy.root)
        })
}
