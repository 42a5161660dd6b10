use warchain_formats::archive::ChangeKind;
use warchain_node::collections::{
    self, CollectionChanged, CollectionDetails, CollectionKind, CollectionSummary, DescriptionEdit, Edit,
    change_collection,
};

use crate::input;
use crate::output::text::{crawler_label, title_note};
use crate::prelude::*;

/// More crawls or pages than this are only counted, except in JSON.
const MAX_NAMED: usize = 20;

/// List, describe and change collections
///
/// Each change is a new version in the collection's history. Its copies, rules, readers and IPNS name go with it.
#[derive(Parser)]
#[command(after_help = examples(&["warchain collection ls", "warchain collection rm news CID"]))]
pub(crate) enum Arguments {
    /// List this repository's collections, the copies that it keeps for partners, and pinned versions
    #[command(after_help = examples(&["warchain collection ls"]))]
    Ls {
        /// List the deleted ones that can still be brought back
        #[arg(long)]
        deleted: bool,
    },
    /// Show a collection's description and crawls
    #[command(after_help = examples(&["warchain collection show news"]))]
    Show {
        /// Its name, or the CID of a version
        name: String,
    },
    /// Add stored crawls or files, making the collection if it is new
    #[command(after_help = examples(&["warchain collection add election CID"]))]
    Add {
        /// The collection
        name: String,
        /// Crawls, files from `ls --files`, or other collections
        #[arg(required = true, value_name = "CID")]
        cids: Vec<String>,
    },
    /// Take crawls or files out of a collection
    ///
    /// A crawl that loses some of its files is replaced by a crawl of the others. No content is stored again.
    #[command(after_help = examples(&["warchain collection rm news CID"]))]
    Rm {
        /// The collection
        name: String,
        /// Crawls, or files from `ls --files`
        #[arg(required = true, value_name = "CID")]
        cids: Vec<String>,
    },
    /// Give a collection a title, a description and other facts; an empty value removes one
    #[command(after_help = examples(&["warchain collection describe news --title News --subject politics --page https://example.org/"]))]
    Describe {
        /// The collection
        name: String,
        #[command(flatten)]
        parts: Parts,
    },
    /// Give a collection another name
    #[command(after_help = examples(&["warchain collection rename news news-2024"]))]
    Rename {
        /// Its name now
        old: String,
        /// Its name from now on
        new: String,
    },
    /// Delete a collection, after showing what that frees and what stays
    #[command(after_help = examples(&["warchain collection delete news --dry-run", "warchain collection delete news --yes"]))]
    Delete {
        /// The collection
        name: String,
        /// Do not ask
        #[arg(long)]
        yes: bool,
        /// Only show what would follow
        #[arg(long, conflicts_with = "yes")]
        dry_run: bool,
    },
    /// Take back a collection's latest change or its deletion; each further undo goes back one more
    #[command(after_help = examples(&["warchain collection undo news"]))]
    Undo {
        /// The collection
        name: String,
    },
}

#[derive(Args)]
#[group(required = true)]
pub(crate) struct Parts {
    /// Its title
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// What it holds, and why
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// Who made it
    #[arg(long, value_name = "TEXT")]
    creator: Option<String>,
    /// How it may be used
    #[arg(long, value_name = "TEXT")]
    rights: Option<String>,
    /// A subject; may be repeated, and replaces the earlier ones
    #[arg(long = "subject", value_name = "TEXT")]
    subjects: Option<Vec<String>>,
    /// A page at which to begin reading; may be repeated, and replaces the earlier ones
    #[arg(long = "page", value_name = "URL")]
    pages: Option<Vec<String>>,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        let (name, edit) = match self {
            Self::Ls { deleted } => {
                let list = if *deleted { collections::deleted_collections } else { collections::collections };
                return list(&context)?.iter().try_for_each(|it| output.report(it));
            }
            Self::Show { name } => return output.report(&collections::collection(&context, name)?),
            Self::Add { name, cids } => (name, Edit::Add(cids.clone())),
            Self::Rm { name, cids } => (name, Edit::Remove(cids.clone())),
            Self::Describe { name, parts } => (name, Edit::Describe(parts.to_edit().into())),
            Self::Rename { old, new } => (old, Edit::Rename(new.clone())),
            Self::Delete { name, yes, dry_run } => {
                if !yes && !dry_run {
                    let plan = change_collection(&context, name, Edit::Delete { dry_run: true })?;
                    input::confirm(&plan, "Delete this collection?", "nothing is deleted")?;
                }
                (name, Edit::Delete { dry_run: *dry_run })
            }
            Self::Undo { name } => (name, Edit::Undo),
        };
        output.report(&change_collection(&context, name, edit)?)
    }

    fn repository_use(&self) -> RepositoryUse {
        if matches!(self, Self::Ls { .. } | Self::Show { .. }) {
            RepositoryUse::Reads
        } else {
            RepositoryUse::Requires
        }
    }
}

