//! Making, lifting and listing access rules.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use warchain_common::text::{self, counted, excerpt};
use warchain_common::{Digest, Error, Result, Time};
use warchain_formats::archive::Crawl;
use warchain_formats::keys::{self, PublicKey};
use warchain_ledger::chain::Scheme;
use warchain_repository::access::{
    Action, Claims, FoundCredentials, Reach, Reached, ReaderToken, Remembered, Rule, TargetKind, Viewer,
};
use warchain_store::dag::cbor::Node as _;
use warchain_store::{Cid, Roots, short_key};

use crate::holders::holders;
use crate::repository::Repository;
use crate::socket::forward;
use crate::tombstones::ErasureSummary;
use crate::{Node, Request};

const MAX_RULES: usize = 10_000;
/// A report names no more captures than this, though it counts all.
pub(crate) const MAX_NAMED: usize = 1000;

/// A rule to make.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decree {
    /// What it is to do.
    pub action: Action,
    /// The start of URLs, `*.` and a domain, a CID, or a collection's name.
    pub target: String,
    /// Takes a URL for itself alone.
    pub exact: bool,
    /// The end of an embargo.
    pub until: Option<Time>,
    /// What a refused reader is told.
    pub reason: Option<String>,
    /// Further peers that may read a closed collection, or entrusted credentials.
    pub peers: Vec<PublicKey>,
    /// The labels of new tokens for it. One that is in use gets a new token.
    pub tokens: Vec<String>,
    /// Labels, peer ids or keys that may no longer read it.
    pub revoke: Vec<String>,
}

impl Decree {
    /// A rule with no options.
    pub fn new(action: Action, target: impl Into<String>) -> Self {
        let (exact, until, reason, peers, tokens, revoke) = Default::default();
        Self { action, target: target.into(), exact, until, reason, peers, tokens, revoke }
    }
}

/// A capture in a report about access.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Named {
    /// Its CID.
    #[serde(with = "text")]
    pub cid: Cid,
    /// Its URL.
    pub url: String,
    /// Its time.
    pub time: Option<Time>,
}

impl From<&Reached> for Named {
    fn from(Reached { cid, url, time, .. }: &Reached) -> Self {
        Self { cid: *cid, url: url.clone(), time: *time }
    }
}

/// A token, which is shown only this once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewToken {
    /// Whose it is.
    pub label: String,
    /// The secret.
    pub token: String,
}

/// What a change of the rules did. It holds from now on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ruled {
    /// The new rule, unless one was only lifted.
    pub rule: Option<Rule>,
    /// The rules that are no more.
    pub lifted: Vec<Rule>,
    /// How many captures the target has here.
    pub captures: u64,
    /// How many others have the body of one of those, and share its lot.
    pub shared_captures: u64,
    /// The first 1,000 of them.
    pub shared: Vec<Named>,
    /// The kept originals and the like that are withheld too.
    pub copies: Vec<String>,
    /// The tokens that were made.
    pub tokens: Vec<NewToken>,
    /// What the rule cannot do.
    pub warnings: Vec<String>,
}

/// All that is withheld here.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    /// Oldest first.
    pub rules: Vec<Rule>,
    /// Oldest first.
    pub erasures: Vec<ErasureSummary>,
    /// The crawls with credentials that not everyone gets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub credentials: Vec<FoundCredentials>,
}

