//! Filling an empty repository again from its key and its peers.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warchain_common::text::{self, counted};
use warchain_common::{Code, Observer, Result};
use warchain_formats::keys::{KeyFile, PublicKey};
use warchain_ledger::chain::GenesisFile;
use warchain_repository::access::{Action, Rule, TargetKind};
use warchain_repository::chain::clone_guard::remove_clone_guard;
use warchain_repository::chain::state::home_chain;
use warchain_repository::handle::completeness::count_captures;
use warchain_repository::handle::kept::{all_crawls, has_all_of, keep_root, mark_released};
use warchain_repository::handle::{RootKind, WriteRepository};
use warchain_repository::pins::release::release_pins;
use warchain_repository::rules::update::set_rules;
use warchain_store::Cid;

use super::owner::policies::restore_collection;
use super::partners::{PartnerSession, PollCache};
use super::records::message::{PartnerAnswer, PartnerQuestion};
use super::state::replication_state;
use crate::chain::join::join;
use crate::context::{Context, Route, route};
use crate::error::NodeError;
use crate::pinning::download::pin_root;
use crate::transfer::copier::go_online;

const ANSWER_TIME: Duration = Duration::from_secs(15);
/// The target of the rule that closes the crawls whose own rules are not known.
const UNREVIEWED: &str = "rebuilt-without-rules";

/// What to rebuild a repository from, beside the node's peers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rebuild {
    /// A copy of its `key.json`, unless that is in place.
    pub key: Option<PathBuf>,
}

/// What came back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rebuilt {
    /// The chain that it is a member of, if a peer is on that too.
    #[serde(with = "text::optional")]
    pub chain: Option<Cid>,
    /// The collections and pins that it had asked for copies of.
    pub collections: Vec<String>,
    /// The crawls that it keeps now.
    pub crawls: u64,
    /// Their captures.
    pub captures: u64,
    /// Its access rules.
    pub rules: u64,
    /// The erasures that it obeys.
    pub erasures: u64,
    /// The collections, and the crawls that it had committed, that no peer gave whole.
    pub lost: Vec<String>,
    /// What is left to do by hand.
    pub warnings: Vec<String>,
}

/// Fetches this key's chain, policies, rules, erasures and crawls from its partners. It can be repeated.
pub fn rebuild(context: &Context, request: &Rebuild) -> Result<Rebuilt> {
    let Route::Here(_intent) = route(context)? else {
        return Err(
            NodeError::ServerConflict.because("`warchain serve` runs on this repository; stop it first")
        );
    };
    install_key(context, request)?;
    let (identified, mut rebuilt) = (Context { needs_own_key: true, ..context.clone() }, Rebuilt::default());
    if let Some(genesis) = recover_records(&identified)?
        && home_chain(&identified.reading_unfiltered()?)?.is_none()
    {
        rebuilt.warnings.extend(join(&identified, &genesis)?.warnings);
        // The peers of a chain of one may lack its last blocks.
        let repository = identified.writing()?;
        remove_clone_guard(&repository, &genesis.chain)?;
    }
    let online = go_online(&identified)?;
    let (repository, replication) = (&online.repository, replication_state(&identified, &online.repository)?);
    let (session, roots) =
        (PartnerSession { online: &online, replication: &replication }, repository.roots());
    let mut fetch = |name: &str, root: &Cid| match pin_root(&online, root, true, |writable| {
        keep_root(writable, RootKind::Wanted, root)
    }) {
        Err(error) if error.is_negative_answer() => {
            rebuilt.lost.push(name.to_owned());
            Ok(false)
        }
        pinned => pinned.map(|_| true),
    };
    let mut collections = Vec::new();
    for policy in replication.own_policies() {
        if has_all_of(repository, &policy.root)? || fetch(&policy.name, &policy.root)? {
            restore_collection(&session, &policy)?;
            collections.push(policy.name);
        }
    }
    let chain = home_chain(repository)?;
    let committed = chain.map(|chain| repository.ledger().roots_by(&chain, &replication.key)).transpose()?;
    let mut lacking = Vec::new();
    for crawl in committed.unwrap_or_default() {
        lacking.extend(roots.get(RootKind::Pins, &crawl.to_string())?.is_none().then_some(crawl));
    }
    // Only a policy carries rules, and a peer may have a crawl that is not for everyone.
    change_unreviewed(&online.writing()?, |closed| closed.extend(&lacking), &*identified.observer)?;
    let mut absent = BTreeSet::new();
    for crawl in lacking {
        if !fetch(&crawl.to_string(), &crawl)? {
            release_pins(&online.writing()?, &[crawl], &*identified.observer)?;
            mark_released(repository, [crawl])?;
            absent.extend((!repository.store.has(&crawl)?).then_some(crawl));
        }
    }
    let drop_absent = |closed: &mut BTreeSet<Cid>| closed.retain(|it| !absent.contains(it));
    let closed = change_unreviewed(&online.writing()?, drop_absent, &*identified.observer)?;
    rebuilt.warnings.extend((closed > 0).then(|| {
        format!(
            "{} came back without rules, so only you can read that; set the rules again, then run `warchain access rm {UNREVIEWED}`",
            counted(closed as u64, "crawl")
        )
    }));
    let (rule_set, crawls) = (repository.access.rule_set(), all_crawls(repository)?);
    let captures = count_captures(&repository.store, &crawls)?;
    rebuilt.warnings.push(
        "config.toml does not come back; `serve` takes copies for others again once it has a quota".into(),
    );
    let [crawls, rules, erasures] =
        [crawls.len(), rule_set.rules().len(), rule_set.obeyed.len()].map(|count| count as u64);
    Ok(Rebuilt { chain, collections, crawls, captures, rules, erasures, ..rebuilt })
}

