//! What the target of a rule or an erasure stands for.

use std::collections::BTreeSet;

use warchain_common::text::{self, excerpt};
use warchain_common::{Error, Result, Time};
use warchain_formats::archive::{Capture, Commit, Crawl, File};
use warchain_replay::whole_url;
use warchain_repository::access::{Action, Reach, Remembered, Rule, TargetKind};
use warchain_store::Cid;
use warchain_store::dag::cbor::{self, Node as _};

use crate::repository::{Repository, crawls_in_pin};
use crate::rules::Decree;
use crate::target::Target;

const MAX_REASON_BYTES: usize = 1000;

impl Repository {
    /// Reads a decree's target, and refuses options that do not fit.
    pub fn rule_for(&self, Decree { action, target, exact, until, reason, .. }: &Decree) -> Result<Rule> {
        let refuse = |cause: String| Err(Error::Refused(cause));
        let (target, now) = (target.trim(), Time::now());
        if reason.as_ref().is_some_and(|reason| reason.len() > MAX_REASON_BYTES) {
            return refuse(format!("a reason has at most {MAX_REASON_BYTES} bytes"));
        }
        match (*action == Action::Embargo, until) {
            (true, Some(until)) if *until <= now => {
                return refuse(format!("{until} is past, so the embargo would withhold nothing"));
            }
            (true, None) | (false, Some(_)) => {
                return refuse("an embargo, and no other rule, needs the date of its end".into());
            }
            _ => {}
        }
        let rule = |kind, target: String, roots| Rule {
            until: *until,
            reason: reason.clone(),
            roots,
            ..Rule::new(*action, target, kind)
        };
        let cid = match self.read_target(target, *action)? {
            Target::Collection(name) => {
                return Ok(rule(TargetKind::Collection, name.into(), self.roots_of_collection(name)?));
            }
            Target::Cid(cid) => Some(cid),
            Target::Url => None,
        };
        let block = cid.map(|cid| Error::if_available(self.store.get(&cid))).transpose()?.flatten();
        let is_committed =
            cid.map_or(Ok(false), |cid| self.ledger().batches_of(&cid).map(|it| !it.is_empty()))?;
        match (cid, block.as_ref().and_then(cbor::type_of).as_deref()) {
            (Some(cid), Some(Crawl::TYPE | Commit::TYPE)) => {
                let roots = BTreeSet::from_iter(crawls_in_pin(&self.store, &cid)?.into_iter().chain([cid]));
                Ok(rule(TargetKind::Root, cid.to_string(), roots.into_iter().collect()))
            }
            (Some(cid), None) if is_committed || (*action == Action::Close && block.is_some()) => {
                Ok(rule(TargetKind::Root, cid.to_string(), vec![cid]))
            }
            _ if *action == Action::Close => refuse(format!(
                "{:?} is no collection or crawl, and only those can be closed",
                excerpt(target)
            )),
            (Some(cid), kind) => {
                let is_ledger = block.as_ref().map_or(Ok(false), |block| self.ledger().is_entries(block))?;
                match kind
                    .filter(|kind| ![Capture::TYPE, File::TYPE].contains(kind))
                    .or(is_ledger.then_some("batch's entries"))
                {
                    Some(kind) => {
                        refuse(format!("{cid} is a {}, which holds no content", text::printable(kind)))
                    }
                    None => Ok(rule(TargetKind::Cid, cid.to_string(), Vec::new())),
                }
            }
            (None, _) => {
                let url = match target.strip_prefix("*.") {
                    Some(domain) if domain.trim_end_matches('/').contains('/') => {
                        return refuse("after *. comes a domain, with no path".into());
                    }
                    Some(domain) => whole_url(domain).map(|_| target.to_owned())?,
                    None => whole_url(target.trim_end_matches('*'))?,
                };
                Ok(rule(if *exact { TargetKind::Url } else { TargetKind::Prefix }, url, Vec::new()))
            }
        }
    }

    /// What a collection holds now, and all that its rules have covered before.
    fn roots_of_collection(&self, name: &str) -> Result<Vec<Cid>> {
        let book = self.access.book();
        let ruled = book.rules().iter().filter(|rule| rule.is_for_own_collection(name));
        let mut roots = BTreeSet::from_iter(ruled.flat_map(|rule| &rule.roots).copied());
        if let Some(head) = self.collection(name)? {
            roots.extend(self.versions_and_crawls(&head)?);
        }
        Ok(roots.into_iter().collect())
    }

    /// The versions of a collection from `head` back, and their crawls; or just `head`.
    pub fn versions_and_crawls(&self, head: &Cid) -> Result<Vec<Cid>> {
        let (mut roots, mut next) = (Vec::new(), Some(*head));
        while let Some(cid) = next {
            let commit = Commit::from_block(&self.store.get(&cid)?).ok();
            roots.extend([cid].into_iter().chain(commit.as_ref().map(|it| it.adds)));
            next = commit.and_then(|it| it.parent);
        }
        Ok(roots)
    }

    pub fn crawls_among(&self, roots: &[Cid]) -> Result<Vec<Cid>> {
        let kept = self.crawls()?;
        Ok(roots.iter().copied().filter(|root| kept.binary_search(root).is_ok()).collect())
    }

    /// The captures that a rule by URL or CID names in the catalog.
    pub fn reach_of(&self, rule: &Rule) -> Result<Reach<'_>> {
        let mut reach = Reach::new(self.catalog(), &[]);
        reach.keeps_to_named = rule.action == Action::Allow;
        rule.prefix().iter().try_for_each(|prefix| reach.take_urls(prefix))?;
        rule.cid().iter().try_for_each(|cid| reach.take_cid(cid))?;
        reach.take_bodies(Remembered::read(&self.store, &rule.id)?.bodies);
        Ok(reach)
    }
}
