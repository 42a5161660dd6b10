//! An access rule: its target and its action.

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Time, byte_string, text};
use warchain_formats::keys::PublicKey;
use warchain_store::{Cid, parse_cid};

use crate::access::UrlPrefix;

byte_string!(
    /// Names a rule.
    RuleId,
    8
);

impl RuleId {
    pub fn of(seed: &[u8]) -> Self {
        Self(Digest::of(seed).short_key().to_be_bytes())
    }
}

/// What a rule does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// Refuses, and says so.
    Block,
    /// Answers as if nothing were here.
    Exclude,
    /// Refuses until a date.
    Embargo,
    /// Excludes for all but the owner and some peers and tokens.
    Close,
    /// Makes an exception to other rules.
    Allow,
    /// Gives the credentials in some crawls to some peers and tokens.
    Entrust,
    /// Gives them to everyone.
    Reveal,
}

impl Action {
    /// Whether it gives out credentials, which are withheld where no rule does.
    pub fn is_for_credentials(self) -> bool {
        matches!(self, Self::Entrust | Self::Reveal)
    }
}

/// What a rule's target is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TargetKind {
    /// The start of URLs.
    Prefix,
    /// One URL.
    Url,
    /// A capture, file or block.
    Cid,
    /// A crawl, or one version of a collection.
    Root,
    /// A collection, with what it gains later.
    Collection,
}

/// A secret that opens a closed collection over HTTP.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReaderToken {
    /// Whose it is.
    pub label: String,
    /// Its hash. The token itself is not kept.
    pub sha256: Digest,
}

/// An access rule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    /// Its name.
    pub id: RuleId,
    /// What it does.
    pub action: Action,
    /// A URL, a CID or a collection's name.
    pub target: String,
    /// The kind of target.
    pub kind: TargetKind,
    /// When it was made.
    pub made: Time,
    /// The end of an embargo.
    pub until: Option<Time>,
    /// What a reader is told, unless the rule hides.
    pub reason: Option<String>,
    /// The rules that it is an exception to.
    pub excepts: Vec<RuleId>,
    /// The peers that may read what is closed or entrusted.
    pub peers: Vec<PublicKey>,
    /// The tokens that may read what is closed or entrusted.
    pub tokens: Vec<ReaderToken>,
    /// The institutions that keep copies under this rule, and so get the blocks from each other.
    #[serde(rename = "keepers")]
    pub replica_holders: Vec<PublicKey>,
    /// The institution whose rule this is, if it came with that one's content.
    pub from: Option<PublicKey>,
    /// The id of the policy that it came with, if this repository keeps a copy for that institution.
    pub policy: Option<Digest>,
    /// The crawls and versions that it covers whole; or, for a URL or CID, to which it is confined.
    #[serde(with = "text::list")]
    pub roots: Vec<Cid>,
}

impl Rule {
    pub fn new(action: Action, target: String, kind: TargetKind) -> Self {
        let (until, reason, excepts, peers, tokens, replica_holders, from, policy, roots) =
            Default::default();
        let made = Time::now();
        let id = RuleId::of(format!("{made} {target}").as_bytes());
        Self {
            id,
            action,
            target,
            kind,
            made,
            until,
            reason,
            excepts,
            peers,
            tokens,
            replica_holders,
            from,
            policy,
            roots,
        }
    }

    /// The rule as it applies to a replica that is kept for `owner` under `policy`.
    pub fn adopted(self, owner: PublicKey, policy: Digest) -> Self {
        let renamed = |id: &RuleId| RuleId::of(&[&policy.0[..], &id.0].concat());
        let excepts = self.excepts.iter().map(renamed).collect();
        Self { id: renamed(&self.id), excepts, from: Some(owner), policy: Some(policy), ..self }
    }

    pub fn withholds(&self) -> bool {
        self.action != Action::Allow && !self.action.is_for_credentials()
    }

    /// Whether it also covers crawls added later. A rule that opens content to everyone does not.
    pub fn follows_collection(&self) -> bool {
        !matches!(self.action, Action::Allow | Action::Reveal)
    }

    /// Whether it is wide: it covers whole crawls, except payloads that a public crawl also fetched.
    pub fn is_wide(&self) -> bool {
        matches!(self.kind, TargetKind::Root | TargetKind::Collection)
    }

    pub fn prefix(&self) -> Option<UrlPrefix> {
        let is_exact = self.kind == TargetKind::Url;
        (is_exact || self.kind == TargetKind::Prefix).then(|| UrlPrefix::new(&self.target, is_exact))
    }

    pub fn cid(&self) -> Option<Cid> {
        parse_cid(&self.target).ok().filter(|_| self.kind == TargetKind::Cid)
    }

    pub fn is_for_own_collection(&self, name: &str) -> bool {
        self.kind == TargetKind::Collection && self.from.is_none() && self.target == name
    }

    pub fn has_target_of(&self, other: &Self) -> bool {
        match self.prefix() {
            Some(prefix) => other.prefix() == Some(prefix),
            None => (self.kind, &self.target) == (other.kind, &other.target),
        }
    }

    pub fn has_lapsed(&self, now: Time) -> bool {
        self.until.is_some_and(|until| until <= now)
    }
}
