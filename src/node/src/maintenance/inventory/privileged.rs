//! What a reader names, and reading it although a rule withholds it.

use warchain_common::text::starts_with;
use warchain_common::{Code, Result, Time};
use warchain_formats::archive::{self, Capture};
use warchain_repository::access::{Role, Staff, Viewer};
use warchain_repository::handle::Repository;
use warchain_repository::handle::kept::collection_head;
use warchain_store::Cid;
use warchain_store::dag::cbor::TypedNode as _;

use crate::access::staff::acting_staff;
use crate::context::Context;
use crate::context::activity::record;
use crate::error::NodeError;
use crate::names::local::resolve;
use crate::reading::replay::capture_at;

const MAX_REASON_CHARS: usize = 1000;

/// A CID, a collection, a path, or a URL at some time.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub name: &'a str,
    /// For a URL, the start and the end of a period. By default its latest capture is meant.
    pub at: Option<(Time, Time)>,
}

impl Target<'_> {
    pub fn has_scheme(&self) -> bool {
        ["http://", "https://"].iter().any(|scheme| starts_with(self.name.trim(), scheme))
    }

    /// A name that stands for nothing else is tried as a URL without its scheme.
    pub fn resolve(&self, context: &Context) -> Result<Cid> {
        if self.has_scheme() || self.at.is_some() {
            let is_url = self.has_scheme() || resolve(context, self.name).is_err();
            NodeError::InvalidRequest.unless(
                is_url,
                "a time chooses among the captures of a URL; name the URL, or leave the time out",
            )?;
            return capture_at(context, self.name, self.at);
        }
        resolve(context, self.name).or_else(|error| {
            let may_be_url = self.name.contains('.')
                && (error.is(NodeError::NotACid) || error.is(NodeError::NoSuchCollection));
            match may_be_url.then(|| capture_at(context, self.name, None)) {
                Some(Err(withheld)) if withheld.is_withheld() => Err(withheld),
                Some(Ok(cid)) => Ok(cid),
                _ => Err(error),
            }
        })
    }
}

/// Records that the caller reads `target` for `reason`, and returns its CID and a context that can read it. Erased
/// content, credentials, and what a partner's rule withholds stay out of reach.
pub fn privileged_read(
    context: &Context,
    target: Target,
    command: &str,
    reason: &str,
) -> Result<(Context, Cid)> {
    let staff = acting_staff(context)?;
    let viewer = match (context.viewer, &staff) {
        (Viewer::Owner, _) => Viewer::Privileged(None),
        (Viewer::Staff(hash), Some(staff)) if staff.role != Role::Depositor => Viewer::Privileged(Some(hash)),
        _ => {
            let cause = "withheld content is read only by staff with the role reader, curator or admin; ask an admin for such a token";
            return Err(NodeError::NotAllowed.because(cause));
        }
    };
    let reason = reason.trim();
    NodeError::InvalidRequest.unless(
        (1..=MAX_REASON_CHARS).contains(&reason.chars().count()),
        &format!("a privileged read needs a reason of up to {MAX_REASON_CHARS} characters, such as the number of a court order"),
    )?;
    let privileged = context.clone().seen_by(viewer);
    let cid = target.resolve(&privileged)?;
    if let Some(Staff { name, collections, .. }) = staff.filter(|staff| !staff.collections.is_empty()) {
        let is_theirs = is_in_any(&context.reading_unfiltered()?, &cid, &collections)?;
        if !is_theirs {
            record(context, "privileged-refused", &cid.to_string(), reason)?;
        }
        NodeError::NotAllowed.unless(
            is_theirs,
            &format!(
                "the token of {name} reads withheld content only in {}; ask an admin for a wider one",
                collections.join(", ")
            ),
        )?;
    }
    privileged.reading()?.store.refusal(&cid)?.map_or(Ok(()), Err)?;
    record(context, &format!("privileged-{command}"), &cid.to_string(), reason)?;
    Ok((privileged, cid))
}

/// Whether a capture, a file, a crawl or a latest version belongs to one of these collections.
fn is_in_any(repository: &Repository, cid: &Cid, collections: &[String]) -> Result<bool> {
    let mut holders = match Capture::read(&repository.store, cid) {
        Ok(capture) => repository.catalog().crawls_with_capture(cid, &capture)?,
        Err(_) => repository.catalog().crawls_with_file(cid)?,
    };
    holders.push(*cid);
    for name in collections {
        if let Some(head) = collection_head(repository, name)?
            && (head == *cid
                || archive::crawls_under(&repository.store, &head)?.iter().any(|it| holders.contains(it)))
        {
            return Ok(true);
        }
    }
    Ok(false)
}
