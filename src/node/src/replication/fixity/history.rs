//! Listing the fixity reports, and signing one.

use std::path::Path;

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Result, text};
use warchain_repository::integrity::damage::DamagedCapture;

use super::file::FixityFormat;
use super::report::{Fixity, FixitySummary};
use crate::context::{Context, define_operation, unlock_key};
use crate::error::NodeError;

/// How many of the latest reports are looked through for the one that was written last.
const RECENT: usize = 64;

/// The latest fixity reports, in figures.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct FixityHistory {
    /// Whether the last look at the repository left nothing wrong.
    pub clean: bool,
    /// The report of that look.
    #[serde(default)]
    pub current: Option<FixitySummary>,
    /// The latest first.
    pub reports: Vec<FixitySummary>,
}

/// A fixity report as a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignedFixity {
    /// What it says.
    pub report: Fixity,
    /// The file.
    pub text: String,
}

/// The latest `limit` reports.
pub fn fixity_history(context: &Context, limit: usize) -> Result<FixityHistory> {
    let current = latest_survey(&context.folder)?;
    let clean = current.as_ref().is_none_or(FixitySummary::is_clean);
    Ok(FixityHistory { clean, current, reports: FixitySummary::latest(&context.folder, limit)? })
}

/// The report with this id, or else the one that describes the present state.
pub fn fixity(context: &Context, id: Option<&str>) -> Result<Fixity> {
    let id = match id.map(str::trim) {
        Some(id) if Fixity::ids(&context.folder)?.iter().any(|it| it == id) => Some(id.to_owned()),
        Some(id) => {
            return Err(NodeError::NotHere.because(format!(
                "there is no report {:?}; `warchain fixity --list` lists them",
                text::excerpt(id)
            )));
        }
        None => latest_survey(&context.folder)?.map(|summary| summary.id),
    };
    let report = id.map(|id| Fixity::read(&context.folder, &id)).transpose()?.flatten();
    report.ok_or_else(|| {
        NodeError::NotHere.because(
            "there is no report yet; `warchain check --repair` makes one, as `serve` does with each scrub",
        )
    })
}

/// As `fixity`, as a file under this repository's signature.
pub fn sign_fixity(context: &Context, id: Option<&str>, format: FixityFormat) -> Result<SignedFixity> {
    context.execute(&SignFixity { id: id.map(str::to_owned), format })
}

define_operation!(
    "sign-fixity", SignFixity { id: Option<String>, format: FixityFormat } -> SignedFixity,
    |context| sign_here(context, id.as_deref(), *format)
);

fn sign_here(context: &Context, id: Option<&str>, format: FixityFormat) -> Result<SignedFixity> {
    let report = fixity(context, id)?;
    let repository = if context.server.is_some() {
        context.reading_unfiltered()?
    } else {
        context.writing()?.into_reader()
    };
    Ok(SignedFixity { text: report.to_file(format, &unlock_key(context, &repository)?)?, report })
}

/// The report that describes the present state. An unfinished scrub that has found no damage does not.
pub(crate) fn latest_survey(folder: &Path) -> Result<Option<FixitySummary>> {
    Ok(FixitySummary::latest(folder, RECENT)?.into_iter().max_by_key(|it| it.surveyed))
}

/// The captures that were lost, and the other problems, when that was last looked into.
pub(crate) fn known_losses(folder: &Path) -> Result<(Vec<DamagedCapture>, Vec<String>)> {
    let last = latest_survey(folder)?
        .filter(|it| !it.is_clean())
        .map(|it| Fixity::read(folder, &it.id))
        .transpose()?;
    Ok(last.flatten().map(|it| (it.lost, it.problems)).unwrap_or_default())
}
