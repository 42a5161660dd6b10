//! A request for a rule, and the report of the change.

use serde::{Deserialize, Serialize};
use warchain_common::{Time, text};
use warchain_formats::keys::PublicKey;
use warchain_store::Cid;

use crate::access::{Action, CoveredCapture, Rule};

/// A report names no more captures than this, though it counts all.
pub(crate) const MAX_NAMED: usize = 1000;

/// A rule to make.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuleRequest {
    /// What it is to do.
    pub action: Action,
    /// The start of URLs, `*.` and a domain, a CID, or a collection's name.
    pub target: String,
    /// Takes a URL for itself alone.
    pub exact: bool,
    /// The end of an embargo.
    pub until: Option<Time>,
    /// What a refused reader is told.
    pub reason: Option<String>,
    /// Further peers that may read a closed collection, or entrusted credentials.
    pub peers: Vec<PublicKey>,
    /// The labels of new tokens for it. One that is in use gets a new token.
    pub tokens: Vec<String>,
    /// Labels, peer ids or keys that may no longer read it.
    pub revoke: Vec<String>,
}

impl RuleRequest {
    /// A rule with no options.
    pub fn new(action: Action, target: impl Into<String>) -> Self {
        let (exact, until, reason, peers, tokens, revoke) = Default::default();
        Self { action, target: target.into(), exact, until, reason, peers, tokens, revoke }
    }
}

/// A capture in a report about access.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamedCapture {
    /// Its CID.
    #[serde(with = "text")]
    pub cid: Cid,
    /// Its URL.
    pub url: String,
    /// Its time.
    pub time: Option<Time>,
}

impl From<&CoveredCapture> for NamedCapture {
    fn from(CoveredCapture { cid, url, time, .. }: &CoveredCapture) -> Self {
        Self { cid: *cid, url: url.clone(), time: *time }
    }
}

/// A token, which is shown only this once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewToken {
    /// Whose it is.
    pub label: String,
    /// The secret.
    pub token: String,
}

/// What a change of the rules did. It holds from now on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuleChange {
    /// The new rule, unless one was only lifted.
    pub rule: Option<Rule>,
    /// The rules that are no more.
    pub lifted: Vec<Rule>,
    /// How many captures the target has here.
    pub captures: u64,
    /// How many others have the body of one of those, and share its lot.
    pub shared_captures: u64,
    /// The first 1,000 of them.
    pub shared: Vec<NamedCapture>,
    /// The kept originals and the like that are withheld too.
    pub copies: Vec<String>,
    /// The tokens that were made.
    pub tokens: Vec<NewToken>,
    /// What the rule cannot do.
    pub warnings: Vec<String>,
}
