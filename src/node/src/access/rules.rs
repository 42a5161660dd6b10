//! Adding and removing access rules.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use warchain_common::text::excerpt;
use warchain_common::{Code, Observer, Result};
use warchain_formats::archive::Crawl;
use warchain_repository::access::{Action, Credentials, Rule, RuleId};
use warchain_repository::handle::WriteRepository;
use warchain_repository::handle::held_copies::held_copies;
use warchain_repository::rules::request::{RuleChange, RuleRequest};
use warchain_repository::rules::scope::crawls_among;
use warchain_repository::rules::update::{apply_rule, name_readers, set_rules};
use warchain_store::dag::cbor::TypedNode as _;

use super::target::{refuse_ambiguous_target, rule_for};
use crate::context::Context;
use crate::context::activity::recorded;
use crate::context::operation::Operation;
use crate::error::NodeError;

/// Gives the credentials of a collection or crawl to everyone, or changes who is named for them.
fn grant_credentials(
    repository: &WriteRepository,
    request: &RuleRequest,
    observer: &dyn Observer,
) -> Result<RuleChange> {
    let unfit = || {
        NodeError::InvalidRule
            .because(format!("{:?} is no collection or crawl here", excerpt(&request.target)))
    };
    // Credentials can be granted for the same targets that can be closed.
    let target = rule_for(repository, &RuleRequest { action: Action::Close, ..request.clone() })
        .map_err(|error| if error.is(NodeError::CannotBeClosed) { unfit() } else { error })?;
    let id = RuleId::of(&[&target.id.0[..], b"credentials"].concat());
    let mut rule = Rule { id, action: request.action, ..target };
    if rule.action == Action::Reveal && rule.roots.is_empty() {
        return Err(unfit());
    }
    let (mut rules, mut change) = (repository.access.rule_set().rules().to_vec(), RuleChange::default());
    let is_same = |old: &Rule| old.from.is_none() && old.action == rule.action && old.has_target_of(&rule);
    if let Some(place) = rules.iter().position(is_same) {
        rule = Rule { roots: rule.roots, ..rules.remove(place) };
    }
    if rule.action == Action::Entrust {
        name_readers(&mut rule, request, &mut change)?;
    }
    let mut kinds = BTreeSet::new();
    for crawl in crawls_among(repository, &rule.roots)? {
        change.captures += Crawl::read(&repository.store, &crawl)?.captures.count;
    }
    for root in &rule.roots {
        kinds.extend(Credentials(repository.catalog()).found_in(root)?.into_iter().flat_map(|it| it.kinds));
    }
    change.warnings.extend((rule.action == Action::Reveal && !kinds.is_empty()).then(|| {
        let kinds = Vec::from_iter(kinds.iter().map(ToString::to_string)).join(", ");
        format!("whoever can read it now gets {kinds}")
    }));
    rules.push(rule.clone());
    set_rules(repository, rules, observer)?;
    Ok(RuleChange { rule: Some(rule), ..change })
}

/// Makes a rule in place of any like it that this repository has for the same target.
pub fn add_rule(context: &Context, request: &RuleRequest) -> Result<RuleChange> {
    context.execute(request)
}

impl Operation for RuleRequest {
    const NAME: &str = "add-rule";
    type Output = RuleChange;

    fn run(&self, context: &Context) -> Result<RuleChange> {
        let repository = context.writing()?;
        let action = format!("access-{:?}", self.action).to_lowercase();
        let act = (action.as_str(), self.target.as_str(), &*terms_of(self));
        if self.action.is_for_credentials() {
            return recorded(context, act, || grant_credentials(&repository, self, &*context.observer));
        }
        let rule = rule_for(&repository, self)?;
        recorded(context, act, || apply_rule(&repository, rule, self, &*context.observer))
    }
}

/// What a request says beside its action and target.
fn terms_of(RuleRequest { until, reason, peers, tokens, revoke, .. }: &RuleRequest) -> String {
    let readers = peers.iter().map(ToString::to_string).chain(tokens.iter().cloned());
    let terms = (until.iter().map(|end| format!("until {end}")))
        .chain(readers.map(|reader| format!("for {reader}")))
        .chain(revoke.iter().map(|reader| format!("no longer for {reader}")));
    Vec::from_iter(terms.chain(reason.clone())).join("; ")
}

/// Removes the rule with this id, or this repository's rules for a target.
pub fn remove_rule(context: &Context, name: &str) -> Result<RuleChange> {
    context.execute(&RemoveRule { name: name.to_owned() })
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RemoveRule {
    name: String,
}

impl Operation for RemoveRule {
    const NAME: &str = "remove-rule";
    type Output = RuleChange;

    fn run(&self, context: &Context) -> Result<RuleChange> {
        let name = self.name.as_str();
        let repository = context.writing()?;
        let mut rules = repository.access.rule_set().rules().to_vec();
        refuse_ambiguous_target(&repository, name.trim(), Action::Allow)?;
        let named = [false, true].map(|exact| {
            rule_for(&repository, &RuleRequest { exact, ..RuleRequest::new(Action::Block, name) }).ok()
        });
        let is_named = |rule: &mut Rule| {
            name.parse().is_ok_and(|id| rule.id == id)
                || (rule.from.is_none()
                    && (rule.target == name || named.iter().flatten().any(|it| rule.has_target_of(it))))
        };
        let lifted = Vec::from_iter(rules.extract_if(.., is_named));
        if lifted.is_empty() {
            return Err(NodeError::NotHere
                .because(format!("no rule is for {:?}; `warchain access ls` lists them", excerpt(name))));
        }
        let kept = held_copies(&repository)?;
        if let Some(copy) = lifted.iter().find_map(|rule| kept.get(&rule.policy?)) {
            return Err(NodeError::InvalidRule.because(format!(
                "the rule comes with a copy that is kept for {}, who alone can lift it",
                copy.owner
            )));
        }
        let ids =
            Vec::from_iter(lifted.iter().map(|rule| format!("{:?} {}", rule.action, rule.id).to_lowercase()))
                .join(", ");
        recorded(context, ("access-rm", &lifted[0].target, &ids), || {
            set_rules(&repository, rules, &*context.observer)
        })?;
        Ok(RuleChange { lifted, ..RuleChange::default() })
    }
}
