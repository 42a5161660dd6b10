//! Asking partners for copies of a collection or pin.

use indicatif::DecimalBytes;
use warchain_common::text::counted;
use warchain_common::{Code, Error, Result};
use warchain_formats::keys::PublicKey;
use warchain_repository::handle::Repository;
use warchain_repository::handle::kept::collection_head;
use warchain_repository::rules::credentials::warning_of_unnamed_holders;

use super::policies::{current_policy, issue_policy};
use super::problems::Mismatch;
use super::withdraw::{warning_of_lowering, withdraw_policy};
use crate::context::{Context, define_operation, unlock_key};
use crate::error::NodeError;
use crate::names::local::{collection_meant_by, ipns_name};
use crate::pinning::download::{Pinned, describe_pin};
use crate::pinning::pins::pin;
use crate::replication::partners::{PartnerSession, PollCache};
use crate::replication::records::policy::{CopyPolicy, MAX_COPIES};
use crate::replication::state::{ReplicationState, replication_state};
use crate::transfer::copier::go_online;
use crate::transfer::terms::chain_and_configured_partners;

/// As `pin`, and asks partners to keep it too, until `copies` institutions do, counting this one. A lower number
/// than before makes holders give up their copies, and 0 withdraws the policy.
pub fn replicate(context: &Context, name: &str, copies: u8) -> Result<Pinned> {
    context.execute(&Replicate { name: name.to_owned(), copies })
}

define_operation!(
    "replicate", Replicate { name: String, copies: u8 } -> Pinned,
    |context| replicate_here(context, name, *copies),
    recorded as |pinned| ("pin-copies", pinned.root.to_string(), pinned.copies.unwrap_or_default().to_string())
);

fn replicate_here(context: &Context, name: &str, copies: u8) -> Result<Pinned> {
    if copies > MAX_COPIES {
        return Err(
            NodeError::ReplicationRefused.because(format!("a policy asks for at most {MAX_COPIES} copies"))
        );
    }
    let name = collection_meant_by(&context.reading_unfiltered()?, name)?.map_or(name, |(name, _)| name);
    if copies == 0
        && let Some((root, transfer)) = withdraw_policy(context, name)?
    {
        let (captures, chains, holders) = Default::default();
        let lost = Pinned { root, name: None, captures, chains, copies: None, holders, transfer };
        let here =
            Error::if_available(describe_pin(&context.reading_unfiltered()?, &root, lost.transfer.clone()))?;
        let followed =
            ipns_name(&context.reading_unfiltered()?, name)?.map(|(ipns, path)| format!("{ipns}{path}"));
        return Ok(Pinned { name: followed, copies: Some(0), ..here.unwrap_or(lost) });
    }
    let own_head = collection_head(&context.reading_unfiltered()?, name)?;
    let mut pinned = match own_head {
        Some(head) => describe_pin(&context.reading_unfiltered()?, &head, Default::default())?,
        None => pin(context, name)?,
    };
    pinned.copies = Some(copies);
    if copies == 0 {
        // A path leads to its CID only now.
        let by_path = own_head.is_none() && pinned.name.is_none();
        let withdrawn = by_path.then(|| withdraw_policy(context, &pinned.root.to_string())).transpose()?;
        let none = || vec![format!("no copies of {name} were asked for")];
        pinned.transfer.warnings.extend(withdrawn.flatten().map_or_else(none, |it| it.1.warnings));
        return Ok(pinned);
    }
    let identified = Context { needs_own_key: true, ..context.clone() };
    let online = go_online(&identified)?;
    let (repository, replication) = (&online.repository, replication_state(&identified, &online.repository)?);
    let (session, mut cache) =
        (PartnerSession { online: &online, replication: &replication }, PollCache::default());
    session.poll(&replication.known_keys(repository)?, &mut cache, false)?;
    let name =
        own_head.map(|_| name.to_owned()).or(pinned.name.clone()).unwrap_or_else(|| pinned.root.to_string());
    let draft = current_policy(&replication, repository, name, pinned.root, copies, None)?;
    let assessment = replication.assess(&draft);
    let holders = assessment.holders.iter().filter(|it| it.in_place && !it.own).map(|it| it.key);
    pinned.holders =
        [replication.key].into_iter().chain(holders).chain(assessment.takers).take(copies.into()).collect();
    if pinned.holders.len() < copies.into() {
        return Err(too_few_holders(&replication, repository, &draft, &pinned.holders, &cache)?);
    }
    let old = replication.records.read().policy(&draft.id()).filter(|it| it.is_live()).cloned();
    if let Some(old) = old {
        pinned.transfer.warnings.extend(warning_of_lowering(&replication, &old, copies));
        if let Some(Mismatch::Diverged(_)) = Mismatch::of(repository, &old)? {
            pinned.transfer.warnings.push(format!(
                "{} no longer includes {1}; its holders hold that version until `warchain pin add {1} --copies 0`",
                old.name, old.root
            ));
        }
    }
    issue_policy(&replication, repository, draft, &unlock_key(&identified, repository)?)?;
    pinned.transfer.warnings.extend(warning_of_unnamed_holders(repository, &pinned.root, &pinned.holders)?);
    if context.server.is_none() && copies > 1 {
        pinned
            .transfer
            .warnings
            .push("the partners get their copies only while `warchain serve` runs here".into());
    }
    Ok(pinned)
}

/// The error for a policy that too few partners can meet, with each partner's reason.
fn too_few_holders(
    replication: &ReplicationState,
    repository: &Repository,
    draft: &CopyPolicy,
    able: &[PublicKey],
    cache: &PollCache,
) -> Result<Error> {
    let (roster, mut partners) =
        (replication.roster.read(), chain_and_configured_partners(repository, &replication.config)?);
    partners.retain(|key, _| !able.contains(key));
    let reason = |(key, name): (&PublicKey, &String)| {
        let reason = match (roster.present(key), cache.refusals.get(key)) {
            _ if !draft.includes(key) => "it is not among the peers of this closed collection".into(),
            (None, Some(refusal)) => refusal.clone(),
            (None, None) => "it does not answer".into(),
            (Some(status), _) if status.quota == 0 => "it has set no quota".into(),
            (Some(status), _) if !status.consents_to(&replication.key) => {
                "it does not have this key among its partners".into()
            }
            (Some(status), _) if status.holding(&draft.id()).is_some() => {
                "it has lost its place as a holder".into()
            }
            (Some(status), _) => format!(
                "its quota has no room for it, with {} of {} left",
                DecimalBytes(status.room()),
                DecimalBytes(status.quota)
            ),
        };
        format!("; {}: {reason}", key.named(name))
    };
    let reasons = match partners.iter().map(reason).collect::<String>() {
        none if none.is_empty() => {
            "; name further partners in config.toml, or join a chain that has more members".into()
        }
        reasons => reasons,
    };
    let (size, able) = (DecimalBytes(draft.bytes), counted(able.len() as u64, "institution"));
    Ok(NodeError::ReplicationRefused.because(format!(
        "{} ({size}) is kept here, but only {able} of {} can keep a copy{reasons}",
        draft.name, draft.copies
    )))
}
