//! Asking partners for copies, and keeping that policy in step with its collection.

use std::collections::BTreeSet;

use indicatif::DecimalBytes;
use warchain_common::text::counted;
use warchain_common::{Error, Result, Time};
use warchain_formats::archive::Crawl;
use warchain_formats::keys::{PublicKey, SecretKey};
use warchain_repository::access::{Action, Rule};
use warchain_store::dag::Walk;
use warchain_store::dag::cbor::Node as _;
use warchain_store::{Cid, MAX_BLOCK_BYTES};

use super::Custody;
use super::poll::{Circle, Memory};
use super::problems::Mismatch;
use crate::follow::descends_from;
use crate::put::check_collection_name;
use crate::replicas::{Demand, MAX_COPIES, Paper, Policy, Tally};
use crate::repository::{COLLECTIONS, PINS, Repository, WANTED, crawls_in_pin};
use crate::socket::forward;
use crate::upkeep::crawl_bytes;
use crate::{Node, Pinned, Request};

impl Node {
    /// As [`Node::pin`], and has partners keep it too, until `copies` institutions do with this one.
    /// A lower number than before has keepers give up their copies, and 0 withdraws the wish.
    pub fn replicate(&self, name: &str, copies: u8) -> Result<Pinned> {
        forward!(self, |_| Request::Replicate { name: name.to_owned(), copies });
        if copies > MAX_COPIES {
            return Err(Error::Refused(format!("a policy asks for at most {MAX_COPIES} copies")));
        }
        let name = self.inspecting()?.collection_meant_by(name)?.map_or(name, |(name, _)| name);
        if copies == 0
            && let Some((root, transfer)) = self.withdraw_policy(name)?
        {
            let (captures, chains, keepers) = Default::default();
            let lost = Pinned { root, name: None, captures, chains, copies: None, keepers, transfer };
            let here = Error::if_available(self.inspecting()?.pinned(&root, lost.transfer.clone()))?;
            let followed = self.inspecting()?.ipns_name(name)?.map(|(ipns, path)| format!("{ipns}{path}"));
            return Ok(Pinned { name: followed, copies: Some(0), ..here.unwrap_or(lost) });
        }
        let own_head = self.inspecting()?.collection(name)?;
        let mut pinned = match own_head {
            Some(head) => self.inspecting()?.pinned(&head, Default::default())?,
            None => self.pin(name)?,
        };
        pinned.copies = Some(copies);
        if copies == 0 {
            // A path leads to its CID only now.
            let by_path = own_head.is_none() && pinned.name.is_none();
            let withdrawn = by_path.then(|| self.withdraw_policy(&pinned.root.to_string())).transpose()?;
            let none = || vec![format!("no copies of {name} were asked for")];
            pinned.transfer.warnings.extend(withdrawn.flatten().map_or_else(none, |it| it.1.warnings));
            return Ok(pinned);
        }
        let node = Node { must_be_known: true, ..self.clone() };
        let online = node.online()?;
        let (repository, custody) = (&online.repository, node.custody(&online.repository)?);
        let (circle, mut memory) = (Circle { online: &online, custody: &custody }, Memory::default());
        circle.poll(&custody.acquaintances(repository)?, &mut memory, false)?;
        let name = own_head
            .map(|_| name.to_owned())
            .or(pinned.name.clone())
            .unwrap_or_else(|| pinned.root.to_string());
        let demand = custody.demand(repository, name, pinned.root, copies, None)?;
        let tally = Tally::of(
            &demand,
            &custody.papers.read(),
            &custody.roster.read(),
            &custody.key,
            custody.periods,
            Time::now(),
        );
        let keepers = tally.keepers.iter().filter(|it| it.in_place && !it.own).map(|it| it.key);
        pinned.keepers =
            [custody.key].into_iter().chain(keepers).chain(tally.takers).take(copies.into()).collect();
        if pinned.keepers.len() < copies.into() {
            return Err(custody.want_of_room(repository, &demand, &pinned.keepers, &memory)?);
        }
        let old = custody.papers.read().policy(&demand.id()).filter(|it| it.is_live()).cloned();
        if let Some(old) = old {
            pinned.transfer.warnings.extend(custody.warning_of_lowering(&old, copies));
            if let Some(Mismatch::Diverged(_)) = Mismatch::of(repository, &old)? {
                pinned.transfer.warnings.push(format!(
                    "{} no longer includes {1}; its keepers hold that version until `warchain pin add {1} --copies 0`",
                    old.name, old.root
                ));
            }
        }
        custody.issue(repository, demand, &node.unlock(repository)?)?;
        pinned
            .transfer
            .warnings
            .extend(repository.warning_of_unnamed_keepers(&pinned.root, &pinned.keepers)?);
        if self.served.is_none() && copies > 1 {
            pinned
                .transfer
                .warnings
                .push("the partners get their copies only while `warchain serve` runs here".into());
        }
        Ok(pinned)
    }
}