/// Changes which crawls are closed because their rules are unknown, and returns their number.
fn change_unreviewed(
    repository: &WriteRepository,
    change: impl FnOnce(&mut BTreeSet<Cid>),
    observer: &dyn Observer,
) -> Result<usize> {
    let mut rules = repository.access.rule_set().rules().to_vec();
    let is_it = |rule: &mut Rule| rule.action == Action::Close && rule.is_for_own_collection(UNREVIEWED);
    let old = rules.extract_if(.., is_it).next();
    let rule = old.unwrap_or_else(|| Rule::new(Action::Close, UNREVIEWED.into(), TargetKind::Collection));
    let mut crawls = BTreeSet::from_iter(rule.roots.iter().copied());
    change(&mut crawls);
    let count = crawls.len();
    rules.extend((count > 0).then(|| Rule { roots: crawls.into_iter().collect(), ..rule }));
    set_rules(repository, rules, observer).map(|()| count)
}

fn install_key(context: &Context, Rebuild { key }: &Rebuild) -> Result<()> {
    let (_lock, present) = (context.wait_for_lock()?, KeyFile::read(&context.key_path())?);
    let Some(path) = key else {
        return present.map(drop).ok_or_else(|| {
            NodeError::ServerConflict
                .because("the repository has no key; --key names the copy of its key.json")
        });
    };
    let given = KeyFile::read(path)?
        .ok_or_else(|| NodeError::ServerConflict.because(format!("there is no file {}", path.display())))?;
    match present {
        Some(present) if present.public() != given.public() => {
            Err(NodeError::ServerConflict.because(format!(
                "{} has another key, {}; name an empty folder with --repo",
                context.folder.display(),
                present.public()
            )))
        }
        Some(_) => Ok(()),
        None => given.write(&context.key_path()),
    }
}

/// Takes this key's records from every peer that knows it, and returns the chain that they share.
fn recover_records(context: &Context) -> Result<Option<GenesisFile>> {
    let online = go_online(context)?;
    let replication = replication_state(context, &online.repository)?;
    let (session, mut cache) =
        (PartnerSession { online: &online, replication: &replication }, PollCache::default());
    let mut keys =
        BTreeSet::from_iter(online.network.evidence_peers()?.iter().filter_map(PublicKey::of_peer));
    // Anyone could make up a chain with this key in it.
    let named = Vec::from_iter(online.named_keys());
    session.poll(&keys, &mut cache, false)?;
    if !keys.iter().any(|key| replication.roster.read().present(key).is_some()) {
        let causes = online
            .dial_failures()
            .into_iter()
            .chain(cache.refusals.iter().map(|(key, cause)| format!("{key}: {cause}")));
        let causes: String = causes.map(|cause| format!("; {cause}")).collect();
        return Err(NodeError::NotHere.because(format!(
            "no partner of the key {} answers; --peer names one{causes}",
            replication.key
        )));
    }
    keys.extend(replication.known_keys(&online.repository)?);
    session.poll(&keys, &mut cache, false)?;
    let answers = session.ask(named, |_| PartnerQuestion::Genesis {}, ANSWER_TIME)?.into_values();
    let mut genesis_files = Vec::from_iter(answers.filter_map(|(it, _)| {
        if let PartnerAnswer::Genesis(json) = it { GenesisFile::from_json(&json).ok() } else { None }
    }));
    genesis_files.dedup_by_key(|genesis| genesis.chain);
    match genesis_files.len() {
        0 | 1 => Ok(genesis_files.pop()),
        _ if home_chain(&online.repository)?.is_some() => Ok(None),
        _ => Err(NodeError::ServerConflict
            .because("the peers are on different chains; `warchain join` the right one, and rebuild again")),
    }
}
