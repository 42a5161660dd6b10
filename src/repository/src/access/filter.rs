//! The access filter: whether one viewer may read one block.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::RwLock;
use warchain_common::{Digest, Time};
use warchain_formats::keys::PublicKey;
use warchain_store::index::Index;
use warchain_store::{self, AccessFilter, Cid, WithholdReason, WithholdTerms};

use super::index::copies::CopyMarks;
use super::index::tables::{cid_key, is_kept, roots_containing, rules_covering};
use super::{Action, Rule, RuleId, RuleSet, credentials};
use crate::catalog::url_index::key_of;

/// Who is asking.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Viewer {
    /// Whoever runs the repository. Only closed collections and credentials make an exception for them.
    #[default]
    Owner,
    /// The owner, reading as a named reader of the collection that this rule closes.
    OwnerWithin(RuleId),
    /// Anyone.
    Stranger,
    /// The bearer of the token with this SHA-256.
    Token(Digest),
    /// The peer that authenticated with this key.
    Peer(PublicKey),
    /// The member of staff whose token has this SHA-256.
    Staff(Digest),
    /// Such a member, or else the owner, in a read that the activity record has. Of this repository's own rules, only
    /// those that close a collection still hold.
    Privileged(Option<Digest>),
}

/// Blocks that are withheld temporarily, without a rule.
#[derive(Default)]
pub struct TemporaryFilter {
    /// The blocks received for each pin that has rules. Its rules cannot be resolved until it is complete.
    pub arriving: RwLock<HashMap<Cid, HashSet<u64>>>,
    /// What each peer is being audited on, and so must not fetch.
    pub sampled: RwLock<HashMap<PublicKey, HashSet<u64>>>,
}

impl TemporaryFilter {
    fn covers(&self, viewer: &Viewer, key: u64) -> bool {
        // Recursive, since answering a repair request reads blocks while it holds this lock.
        let is_sampled =
            |peer| self.sampled.read_recursive().get(peer).is_some_and(|keys| keys.contains(&key));
        matches!(viewer, Viewer::Peer(peer) if is_sampled(peer))
            || (*viewer != Viewer::Owner && self.arriving.read().values().any(|keys| keys.contains(&key)))
    }
}

/// What all handles of an open repository share, so that a change reaches each at once.
#[derive(Default)]
pub struct Access {
    rule_set: RwLock<Arc<RuleSet>>,
    pub temporary: TemporaryFilter,
}

impl Access {
    pub fn rule_set(&self) -> Arc<RuleSet> {
        self.rule_set.read().clone()
    }

    pub fn replace(&self, rule_set: RuleSet) {
        *self.rule_set.write() = rule_set.into();
    }
}

/// The access filter of one viewer.
pub struct ViewerFilter {
    pub access: Arc<Access>,
    pub index: Arc<Index>,
    pub viewer: Viewer,
}

impl ViewerFilter {
    fn applies(&self, rule: &Rule) -> bool {
        let is_exempt = match (self.viewer, rule.action) {
            _ if !rule.withholds() => true,
            (Viewer::Owner | Viewer::Privileged(None), Action::Close) => true,
            (Viewer::Staff(hash) | Viewer::Privileged(Some(hash)), Action::Close) => {
                self.access.rule_set().staff_with(&hash).is_some_and(|staff| staff.opens(rule))
            }
            (Viewer::Privileged(_), _) => rule.from.is_none(),
            (Viewer::Peer(key), _) => rule.replica_holders.contains(&key) || rule.peers.contains(&key),
            (Viewer::Token(hash), _) => rule.tokens.iter().any(|token| token.sha256 == hash),
            _ => false,
        };
        !is_exempt && !rule.has_lapsed(Time::now())
    }

