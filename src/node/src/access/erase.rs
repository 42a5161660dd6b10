//! Planning an erasure, and carrying it out.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use warchain_common::digest::Hasher;
use warchain_common::{Code, Digest, Error, Observer, Result, text};
use warchain_formats::archive::{Capture, Crawl};
use warchain_repository::access::{Action, Coverage, CoveredCapture, Erasure, RuleIndex, for_each_capture};
use warchain_repository::handle::Repository;
use warchain_repository::handle::indexing::index_roots;
use warchain_repository::handle::rule_scope::roots_in_scope;
use warchain_repository::package::unread_packages;
use warchain_repository::rules::erasure::{has_any, needs_any};
use warchain_repository::rules::request::{NamedCapture, RuleRequest};
use warchain_repository::rules::scope::{crawls_among, reach_of};
use warchain_repository::rules::tombstones::{as_raw, erasure_of, new_blocks, sign_tombstones};
use warchain_store::Cid;
use warchain_store::dag::cbor::{self, TypedNode as _};

use super::enforce::enforce_erasures;
use super::target::rule_for;
use super::unstored::{Unstored, take_unstored, wait_for_running_crawls};
use crate::context::Context;
use crate::context::activity::recorded;
use crate::context::keys::unlock_key;
use crate::context::operation::Operation;
use crate::error::NodeError;

/// What to erase.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Erase {
    /// As for a `RuleRequest`.
    pub target: String,
    /// Takes a URL for itself alone.
    pub exact: bool,
    /// For the tombstone, which partners get.
    pub reason: Option<String>,
    /// Leaves each body that a capture outside the target has too.
    pub spare_shared: bool,
    /// Only tells what would go.
    pub dry_run: bool,
    /// Refuses unless what would go is still what a dry run gave this `plan` for.
    pub plan: Option<Digest>,
}

impl Erase {
    pub fn new(target: impl Into<String>) -> Self {
        Self { target: target.into(), ..Self::default() }
    }
}

/// What an erasure removed, or would.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Erased {
    /// Whether it is done. A dry run removes nothing.
    pub erased: bool,
    /// Stands for all that goes.
    pub plan: Digest,
    /// The captures of the target.
    pub captures: Vec<NamedCapture>,
    /// Other captures that lose their content, since they share a payload or a block with those.
    pub shared: Vec<NamedCapture>,
    /// The archives from `put --url` that have a record of the target. They go whole, even with `spare_shared`.
    pub supplied_archives: Vec<NamedCapture>,
    /// The CIDs of other such archives: those from `add`, and packages that were stored unread.
    pub stored_archives: Vec<String>,
    /// Other captures whose bodies were spared, and so still show what those of the target did.
    pub spared: Vec<NamedCapture>,
    /// The kept originals and the like that go too.
    pub copies: Vec<String>,
    /// How many blocks go.
    pub blocks: u64,
    /// The URLs that stay in the captures' nodes, without which their crawls could not be verified.
    pub remaining_urls: Vec<String>,
    /// The ids of the signed tombstones.
    pub tombstones: Vec<Digest>,
    /// What the erasure does not reach.
    pub warnings: Vec<String>,
}

/// Rewrites the packs without some content, and signs a tombstone that keeps it out.
pub fn erase(context: &Context, request: &Erase) -> Result<Erased> {
    context.execute(request)
}

impl Operation for Erase {
    const NAME: &str = "erase";
    type Output = Erased;

    fn run(&self, context: &Context) -> Result<Erased> {
        if self.plan.is_none() {
            wait_for_running_crawls(context)?;
        }
        let repository = context.writing()?;
        let (reach, dependents, unstored) = plan_erasure(&repository, self, &*context.observer)?;
        let rule_set = repository.access.rule_set();
        let blocks = new_blocks(&repository, &reach);
        let captures =
            Vec::from_iter(reach.captures.iter().filter(|(_, it)| !rule_set.is_erased_capture(&it.cid)));
        if captures.is_empty()
            && unstored.is_empty()
            && !reach.leaves.iter().any(|it| repository.store.has(&as_raw(it)).unwrap_or(true))
        {
            let already = if reach.captures.is_empty() { "" } else { " that is not erased already" };
            return Err(NodeError::NotHere
                .because(format!("{} names nothing here{already}", text::excerpt(&self.target))));
        }
        let mut hasher = Hasher::default();
        blocks
            .iter()
            .chain(dependents.iter().map(|it| Digest::in_cid(&it.cid)).collect::<Vec<_>>().iter())
            .for_each(|it| hasher.update(&it.0));
        let is_archive = |it: &CoveredCapture| reach.whole_files.contains(&it.cid);
        let named = |test: &dyn Fn(&CoveredCapture) -> bool| {
            sorted_captures(captures.iter().map(|(_, it)| *it).filter(|it| test(it)))
        };
        let files = reach.whole_files.iter().filter(|it| !reach.captures.contains_key(&Digest::in_cid(it)));
        let mut report = Erased {
            erased: !self.dry_run,
            plan: hasher.finish(),
            captures: named(&|it| !it.is_shared),
            shared: [named(&|it| it.is_shared && !is_archive(it)), sorted_captures(dependents.iter())]
                .concat(),
            supplied_archives: named(&|it| it.is_shared && is_archive(it)),
            stored_archives: files.map(Cid::to_string).collect(),
            spared: sorted_captures(reach.spared.values()),
            copies: reach.copies.iter().cloned().collect(),
            blocks: blocks.len() as u64,
            remaining_urls: BTreeSet::from_iter(captures.iter().map(|(_, it)| it.url.clone()))
                .into_iter()
                .collect(),
            tombstones: Vec::new(),
            warnings: Vec::new(),
        };
        if self.dry_run {
            return Ok(report);
        }
        if self.plan.is_some_and(|plan| plan != report.plan) {
            return Err(NodeError::InvalidRule.because(
                "the repository has changed since the erasure was shown; nothing is removed, so run the command again",
            ));
        }
        let key = unlock_key(context, &repository)?;
        let erasure = Erasure {
            reason: self.reason.clone(),
            is_order: true,
            captures: captures.iter().map(|(digest, _)| **digest).collect(),
            bodies: reach.bodies.iter().copied().collect(),
            ..erasure_of(&key, &reach, blocks)
        };
        // The record cannot be changed, so it names no URL.
        let size = format!(
            "{} in {}",
            text::counted(captures.len() as u64, "capture"),
            text::counted(report.blocks, "block")
        );
        let detail = Vec::from_iter([size].into_iter().chain(self.reason.clone())).join("; ");
        let first = report.captures.first().map(|it| it.cid).or(reach.whole_files.iter().next().copied());
        let target = first.map_or_else(|| report.plan.to_string(), |cid| cid.to_string());
        report.tombstones =
            recorded(context, ("erase", &target, &detail), || sign_tombstones(&repository, erasure, &key))?;
        unstored.erase()?;
        enforce_erasures(context, &repository)?;
        index_roots(&repository, &*context.observer)?;
        report.warnings.push("backups, exports, and copies at peers that do not accept this key as an authority still have the bytes; those holders go on showing them, unless you block the target too".into());
        Ok(report)
    }
}