impl Node {
    /// Makes a rule in place of any like it that this repository has for the same target.
    pub fn decree(&self, decree: &Decree) -> Result<Ruled> {
        forward!(self, |_| Request::Decree(decree.clone()));
        let repository = self.writing()?;
        if decree.action.is_for_credentials() {
            return repository.grant(decree, self);
        }
        let mut rule = repository.rule_for(decree)?;
        let (mut rules, mut ruled) = (repository.access.book().rules().to_vec(), Ruled::default());
        // An embargo and a closure stand apart, so that the end of either opens nothing else.
        let family = |rule: &Rule| if rule.action == Action::Exclude { Action::Block } else { rule.action };
        let is_rival = |old: &Rule| {
            !old.action.is_for_credentials()
                && (rule.action == Action::Allow
                    || old.action == Action::Allow
                    || family(old) == family(&rule))
        };
        ruled.lifted.extend(
            rules.extract_if(.., |old| old.from.is_none() && old.has_target_of(&rule) && is_rival(old)),
        );
        if let Some(old) = ruled.lifted.pop_if(|_| rule.action == Action::Close) {
            rule = Rule { roots: rule.roots, ..old };
        }
        // The keepers of copies go on mending each other.
        rule.keepers.extend(ruled.lifted.iter().flat_map(|old| old.keepers.clone()).collect::<BTreeSet<_>>());

        let mut reach = None;
        if rule.is_wide() {
            for crawl in repository.crawls_among(&rule.roots)? {
                ruled.captures += Crawl::read(&repository.store, &crawl)?.captures.count;
            }
        } else {
            if rule.withholds() {
                Remembered::inherit(&repository.store, &rule, &repository.access.book())?;
            }
            let reach = reach.insert(repository.reach_of(&rule)?);
            reach.finish(rule.prefix().as_ref())?;
            let shared = reach.captures.values().filter(|it| it.is_shared);
            ruled.shared = shared.clone().take(MAX_NAMED).map(Named::from).collect();
            ruled.shared_captures = shared.count() as u64;
            ruled.captures = reach.captures.len() as u64 - ruled.shared_captures;
            ruled.copies.extend(reach.copies.iter().filter(|_| rule.action != Action::Allow).cloned());
        }
        match rule.action {
            Action::Allow => repository.except(&mut rule, &rules, reach.as_ref(), &mut ruled)?,
            Action::Close => repository.admit(&mut rule, decree, &mut ruled)?,
            _ if rule.is_wide() && rule.roots.is_empty() => ruled.warnings.push(format!(
                "there is no collection {} yet; the rule holds from its first put",
                rule.target
            )),
            _ if ruled.captures == 0 && reach.is_some_and(|it| it.leaves.is_empty()) => {
                ruled.warnings.push("nothing here matches it yet; the rule holds for what comes later".into())
            }
            _ => {}
        }
        if rule.action != Action::Allow || !rule.excepts.is_empty() {
            rules.push(rule.clone());
            ruled.rule = Some(rule);
        }
        repository.set_rules(rules, self)?;
        if let Some(rule) = ruled.rule.as_ref().filter(|rule| rule.is_wide() && rule.withholds()) {
            ruled
                .warnings
                .extend(repository.warnings_of_reach(rule, &repository.crawls_among(&rule.roots)?)?);
        }
        Ok(ruled)
    }

    /// Removes the rule with this id, or this repository's rules for a target.
    pub fn lift(&self, name: &str) -> Result<Ruled> {
        forward!(self, |_| Request::Lift { name: name.to_owned() });
        let repository = self.writing()?;
        let mut rules = repository.access.book().rules().to_vec();
        repository.refuse_ambiguous_target(name.trim(), Action::Allow)?;
        let named = [false, true]
            .map(|exact| repository.rule_for(&Decree { exact, ..Decree::new(Action::Block, name) }).ok());
        let is_named = |rule: &mut Rule| {
            name.parse().is_ok_and(|id| rule.id == id)
                || (rule.from.is_none()
                    && (rule.target == name || named.iter().flatten().any(|it| rule.has_target_of(it))))
        };
        let lifted = Vec::from_iter(rules.extract_if(.., is_named));
        if lifted.is_empty() {
            return Err(Error::NotFound(format!(
                "no rule is for {:?}; `warchain access ls` lists them",
                excerpt(name)
            )));
        }
        let kept = repository.kept()?;
        if let Some(copy) = lifted.iter().find_map(|rule| kept.get(&rule.policy?)) {
            return Err(Error::Refused(format!(
                "the rule comes with a copy that is kept for {}, who alone can lift it",
                copy.sponsor
            )));
        }
        repository.set_rules(rules, self)?;
        Ok(Ruled { lifted, ..Ruled::default() })
    }

