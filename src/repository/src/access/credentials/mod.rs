//! The blocks that hold credentials, which only the owner and named readers get.
//!
//! They are found by reading what is stored, and noted in the index. So a put, a pin, an import and a rebuild
//! agree, and no CID depends on the answer.

mod bodies;
mod cookies;
mod kind;
mod names;
mod parameters;
mod posts;
mod search;
mod signs;
mod tokens;
mod urls;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use warchain_common::{Result, text};
use warchain_formats::archive::{self, Commit};
use warchain_store::dag::cbor;
use warchain_store::index::{Index, IndexChanges, Order, Posting, Postings, Records};
use warchain_store::{self, Cid};

use self::cookies::Origin;
use self::search::{Findings, search};
use super::content::roots::readable;
use super::index::tables::{cid_key, name_in, names, posting};
use crate::access::LeftOut;
use crate::catalog::{Catalog, url_index};

pub use self::kind::CredentialKind;

pub use self::signs::{is_secret_header, is_session_name};
pub use self::urls::has_url_password;

/// A block → the roots in which it holds credentials. The value is 0 once it no longer counts as such.
pub(super) const BLOCKS: Postings = Postings("credentials");
/// A root's short key ‖ one of those blocks → nothing.
const BY_ROOT: Records = Records("credentials by root");
/// A root's short key → [`Searched`].
const SEARCHED: Records = Records("roots searched for credentials");
/// A root's short key → nothing, while credentials are on their way from a peer.
const EXPECTED: Records = Records("roots with credentials to come");
/// A cookie or a token → its [`Origin`].
const COOKIES: Postings = Postings("cookie origins");
/// A cookie → the roots to search again when more is known of its origin.
const WATCHED: Postings = Postings("watched cookies");

/// The credentials in one crawl.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FoundCredentials {
    /// The crawl, or a capture or file that is kept by itself.
    #[serde(with = "text")]
    pub root: Cid,
    /// How many of its blocks hold them.
    pub blocks: u64,
    /// The kinds of credential.
    pub kinds: BTreeSet<CredentialKind>,
}

#[derive(Serialize, Deserialize)]
struct Searched {
    found: FoundCredentials,
    is_whole: bool,
}

/// The short keys of the roots in which the block with this short key holds credentials.
pub(crate) fn roots_with(index: &Index, block: u64) -> warchain_store::Result<Vec<u64>> {
    let postings = index.postings(BLOCKS, block)?.collect::<warchain_store::Result<Vec<_>>>()?;
    Ok(postings.iter().filter(|it| it.value > 0).map(name_in).collect())
}

#[derive(Clone, Copy)]
pub struct Credentials<'a>(pub Catalog<'a>);

