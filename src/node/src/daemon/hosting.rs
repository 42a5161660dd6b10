//! Helpers for a front end that runs in the server's process.

use std::collections::HashSet;

use tempfile::TempDir;
use warchain_common::Result;
use warchain_repository::access::{Action, Rule, RuleId, RuleSet, Viewer};
use warchain_store::dag::BlockSource;
use warchain_store::{Cid, IoContext};

use crate::context::{Context, socket};

/// The blocks that are held here. Reading them asks no peer.
pub fn local_blocks(context: &Context) -> Result<impl BlockSource + use<>> {
    Ok(context.reading()?.store)
}

/// The label of the viewer's token and the closed collections that it opens, if some rule names it.
pub fn named_reader(context: &Context) -> Option<(String, Vec<String>)> {
    let (rule_set, mut found) = (context.server.as_ref()?.repository().access.rule_set(), None);
    for rule in rule_set.rules() {
        if let Some(token) = rule.tokens.iter().find(|it| context.viewer == Viewer::Token(it.sha256)) {
            let (_, collections) = found.get_or_insert_with(|| (token.label.clone(), Vec::new()));
            collections.extend((rule.action == Action::Close).then(|| rule.target.clone()));
        }
    }
    found
}

/// The rules that close a collection which the viewer may read.
pub fn closing_rules(context: &Context) -> Vec<RuleId> {
    let Some(server) = &context.server else { return Vec::new() };
    let rule_set = server.repository().access.rule_set();
    rule_set
        .rules()
        .iter()
        .filter(|rule| opens(&rule_set, context.viewer, rule))
        .map(|rule| rule.id)
        .collect()
}

fn opens(rule_set: &RuleSet, viewer: Viewer, rule: &Rule) -> bool {
    match viewer {
        _ if rule.action != Action::Close => false,
        Viewer::Owner => true,
        Viewer::OwnerWithin(id) => rule.id == id,
        Viewer::Staff(hash) => rule_set.staff_with(&hash).is_some_and(|staff| staff.opens(rule)),
        viewer => rule.tokens.iter().any(|it| viewer == Viewer::Token(it.sha256)),
    }
}

/// A rule that closes a crawl or a capture to strangers, and not to the viewer.
pub fn rule_closing(context: &Context, cid: &Cid) -> Result<Option<RuleId>> {
    let repository = context.reading_unfiltered()?;
    let rule_set = repository.access.rule_set();
    let mut rules = repository.filter_for(Viewer::Stranger).rules_against(&rule_set, cid)?;
    rules.extend(rule_set.rules().iter().filter(|rule| rule.roots.contains(cid)));
    Ok(rules.into_iter().find(|rule| opens(&rule_set, context.viewer, rule)).map(|rule| rule.id))
}

/// The crawls of the closed collections that the viewer may read.
pub fn crawls_opened_by_token(context: &Context) -> Result<HashSet<Cid>> {
    let rule_set = context.reading_unfiltered()?.access.rule_set();
    let opens = |rule: &&Rule| opens(&rule_set, context.viewer, rule);
    Ok(rule_set.rules().iter().filter(opens).flat_map(|rule| rule.roots.iter().copied()).collect())
}

/// Whether the viewer needs their token to see a capture.
pub fn is_opened_by_token(context: &Context, capture: &Cid) -> Result<bool> {
    Ok(named_reader(context).is_some()
        && context.clone().seen_by(Viewer::Stranger).reading()?.store.hides(capture)?)
}

/// A private folder on the repository's disk. If the server is killed, the next one removes it.
pub fn spool_folder(context: &Context) -> Result<TempDir> {
    context.server.iter().try_for_each(|server| server.disk.finish_postponed())?;
    let run = socket::run_folder(&context.folder);
    Ok(TempDir::new_in(&run).context("write in", &run)?)
}
