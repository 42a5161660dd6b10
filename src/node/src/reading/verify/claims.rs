//! What a verification does and does not prove, in the words that every front end gives.

use serde::ser::Error as _;
use serde::{Serialize, Serializer};
use warchain_common::Result;
use warchain_common::text::counted;

use super::report::{Subject, Verified};

/// A verification that succeeded.
#[derive(Serialize, utoipa::ToSchema)]
pub struct VerificationClaims {
    verified: bool,
    #[serde(flatten, serialize_with = "without_partial_chain")]
    pub found: Verified,
    pub proven: String,
    pub not_proven: Vec<String>,
}

impl VerificationClaims {
    pub fn new(found: Verified) -> Self {
        let what = match (&found.subject, found.content_checked) {
            (Subject::Capture(capture), false) if capture.body_sha256.is_none() => "this revisit record",
            (Subject::Capture(capture), _) if capture.supplied_as_file => {
                "a body with this SHA-256, which was supplied as a file and labelled with this URL"
            }
            (Subject::Capture(_), false) => "a body with this SHA-256, as this URL's",
            (Subject::Capture(_), true) => "these exact bytes, as this URL's",
            (Subject::Snapshot(_), _) => "these exact files and rows",
            _ => "these exact files and captures",
        };
        let proven =
            format!("the crawler vouched for {what}, and the signers committed that at the time shown");
        Self { verified: true, proven, not_proven: limits(&found), found }
    }
}

/// `chain` is null unless one chain commits all that was verified.
fn without_partial_chain<S: Serializer>(found: &Verified, serializer: S) -> Result<S::Ok, S::Error> {
    if found.subject.several_chains().is_none() {
        return found.serialize(serializer);
    }
    let mut fields = serde_json::to_value(found).map_err(S::Error::custom)?;
    fields["chain"] = serde_json::Value::Null;
    fields.serialize(serializer)
}

fn limits(found: &Verified) -> Vec<String> {
    let origin = match &found.subject {
        Subject::Capture(capture) if capture.supplied_as_file => {
            "that the site ever served it: it was supplied as a file, and its URL and time are the supplier's claims"
        }
        Subject::Capture(capture) if capture.resource => {
            "that the site ever served it: the record holds no answer from a site, and may have been made from a file"
        }
        _ => "that the site served it, or when: those are the crawler's claims",
    };
    let mut limits = vec![origin.to_owned()];
    if found.standing.dated_in_future {
        limits.push("when it was committed: the block is dated in the future".into());
    }
    if found.standing.earliest_commit.as_ref().is_some_and(|it| !it.trusted) {
        limits.push("the time of the earliest commit, unless you trust its chain too".into());
    }
    if found.attestation.self_attested {
        limits.push("anything beyond one validator's word: it is self-attested, and that key could sign another history".into());
    }
    limits.push(match found.standing.revocations_known_to {
        Some(height) => format!("that no key was stolen, or revoked after height {height}"),
        None => "that no key was stolen or later revoked; a later --checkpoint shows revocations".into(),
    });
    limits.push(match found.standing.in_history {
        true => "that the chain has no fork".into(),
        false => "that the chain has no fork, or that retired keys did not forge this block".into(),
    });
    match &found.subject {
        Subject::Capture(capture) if capture.body_sha256.is_none() => {
            limits
                .push("the content: this is a revisit, and its original is not at hand on this chain".into());
        }
        Subject::Capture(_) if !found.content_checked => {
            limits.push("that any file is this body: add --file BODY".into())
        }
        Subject::Capture(_) => {}
        Subject::Crawl(checked)
        | Subject::Snapshot(checked)
        | Subject::Collection(checked)
        | Subject::File(checked) => {
            if checked.supplied_files > 0 {
                let captures = counted(checked.supplied_files, "capture");
                limits.push(format!("that a site ever served what was supplied as a file: {captures}"));
            }
            if checked.erased > 0 {
                limits.push(format!("the content of {} that was erased", counted(checked.erased, "capture")));
            }
            if checked.left_out > 0 {
                let blocks = counted(checked.left_out, "block");
                limits.push(format!("the content of {blocks} with credentials that this copy was not given"));
            }
            if checked.revisits_without_original > 0 {
                let revisits = counted(checked.revisits_without_original, "revisit");
                limits.push(format!("the content of {revisits} whose original is not here on this chain"));
            }
        }
    }
    if let Some(joined) = &found.joined {
        limits.extend(joined.fault.as_ref().map(|fault| format!("the whole of this record: {fault}")));
        if !joined.committed {
            limits
                .push("the segments after the first: its crawler has not committed their files here".into());
        }
    }
    if let Subject::Collection(_) = found.subject {
        limits.push("which crawls make up the collection: each crawl is committed, the list is not".into());
    }
    limits
}