    /// The rules and erasures. They are for the owner alone, since they name what is hidden.
    pub fn rules(&self) -> Result<Rules> {
        if self.viewer != Viewer::Owner {
            return Err(Error::Refused("only the owner may list the rules".into()));
        }
        let repository = self.inspecting()?;
        let erasures = repository.erasures(&self.custody(&repository)?.keepers_by_root(&repository)?)?;
        let credentials = repository.unrevealed_credentials()?;
        Ok(Rules { rules: repository.access.book().rules().to_vec(), erasures, credentials })
    }
}

impl Repository {
    /// The index learns of the rules before their file does, so none is ever half in force.
    pub fn set_rules(&self, mut rules: Vec<Rule>, node: &Node) -> Result<()> {
        drop_idle_exceptions(&mut rules);
        let old = self.access.book();
        if rules == old.rules() {
            return Ok(());
        }
        if rules.len() > MAX_RULES.max(old.rules().len()) {
            return Err(Error::Refused(format!(
                "a repository has at most {MAX_RULES} rules; name a shorter prefix"
            )));
        }
        let (book, indexing) = (old.with_rules(rules), self.indexing.lock());
        Claims(self.catalog()).prepare(&book, &holders(&self.store)?)?;
        book.write_rules(self.store.folder())?;
        self.access.replace(book);
        drop(indexing);
        self.index_roots(&*node.observer)
    }

    /// Brings a collection's new crawl and version under the rules for that collection.
    pub fn extend_rules(&self, collection: &str, roots: &[Cid], node: &Node) -> Result<()> {
        let mut rules = self.access.book().rules().to_vec();
        for rule in rules
            .iter_mut()
            .filter(|rule| rule.is_for_own_collection(collection) && rule.follows_collection())
        {
            rule.roots.extend(Vec::from_iter(roots.iter().filter(|root| !rule.roots.contains(root))));
        }
        self.set_rules(rules, node)
    }

    /// Makes `allow` an exception to each rule that reaches its target, but for those that name less.
    fn except(
        &self,
        allow: &mut Rule,
        rules: &[Rule],
        reach: Option<&Reach>,
        ruled: &mut Ruled,
    ) -> Result<()> {
        let (claims, book, mut reaching) = (Claims(self.catalog()), self.access.book(), HashSet::new());
        let named = reach
            .iter()
            .flat_map(|it| it.captures.iter().filter(|(_, it)| !it.is_shared).map(|(digest, _)| digest));
        for digest in named
            .chain(reach.iter().flat_map(|it| &it.bodies))
            .chain(&allow.cid().as_ref().map(Digest::in_cid))
        {
            reaching.extend(claims.rules_on(digest)?);
        }
        for holder in reach.iter().flat_map(|it| &it.holders).chain(&allow.roots) {
            reaching.extend(book.rules_over(short_key(holder.hash().digest())).map(|rule| rule.id));
        }
        let kept = self.kept()?;
        // Lifting a collection's own rule must not also open what another collection withholds in it.
        let is_lifting = ruled.lifted.iter().any(Rule::withholds);
        for rule in rules.iter().filter(|rule| rule.withholds() && !rule.has_lapsed(Time::now())) {
            if allow.is_wide() && rule.is_wide() && self.has_copies_among(rule, &allow.roots)? {
                match is_lifting {
                    true => _ = reaching.insert(rule.id),
                    false => allow.excepts.push(rule.id),
                }
            }
            if rule.is_wide() && self.has_copies_among(rule, allow.cid().as_slice())? {
                reaching.insert(rule.id);
            }
            if allow.excepts.contains(&rule.id) && !reaching.contains(&rule.id) {
                continue;
            }
            let prefixes = rule.prefix().zip(allow.prefix());
            let is_around = prefixes.as_ref().is_some_and(|(outer, inner)| inner.is_inside(outer));
            let is_narrower = prefixes.is_some_and(|(inner, outer)| inner.is_inside(&outer))
                || (rule.cid().is_some() && allow.prefix().is_some() && allow.kind != TargetKind::Url);
            if !is_around && !reaching.contains(&rule.id) {
                continue;
            }
            if let Some(sponsor) = rule.policy.and_then(|id| kept.get(&id)).map(|copy| copy.sponsor) {
                ruled.warnings.push(format!(
                    "the rule {} on {} still holds, and only {sponsor} can lift it",
                    rule.id, rule.target
                ));
                continue;
            }
            match is_narrower || allow.is_wide() || rule.action == Action::Close {
                true => ruled.warnings.push(format!(
                    "the rule {} on {} still holds; `warchain access rm` lifts it",
                    rule.id, rule.target
                )),
                false => allow.excepts.push(rule.id),
            }
        }
        if reach.is_some_and(|it| it.captures.values().any(|it| book.is_erased_capture(&it.cid))) {
            ruled.warnings.push("what was erased stays erased".into());
        }
        if ruled.lifted.is_empty() && allow.excepts.is_empty() && ruled.warnings.is_empty() {
            ruled.warnings.push("no rule withholds it, so nothing changes".into());
        }
        Ok(())
    }

