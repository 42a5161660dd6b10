//! The named people who work with a repository over HTTP, and what each may do.

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Time};

use crate::access::{Action, Rule};

/// What a member of staff may do. Each role may change all that the roles before it may.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Reads, also what is withheld if they give a reason
    Reader,
    /// Puts, and reads nothing that is withheld
    Depositor,
    /// Also manages collections, pins and watches
    Curator,
    /// Does all that the repository's own token does
    Admin,
}

impl std::fmt::Display for Role {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A member of staff.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Staff {
    /// What the activity record calls them.
    pub name: String,
    /// What they may do.
    pub role: Role,
    /// The collections that they are limited to. With none, they work on all that are not closed.
    pub collections: Vec<String>,
    /// When their token was made.
    pub made: Time,
    /// When it stops working.
    pub expires: Option<Time>,
}

/// A member of staff, with the hash of their token. The token itself is not kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StaffToken {
    #[serde(flatten)]
    pub staff: Staff,
    pub sha256: Digest,
}

impl Staff {
    pub fn has_expired(&self) -> bool {
        self.expires.is_some_and(|end| end <= Time::now())
    }

    /// Whether they read what this rule closes, without giving a reason.
    pub fn opens(&self, rule: &Rule) -> bool {
        let is_named = || self.collections.iter().any(|name| rule.is_for_own_collection(name));
        rule.action == Action::Close
            && (self.role == Role::Admin || (self.role != Role::Depositor && is_named()))
    }
}
