//! What the archive itself offers on the replay origin: its script, and a capture's proof and status.

use std::sync::LazyLock;

use axum::http::StatusCode;
use serde_json::json;
use warchain_common::{Digest, Result};
use warchain_node::Verified;
use warchain_replay::{Address, Pin, Variant};
use warchain_store::{Cid, parse_cid};

use super::memento::unavailable;
use super::{Collection, EVERYTHING, Failure, OWN_PATH, Outcome, Reply, Visit, redirect};
use crate::viewer::PathKey;

const SCRIPT: &str = concat!(
    "(() => {\n\"use strict\";\n",
    include_str!("script/urls.js"),
    include_str!("script/requests.js"),
    include_str!("script/elements.js"),
    include_str!("script/navigation.js"),
    include_str!("script/state.js"),
    include_str!("script/banner.js"),
    include_str!("script/start.js"),
    "})();\n",
);

/// It changes with the script, so browsers may keep that for good.
pub(super) fn script_path() -> &'static str {
    static PATH: LazyLock<String> =
        LazyLock::new(|| format!("{OWN_PATH}script/{:016x}.js", Digest::of(SCRIPT.as_bytes()).short_key()));
    &PATH
}

impl Visit {
    pub(super) fn own(&self, path: &str, reply: &mut Reply) -> Outcome {
        match Vec::from_iter(path.split('/'))[..] {
            ["script", _] => {
                reply.set("content-type", "text/javascript; charset=utf-8");
                reply.set("cache-control", "max-age=31536000, immutable");
                reply.set_body(SCRIPT);
                Ok(())
            }
            ["proof", cid] => {
                let cid = parse_cid(cid)?;
                reply.set_body(self.node.prove(&cid)?.to_bytes()?);
                reply.attach("application/octet-stream", &format!("{cid}.proof"));
                Ok(())
            }
            ["capture", cid] => self.lead_to_capture(cid, "", reply),
            ["capture", cid, variant] => self.lead_to_capture(cid, variant, reply),
            ["status", collection, cid] => self.status(Collection(collection), &parse_cid(cid)?, reply),
            _ => Err(Failure::new(StatusCode::NOT_FOUND, "there is no such route")),
        }
    }

    /// `variant` is the one that the page's links are to lead on in.
    fn lead_to_capture(&self, segment: &str, variant: &str, reply: &mut Reply) -> Outcome {
        let (cid, key) = PathKey::split(segment);
        let cid = &parse_cid(cid)?;
        self.viewing(Collection(EVERYTHING), |view| {
            let is_listed = self.node.is_on_ledger(cid)?;
            let (row, capture) = (self.node.row_by_cid(view, cid)).map_err(|error| {
                if is_listed { unavailable(error, &cid.to_string()) } else { error.into() }
            })?;
            let mut address = Address::new(row.time, &capture.url);
            address.pin = Some(Pin::of(cid));
            variant.split('~').skip(1).try_for_each(|token| address.variant.read(token))?;
            redirect(reply, StatusCode::FOUND, &format!("/{EVERYTHING}{key}/{address}"))
        })
    }

    /// Asked for by the banner once the page is there, since verifying takes longer than replay.
    fn status(&self, collection: Collection, cid: &Cid, reply: &mut Reply) -> Outcome {
        self.viewing(collection, |view| {
            let (row, capture) = self.node.row_by_cid(view, cid)?;
            let (verified, alone, proof) = match self.node.verify(cid, None) {
                Ok(verified) => (verified.standing.warnings.is_empty(), verified.attestation.self_attested, in_words(&verified)),
                Err(error) if error.is_negative_answer() => (false, false, "Not proven".into()),
                Err(error) => return Err(error.into()),
            };
            let describe = |(language, other): (String, _)| {
                let mut address = view.address_of(&other, &capture.url)?;
                address.variant = Variant::of_language(Some(language.clone()));
                let path = format!("{}/{address}", collection.path());
                Ok(json!({"language": language, "path": path, "cid": other.cid.to_string(), "shown": other.cid == *cid}))
            };
            let languages = view.translations(&row)?.into_iter().map(describe).collect::<Result<Vec<_>>>()?;
            Ok(reply.json(&json!({"verified": verified, "self_attested": alone, "proof": proof, "languages": languages}))?)
        })
    }
}

fn in_words(verified: &Verified) -> String {
    let (signers, all) = (verified.attestation.signers.len(), verified.attestation.validators.len());
    let words = match (verified.standing.warnings.is_empty(), verified.attestation.self_attested) {
        (false, _) => "Committed, with a warning".into(),
        (true, true) => "Unaltered, on one validator's word".into(),
        (true, false) => format!("Unaltered, signed by {signers} of {all} validators"),
    };
    match &verified.subject {
        warchain_node::Subject::Capture(capture) if capture.supplied_as_file => {
            format!("Supplied as a file. {words}")
        }
        _ => words,
    }
}
