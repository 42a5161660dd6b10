//! Checking WACZ files against the root certificates that a repository trusts.

use std::path::Path;

use warchain_common::text::{excerpt, printable};
use warchain_common::{Error, Observer, Result};
use warchain_formats::archive::{File, FileKind};
use warchain_network::Config;
use warchain_repository::chain::standing::CommitStanding;
use warchain_repository::handle::unpacked::unpacked_crawl;
use warchain_repository::package::{TrustedRoots, check_stored, unread_packages};
use warchain_store::Cid;
use warchain_store::dag::cbor::TypedNode as _;

use super::report::CheckedCrawl;
use super::verifier::Verifier;

/// A verification has at most this many warnings once those about packages are added.
const MAX_WARNINGS: usize = 200;

/// A faulty configuration stops no put or verification. It only leaves fewer roots trusted.
pub(crate) fn trusted_roots(folder: &Path, observer: &dyn Observer) -> TrustedRoots {
    Config::read(folder).and_then(|config| TrustedRoots::from_pem(&config.wacz_roots)).unwrap_or_else(
        |error| {
            observer.notice(&format!("only the built-in roots vouch for a signed WACZ: {error}"));
            TrustedRoots::default()
        },
    )
}

impl Verifier<'_> {
    /// Checks a file of a crawl against its own hashes and signatures, if it is a WACZ.
    pub fn check_packages(
        &self,
        (root, cid): (&Cid, &Cid),
        checked: &mut CheckedCrawl,
        standing: &mut CommitStanding,
    ) -> Result<()> {
        let store = &self.repository.store;
        let file = Error::if_available(File::read(store, cid))?;
        let Some(file) = file.filter(|file| file.file_kind == FileKind::Wacz) else { return Ok(()) };
        let packages =
            check_stored(&file, store, &trusted_roots(store.folder(), self.observer), &std::env::temp_dir())?;
        let unseen = packages.is_none().then(|| {
            format!(
                "{}: its list of hashes cannot be read here, so it was not checked against that",
                file.name
            )
        });
        let packages = packages.unwrap_or_default();
        let unpacked = unpacked_crawl(store, root)?;
        let unread = unread_packages(&file, store)?.into_iter().map(|member| {
            let (name, get) = (excerpt(&member.name), format!("warchain get {}", member.content));
            match unpacked {
                Some(crawl) => format!("{}: the captures of {name} are in the crawl {crawl}", file.name),
                None => format!(
                    "{}: {name} was stored unread; `{get} | warchain put -` adds its captures",
                    file.name
                ),
            }
        });
        let findings = packages.iter().flat_map(|package| {
            package.findings().map(|(path, _, cause)| format!("{}: {path}: {cause}", package.name))
        });
        let room = MAX_WARNINGS.saturating_sub(standing.warnings.len());
        standing.warnings.extend(
            unseen.into_iter().chain(unread).chain(findings).take(room).map(|it| printable(&it).into_owned()),
        );
        checked.packages.extend(packages);
        Ok(())
    }
}