impl Custody {
    pub(super) fn own_policies(&self) -> Vec<Demand> {
        self.papers.read().live().filter(|policy| policy.sponsor == self.key).cloned().collect()
    }

    /// What this node would ask for now. `bytes` is the size of `root`, if that is known.
    fn demand(
        &self,
        repository: &Repository,
        name: String,
        root: Cid,
        copies: u8,
        bytes: Option<u64>,
    ) -> Result<Demand> {
        let has_rules = !repository.access.book().rules().is_empty();
        let mut roots = if has_rules { repository.versions_and_crawls(&root)? } else { Vec::new() };
        let (rules, mut circle) = (repository.rules_to_share(&roots)?, self.partners(repository)?);
        for closure in rules.iter().filter(|rule| rule.action == Action::Close) {
            circle.retain(|key| closure.peers.contains(key));
        }
        roots.retain(|_| !rules.is_empty());
        let old = self.papers.read().policy(&Demand::id_of(&self.key, &name)).cloned();
        let earlier =
            BTreeSet::from_iter(old.iter().flat_map(|old| old.circle.iter().chain(&old.former)).copied());
        Ok(Demand {
            sponsor: self.key,
            name,
            root,
            copies,
            bytes: bytes.map_or_else(|| repository.bytes_under(&root), Ok)?,
            former: earlier.difference(&circle).copied().collect(),
            circle: circle.into_iter().collect(),
            issued: old.map(|old| old.issued).unwrap_or_default(),
            rules,
            roots,
        })
    }

    pub(super) fn issue(&self, repository: &Repository, demand: Demand, key: &SecretKey) -> Result<()> {
        let policy =
            Policy::sign(Demand { issued: Time::now().max(Time(demand.issued.0 + 1)), ..demand }, key)?;
        if policy.to_bytes()?.len() > MAX_BLOCK_BYTES {
            let name = &policy.content.name;
            return Err(Error::OverLimit(format!(
                "the policy for {name} is over 1 MiB with its rules and crawls; split the collection"
            )));
        }
        let (name, is_live) = (policy.content.name.clone(), policy.content.is_live());
        self.papers.write().add(Paper::Policy(policy))?;
        self.note_policy(repository, &name, is_live)?;
        self.news.ring();
        Ok(())
    }

