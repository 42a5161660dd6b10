//! An institution's signed request for copies.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Time, text};
use warchain_formats::keys::PublicKey;
use warchain_formats::signed_node;
use warchain_repository::access::Rule;
use warchain_repository::handle::held_copies::HeldCopy;
use warchain_store::Cid;

/// The most copies that a policy asks for.
pub const MAX_COPIES: u8 = 16;

/// What an owner asks of its partners.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CopyPolicy {
    /// Who signs.
    #[serde(rename = "sponsor")]
    pub owner: PublicKey,
    /// A collection, a name that the owner follows, or a CID.
    pub name: String,
    /// What its id is made from, if that is not `name`. So a collection keeps its holders when it is renamed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id_name: Option<String>,
    /// What that stands for now.
    pub root: Cid,
    /// How many institutions are to keep it, the owner among them. 0 withdraws the policy.
    pub copies: u8,
    /// Its size before compression, which is what it takes of a quota.
    pub bytes: u64,
    /// The partners that may keep it.
    #[serde(rename = "circle")]
    pub partners: Vec<PublicKey>,
    /// Those that once might. They are told of changes for as long as they have a copy.
    pub former: Vec<PublicKey>,
    /// Of two policies for one name, the later holds.
    pub issued: Time,
    /// The access rules that hold for every copy.
    pub rules: Vec<Rule>,
    /// The versions and crawls under `root`, if there are rules to confine to them.
    pub roots: Vec<Cid>,
    /// The roots that it has had since its collection last gained a new crawl, the latest first.
    #[serde(default, with = "text::list", skip_serializing_if = "Vec::is_empty")]
    pub recent: Vec<Cid>,
    /// Those of them that have all the files of `root`. A proven copy of one counts until `root` is audited.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub covering: Vec<Digest>,
}

signed_node!(
    "policy",
    /// A signed `CopyPolicy`.
    pub SignedPolicy(CopyPolicy) by owner
);

impl CopyPolicy {
    pub fn id_of(owner: &PublicKey, name: &str) -> Digest {
        Digest::of(&[&owner.0[..], name.as_bytes()].concat())
    }

    /// The same for all that one owner signs about one name.
    pub fn id(&self) -> Digest {
        Self::id_of(&self.owner, self.id_name.as_ref().unwrap_or(&self.name))
    }

    /// What audits call its root.
    pub fn subject(&self) -> Digest {
        Digest::in_cid(&self.root)
    }

    /// Whether copies are still wanted.
    pub fn is_live(&self) -> bool {
        self.copies > 0
    }

    /// Whether `key` is the owner or one of the partners.
    pub fn includes(&self, key: &PublicKey) -> bool {
        self.owner == *key || self.partners.contains(key)
    }

    /// The owner, and then the partners by rendezvous hashing: a member that comes or goes changes the
    /// order of no others.
    pub fn ranked(&self) -> Vec<PublicKey> {
        let (id, mut members) = (self.id(), [&[self.owner], &self.partners[..]].concat());
        members.sort_by_cached_key(|key| Reverse((*key == self.owner, Digest::of(&[id.0, key.0].concat()))));
        members.dedup();
        members
    }
}

pub(crate) fn policy_id_of(copy: &HeldCopy) -> Digest {
    CopyPolicy::id_of(&copy.owner, copy.id_name.as_ref().unwrap_or(&copy.name))
}