    fn has_copies_among(&self, rule: &Rule, roots: &[Cid]) -> Result<bool> {
        let mut touches = roots.iter().map(|root| Claims(self.catalog()).touches(rule, root));
        touches.find(|touches| !matches!(touches, Ok(false))).unwrap_or(Ok(false))
    }

    /// Changes who may read a closed collection.
    fn admit(&self, rule: &mut Rule, decree: &Decree, ruled: &mut Ruled) -> Result<()> {
        name_readers(rule, decree, ruled)?;
        let mut public = 0;
        for root in &rule.roots {
            let batches = self.ledger().batches_of(root)?;
            public +=
                u64::from(batches.iter().any(|it| it.commitment.batch.statement.scheme == Scheme::Plain));
        }
        if public > 0 {
            ruled.warnings.push(format!(
                "closing cannot hide earlier commits: the chain has plain hashes for {}, by which anyone can test a guess at a URL or a text",
                counted(public, "crawl")
            ));
        }
        if rule.roots.is_empty() {
            ruled.warnings.push(format!(
                "{0} has no crawl yet; `warchain put --collection {0}` commits keyed hashes from now on",
                rule.target
            ));
        }
        Ok(())
    }
}

/// Adds the peers and tokens that a decree names, and removes those that it revokes.
pub(crate) fn name_readers(rule: &mut Rule, decree: &Decree, ruled: &mut Ruled) -> Result<()> {
    for name in &decree.revoke {
        let before = rule.peers.len() + rule.tokens.len();
        rule.tokens.retain(|token| token.label != *name);
        rule.peers.retain(|peer| PublicKey::of_key_or_peer(name).ok() != Some(*peer));
        if rule.peers.len() + rule.tokens.len() == before {
            return Err(Error::Refused(format!(
                "{:?} is no token or peer of {}; `warchain access ls` lists them",
                excerpt(name),
                rule.target
            )));
        }
    }
    rule.keepers.retain(|keeper| {
        !decree.revoke.iter().any(|name| PublicKey::of_key_or_peer(name).ok() == Some(*keeper))
    });
    rule.peers = BTreeSet::from_iter([&rule.peers[..], &decree.peers].concat()).into_iter().collect();
    for label in BTreeSet::from_iter(decree.tokens.iter().cloned()) {
        Roots::check_name(&label)?;
        let token = hex::encode(keys::random::<32>()?);
        rule.tokens.retain(|old| old.label != label);
        rule.tokens.push(ReaderToken { label: label.clone(), sha256: Digest::of(token.as_bytes()) });
        ruled.tokens.push(NewToken { label, token });
    }
    Ok(())
}

/// An exception ends with the last of the rules that it was made to.
pub(crate) fn drop_idle_exceptions(rules: &mut Vec<Rule>) {
    let ids = HashSet::<_>::from_iter(rules.iter().map(|rule| rule.id));
    rules.retain(|rule| rule.action != Action::Allow || rule.excepts.iter().any(|id| ids.contains(id)));
}
