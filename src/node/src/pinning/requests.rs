//! The requests of the IPFS Pinning Service API. Each is a file, and keeps its CID for as long as it stands.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Result, Time, state_file, text};
use warchain_formats::keys;
use warchain_network::{Multiaddr, parse_address};
use warchain_repository::handle::{RootKind, WriteRepository};
use warchain_repository::pins::follows::want_version;
use warchain_repository::pins::release::release_if_unneeded;
use warchain_repository::pins::requests::{PIN_REQUESTS_FOLDER, id_start, request_path, requests_for};
use warchain_store::{Cid, parse_cid};

use super::active::ActivePins;
use crate::context::activity::record_done;
use crate::context::cache::cached_by_folders;
use crate::context::{Context, ServerState};
use crate::error::NodeError;

// The limits of the API's specification.
const MAX_NAME_CHARS: usize = 255;
const MAX_ADDRESSES: usize = 20;
const MAX_META: usize = 1000;

/// What a client asks to have pinned.
#[derive(Clone, Serialize, Deserialize)]
pub struct PinObject {
    pub cid: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origins: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub meta: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PinRequest {
    pub requestid: String,
    /// No two are the same, since clients page by it.
    pub created: Time,
    pub pin: PinObject,
    /// The roots of the requests that it replaced, which stay until it is whole.
    #[serde(default, skip_serializing_if = "Vec::is_empty", with = "text::list")]
    replaces: Vec<Cid>,
}

#[derive(Clone, Copy, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum PinState {
    Queued,
    Pinning,
    Pinned,
    Failed,
}

/// Records a request, in place of the one with the id `replaced`. The server then fetches it.
pub fn request_pin(context: &Context, pin: PinObject, replaced: Option<&str>) -> Result<PinRequest> {
    let (root, origins) = (parse_cid(&pin.cid)?, pin.origins.as_deref().unwrap_or_default());
    let is_within_limits = pin.name.as_ref().is_none_or(|name| name.chars().count() <= MAX_NAME_CHARS)
        && origins.len() <= MAX_ADDRESSES
        && pin.meta.as_ref().is_none_or(|meta| meta.len() <= MAX_META);
    if !is_within_limits {
        return Err(NodeError::InvalidRequest.because(format!(
            "a pin has a name of at most {MAX_NAME_CHARS} characters, {MAX_ADDRESSES} origins and {MAX_META} pairs of meta"
        )));
    }
    let writable = context.writing()?;
    writable.store.is_banned(&root).then(|| warchain_store::Error::erased(&root)).map_or(Ok(()), Err)?;
    let old = replaced.map(|id| pin_request(context, id)).transpose()?;
    let mut replaces = Vec::from_iter(old.iter().flat_map(|old| old.replaces.clone()));
    replaces.extend(old.as_ref().map(|old| parse_cid(&old.pin.cid)).transpose()?);
    let requestid = format!("{}{}", id_start(&root), hex::encode(keys::random::<8>()?));
    // Origins on transports that this node lacks are no fault of the client's.
    let addresses = Vec::from_iter(origins.iter().filter_map(|origin| parse_address(origin).ok()));
    let request = PinRequest { requestid, created: Time::now(), pin, replaces };
    if !writable.roots().has(RootKind::Pins, &root)? {
        want_version(&writable, &root)?;
    }
    state_file::write(&request_path(&writable, &request.requestid), &request)?;
    old.iter().try_for_each(|old| state_file::remove(&request_path(&writable, &old.requestid)))?;
    context.server.iter().for_each(|server| server.network.dial_addresses(addresses.clone()));
    record_done(context, "pin-add", &root.to_string(), &format!("request {}", request.requestid));
    settle_requests(context, &writable, &root)?;
    Ok(request)
}

