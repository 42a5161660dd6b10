//! Taking a snapshot of a database-driven site.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warchain_common::{Observer, Result, text};
use warchain_repository::access::{Action, Rule, TargetKind};
use warchain_repository::handle::WriteRepository;
use warchain_repository::handle::kept::{all_crawls, check_collection_name, collection_head, crawls_in_pin};
use warchain_repository::ingest::Ingested;
use warchain_repository::rules::request::RuleRequest;
use warchain_repository::rules::update::set_rules;
use warchain_sites::{DatabaseUrl, SiteSource, Snapshot, SnapshotInfo, StoredSnapshot, TypeMapping};
use warchain_store::{Cid, IoContext};

use super::commit::{Purpose, store_and_commit};
use crate::access::target::rule_for;
use crate::context::Context;
use crate::context::operation::{Operation, ServerConnection};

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
    pub about: SnapshotInfo,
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

/// Stores a folder and a database as one snapshot, and commits it.
pub fn snapshot_site(context: &Context, request: &TakeSnapshot) -> Result<SnapshotTaken> {
    context.execute(request)
}

impl Operation for TakeSnapshot {
    const NAME: &str = "snapshot-site";
    type Output = SnapshotTaken;

    fn share_inputs(&self, _: &ServerConnection) -> Result<Self> {
        Ok(Self {
            files: self.files.as_ref().map(|it| std::path::absolute(it).context("find", it)).transpose()?,
            database: self.database.as_ref().map(DatabaseUrl::self_contained).transpose()?,
            ..self.clone()
        })
    }

    fn run(&self, context: &Context) -> Result<SnapshotTaken> {
        let site = SiteSource::find(self.files.as_deref(), self.database.as_ref(), &context.folder)?;
        let collection = self.collection.clone().unwrap_or_else(|| site.name.clone());
        check_collection_name(&collection)?;
        let repository = context.writing()?;
        let is_closed = repository.access.rule_set().closing_rule_of(&collection).is_some();
        let (is_new, mut warnings, mut about) =
            (collection_head(&repository, &collection)?.is_none(), Vec::new(), SnapshotInfo::default());
        match (is_closed, self.open) {
            (true, true) => warnings.push(format!(
                "{collection} stays closed; `warchain access rm {collection}` opens all of it"
            )),
            (false, false) if is_new => close_snapshot(&repository, &collection, None, &*context.observer)?,
            (false, false) => warnings.push(format!(
                "{collection} is open, and this snapshot in it is closed, so peers can no longer pin all of {collection}; --open would share it"
            )),
            _ => {}
        }
        if is_closed || !self.open {
            warnings.extend(shut_out_other_accounts(context)?);
        }
        let stored = store_and_commit(
            context,
            repository,
            Some(&collection),
            self.timeout,
            Purpose::Command,
            |repository, writer, _| {
                let StoredSnapshot { root, about: found, warnings: findings } =
                    site.store(&self.types, writer, &*context.observer)?;
                if !is_closed && !self.open && !is_new {
                    close_snapshot(repository, &root.to_string(), Some(root), &*context.observer)?;
                }
                about = found;
                warnings.extend(findings);
                Ok(Ingested {
                    root,
                    captures: 0,
                    files: Vec::new(),
                    warnings: Default::default(),
                    has_no_segments: false,
                })
            },
        )?;
        Ok(SnapshotTaken {
            root: stored.root,
            about,
            collection,
            closed: is_closed || !self.open,
            committed: stored.committed,
            height: stored.height,
            chain: stored.chain,
            added_bytes: stored.added_bytes,
            warnings: [warnings, stored.warnings].concat(),
        })
    }
}

/// A CAR carries no rules, so each snapshot that is new here is closed before it is kept.
pub(crate) fn close_imported_snapshots(
    context: &Context,
    repository: &WriteRepository,
    root: &Cid,
) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for crawl in crawls_in_pin(&repository.store, root)? {
        if Snapshot::open(&repository.store, &crawl)?.is_some() && !all_crawls(repository)?.contains(&crawl) {
            close_snapshot(repository, &crawl.to_string(), Some(crawl), &*context.observer)?;
            warnings.push(format!(
                "{crawl} is the snapshot of a site, and is closed; `warchain access rm {crawl}` opens it"
            ));
            warnings.extend(shut_out_other_accounts(context)?);
        }
    }
    Ok(warnings)
}

/// Access rules do not stop another account from reading the packs. Returns a warning if they stay readable.
fn shut_out_other_accounts(context: &Context) -> Result<Option<String>> {
    let mode = context.folder.metadata().context("read", &context.folder)?.permissions().mode();
    if mode & OTHER_ACCOUNTS == 0 {
        return Ok(None);
    }
    let (shut, folder) = (
        std::fs::set_permissions(&context.folder, PermissionsExt::from_mode(mode & !OTHER_ACCOUNTS)),
        context.folder.display(),
    );
    shut.iter().for_each(|()| {
        context
            .observer
            .notice(&format!("{folder} now holds secrets, so only its owner and group may enter it"))
    });
    Ok(shut.err().map(|cause| {
        format!("every account can read the secrets in {folder}, whose mode cannot be changed: {cause}")
    }))
}

/// Closes a collection, or one root that need not be readable yet.
fn close_snapshot(
    repository: &WriteRepository,
    target: &str,
    root: Option<Cid>,
    observer: &dyn Observer,
) -> Result<()> {
    let rule = match root {
        None => rule_for(repository, &RuleRequest::new(Action::Close, target))?,
        Some(root) => Rule { roots: vec![root], ..Rule::new(Action::Close, target.into(), TargetKind::Root) },
    };
    set_rules(repository, [repository.access.rule_set().rules(), &[rule]].concat(), observer)
}
