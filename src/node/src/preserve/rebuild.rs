//! Filling an empty repository again from its key and its peers.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warchain_common::text::{self, counted};
use warchain_common::{Error, Result};
use warchain_formats::keys::{KeyFile, PublicKey};
use warchain_ledger::chain::Charter;
use warchain_repository::access::{Action, Rule, TargetKind};
use warchain_store::Cid;

use super::poll::{Circle, Memory};
use crate::Node;
use crate::replicas::{Answer, Question};
use crate::repository::{PINS, Repository, WANTED};
use crate::socket::Route;
use crate::whole::count_captures;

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

impl Node {
    /// Fetches this key's chain, policies, rules, erasures and crawls from its partners. It can be repeated.
    pub fn rebuild(&self, request: &Rebuild) -> Result<Rebuilt> {
        let Route::Here(_intent) = self.route()? else {
            return Err(Error::Refused("`warchain serve` runs on this repository; stop it first".into()));
        };
        self.install_key(request)?;
        let (node, mut rebuilt) = (Node { must_be_known: true, ..self.clone() }, Rebuilt::default());
        if let Some(charter) = node.recall_papers()?
            && node.inspecting()?.home_chain()?.is_none()
        {
            rebuilt.warnings.extend(node.join(&charter)?.warnings);
            // The peers of a chain of one may lack its last blocks.
            node.writing()?.leave_seat(&charter.chain)?;
        }
        let online = node.online()?;
        let (repository, custody) = (&online.repository, node.custody(&online.repository)?);
        let (circle, roots) = (Circle { online: &online, custody: &custody }, repository.store.roots());
        let mut fetch = |name: &str, root: &Cid| match online.pin(root, true, |turn| turn.keep(WANTED, root))
        {
            Err(error) if error.is_negative_answer() => {
                rebuilt.lost.push(name.to_owned());
                Ok(false)
            }
            pinned => pinned.map(|_| true),
        };
        let mut collections = Vec::new();
        for policy in custody.own_policies() {
            if repository.has_all_of(&policy.root)? || fetch(&policy.name, &policy.root)? {
                circle.restore_collection(&policy)?;
                collections.push(policy.name);
            }
        }
        let chain = repository.home_chain()?;
        let committed = chain.map(|chain| repository.ledger().roots_by(&chain, &custody.key)).transpose()?;
        let mut lacking = Vec::new();
        for crawl in committed.unwrap_or_default() {
            lacking.extend(roots.get(PINS, &crawl.to_string())?.is_none().then_some(crawl));
        }
        // Only a policy carries rules, and a peer may have a crawl that is not for everyone.
        node.change_unreviewed(repository, |closed| closed.extend(&lacking))?;
        let mut absent = BTreeSet::new();
        for crawl in lacking {
            if !fetch(&crawl.to_string(), &crawl)? {
                node.release(repository, &crawl)?;
                repository.mark_released([crawl])?;
                absent.extend((!repository.store.has(&crawl)?).then_some(crawl));
            }
        }
        let closed = node.change_unreviewed(repository, |closed| closed.retain(|it| !absent.contains(it)))?;
        rebuilt.warnings.extend((closed > 0).then(|| {
            format!(
                "{} came back without rules, so only you can read that; set the rules again, then run `warchain access rm {UNREVIEWED}`",
                counted(closed as u64, "crawl")
            )
        }));
        let (book, crawls) = (repository.access.book(), repository.crawls()?);
        let captures = count_captures(&repository.store, &crawls)?;
        rebuilt.warnings.push(
            "config.toml does not come back; `serve` takes copies for others again once it has a quota"
                .into(),
        );
        let [crawls, rules, erasures] =
            [crawls.len(), book.rules().len(), book.obeyed.len()].map(|count| count as u64);
        Ok(Rebuilt { chain, collections, crawls, captures, rules, erasures, ..rebuilt })
    }

    /// Changes which crawls are closed for want of their rules, and returns their number.
    fn change_unreviewed(
        &self,
        repository: &Repository,
        change: impl FnOnce(&mut BTreeSet<Cid>),
    ) -> Result<usize> {
        let mut rules = repository.access.book().rules().to_vec();
        let is_it = |rule: &mut Rule| rule.action == Action::Close && rule.is_for_own_collection(UNREVIEWED);
        let old = rules.extract_if(.., is_it).next();
        let rule = old.unwrap_or_else(|| Rule::new(Action::Close, UNREVIEWED.into(), TargetKind::Collection));
        let mut crawls = BTreeSet::from_iter(rule.roots.iter().copied());
        change(&mut crawls);
        let count = crawls.len();
        rules.extend((count > 0).then(|| Rule { roots: crawls.into_iter().collect(), ..rule }));
        repository.set_rules(rules, self).map(|()| count)
    }

    fn install_key(&self, Rebuild { key }: &Rebuild) -> Result<()> {
        let (_lock, present) = (self.wait_for_lock()?, KeyFile::read(&self.key_path())?);
        let Some(path) = key else {
            return present.map(drop).ok_or_else(|| {
                Error::Refused("the repository has no key; --key names the copy of its key.json".into())
            });
        };
        let given = KeyFile::read(path)?
            .ok_or_else(|| Error::Refused(format!("there is no file {}", path.display())))?;
        match present {
            Some(present) if present.public() != given.public() => Err(Error::Refused(format!(
                "{} has another key, {}; name an empty folder with --repo",
                self.folder.display(),
                present.public()
            ))),
            Some(_) => Ok(()),
            None => given.write(&self.key_path()),
        }
    }

    /// Takes this key's papers from every peer that knows it, and returns the chain that they share.
    fn recall_papers(&self) -> Result<Option<Charter>> {
        let online = self.online()?;
        let custody = self.custody(&online.repository)?;
        let (circle, mut memory) = (Circle { online: &online, custody: &custody }, Memory::default());
        let mut keys = BTreeSet::from_iter(online.network.witnesses()?.iter().filter_map(PublicKey::of_peer));
        // Anyone could make up a chain with this key in it.
        let named = Vec::from_iter(online.named_keys());
        circle.poll(&keys, &mut memory, false)?;
        if !keys.iter().any(|key| custody.roster.read().present(key).is_some()) {
            let causes = online
                .dial_failures()
                .into_iter()
                .chain(memory.refusals.iter().map(|(key, cause)| format!("{key}: {cause}")));
            let causes: String = causes.map(|cause| format!("; {cause}")).collect();
            return Err(Error::NotFound(format!(
                "no partner of the key {} answers; --peer names one{causes}",
                custody.key
            )));
        }
        keys.extend(custody.acquaintances(&online.repository)?);
        circle.poll(&keys, &mut memory, false)?;
        let answers = circle.ask(named, |_| Question::Charter {}, ANSWER_TIME)?.into_values();
        let mut charters = Vec::from_iter(answers.filter_map(|(it, _)| {
            if let Answer::Charter(json) = it { Charter::from_json(&json).ok() } else { None }
        }));
        charters.dedup_by_key(|charter| charter.chain);
        match charters.len() {
            0 | 1 => Ok(charters.pop()),
            _ if online.repository.home_chain()?.is_some() => Ok(None),
            _ => Err(Error::Refused(
                "the peers are on different chains; `warchain join` the right one, and rebuild again".into(),
            )),
        }
    }
}