pub fn cancel_pin_request(context: &Context, id: &str) -> Result<()> {
    let (writable, request) = (context.writing()?, pin_request(context, id)?);
    state_file::remove(&request_path(&writable, id))?;
    record_done(context, "pin-rm", &request.pin.cid, &format!("request {id}"));
    request
        .replaces
        .iter()
        .chain([&parse_cid(&request.pin.cid)?])
        .try_for_each(|root| release_if_unneeded(&writable, root, &*context.observer))
}

/// Releases the pins that the requests for `root` replaced, once `root` is complete.
pub(crate) fn settle_requests(context: &Context, writable: &WriteRepository, root: &Cid) -> Result<()> {
    if !writable.roots().has(RootKind::Pins, root)? {
        return Ok(());
    }
    for id in requests_for(writable, root)? {
        let mut request = pin_request(context, &id)?;
        if !request.replaces.is_empty() {
            std::mem::take(&mut request.replaces)
                .iter()
                .try_for_each(|old| release_if_unneeded(writable, old, &*context.observer))?;
            state_file::write(&request_path(writable, &id), &request)?;
        }
    }
    Ok(())
}

pub fn pin_request(context: &Context, id: &str) -> Result<PinRequest> {
    let is_id = !id.is_empty() && id.len() < 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    let request = is_id
        .then(|| state_file::read(&context.folder.join(PIN_REQUESTS_FOLDER).join(id)))
        .transpose()?
        .flatten();
    request
        .ok_or_else(|| NodeError::NotHere.because(format!("there is no pin request {:?}", text::excerpt(id))))
}

type ListedRequest = (PinRequest, Option<PinState>);

/// The requests for any of `cids`, or else all, the latest first. Each has its state unless it is under way.
pub fn pin_requests(context: &Context, cids: &[Cid]) -> Result<Arc<Vec<ListedRequest>>> {
    let with_state = |request| {
        let state = pin_state(context, &request)?;
        Ok((request, matches!(state, PinState::Pinned | PinState::Failed).then_some(state)))
    };
    let read =
        || read_pin_requests(&context.folder, cids)?.into_iter().map(with_state).collect::<Result<Vec<_>>>();
    if !cids.is_empty() {
        return read().map(Arc::new);
    }
    cached_by_folders(
        context,
        &[PIN_REQUESTS_FOLDER, &RootKind::Pins.path(""), &RootKind::Wanted.path("")],
        read,
    )
}

fn read_pin_requests(repository: &Path, cids: &[Cid]) -> Result<Vec<PinRequest>> {
    let (folder, starts) = (repository.join(PIN_REQUESTS_FOLDER), Vec::from_iter(cids.iter().map(id_start)));
    let ids = state_file::names_in(&folder)?
        .into_iter()
        .filter(|id| cids.is_empty() || starts.iter().any(|start| id.starts_with(start)));
    let mut requests = ids
        .filter_map(|id| state_file::read(&folder.join(id)).transpose())
        .collect::<Result<Vec<PinRequest>>>()?;
    requests.sort_by_key(|request| std::cmp::Reverse(request.created));
    Ok(requests)
}

pub fn pin_state(context: &Context, request: &PinRequest) -> Result<PinState> {
    let (root, roots) = (parse_cid(&request.pin.cid)?, context.reading_unfiltered()?.roots());
    let is_wanted = roots.has(RootKind::Wanted, &root)?;
    let is_active = |server: &Arc<ServerState>| server.state::<ActivePins>().0.lock().contains(&root);
    Ok(match (roots.has(RootKind::Pins, &root)?, is_wanted) {
        (true, _) => PinState::Pinned,
        (false, false) => PinState::Failed,
        _ if context.server.as_ref().is_some_and(is_active) => PinState::Pinning,
        _ => PinState::Queued,
    })
}

/// Where a client should connect, so that this node can fetch from it.
pub fn delegates(context: &Context) -> Result<Vec<Multiaddr>> {
    let addresses = context.server.as_ref().map(|server| server.network.addresses()).transpose()?;
    Ok(addresses.into_iter().flatten().take(MAX_ADDRESSES).collect())
}
