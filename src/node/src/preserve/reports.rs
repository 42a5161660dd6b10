//! Listing the fixity reports, and signing one.

use serde::{Deserialize, Serialize};
use warchain_common::{Error, Result, text};

use crate::replicas::{DamagedCapture, Fixity, FixityFormat, FixitySummary};
use crate::socket::forward;
use crate::{Node, Request};

/// How many of the latest reports are looked through for the one that was written last.
const RECENT: usize = 64;

/// The latest fixity reports, in figures.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FixityHistory {
    /// Whether the last look at the repository left nothing wrong.
    pub clean: bool,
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

impl Node {
    /// The latest `limit` reports.
    pub fn fixity_history(&self, limit: usize) -> Result<FixityHistory> {
        let clean = self.last_look()?.is_none_or(|it| it.is_clean());
        Ok(FixityHistory { clean, reports: FixitySummary::latest(&self.folder, limit)? })
    }

    /// The report with this id, or else the one that says how things stand.
    pub fn fixity(&self, id: Option<&str>) -> Result<Fixity> {
        let id = match id.map(str::trim) {
            Some(id) if Fixity::ids(&self.folder)?.iter().any(|it| it == id) => Some(id.to_owned()),
            Some(id) => {
                return Err(Error::NotFound(format!(
                    "there is no report {:?}; `warchain fixity --list` lists them",
                    text::excerpt(id)
                )));
            }
            None => self.last_look()?.map(|summary| summary.id),
        };
        let report = id.map(|id| Fixity::read(&self.folder, &id)).transpose()?.flatten();
        report.ok_or_else(|| Error::NotFound("there is no report yet; `warchain check --repair` makes one, as `serve` does with each scrub".into()))
    }

    /// As [`Node::fixity`], as a file under this repository's signature.
    pub fn sign_fixity(&self, id: Option<&str>, format: FixityFormat) -> Result<SignedFixity> {
        forward!(self, |_| Request::SignFixity { id: id.map(str::to_owned), format });
        let report = self.fixity(id)?;
        let repository = if self.served.is_some() { self.inspecting()? } else { self.writing()? };
        Ok(SignedFixity { text: report.to_file(format, &self.unlock(&repository)?)?, report })
    }

    /// The report that says how things stand. A scrub that has only read intact packs so far does not.
    pub(crate) fn last_look(&self) -> Result<Option<FixitySummary>> {
        Ok(FixitySummary::latest(&self.folder, RECENT)?.into_iter().max_by_key(|it| it.surveyed))
    }

    /// The captures that were lost, and the other problems, when that was last looked into.
    pub(super) fn known_losses(&self) -> Result<(Vec<DamagedCapture>, Vec<String>)> {
        let last = self
            .last_look()?
            .filter(|it| !it.is_clean())
            .map(|it| Fixity::read(&self.folder, &it.id))
            .transpose()?;
        Ok(last.flatten().map(|it| (it.lost, it.problems)).unwrap_or_default())
    }
}
