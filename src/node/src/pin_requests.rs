//! The requests of the IPFS Pinning Service API. Each is a file, and keeps its CID for as long as it stands.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Error, Result, Time, state_file, text};
use warchain_formats::keys;
use warchain_network::{Multiaddr, parse_address};
use warchain_store::{Cid, parse_cid};

use crate::Node;
use crate::repository::{PINS, Repository, WANTED};

const FOLDER: &str = "pin-requests";
/// How many hex digits of a request's id stand for its CID, so that a CID's requests are found by name.
const CID_DIGITS: usize = 32;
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

impl Node {
    /// Records a request, in place of the one with the id `replaced`. The server then fetches it.
    pub fn request_pin(&self, pin: PinObject, replaced: Option<&str>) -> Result<PinRequest> {
        let (root, origins) = (parse_cid(&pin.cid)?, pin.origins.as_deref().unwrap_or_default());
        let is_within_limits = pin.name.as_ref().is_none_or(|name| name.chars().count() <= MAX_NAME_CHARS)
            && origins.len() <= MAX_ADDRESSES
            && pin.meta.as_ref().is_none_or(|meta| meta.len() <= MAX_META);
        if !is_within_limits {
            return Err(Error::Refused(format!(
                "a pin has a name of at most {MAX_NAME_CHARS} characters, {MAX_ADDRESSES} origins and {MAX_META} pairs of meta"
            )));
        }
        let turn = self.writing()?;
        turn.store.is_barred(&root).then(|| warchain_store::Error::erased(&root)).map_or(Ok(()), Err)?;
        let old = replaced.map(|id| self.pin_request(id)).transpose()?;
        let mut replaces = Vec::from_iter(old.iter().flat_map(|old| old.replaces.clone()));
        replaces.extend(old.as_ref().map(|old| parse_cid(&old.pin.cid)).transpose()?);
        let requestid = format!("{}{}", id_start(&root), hex::encode(keys::random::<8>()?));
        // Origins on transports that this node lacks are no fault of the client's.
        let addresses = Vec::from_iter(origins.iter().filter_map(|origin| parse_address(origin).ok()));
        let request = PinRequest { requestid, created: Time::now(), pin, replaces };
        if turn.store.roots().get(PINS, &root.to_string())?.is_none() {
            turn.want_version(&root)?;
        }
        state_file::write(&turn.request_path(&request.requestid), &request)?;
        old.iter().try_for_each(|old| state_file::remove(&turn.request_path(&old.requestid)))?;
        self.served.iter().for_each(|served| served.network.visit(addresses.clone()));
        self.settle_requests(&turn, &root)?;
        Ok(request)
    }

    pub fn cancel_pin_request(&self, id: &str) -> Result<()> {
        let (turn, request) = (self.writing()?, self.pin_request(id)?);
        state_file::remove(&turn.request_path(id))?;
        request
            .replaces
            .iter()
            .chain([&parse_cid(&request.pin.cid)?])
            .try_for_each(|root| self.let_go(&turn, root))
    }

    /// Lets go of what the requests for `root` replaced, if that is whole. For the holder of the turn.
    pub(crate) fn settle_requests(&self, turn: &Repository, root: &Cid) -> Result<()> {
        if turn.store.roots().get(PINS, &root.to_string())?.is_none() {
            return Ok(());
        }
        for id in turn.requests_for(root)? {
            let mut request = self.pin_request(&id)?;
            if !request.replaces.is_empty() {
                std::mem::take(&mut request.replaces).iter().try_for_each(|old| self.let_go(turn, old))?;
                state_file::write(&turn.request_path(&id), &request)?;
            }
        }
        Ok(())
    }

    pub fn pin_request(&self, id: &str) -> Result<PinRequest> {
        let is_id = !id.is_empty() && id.len() < 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        let request =
            is_id.then(|| state_file::read(&self.folder.join(FOLDER).join(id))).transpose()?.flatten();
        request.ok_or_else(|| Error::NotFound(format!("there is no pin request {:?}", text::excerpt(id))))
    }

    /// The requests for any of `cids`, or else all, the latest first. Each has its state unless it is under way.
    pub fn pin_requests(&self, cids: &[Cid]) -> Result<Arc<Vec<(PinRequest, Option<PinState>)>>> {
        let with_state = |request| {
            let state = self.pin_state(&request)?;
            Ok((request, matches!(state, PinState::Pinned | PinState::Failed).then_some(state)))
        };
        let read = || self.read_pin_requests(cids)?.into_iter().map(with_state).collect::<Result<Vec<_>>>();
        if !cids.is_empty() {
            return read().map(Arc::new);
        }
        self.remembering_folders(&[FOLDER, &format!("roots/{PINS}"), &format!("roots/{WANTED}")], read)
    }

    fn read_pin_requests(&self, cids: &[Cid]) -> Result<Vec<PinRequest>> {
        let (folder, starts) = (self.folder.join(FOLDER), Vec::from_iter(cids.iter().map(id_start)));
        let ids = state_file::names_in(&folder)?
            .into_iter()
            .filter(|id| cids.is_empty() || starts.iter().any(|start| id.starts_with(start)));
        let mut requests = ids
            .filter_map(|id| state_file::read(&folder.join(id)).transpose())
            .collect::<Result<Vec<PinRequest>>>()?;
        requests.sort_by_key(|request| std::cmp::Reverse(request.created));
        Ok(requests)
    }

    pub fn pin_state(&self, request: &PinRequest) -> Result<PinState> {
        let (root, roots) = (parse_cid(&request.pin.cid)?, self.inspecting()?.store.roots());
        let is_wanted = roots.get(WANTED, &root.to_string())?.is_some();
        Ok(match (roots.get(PINS, &root.to_string())?, is_wanted) {
            (Some(_), _) => PinState::Pinned,
            (None, false) => PinState::Failed,
            _ if self.served.as_ref().is_some_and(|served| served.pinning.lock().contains(&root)) => {
                PinState::Pinning
            }
            _ => PinState::Queued,
        })
    }

    /// Where a client should connect, so that this node can fetch from it.
    pub fn delegates(&self) -> Result<Vec<Multiaddr>> {
        let addresses = self.served.as_ref().map(|served| served.network.addresses()).transpose()?;
        Ok(addresses.into_iter().flatten().take(MAX_ADDRESSES).collect())
    }
}

impl Repository {
    fn request_path(&self, id: &str) -> PathBuf {
        self.store.folder().join(FOLDER).join(id)
    }

    fn requests_for(&self, root: &Cid) -> Result<Vec<String>> {
        let (start, mut ids) = (id_start(root), state_file::names_in(&self.store.folder().join(FOLDER))?);
        ids.retain(|id| id.starts_with(&start));
        Ok(ids)
    }

    pub(crate) fn is_requested(&self, root: &Cid) -> Result<bool> {
        Ok(!self.requests_for(root)?.is_empty())
    }
}

fn id_start(root: &Cid) -> String {
    Digest::of(&root.to_bytes()).to_string()[..CID_DIGITS].to_owned()
}
