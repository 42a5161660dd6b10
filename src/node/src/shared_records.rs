//! Telling where a rule on one collection or crawl withholds the same captures in another.

use warchain_common::text::counted;
use warchain_common::{Error, Result, Time};
use warchain_formats::archive::crawls_under;
use warchain_repository::access::{Claims, Copies, Rule};
use warchain_store::{Cid, short_key};

use crate::repository::{COLLECTIONS, Repository};

impl Repository {
    /// Whether a rule on other crawls withholds some of the captures of `root`.
    pub fn withholds_copies_in(&self, rule: &Rule, root: &Cid) -> Result<bool> {
        Ok(rule.is_wide()
            && Claims(self.catalog()).touches(rule, root)?
            && !self.access.book().excepts_copies(rule, short_key(root.hash().digest())))
    }

    /// Whether any rule does.
    pub fn has_withheld_copies(&self, root: &Cid) -> Result<bool> {
        let book = self.access.book();
        let in_force = book.rules().iter().filter(|rule| !rule.has_lapsed(Time::now()));
        let mut withholds = in_force.map(|rule| self.withholds_copies_in(rule, root));
        withholds.find(|it| !matches!(it, Ok(false))).unwrap_or(Ok(false))
    }

    /// What a put must say, since its crawl shares captures with one that is withheld, or the reverse.
    pub fn warnings_of_shared_captures(&self, crawl: &Cid, collection: Option<&str>) -> Result<Vec<String>> {
        let (book, mut warnings) = (self.access.book(), Vec::new());
        let in_force =
            book.rules().iter().filter(|it| it.is_wide() && it.withholds() && !it.has_lapsed(Time::now()));
        let (own, others): (Vec<_>, Vec<_>) =
            in_force.partition(|rule| collection.is_some_and(|name| rule.is_for_own_collection(name)));
        for rule in others.into_iter().filter(|rule| rule.target != crawl.to_string()) {
            let Rule { id, target, .. } = rule;
            if rule.roots.contains(crawl) {
                warnings.push(format!(
                    "the rule {id} on {target} withholds this crawl wherever it is put; `warchain access rm {id}` lifts it"
                ));
            } else if self.withholds_copies_in(rule, crawl)? {
                warnings.push(format!(
                    "the rule {id} on {target} withholds captures that this crawl has too, and they stay withheld; `warchain access allow {crawl}` opens them"
                ));
            }
        }
        if let Some(rule) = own.first() {
            warnings.extend(self.warnings_of_reach(rule, &[*crawl])?);
        }
        Ok(warnings)
    }

    /// What an add must say, since some of its files repeat what is withheld.
    pub fn warnings_of_withheld_files(&self, root: &Cid) -> Result<Vec<String>> {
        let (book, mut warnings) = (self.access.book(), Vec::new());
        for rule in book.rules().iter().filter(|it| it.withholds() && !it.has_lapsed(Time::now())) {
            if Claims(self.catalog()).touches(rule, root)? {
                let Rule { id, target, .. } = rule;
                warnings.push(format!(
                    "the rule {id} on {target} withholds content that was added, and holds for those files too"
                ));
            }
        }
        Ok(warnings)
    }

    /// Names the other crawls and collections in which `rule` withholds captures of `crawls`.
    pub fn warnings_of_reach(&self, rule: &Rule, crawls: &[Cid]) -> Result<Vec<String>> {
        let (mut touched, mut warnings) = (Vec::new(), Vec::new());
        for other in self.crawls()? {
            if self.withholds_copies_in(rule, &other)? && !rule.roots.contains(&other) {
                let mut overlaps = crawls.iter().map(|crawl| Copies(self.catalog()).overlap(crawl, &other));
                touched.extend(overlaps.find(|it| !matches!(it, Ok(false))).transpose()?.map(|_| other));
            }
        }
        warnings.extend(touched.first().map(|first| {
            let others = counted(touched.len() as u64, "other crawl");
            format!("some of its captures are also in {others}, such as {first}, and are withheld there too")
        }));
        for (name, head) in self
            .store
            .roots()
            .list(COLLECTIONS)?
            .into_iter()
            .filter(|_| rule.is_for_own_collection(&rule.target))
        {
            let members = Error::if_available(crawls_under(&self.store, &head))?.unwrap_or_default();
            if let Some(crawl) =
                members.iter().find(|it| name != rule.target && crawls.binary_search(it).is_ok())
            {
                warnings.push(format!("{crawl} is also in the collection {name}, and is withheld there too"));
            }
        }
        Ok(warnings)
    }
}