impl Parts {
    fn to_edit(&self) -> DescriptionEdit {
        DescriptionEdit {
            title: self.title.clone(),
            description: self.description.clone(),
            creator: self.creator.clone(),
            rights: self.rights.clone(),
            subjects: self.subjects.clone(),
            pages: self.pages.clone(),
        }
    }
}

/// Why a collection is here, unless it is simply this repository's own.
fn origin_of(it: &CollectionSummary) -> Option<String> {
    match (it.kind, &it.owner) {
        (_, Some(key)) => {
            Some(format!("a copy for {}", crawler_label(key, it.owner_name.as_deref().unwrap_or_default())))
        }
        (CollectionKind::Pinned, _) => Some(format!("the version {}", it.version)),
        (CollectionKind::Deleted, _) => Some(format!("deleted; kept until {}", time_or_dash(it.undo_until))),
        _ => None,
    }
}

fn first_fields(
    out: &mut dyn Write,
    label: &str,
    values: impl ExactSizeIterator<Item = String>,
) -> io::Result<()> {
    let more = values.len().saturating_sub(MAX_NAMED);
    fields(
        out,
        label,
        values.take(MAX_NAMED).chain((more > 0).then(|| format!("and {more} more, which --json lists"))),
    )
}

impl Report for CollectionSummary {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let (captures, bytes) = (counted(self.captures, "capture"), DecimalBytes(self.bytes).to_string());
        let origin = origin_of(self).map(|it| format!("  ({it})")).unwrap_or_default();
        let (name, title) = (printable(&self.name), title_note(self.title.as_deref()));
        writeln!(out, "{name:<24}  {captures:>16}  {bytes:>10}{title}{origin}")
    }
}

impl Report for CollectionDetails {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let summary = &self.summary;
        field(out, "name", &summary.name)?;
        fields(out, "kept as", origin_of(summary))?;
        fields(out, "title", &summary.title)?;
        fields(out, "description", self.description.iter().flat_map(|it| it.lines()))?;
        fields(out, "creator", &self.creator)?;
        fields(out, "rights", self.rights.iter().flat_map(|it| it.lines()))?;
        fields(out, "subject", &self.subjects)?;
        first_fields(
            out,
            "page",
            self.pages.iter().map(|it| format!("{}{}", it.url, title_note(it.title.as_deref()))),
        )?;
        field(
            out,
            "captures",
            format_args!("{} ({})", HumanCount(summary.captures), DecimalBytes(summary.bytes)),
        )?;
        field(out, "version", format_args!("{} of {}", summary.version, summary.changed))?;
        fields(out, "crawl", &self.crawls)
    }
}

impl Report for CollectionChanged {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let label = match (self.change, self.changed) {
            (Some(ChangeKind::Delete), true) => "deleted",
            (Some(ChangeKind::Delete), false) => "to delete",
            _ => "collection",
        };
        field(out, label, &self.name)?;
        fields(out, "undone", self.undoes.map(|change| format!("its last {change:?}").to_lowercase()))?;
        fields(out, "version", self.version)?;
        first_fields(out, "leaves", self.removed.iter().map(ToString::to_string))?;
        first_fields(out, "joins", self.added.iter().map(ToString::to_string))?;
        let Some(until) = self.undo_until else { return Ok(()) };
        match self.freed_files {
            0 => field(out, "frees", "nothing")?,
            files => {
                let (files, bytes) = (counted(files, "file"), DecimalBytes(self.freed_bytes));
                field(
                    out,
                    "frees",
                    format_args!(
                        "{files} of {bytes} before compression, at the first `warchain gc` after {until}"
                    ),
                )?;
            }
        }
        first_fields(out, "stays", self.stays.iter().map(|it| format!("{}: {}", it.cid, it.reason)))?;
        let partners = self.partners.iter().map(|it| crawler_label(&it.key, &it.name));
        fields(out, "lets go", partners.map(|partner| format!("{partner}, after its grace period")))?;
        let way_back = match self.undoes {
            Some(_) => format!("`warchain collection add {} CID` brings a crawl back", self.name),
            None => format!("`warchain collection undo {}` takes this back", self.name),
        };
        field(out, "until", format_args!("{until}, {way_back}"))
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}
