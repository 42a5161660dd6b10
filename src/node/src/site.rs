//! Snapshots of database-driven sites: taking and committing them, and reading them back.

use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warchain_common::{Error, Result, text};
use warchain_formats::archive::{self, Commit};
use warchain_repository::access::{Action, Rule, TargetKind};
use warchain_repository::ingest::Ingested;
use warchain_sites::{
    self, About, DatabaseUrl, Listing, Restore, Restored, Site, SiteChange, SiteChanges, SiteFile, SiteRow,
    SiteSummary, Snapshot, Taken, TypeMapping,
};
use warchain_store::dag::cbor::{self, Node as _};
use warchain_store::{Cid, IoContext};

use crate::put::check_collection_name;
use crate::repository::{Repository, crawls_in_pin};
use crate::socket::forward;
use crate::{Decree, Node, Request};

const OTHER_ACCOUNTS: u32 = 0o007;

/// What to take a snapshot of, and how.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TakeSnapshot {
    /// The site's folder.
    pub files: Option<PathBuf>,
    /// Its database.
    pub database: Option<DatabaseUrl>,
    /// The collection to add it to; by default `site-` and the name of the database or folder.
    pub collection: Option<String>,
    /// Leaves it open to peers and readers, unless its collection is closed already.
    pub open: bool,
    /// Overrides of the standard types that are recorded.
    pub types: TypeMapping,
    /// How long to wait for the commit; a minute by default.
    pub timeout: Option<Duration>,
}

/// A snapshot that is durable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SnapshotTaken {
    /// Its CID.
    #[serde(with = "text")]
    pub root: Cid,
    /// Its source and its counts.
    #[serde(flatten)]
    pub about: About,
    /// Its collection's name.
    pub collection: String,
    /// Whether only the owner and named readers may have it.
    pub closed: bool,
    /// Whether it is on the chain. If not, it stays pending.
    pub committed: bool,
    /// The height of the block that committed it.
    pub height: Option<u64>,
    /// The chain's id.
    #[serde(with = "text")]
    pub chain: Cid,
    /// The size of the new packs.
    pub added_bytes: u64,
    /// What was left out, or changed while it was read.
    pub warnings: Vec<String>,
}

/// What an export of a snapshot wrote.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SiteExported {
    /// The snapshot.
    #[serde(with = "text")]
    pub root: Cid,
    /// Its source and its counts.
    #[serde(flatten)]
    pub about: About,
    /// The files that a rule or an erasure keeps out.
    pub warnings: Vec<String>,
}

impl Node {
    /// Stores a folder and a database as one snapshot, and commits it.
    pub fn snapshot_site(&self, request: &TakeSnapshot) -> Result<SnapshotTaken> {
        forward!(self, |_| Request::SnapshotSite(TakeSnapshot {
            files: request
                .files
                .as_ref()
                .map(|it| std::path::absolute(it).context("find", it))
                .transpose()?,
            database: request.database.as_ref().map(DatabaseUrl::standing_alone).transpose()?,
            ..request.clone()
        }));
        let site = Site::find(request.files.as_deref(), request.database.as_ref(), &self.folder)?;
        let collection = request.collection.clone().unwrap_or_else(|| site.name.clone());
        check_collection_name(&collection)?;
        let repository = self.writing()?;
        let is_closed = repository.access.book().closure_of(&collection).is_some();
        let (is_new, mut warnings, mut about) =
            (repository.collection(&collection)?.is_none(), Vec::new(), About::default());
        match (is_closed, request.open) {
            (true, true) => warnings.push(format!(
                "{collection} stays closed; `warchain access rm {collection}` opens all of it"
            )),
            (false, false) if is_new => self.close(&repository, &collection, None)?,
            (false, false) => warnings.push(format!(
                "{collection} is open, and this snapshot in it is closed, so peers can no longer pin all of {collection}; --open would share it"
            )),
            _ => {}
        }
        if is_closed || !request.open {
            warnings.extend(self.shut_out_other_accounts()?);
        }
        let stored = self.store_and_commit(
            repository,
            Some(&collection),
            request.timeout,
            |repository, writer, _| {
                let Taken { root, about: found, warnings: findings } =
                    site.store(&request.types, writer, &*self.observer)?;
                if !is_closed && !request.open && !is_new {
                    self.close(repository, &root.to_string(), Some(root))?;
                }
                about = found;
                warnings.extend(findings);
                Ok(Ingested { root, captures: 0, files: Vec::new(), warnings: Default::default() })
            },
        )?;
        Ok(SnapshotTaken {
            root: stored.root,
            about,
            collection,
            closed: is_closed || !request.open,
            committed: stored.committed,
            height: stored.height,
            chain: stored.chain,
            added_bytes: stored.added_bytes,
            warnings: [warnings, stored.warnings].concat(),
        })
    }

