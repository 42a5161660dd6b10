//! Finding a crawl's credentials, telling of them, and naming those who get them.

use std::collections::BTreeSet;

use warchain_common::text::{counted, excerpt};
use warchain_common::{Error, Result};
use warchain_formats::archive::{Capture, Crawl};
use warchain_formats::keys::PublicKey;
use warchain_repository::access::{Action, Credentials, FoundCredentials, LeftOut, Rule, RuleId, Viewer};
use warchain_repository::catalog::Catalog;
use warchain_store::dag::cbor::Node as _;
use warchain_store::dag::unixfs;
use warchain_store::{Cid, Codec, short_key};

use crate::Node;
use crate::repository::{LOOSE, ORIGINALS, PENDING, PINS, Repository, WANTED, crawls_in_pin, named_cids};
use crate::rules::{Decree, Ruled};

/// Searches the roots that are new. `catalog` reads without a screen.
pub(crate) fn search_new_roots(catalog: Catalog) -> Result<()> {
    let credentials = Credentials(catalog);
    for kind in [PINS, PENDING, WANTED, LOOSE] {
        for root in named_cids(catalog.store, kind)? {
            credentials.search_if_new(&root, [PINS, PENDING].contains(&kind))?;
        }
    }
    let originals = catalog.store.roots().list(ORIGINALS)?;
    originals.iter().try_for_each(|(_, crawl)| credentials.search_if_new(crawl, true).map(drop))
}

impl Repository {
    /// Searches a crawl whose blocks have just come, before anything lists it. For the holder of the turn.
    pub fn search_for_credentials(&self, root: &Cid) -> Result<()> {
        let (catalog, _indexing) = (self.catalog(), self.indexing.lock());
        Credentials(catalog).search(root)?;
        let mut has_new_capture = false;
        for block in LeftOut::listed(&self.store, root)? {
            has_new_capture |= Codec::of(&block) == Some(Codec::DagCbor) && self.store.has(&block)?;
        }
        // The catalog took the crawl for whole without it.
        if has_new_capture && catalog.has(root)? {
            catalog.remove(root)?;
            catalog.add(root, &())?;
        }
        Ok(())
    }

    /// Up to `limit` of the blocks with credentials under a crawl, capture or file, in the order of their bytes.
    pub fn credentials_in(&self, subject: &Cid, after: Option<Cid>, limit: usize) -> Result<Vec<Cid>> {
        let credentials = Credentials(self.catalog());
        if limit == 0 || self.store.hides(subject)? {
            return Ok(Vec::new());
        }
        for root in [*subject].into_iter().chain(self.catalog().crawls_with_file(subject)?) {
            if credentials.found_in(&root)?.is_some() && !self.store.hides(&root)? {
                return credentials.blocks_of(&root, after)?.take(limit).collect();
            }
        }
        let (raw, mut blocks) = (self.store.unscreened(), Vec::new());
        let Ok(Capture { head, payload, request, .. }) = Capture::read(&raw, subject) else {
            return Ok(blocks);
        };
        let sent = request.iter().flat_map(|request| [Some(request.head), request.payload]).flatten();
        for part in sent.chain([head, payload]) {
            unixfs::for_each_leaf(&raw, &part, |leaf, _| {
                blocks.extend(credentials.may_be_left_out(leaf)?.then_some(*leaf));
                Ok::<_, Error>(())
            })?;
        }
        blocks.retain(|block| after.is_none_or(|after| block.to_bytes() > after.to_bytes()));
        blocks.sort_by_cached_key(Cid::to_bytes);
        blocks.truncate(limit);
        Ok(blocks)
    }

    /// Whether this handle does not give a block because of its credentials, and for no other reason.
    pub fn withholds_as_credentials(&self, block: &Cid) -> Result<bool> {
        Ok(self.store.refusal(block)?.is_some_and(|refusal| refusal.is_for_credentials()))
    }

    /// Those blocks, for each crawl under `root` that has any, or else for `root` itself.
    pub fn credentials_withheld_under(&self, root: &Cid) -> Result<Vec<(Cid, Vec<Cid>)>> {
        let (crawls, mut found) = (crawls_in_pin(&self.store.unscreened(), root)?, Vec::new());
        for subject in if crawls.is_empty() { vec![*root] } else { crawls } {
            let mut withheld = Vec::new();
            for block in self.credentials_in(&subject, None, usize::MAX)? {
                withheld.extend(self.withholds_as_credentials(&block)?.then_some(block));
            }
            found.extend((!withheld.is_empty()).then_some((subject, withheld)));
        }
        Ok(found)
    }

