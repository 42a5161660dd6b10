//! Copying a whole crawl or collection, in an order that compresses well.

use std::collections::HashSet;

use warchain_common::Result;
use warchain_formats::archive::{Capture, Commit, Crawl};
use warchain_store::Cid;
use warchain_store::dag;
use warchain_store::dag::cbor::{self, TypedNode as _};
use warchain_store::dag::directory::EntryKind;
use warchain_store::dag::list::List;

use super::copier::Copier;
use super::left_out::copy_without_withheld;

/// Fetches all under `root` but the crawls in `held`, and makes it durable. Files come before
/// captures, which list the same blocks by URL and so out of the order that compresses well.
pub(crate) fn copy_archive(copier: &mut Copier, root: &Cid, held: &HashSet<Cid>) -> Result<()> {
    let (mut subjects, mut files, mut captures, mut others) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    copier.session.fetch(&[*root], &mut copier.sink, &mut |block| {
        let mut links = dag::links(block)?;
        match cbor::type_of(block).as_deref() {
            // A version may list its crawls.
            Some(Commit::TYPE | List::SHARD_TYPE) => links.retain(|link| !held.contains(link)),
            Some(Crawl::TYPE) => {
                let crawl = Crawl::from_block(block)?;
                links.retain(|link| ![crawl.files.root, crawl.captures.root].contains(link));
                files.push(crawl.files.root);
                captures.push(crawl.captures.root);
                subjects.push(*block.cid());
            }
            kind => {
                let is_file = matches!(EntryKind::of(block), Ok(EntryKind::File(_))) && !links.is_empty();
                subjects.extend((is_file || kind == Some(Capture::TYPE)).then_some(*block.cid()));
                others.append(&mut links);
            }
        }
        Ok(links)
    })?;
    // Oldest first, as they were put.
    files.reverse();
    copy_without_withheld(copier, &subjects, |copier| {
        [others, files, captures].iter().try_for_each(|roots| copier.dags(roots))
    })?;
    copier.sink.flush()
}