impl Credentials<'_> {
    /// Whether a block holds credentials in any root, whoever may read it.
    pub fn are_in(self, block: &Cid) -> Result<bool> {
        Ok(!roots_with(self.0.index, cid_key(block))?.is_empty())
    }

    /// Searches what is new under a root, and returns whether all of it is searched. An unfinished search is
    /// repeated only for a pin, or if credentials are expected. The store must have no access filter.
    pub fn search_if_new(self, root: &Cid, is_pinned: bool) -> Result<bool> {
        if let Some(Searched { is_whole, .. }) = self.searched(cid_key(root))?
            && (is_whole
                || !(is_pinned || self.0.index.record(EXPECTED, &cid_key(root).to_be_bytes())?.is_some()))
        {
            return Ok(is_whole);
        }
        let Some(block) = readable(self.0.store.get(root))? else { return Ok(false) };
        if cbor::type_of(&block).as_deref() != Some(Commit::TYPE) {
            return self.search(root);
        }
        let crawls = readable(archive::crawls_under(self.0.store, root))?;
        let mut is_whole = crawls.is_some();
        for crawl in crawls.iter().flatten() {
            // A version from a peer may list roots that are not crawls.
            is_whole &= self.searched(cid_key(crawl))?.is_some_and(|it| it.is_whole) || self.search(crawl)?;
        }
        self.record(root, Findings { is_whole, ..Findings::default() }).map(|_| is_whole)
    }

    /// Searches a crawl, then each crawl that its cookies affect. Returns whether all of it was here.
    pub fn search(self, root: &Cid) -> Result<bool> {
        let (mut pending, mut is_whole) = (BTreeSet::from([*root]), None);
        while let Some(root) = pending.pop_first() {
            let mut findings = search(self.0.store, &root, |cookie| self.origin_of(cookie))?;
            findings.blocks.extend(LeftOut::absent(self.0.store, &root)?);
            is_whole.get_or_insert(findings.is_whole);
            pending.extend(self.record(&root, findings)?);
        }
        Ok(is_whole == Some(true))
    }

    /// Whether a search of `root` finds all of `blocks`. It notes nothing.
    pub fn would_find(self, root: &Cid, blocks: &[Cid]) -> Result<bool> {
        let findings = search(self.0.store, root, |cookie| self.origin_of(cookie))?;
        Ok(blocks.iter().all(|block| findings.blocks.contains(block)))
    }

    /// Marks roots to be searched again until they are complete, as a peer is about to send their
    /// credentials.
    pub fn expect(self, roots: impl Iterator<Item = Cid>) -> Result<()> {
        let mut changes = IndexChanges::default();
        roots.for_each(|root| changes.set(EXPECTED, cid_key(&root).to_be_bytes(), b""));
        Ok(self.0.index.apply(changes)?)
    }

    pub fn found_in(self, root: &Cid) -> Result<Option<FoundCredentials>> {
        Ok(self.searched(cid_key(root))?.map(|it| it.found).filter(|it| it.blocks > 0))
    }

    /// The blocks of a crawl that hold credentials, in the order of their bytes, from the one after `after`.
    pub fn blocks_of(self, root: &Cid, after: Option<Cid>) -> Result<impl Iterator<Item = Result<Cid>>> {
        let prefix = cid_key(root).to_be_bytes();
        let start = [&prefix[..], &after.map(|it| it.to_bytes()).unwrap_or_default(), b"\0"].concat();
        let rows = self.0.index.scan(BY_ROOT, start..[&prefix[..], b"\xff"].concat(), Order::Ascending)?;
        Ok(rows.filter_map(move |row| match row {
            Ok((key, _)) => Cid::try_from(key.get(prefix.len()..)?).ok().map(Ok),
            Err(error) => Some(Err(error.into())),
        }))
    }

    /// Whether a block has ever counted as one with credentials here, so that a copy may lack it.
    pub fn may_be_left_out(self, block: &Cid) -> Result<bool> {
        Ok(self.0.index.postings(BLOCKS, cid_key(block))?.next().transpose()?.is_some())
    }

    fn searched(self, root: u64) -> Result<Option<Searched>> {
        Ok(self.0.index.record(SEARCHED, &root.to_be_bytes())?.map(|it| cbor::decode(&it)).transpose()?)
    }

    fn origin_of(self, cookie: u64) -> Result<Origin> {
        let known = names(self.0.index, COOKIES, cookie)?;
        let is_known = |origin: &Origin| known.contains(&(*origin as u64));
        Ok([Origin::Login, Origin::Public].into_iter().find(is_known).unwrap_or(Origin::Unknown))
    }

    /// Saves the findings. Returns the other roots to search again, since their cookies' origins are now
    /// known.
    fn record(self, root: &Cid, findings: Findings) -> Result<BTreeSet<Cid>> {
        let Findings { blocks, kinds, hosts, cookies, is_whole, .. } = findings;
        let (index, name, mut changes) = (self.0.index, cid_key(root), IndexChanges::default());
        let row = |block: &Cid| [&name.to_be_bytes()[..], &block.to_bytes()].concat();

        let mut count = blocks.len() as u64;
        for old in self.blocks_of(root, None)?.collect::<Result<Vec<_>>>()? {
            // An unreadable block may still hold credentials.
            match (blocks.contains(&old), is_whole) {
                (true, _) => {}
                (false, false) => count += 1,
                (false, true) => {
                    changes.add_posting(BLOCKS, posting(cid_key(&old), name));
                    changes.unset(BY_ROOT, row(&old));
                }
            }
        }
        for block in &blocks {
            changes.add_posting(BLOCKS, Posting { value: 1, ..posting(cid_key(block), name) });
            changes.set(BY_ROOT, row(block), b"");
            self.0.apply_if_full(&mut changes)?;
        }
        hosts.iter().for_each(|host| url_index::mark_withheld(host, &mut changes));
        let mut explained = BTreeSet::new();
        for (cookie, origin) in cookies.origins {
            if ![origin, Origin::Login].contains(&self.origin_of(cookie)?) {
                changes.add_posting(COOKIES, posting(cookie, origin as u64));
                explained.extend(names(index, WATCHED, cookie)?.into_iter().filter(|it| *it != name));
                self.0.apply_if_full(&mut changes)?;
            }
        }
        for cookie in cookies.watched {
            changes.add_posting(WATCHED, posting(cookie, name));
            self.0.apply_if_full(&mut changes)?;
        }
        let found = FoundCredentials { root: *root, blocks: count, kinds };
        changes.set(SEARCHED, name.to_be_bytes(), cbor::encode(&Searched { found, is_whole })?);
        if is_whole {
            changes.unset(EXPECTED, name.to_be_bytes());
        }
        index.apply(changes)?;
        let roots = explained.into_iter().filter_map(|root| self.searched(root).transpose());
        roots.map(|searched| Ok(searched?.found.root)).collect()
    }
}
