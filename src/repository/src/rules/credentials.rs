//! Finding a crawl's credentials, and warning of them.

use warchain_common::text::counted;
use warchain_common::{Error, Result};
use warchain_formats::archive::Capture;
use warchain_formats::keys::PublicKey;
use warchain_store::dag::cbor::TypedNode as _;
use warchain_store::dag::unixfs;
use warchain_store::{Cid, Codec, short_key};

use crate::access::{Action, Credentials, FoundCredentials, LeftOut, Viewer};
use crate::catalog;
use crate::handle::Repository;
use crate::handle::kept::{crawls_in_pin, pins_and_crawls};
use crate::handle::keys::own_public_key;

/// Searches a crawl whose blocks have just come, before anything lists it. For a writer.
pub fn search_for_credentials(repository: &Repository, root: &Cid) -> Result<()> {
    let (catalog, _indexing) = (repository.catalog(), repository.indexing.lock());
    Credentials(catalog).search(root)?;
    let mut has_new_capture = false;
    for block in LeftOut::listed(&repository.store, root)? {
        has_new_capture |= Codec::of(&block) == Some(Codec::DagCbor) && repository.store.has(&block)?;
    }
    // The crawl was indexed while that capture was missing, so it is indexed again.
    if has_new_capture && catalog.has(root)? {
        catalog::remove_crawl(&catalog, root)?;
        catalog::add_crawl(&catalog, root, &())?;
    }
    Ok(())
}

/// Up to `limit` of the blocks with credentials under a crawl, capture or file, in the order of their bytes.
pub fn credentials_in(
    repository: &Repository,
    subject: &Cid,
    after: Option<Cid>,
    limit: usize,
) -> Result<Vec<Cid>> {
    let credentials = Credentials(repository.catalog());
    if limit == 0 || repository.store.hides(subject)? {
        return Ok(Vec::new());
    }
    for root in [*subject].into_iter().chain(repository.catalog().crawls_with_file(subject)?) {
        if credentials.found_in(&root)?.is_some() && !repository.store.hides(&root)? {
            return credentials.blocks_of(&root, after)?.take(limit).collect();
        }
    }
    let (raw, mut blocks) = (repository.store.unfiltered(), Vec::new());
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
pub fn withholds_as_credentials(repository: &Repository, block: &Cid) -> Result<bool> {
    Ok(repository.store.refusal(block)?.is_some_and(|refusal| refusal.is_for_credentials()))
}

/// The withheld blocks with credentials of each crawl under `root`, or else of `root` itself.
pub fn credentials_withheld_under(repository: &Repository, root: &Cid) -> Result<Vec<(Cid, Vec<Cid>)>> {
    let (crawls, mut found) = (crawls_in_pin(&repository.store.unfiltered(), root)?, Vec::new());
    for subject in if crawls.is_empty() { vec![*root] } else { crawls } {
        let mut withheld = Vec::new();
        for block in credentials_in(repository, &subject, None, usize::MAX)? {
            withheld.extend(withholds_as_credentials(repository, &block)?.then_some(block));
        }
        found.extend((!withheld.is_empty()).then_some((subject, withheld)));
    }
    Ok(found)
}

/// The kept crawls and files whose credentials are not given to everyone.
pub fn unrevealed_credentials(repository: &Repository) -> Result<Vec<FoundCredentials>> {
    pins_and_crawls(&repository.store)?
        .iter()
        .filter_map(|crawl| unrevealed_credentials_in(repository, crawl).transpose())
        .collect()
}

fn unrevealed_credentials_in(repository: &Repository, crawl: &Cid) -> Result<Option<FoundCredentials>> {
    let rule_set = repository.access.rule_set();
    let is_revealed =
        rule_set.grants_over(short_key(crawl.hash().digest())).any(|it| it.action == Action::Reveal);
    Ok(Credentials(repository.catalog()).found_in(crawl)?.filter(|_| !is_revealed))
}

/// The warning of a put or an add that has stored credentials.
pub fn warning_of_credentials(repository: &Repository, crawl: &Cid) -> Result<Option<String>> {
    Ok(unrevealed_credentials_in(repository, crawl)?.map(|FoundCredentials { blocks, kinds, .. }| {
            format!(
                "credentials in {} are withheld from all but you and the readers that you name ({}); `warchain access credentials {crawl} --public` opens them",
                counted(blocks, "block"),
                Vec::from_iter(kinds.iter().map(ToString::to_string)).join(", ")
            )
        }))
}

/// The warning for a policy whose `holders` will not all get the credentials under `root`.
pub fn warning_of_unnamed_holders(
    repository: &Repository,
    root: &Cid,
    holders: &[PublicKey],
) -> Result<Option<String>> {
    let (own, mut unnamed) = (own_public_key(repository)?, Vec::new());
    for holder in holders.iter().filter(|holder| Some(**holder) != own) {
        let withheld = credentials_withheld_under(&repository.share().seen_by(Viewer::Peer(*holder)), root)?;
        unnamed.extend((!withheld.is_empty()).then(|| holder.to_string()));
    }
    Ok((!unnamed.is_empty()).then(|| {
            format!(
                "the copies of {} will lack the blocks with credentials; `warchain access credentials` names those who get them",
                unnamed.join(", ")
            )
        }))
}
