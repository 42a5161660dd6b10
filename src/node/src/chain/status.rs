//! A chain as this repository knows it.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Error, Result, Time, text};
use warchain_formats::keys::PublicKey;
use warchain_ledger::chain::{
    BALLOT_LIFE, Chain, CrawlerMember, Fork, Member, MemberChange, Membership, Tip, ValidatorSet,
};
use warchain_repository::chain::clock::clock_warning;
use warchain_repository::chain::clone_guard::clone_warning;
use warchain_repository::chain::forks::{self, validators_of};
use warchain_repository::chain::state::{chain_end, home_chain};
use warchain_repository::handle::keys::own_public_key;
use warchain_repository::handle::{Repository, RootKind};
use warchain_store::Cid;

use super::runner::ChainRunner;
use super::session::{ChainSession, server_chain_session};
use crate::context::{Context, Route, define_operation, route};
use crate::error::NodeError;

const ATTENDANCE_BLOCKS: usize = 100;
/// Fewer rounds than this can fail because some proposers are away.
const MANY_ROUNDS: u32 = 10;

/// The state of a repository's chain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ChainStatus {
    /// Its id, once the repository has one.
    #[serde(with = "text::optional")]
    #[schema(value_type = Option<text::CidSchema>)]
    pub chain: Option<Cid>,
    /// How many blocks are here.
    pub height: u64,
    /// The last header, or the genesis block.
    #[serde(with = "text::optional")]
    #[schema(value_type = Option<text::CidSchema>)]
    pub head: Option<Cid>,
    /// Its time.
    pub time: Option<Time>,
    /// `validator`, `crawler` or `follower`.
    #[schema(pattern = "^(validator|crawler|follower)$")]
    pub role: Option<String>,
    /// Who votes on the next block.
    pub validators: Vec<Attendance>,
    /// Their stake.
    pub total_stake: u64,
    /// The stake that a block or a change needs.
    pub quorum: u64,
    /// The other admitted crawlers.
    pub crawlers: Vec<CrawlerMember>,
    /// The keys that have lost a right.
    pub former: Vec<FormerKey>,
    /// The changes that are being voted on.
    pub motions: Vec<OpenMotion>,
    /// The forks that peers have shown.
    pub forks: Vec<Fork>,
    /// This repository's crawls whose commit is still to come.
    pub pending: u64,
    /// The height up to which captures can be looked up.
    pub indexed_height: u64,
    /// How many links to peers on this chain are open; none unless the node is running.
    pub peers: Option<u64>,
    /// How many rounds of voting on the next block have failed; none unless the node is running.
    #[serde(default)]
    pub failed_rounds: Option<u32>,
    /// What an operator should look into.
    pub warnings: Vec<String>,
}

/// A validator, and how it has taken part.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Attendance {
    /// Its key.
    pub key: PublicKey,
    /// The weight of its vote.
    pub stake: u64,
    /// What it is called; may be empty.
    pub name: String,
    /// How many of the last 100 blocks it could have signed.
    pub blocks: u64,
    /// How many of those it did.
    pub signed: u64,
    /// Whether it was heard lately; none unless the node is serving.
    pub online: Option<bool>,
}

/// A key that has lost a right.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct FormerKey {
    /// The key.
    pub key: PublicKey,
    /// Its member's name.
    pub name: String,
    /// `revoked`, `rotated`, `removed` or `slashed`.
    #[schema(pattern = "^(revoked|rotated|removed|slashed)$")]
    pub reason: String,
    /// The height at which it was revoked or slashed.
    pub height: Option<u64>,
}

/// A change that has some votes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct OpenMotion {
    /// The change.
    pub change: MemberChange,
    /// Who has voted for it.
    pub voters: Vec<PublicKey>,
    /// Their stake.
    pub stake: u64,
    /// When those votes lapse.
    pub expires: Time,
}

struct LiveStatus {
    present: HashSet<PublicKey>,
    peers: u64,
    failed_rounds: u32,
    warnings: Vec<String>,
}

/// Tells how far the chain goes, who belongs to it, and how its validators have attended.
pub fn chain_status(context: &Context) -> Result<ChainStatus> {
    // Anyone who can read the repository may ask, also where the server's socket is not theirs.
    match route(context) {
        Ok(Route::Server(server)) => server.ask(&GetChainStatus),
        _ => status_here(context),
    }
}