    /// The refusal of a policy that too few can meet, with the reason of each partner that cannot.
    fn want_of_room(
        &self,
        repository: &Repository,
        demand: &Demand,
        able: &[PublicKey],
        memory: &Memory,
    ) -> Result<Error> {
        let (roster, mut partners) = (self.roster.read(), repository.partners(&self.config)?);
        partners.retain(|key, _| !able.contains(key));
        let reason = |(key, name): (&PublicKey, &String)| {
            let reason = match (roster.present(key), memory.refusals.get(key)) {
                _ if !demand.includes(key) => "it is not among the peers of this closed collection".into(),
                (None, Some(refusal)) => refusal.clone(),
                (None, None) => "it does not answer".into(),
                (Some(status), _) if status.quota == 0 => "it has set no quota".into(),
                (Some(status), _) if !status.consents_to(&self.key) => {
                    "it does not have this key among its partners".into()
                }
                (Some(status), _) if status.holding(&demand.id()).is_some() => {
                    "it has lost its place as a keeper".into()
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
        let (size, able) = (DecimalBytes(demand.bytes), counted(able.len() as u64, "institution"));
        Ok(Error::Refused(format!(
            "{} ({size}) is kept here, but only {able} of {} can keep a copy{reasons}",
            demand.name, demand.copies
        )))
    }
}

impl Circle<'_> {
    /// Signs anew each own policy whose collection, rules or partners have changed.
    pub(super) fn renew_policies(&self, key: &SecretKey) -> Result<()> {
        let (custody, repository) = (self.custody, &self.online.repository);
        for old in custody.own_policies() {
            if !repository.has_all_of(&old.root)? {
                continue;
            }
            self.restore_collection(&old)?;
            // A repository that was restored from an old backup must not turn the copies back.
            let head = repository
                .resolve(&old.name)
                .ok()
                .filter(|head| descends_from(&repository.store, *head, &old.root));
            let root = head.unwrap_or(old.root);
            let new = custody.demand(
                repository,
                old.name.clone(),
                root,
                old.copies,
                (root == old.root).then_some(old.bytes),
            )?;
            if new != old {
                let _turn = self.online.turn()?;
                if custody.papers.read().policy(&old.id()) == Some(&old) {
                    custody.issue(repository, new, key)?;
                }
            }
        }
        Ok(())
    }

    /// Has this node catch up with a policy of its own that it has lost, as with its disk.
    pub(super) fn take_back(&self, policy: &Demand) -> Result<()> {
        if !policy.is_live()
            || self.custody.papers.read().policy(&policy.id()).is_some_and(|old| old.issued >= policy.issued)
        {
            return Ok(());
        }
        let turn = self.online.turn()?;
        let mut rules = turn.access.book().rules().to_vec();
        for shared in &policy.rules {
            match rules.iter_mut().find(|rule| rule.id == shared.id) {
                Some(rule) => {
                    rule.roots =
                        BTreeSet::from_iter([&rule.roots[..], &shared.roots].concat()).into_iter().collect()
                }
                None if shared.from.is_some() && !shared.is_wide() => {
                    rules.push(Rule { roots: policy.roots.clone(), ..shared.clone() })
                }
                None => rules.push(shared.clone()),
            }
        }
        turn.set_rules(rules, self.online.node())?;
        if turn.has_all_of(&policy.root)? { Ok(()) } else { turn.keep(WANTED, &policy.root) }
    }

    /// Moves a collection on to the version that its policy names, once that has come back.
    pub(super) fn restore_collection(&self, policy: &Demand) -> Result<()> {
        let (store, Demand { name, root, .. }) = (&self.online.repository.store, policy);
        let is_behind = || -> Result<bool> {
            // A domain that is followed looks like the name of a collection.
            let is_collection =
                check_collection_name(name).is_ok() && self.online.repository.follow_of(name)?.is_none();
            let is_live = self.custody.papers.read().policy(&policy.id()) == Some(policy);
            Ok(is_collection
                && is_live
                && store
                    .roots()
                    .get(COLLECTIONS, name)?
                    .is_none_or(|head| head != *root && descends_from(store, *root, &head)))
        };
        if is_behind()?
            && let turn = self.online.turn()?
            && is_behind()?
        {
            crawls_in_pin(store, root)?.iter().try_for_each(|crawl| turn.keep(PINS, crawl))?;
            store.roots().set(COLLECTIONS, name, root)?;
            if self.custody.own_policies().iter().all(|it| it.name != root.to_string()) {
                store.roots().remove(PINS, &root.to_string())?;
            }
            turn.index_roots(&*self.online.node().observer)?;
        }
        Ok(())
    }
}

impl Repository {
    /// Whether a root of this node's own is here, and no longer being fetched.
    pub(super) fn has_all_of(&self, root: &Cid) -> Result<bool> {
        Ok(self.store.has(root)? && self.store.roots().get(WANTED, &root.to_string())?.is_none())
    }

    /// The size of the files of the crawls under `root`, or else of its blocks.
    fn bytes_under(&self, root: &Cid) -> Result<u64> {
        let (store, crawls) = (&self.store, BTreeSet::from_iter(crawls_in_pin(&self.store, root)?));
        let (mut bytes, mut walk) =
            (0u64, if crawls.is_empty() { Walk::from_root(*root) } else { Walk::default() });
        for crawl in &crawls {
            bytes = bytes.saturating_add(crawl_bytes(store, &Crawl::read(store, crawl)?)?);
        }
        while let Some(cid) = walk.next_cid() {
            if !store.is_erased(&cid)? {
                let block = store.get(&cid)?;
                bytes += block.data().len() as u64;
                walk.descend(&block)?;
            }
        }
        Ok(bytes)
    }
}