    /// The rules that withhold a block from this viewer.
    pub fn rules_against<'a>(
        &self,
        rule_set: &'a RuleSet,
        cid: &Cid,
    ) -> warchain_store::Result<Vec<&'a Rule>> {
        if rule_set.rules().is_empty() {
            return Ok(Vec::new());
        }
        let key = cid_key(cid);
        let covering_rules =
            Vec::from_iter(rules_covering(&self.index, key)?.iter().filter_map(|id| rule_set.rule(id)));
        let holds = |rule: &&Rule| {
            self.applies(rule) && !covering_rules.iter().any(|it| it.excepts.contains(&rule.id))
        };
        let mut rules = Vec::from_iter(covering_rules.iter().copied().filter(holds));
        if rule_set.has_wide_rules() {
            let over = |root| Vec::from_iter(rule_set.rules_over(root).filter(holds));
            let (copies, mut of_roots, mut open) = (CopyMarks::of(&self.index, key)?, Vec::new(), Vec::new());
            for root in roots_containing(&self.index, key)? {
                let before = of_roots.len();
                of_roots.extend(over(root).into_iter().chain(copies.rules_in(rule_set, root).filter(holds)));
                open.extend((of_roots.len() == before).then_some(root));
            }
            // A block stays readable if a public crawl captured it independently.
            for root in open {
                if of_roots.is_empty() || is_kept(&self.index, root)? {
                    of_roots.clear();
                    break;
                }
            }
            rules.extend(of_roots.into_iter().chain(over(key)));
        }
        if rules.iter().any(|rule| self.viewer == Viewer::OwnerWithin(rule.id)) {
            rules.retain(|rule| rule.action != Action::Close);
        }
        Ok(rules)
    }

    /// Whether a block holds credentials that are not for this viewer.
    fn withholds_credentials(&self, rule_set: &RuleSet, key: u64) -> warchain_store::Result<bool> {
        if self.viewer == Viewer::Owner {
            return Ok(false);
        }
        let gives = |rule: &&Rule| match (rule.action, self.viewer) {
            (Action::Reveal, _) => true,
            (Action::Close, Viewer::OwnerWithin(id)) => rule.id == id,
            (Action::Entrust | Action::Close, Viewer::Peer(key)) => {
                rule.peers.contains(&key) || rule.from == Some(key)
            }
            (Action::Entrust | Action::Close, Viewer::Token(hash)) => {
                rule.tokens.iter().any(|it| it.sha256 == hash)
            }
            _ => false,
        };
        let giving = |root: &u64| rule_set.grants_over(*root).chain(rule_set.rules_over(*root)).filter(gives);
        let roots = credentials::roots_with(&self.index, key)?;
        // Another institution's rule applies only to its own crawl, which may link to a block of ours.
        let is_given = roots.iter().flat_map(giving).any(|rule| rule.from.is_none())
            || roots.iter().all(|root| giving(root).next().is_some());
        Ok(!is_given)
    }

    /// Applies URL rules to a URL that has no capture here.
    pub fn refusal_of_url(&self, url: &str) -> Option<warchain_store::Error> {
        let (key, rule_set) = (key_of(url), self.access.rule_set());
        let covers = |rule: &&Rule| rule.roots.is_empty() && rule.prefix().is_some_and(|it| it.covers(&key));
        let covering = Vec::from_iter(rule_set.rules().iter().filter(covers));
        let holds =
            |rule: &&Rule| self.applies(rule) && !covering.iter().any(|it| it.excepts.contains(&rule.id));
        let absent = || format!("{url} has no capture here");
        self.refusal_by(covering.iter().copied().filter(holds), url, absent)
    }

    fn refusal_by<'a>(
        &self,
        rules: impl IntoIterator<Item = &'a Rule>,
        what: &str,
        absent: impl Fn() -> String,
    ) -> Option<warchain_store::Error> {
        let ground_of = |rule: &Rule| match rule.action {
            Action::Block => WithholdReason::Blocked,
            Action::Embargo => WithholdReason::Embargoed,
            _ => WithholdReason::Hidden,
        };
        let rule = rules.into_iter().max_by_key(|rule| (ground_of(rule), rule.until))?;
        let (ground, reason) =
            (ground_of(rule), rule.reason.as_ref().map(|it| format!(" ({it})")).unwrap_or_default());
        let state = match (ground, rule.until) {
            (WithholdReason::Hidden, _) if self.viewer != Viewer::Owner => {
                return Some(warchain_store::Error::withheld(ground, absent()));
            }
            (WithholdReason::Hidden, _) => "excluded".to_owned(),
            (_, Some(until)) => format!("under embargo until {until}"),
            _ => "blocked".to_owned(),
        };
        let terms = WithholdTerms { until: rule.until.map(|it| it.to_string()), note: rule.reason.clone() };
        Some(warchain_store::Error::Withheld {
            reason: ground,
            terms: terms.into(),
            message: format!("{what} is withheld: it is {state}{reason}"),
        })
    }
}

impl AccessFilter for ViewerFilter {
    fn refusal(&self, cid: &Cid) -> warchain_store::Result<Option<warchain_store::Error>> {
        let absent = || warchain_store::Error::Missing((*cid).into()).to_string();
        if self.access.temporary.covers(&self.viewer, cid_key(cid)) {
            return Ok(Some(warchain_store::Error::withheld(WithholdReason::Hidden, absent())));
        }
        let rule_set = self.access.rule_set();
        let rules = self.rules_against(&rule_set, cid)?;
        if !rules.is_empty() {
            return Ok(self.refusal_by(rules, &cid.to_string(), absent));
        }
        let is_withheld = self.withholds_credentials(&rule_set, cid_key(cid))?;
        Ok(is_withheld.then(|| warchain_store::Error::credentials(cid)))
    }

    /// An erased capture is hidden but its node is still served, or its crawl would be incomplete.
    fn hides(&self, cid: &Cid) -> warchain_store::Result<bool> {
        Ok(self.access.rule_set().is_erased_capture(cid) || self.refusal(cid)?.is_some())
    }
}