fn sorted_captures<'a>(captures: impl Iterator<Item = &'a CoveredCapture>) -> Vec<NamedCapture> {
    let mut named = Vec::from_iter(captures.map(NamedCapture::from));
    named.sort_by(|a, b| (&a.url, a.time).cmp(&(&b.url, b.time)));
    named
}

/// No capture leads to a package that was stored unread, but it is content of its crawl.
fn add_unread_packages(repository: &Repository, crawl: &Cid, reach: &mut Coverage) -> Result<()> {
    let store = &repository.store;
    let Some(node) = Error::if_available(Crawl::read(store, crawl))? else { return Ok(()) };
    for file in node.read_files(store) {
        let Some(file) = Error::if_available(file)? else { continue };
        for package in unread_packages(&file, store)? {
            if !store.is_erased(&package.content)? {
                reach.whole_files.insert(package.content);
            }
            reach.roots.insert(*crawl);
            file.original.iter().chain([&package.content]).try_for_each(|cid| reach.add_blocks(cid))?;
        }
    }
    Ok(())
}

/// Returns what will be erased, the other captures that need any of it, and the records that crawls have not stored
/// yet.
fn plan_erasure<'a>(
    repository: &'a Repository,
    request: &Erase,
    observer: &dyn Observer,
) -> Result<(Coverage<'a>, Vec<CoveredCapture>, Unstored)> {
    let block = RuleRequest {
        exact: request.exact,
        reason: request.reason.clone(),
        ..RuleRequest::new(Action::Block, &request.target)
    };
    let (rule, holders, store) =
        (rule_for(repository, &block)?, roots_in_scope(&repository.store)?, &repository.store);
    let (mut reach, prefix) = (reach_of(repository, &rule)?, rule.prefix());
    reach.spares_shared = request.spare_shared;
    for holder in holders.all().filter(|it| rule.roots.contains(it) || holders.loose.contains(it)) {
        let is_named = |cid: &Cid, capture: &Capture| {
            rule.roots.contains(holder)
                || rule.cid() == Some(*cid)
                || prefix.as_ref().is_some_and(|it| it.covers_url(&capture.url))
        };
        for_each_capture(store, holder, |cid, it| {
            if is_named(cid, it) { reach.add_from(holder, cid, it, false) } else { Ok(()) }
        })?;
    }
    for crawl in crawls_among(repository, &rule.roots)? {
        add_unread_packages(repository, &crawl, &mut reach)?;
    }
    let mut unstored = take_unstored(repository, &rule, &mut reach)?;
    reach.expand_bodies()?;
    for holder in &holders.loose {
        for_each_capture(store, holder, |cid, capture| {
            match capture.body.as_ref().is_some_and(|it| reach.bodies.contains(&it.sha256)) {
                true => reach.add_from(holder, cid, capture, true),
                false => Ok(()),
            }
        })?;
    }
    for holder in holders.all() {
        RuleIndex(repository.catalog())
            .add_plain_files(holder, vec![(rule.id, prefix.as_ref(), &mut reach)])?;
    }
    reach.derived_roots = holders.all().copied().collect();
    reach.finish(prefix.as_ref())?;

    let (mut dependents, mut seen, mut losing) = (Vec::new(), HashSet::new(), Vec::new());
    for (done, holder) in (0..).zip(holders.all()) {
        observer.advance(
            "looking for shared payloads",
            done,
            (holders.kept.len() + holders.loose.len()) as u64,
        );
        let count = dependents.len();
        for_each_capture(store, holder, |cid, capture| {
            if !reach.captures.contains_key(&Digest::in_cid(cid))
                && needs_any(repository, capture, &reach.leaves)?
                && seen.insert(*cid)
            {
                dependents.push(CoveredCapture::new(cid, capture, true));
            }
            Ok(())
        })?;
        let is_plain =
            !matches!(cbor::type_of(&store.get(holder)?).as_deref(), Some(Crawl::TYPE | Capture::TYPE));
        if is_plain && has_any(repository, holder, &reach.leaves)? {
            reach.copies.insert(format!("part or all of the pin {holder}"));
            losing.push(*holder);
        }
        losing.extend((dependents.len() > count).then_some(*holder));
    }
    reach.roots.extend(losing);
    unstored.finish(&mut reach);
    Ok((reach, dependents, unstored))
}