pub(crate) fn status_in(
    context: &Context,
    repository: &Repository,
    session: Option<&mut ChainSession>,
) -> Result<ChainStatus> {
    let Some(chain) = home_chain(repository)? else { return Ok(ChainStatus::default()) };
    let (live, mut warnings) = match session.map(|session| session.ask(live_status)).transpose() {
        Ok(live) => (live, Vec::new()),
        Err(error) => (None, vec![error.to_string()]),
    };
    let end = chain_end(repository, &chain)?;
    let header = repository.ledger().last_block(&chain, &end).map_err(in_ledger)?.map(|block| block.header);
    let tip = Chain::read(&repository.store, &chain)
        .and_then(|it| Tip::read(&repository.store, it, header))
        .map_err(in_ledger)?;
    let (membership, set, counts) =
        (tip.membership(), tip.validators(), attendance(repository, tip.chain(), end).map_err(in_ledger)?);
    let validators = set.iter().map(|it| {
        let (blocks, signed) = counts.get(&it.key).copied().unwrap_or_default();
        let online =
            live.as_ref().filter(|_| context.server.is_some()).map(|live| live.present.contains(&it.key));
        Attendance { key: it.key, stake: it.stake, name: it.name.clone(), blocks, signed, online }
    });
    let role = match own_public_key(repository)? {
        Some(key) if set.index_of(&key).is_some() => "validator",
        Some(key) if membership.author(&key).is_ok() => "crawler",
        _ => "follower",
    };
    let crawlers = membership.members.iter().filter(|it| it.admitted && it.stake == 0);
    let forks = forks::forks(repository, &chain)?;
    warnings
        .extend(forks.iter().map(Fork::to_string).chain(live.iter().flat_map(|live| live.warnings.clone())));
    warnings.extend(clock_warning(repository, &tip).into_iter().chain(clone_warning(repository)?));
    Ok(ChainStatus {
        chain: Some(chain),
        height: tip.height(),
        head: Some(tip.head()),
        time: Some(tip.time()),
        role: Some(role.into()),
        validators: validators.collect(),
        total_stake: set.total_stake(),
        quorum: set.quorum(),
        crawlers: crawlers.map(|it| CrawlerMember::new(it.key, &it.name)).collect(),
        former: membership.members.iter().flat_map(|member| former_keys(membership, member)).collect(),
        motions: open_motions(membership),
        forks,
        pending: repository.roots().names(RootKind::Pending)?.len() as u64,
        indexed_height: repository.ledger().indexed_height(&chain)?,
        peers: live.as_ref().map(|live| live.peers),
        failed_rounds: live.as_ref().map(|live| live.failed_rounds),
        warnings,
    })
}

fn in_ledger(error: Error) -> Error {
    match error.is_negative_answer() {
        true => NodeError::NotHere
            .because(format!("the ledger is damaged, and `warchain chain sync` fetches it again: {error}")),
        false => error,
    }
}

fn former_keys(membership: &Membership, member: &Member) -> Vec<FormerKey> {
    let lost = |key: &PublicKey| {
        let (reason, height) = match membership.revocation(key) {
            Some(revocation) => ("revoked", Some(revocation.height)),
            None if *key != member.key => ("rotated", None),
            None if member.slashed.is_some() => ("slashed", member.slashed),
            None if !member.admitted => ("removed", None),
            None => return None,
        };
        Some(FormerKey { key: *key, name: member.name.clone(), reason: reason.into(), height })
    };
    member.former.iter().chain([&member.key]).filter_map(lost).collect()
}

fn open_motions(membership: &Membership) -> Vec<OpenMotion> {
    let motions = membership.pending.iter().map(|motion| OpenMotion {
        change: motion.change.clone(),
        voters: motion
            .voters
            .iter()
            .filter_map(|voter| Some(membership.members.get(*voter as usize)?.key))
            .collect(),
        stake: membership.stake_for(motion),
        expires: motion.opened.plus(BALLOT_LIFE),
    });
    motions.filter(|motion| motion.expires > Time::now()).collect()
}

fn live_status(runner: &mut ChainRunner) -> LiveStatus {
    let (replica, set) = (&runner.replica, runner.replica.tip().validators());
    let present = replica.present();
    let warnings = [
        (replica.is_behind(), "a peer has more blocks, and this node is catching up"),
        (replica.is_holding_back(), "this validator signs nothing until it knows that it is not behind"),
        (
            runner.has_listened() && !set.have_quorum(|key| present.contains(key)),
            "the validators that answer have no quorum",
        ),
    ];
    let warnings = warnings.iter().filter(|(holds, _)| *holds).map(|(_, warning)| (*warning).to_owned());
    let clock =
        |(key, error): (_, Duration)| format!("the clock of {key} is {} s from this one", error.as_secs());
    let (height, failed_rounds) = (replica.tip().height() + 1, replica.round());
    let halted = (failed_rounds >= MANY_ROUNDS)
        .then(|| format!("the vote on block {height} has failed {failed_rounds} times"));
    let warnings = warnings.chain(halted).chain(replica.wrong_clocks().into_iter().map(clock)).collect();
    LiveStatus { peers: replica.peer_count() as u64, failed_rounds, present, warnings }
}

/// For each key, how many of the last blocks it could have signed, and how many it did.
fn attendance(repository: &Repository, chain: &Chain, end: Cid) -> Result<HashMap<PublicKey, (u64, u64)>> {
    let mut counts = HashMap::<_, (u64, u64)>::new();
    let mut known: Option<(warchain_common::Digest, ValidatorSet)> = None;
    for block in repository.ledger().blocks_back_from(&chain.id(), end).take(ATTENDANCE_BLOCKS) {
        let block = block?;
        let set = match known.take().filter(|(hash, _)| *hash == block.header.validators) {
            Some((_, set)) => set,
            None => validators_of(&repository.store, chain, &block)?,
        };
        for (place, validator) in (0..).zip(set.iter()) {
            let (blocks, signed) = counts.entry(validator.key).or_default();
            (*blocks, *signed) =
                (*blocks + 1, *signed + u64::from(block.votes.iter().any(|vote| vote.0 == place)));
        }
        known = Some((block.header.validators, set));
    }
    Ok(counts)
}

define_operation!("chain-status", GetChainStatus -> ChainStatus, |context| status_here(context));

fn status_here(context: &Context) -> Result<ChainStatus> {
    let repository = context.reading_unfiltered()?;
    let mut session = context.server.as_ref().map(|it| server_chain_session(context, it));
    status_in(context, &repository, session.as_mut())
}
