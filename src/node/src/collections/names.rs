//! Which names a collection may take.

use warchain_common::{Code, Result, Time};
use warchain_repository::handle::Repository;
use warchain_repository::handle::kept::{check_collection_name, collection_head};

use super::listing::deleted_versions;
use crate::error::NodeError;
use crate::storing::commit::refuse_former_name;

pub(super) fn has_deleted_namesake(repository: &Repository, name: &str) -> Result<bool> {
    Ok(deleted_versions(repository)?
        .iter()
        .any(|(commit, hold)| commit.collection == name && hold.until > Time::now()))
}

/// For the collection that is now called `old`.
pub(super) fn require_free_name(repository: &Repository, old: &str, new: &str) -> Result<()> {
    check_collection_name(new)?;
    let rule_set = repository.access.rule_set();
    if !rule_set.rules().iter().any(|rule| rule.withholds() && rule.is_for_own_collection(old)) {
        refuse_former_name(repository, new)?;
    }
    let gains_access =
        |names: &Vec<String>| names.iter().any(|it| it == new) && names.iter().all(|it| it != old);
    let obstacle = if collection_head(repository, new)?.is_some() {
        format!(
            "there is a collection {new} already; choose another name, or merge them with `warchain collection add {new} {old}`"
        )
    } else if rule_set.rules().iter().any(|rule| rule.is_for_own_collection(new)) {
        format!(
            "there are access rules for a collection {new}; choose another name, or lift them with `warchain access rm {new}`"
        )
    } else if rule_set.closing_rule_of(old).is_some()
        && rule_set.staff.iter().any(|it| gains_access(&it.staff.collections))
    {
        format!(
            "{old} is closed, and a token for {new} would open it; choose another name, or revoke that token"
        )
    } else {
        return Ok(());
    };
    Err(NodeError::NameTaken.because(obstacle))
}
