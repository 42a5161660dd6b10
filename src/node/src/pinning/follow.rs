//! Following a name: pinning each version that it points at, and never going back to an older one.

use warchain_common::{Code, Result};
use warchain_repository::handle::RootKind;
use warchain_repository::handle::indexing::index_roots;
use warchain_repository::pins::follows::{
    Follow, drop_version, follow_of, includes, set_follow, want_version,
};
use warchain_store::Cid;

use super::download::{Pinned, pin_root};
use crate::error::NodeError;
use crate::names::remote::{resolve_remote, target_of};
use crate::transfer::copier::Online;

/// Pins what `name` points at, and follows it from now on.
pub(crate) fn follow_name(online: &Online, name: &str) -> Result<Pinned> {
    let (root, signed) = latest_version(online, name)?;
    pin_version(online, name, root, signed, true)
}

/// Pins the latest version of a name that is followed, unless that is done.
pub(crate) fn pin_latest_version(online: &Online, name: &str) -> Result<Option<Pinned>> {
    let (root, signed) = latest_version(online, name)?;
    match follow_of(&online.repository, name)? {
        Some(follow) if follow.pinned() != Some(root) || follow.wanted.is_some() => {
            pin_version(online, name, root, signed, false).map(Some)
        }
        _ => Ok(None),
    }
}

fn latest_version(online: &Online, name: &str) -> Result<(Cid, Option<(String, u64)>)> {
    let known = follow_of(&online.repository, name)?;
    let resolved = resolve_remote(online, &format!("/ipns/{name}"));
    let signed = resolved.as_ref().ok().and_then(|it| it.key.clone().zip(it.sequence));
    if let Some(follow) = known {
        let is_older = signed
            .as_ref()
            .zip(follow.signed.as_ref())
            .is_some_and(|(new, old)| new.0 == old.0 && new.1 < old.1);
        let unfinished = follow.wanted().filter(|_| resolved.is_err());
        if let Some(root) = unfinished.or(follow.wanted().or(follow.pinned()).filter(|_| is_older)) {
            return Ok((root, follow.signed));
        }
    }
    Ok((target_of(online, &resolved?.value)?, signed))
}

fn pin_version(
    online: &Online,
    name: &str,
    root: Cid,
    signed: Option<(String, u64)>,
    may_start: bool,
) -> Result<Pinned> {
    let removed = || NodeError::PinRefused.because(format!("the pin of {name} was removed meanwhile"));
    let pinned = pin_root(online, &root, !may_start, |writable| {
        let (old, (kind, v)) = (follow_of(writable, name)?, Default::default());
        let new = || {
            may_start.then(|| Follow { kind, v, name: name.into(), pinned: None, wanted: None, signed: None })
        };
        let old = old.or_else(new).ok_or_else(removed)?;
        set_follow(writable, &Follow { wanted: Some(root.to_string()), signed, ..old.clone() })?;
        want_version(writable, &root)?;
        old.wanted().iter().try_for_each(|overtaken| drop_version(writable, RootKind::Wanted, overtaken))
    });
    if pinned.as_ref().is_err_and(|error| !error.is_permanent()) {
        return pinned;
    }
    let writable = online.writing()?;
    let follow = follow_of(&writable, name)?.ok_or_else(removed)?;
    let version = if pinned.is_ok() { Some(root.to_string()) } else { follow.pinned.clone() };
    match version {
        None => writable.roots().remove(RootKind::Follows, &Follow::root_name(name))?,
        version => set_follow(&writable, &Follow { pinned: version, wanted: None, ..follow.clone() })?,
    }
    drop_version(&writable, RootKind::Wanted, &root)?;
    let mut pinned = pinned?;
    match follow.pinned().filter(|old| *old != root) {
        Some(old) if includes(&writable.store, root, &old) => {
            drop_version(&writable, RootKind::Pins, &old)?;
            index_roots(&writable, online.observer())?;
        }
        // A publisher must not be able to remove pinned content by rewriting its history.
        Some(old) => {
            writable.roots().remove(RootKind::Followed, &old.to_string())?;
            pinned.transfer.warnings.push(format!("{name} no longer includes {old}, which stays pinned"))
        }
        None => {}
    }
    Ok(Pinned { name: Some(name.to_owned()), ..pinned })
}