    /// A CAR carries no rules, so each snapshot that is new here is closed before it is kept.
    pub(crate) fn close_imported_snapshots(
        &self,
        repository: &Repository,
        root: &Cid,
    ) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for crawl in crawls_in_pin(&repository.store, root)? {
            if Snapshot::open(&repository.store, &crawl)?.is_some() && !repository.crawls()?.contains(&crawl)
            {
                self.close(repository, &crawl.to_string(), Some(crawl))?;
                warnings.push(format!(
                    "{crawl} is the snapshot of a site, and is closed; `warchain access rm {crawl}` opens it"
                ));
                warnings.extend(self.shut_out_other_accounts()?);
            }
        }
        Ok(warnings)
    }

    /// No rule binds an account that can read the packs. Returns a warning if they stay readable.
    fn shut_out_other_accounts(&self) -> Result<Option<String>> {
        let mode = self.folder.metadata().context("read", &self.folder)?.permissions().mode();
        if mode & OTHER_ACCOUNTS == 0 {
            return Ok(None);
        }
        let (shut, folder) = (
            std::fs::set_permissions(&self.folder, PermissionsExt::from_mode(mode & !OTHER_ACCOUNTS)),
            self.folder.display(),
        );
        shut.iter().for_each(|()| {
            self.observer
                .notice(&format!("{folder} now holds secrets, so only its owner and group may enter it"))
        });
        Ok(shut.err().map(|cause| {
            format!("every account can read the secrets in {folder}, whose mode cannot be changed: {cause}")
        }))
    }

    /// Closes a collection, or one root that need not be readable yet.
    fn close(&self, repository: &Repository, target: &str, root: Option<Cid>) -> Result<()> {
        let rule = match root {
            None => repository.rule_for(&Decree::new(Action::Close, target))?,
            Some(root) => {
                Rule { roots: vec![root], ..Rule::new(Action::Close, target.into(), TargetKind::Root) }
            }
        };
        repository.set_rules([repository.access.book().rules(), &[rule]].concat(), self)
    }

    /// Writes a snapshot's files and tables, and checks them. For a collection, that is its latest snapshot.
    pub fn restore_site(&self, root: &Cid, request: &Restore) -> Result<Restored> {
        request.of_snapshot(&self.open_snapshot(root)?, &self.scratch, &*self.observer)
    }

    /// Writes a snapshot as one XML document, which [`Restore::from_xml`] reads.
    pub fn export_site(&self, root: &Cid, output: &mut dyn Write) -> Result<SiteExported> {
        let snapshot = self.open_snapshot(root)?;
        let warnings = warchain_sites::write_xml(&snapshot, output, &*self.observer)?;
        Ok(SiteExported { root: snapshot.root, about: snapshot.about, warnings })
    }

    /// Counts the differences between two snapshots, and hands `each` those whose numbers are in `listed`.
    pub fn diff_sites(
        &self,
        before: &Cid,
        after: &Cid,
        listed: Range<u64>,
        mut each: impl FnMut(SiteChange) -> Result<()>,
    ) -> Result<SiteChanges> {
        self.list_site_changes(
            before,
            after,
            Listing { numbers: listed, max_value_bytes: usize::MAX, each: &mut each },
        )
    }

    pub fn list_site_changes(&self, before: &Cid, after: &Cid, listing: Listing) -> Result<SiteChanges> {
        warchain_sites::diff(
            &self.open_snapshot(before)?,
            &self.open_snapshot(after)?,
            &self.scratch,
            listing,
        )
    }

    /// A snapshot's source, counts and tables.
    pub fn describe_site(&self, root: &Cid) -> Result<SiteSummary> {
        self.open_snapshot(root)?.summary()
    }

    /// Hands `each` a snapshot's files, directories and links, by path.
    pub fn list_site_files(&self, root: &Cid, mut each: impl FnMut(SiteFile) -> Result<()>) -> Result<()> {
        self.open_snapshot(root)?.files(0).try_for_each(|file| each(file?))
    }

    /// Hands `each` the rows of one of a snapshot's tables, by key.
    pub fn list_site_rows(
        &self,
        root: &Cid,
        table: &str,
        mut each: impl FnMut(SiteRow) -> Result<()>,
    ) -> Result<()> {
        self.open_snapshot(root)?.rows(table, 0, usize::MAX)?.try_for_each(|row| each(row?))
    }

    pub fn open_snapshot(&self, root: &Cid) -> Result<Snapshot> {
        let none = || {
            Error::Refused(format!(
                "{root} holds no snapshot of a site; use the root that `site snapshot` printed"
            ))
        };
        self.find_snapshot(root)?.ok_or_else(none)
    }

    /// The snapshot at `root`, or the latest in the collection there.
    pub fn find_snapshot(&self, root: &Cid) -> Result<Option<Snapshot>> {
        let store = self.reading()?.store;
        store.refusal(root)?.map_or(Ok(()), Err)?;
        let open = |crawl: &Cid| if store.hides(crawl)? { Ok(None) } else { Snapshot::open(&store, crawl) };
        let (whole, mut next) = (store.unscreened(), Some(*root));
        if cbor::type_of(&whole.get(root)?).as_deref() != Some(Commit::TYPE) {
            return archive::crawls_under(&whole, root)?.first().map_or(Ok(None), open);
        }
        while let Some(version) = next {
            let Commit { adds, parent, .. } = Commit::read(&whole, &version)?;
            if let Some(snapshot) = open(&adds)? {
                return Ok(Some(snapshot));
            }
            next = parent;
        }
        Ok(None)
    }
}