    /// The kept crawls whose credentials are not given to everyone.
    pub fn unrevealed_credentials(&self) -> Result<Vec<FoundCredentials>> {
        self.crawls()?.iter().filter_map(|crawl| self.unrevealed_credentials_in(crawl).transpose()).collect()
    }

    fn unrevealed_credentials_in(&self, crawl: &Cid) -> Result<Option<FoundCredentials>> {
        let book = self.access.book();
        let is_revealed =
            book.grants_over(short_key(crawl.hash().digest())).any(|it| it.action == Action::Reveal);
        Ok(Credentials(self.catalog()).found_in(crawl)?.filter(|_| !is_revealed))
    }

    /// What a put says of them.
    pub fn warning_of_credentials(&self, crawl: &Cid) -> Result<Option<String>> {
        Ok(self.unrevealed_credentials_in(crawl)?.map(|FoundCredentials { blocks, kinds, .. }| {
            format!(
                "credentials in {} are withheld from all but you and the readers that you name ({}); `warchain access credentials {crawl} --public` opens them",
                counted(blocks, "block"),
                Vec::from_iter(kinds.iter().map(ToString::to_string)).join(", ")
            )
        }))
    }

    /// What a wish for copies of `root` must say, if any of `keepers` will not be given its credentials.
    pub fn warning_of_unnamed_keepers(&self, root: &Cid, keepers: &[PublicKey]) -> Result<Option<String>> {
        let (own, mut unnamed) = (self.public_key()?, Vec::new());
        for keeper in keepers.iter().filter(|keeper| Some(**keeper) != own) {
            let withheld = self.share().seen_by(Viewer::Peer(*keeper)).credentials_withheld_under(root)?;
            unnamed.extend((!withheld.is_empty()).then(|| keeper.to_string()));
        }
        Ok((!unnamed.is_empty()).then(|| {
            format!(
                "the copies of {} will lack the blocks with credentials; `warchain access credentials` names those who get them",
                unnamed.join(", ")
            )
        }))
    }

    /// Gives the credentials of a collection or crawl to everyone, or changes who is named for them.
    pub fn grant(&self, decree: &Decree, node: &Node) -> Result<Ruled> {
        let unfit =
            || Error::Refused(format!("{:?} is no collection or crawl here", excerpt(&decree.target)));
        // They are given out for whatever can be closed.
        let target =
            self.rule_for(&Decree { action: Action::Close, ..decree.clone() }).map_err(
                |error| match error {
                    Error::Refused(cause) if cause.contains("can be closed") => unfit(),
                    other => other,
                },
            )?;
        let id = RuleId::of(&[&target.id.0[..], b"credentials"].concat());
        let mut rule = Rule { id, action: decree.action, ..target };
        if rule.action == Action::Reveal && rule.roots.is_empty() {
            return Err(unfit());
        }
        let (mut rules, mut ruled) = (self.access.book().rules().to_vec(), Ruled::default());
        let is_same =
            |old: &Rule| old.from.is_none() && old.action == rule.action && old.has_target_of(&rule);
        if let Some(place) = rules.iter().position(is_same) {
            rule = Rule { roots: rule.roots, ..rules.remove(place) };
        }
        if rule.action == Action::Entrust {
            crate::rules::name_readers(&mut rule, decree, &mut ruled)?;
        }
        let mut kinds = BTreeSet::new();
        for crawl in self.crawls_among(&rule.roots)? {
            ruled.captures += Crawl::read(&self.store, &crawl)?.captures.count;
            kinds.extend(Credentials(self.catalog()).found_in(&crawl)?.into_iter().flat_map(|it| it.kinds));
        }
        ruled.warnings.extend((rule.action == Action::Reveal && !kinds.is_empty()).then(|| {
            let kinds = Vec::from_iter(kinds.iter().map(ToString::to_string)).join(", ");
            format!("whoever can read it now gets {kinds}")
        }));
        rules.push(rule.clone());
        self.set_rules(rules, node)?;
        Ok(Ruled { rule: Some(rule), ..ruled })
    }
}
