//! What a handler gets: the node, and the parts of the request.

use serde::de::DeserializeOwned;
use warchain_common::{Digest, Result};
use warchain_network::parse_address;
use warchain_node::Context;
use warchain_node::maintenance::inventory::{Target, privileged_read};
use warchain_replay::CaptureFilter;
use warchain_store::Cid;

use super::upload::Upload;
use crate::auth::reader::Reader;
use crate::failure::Failure;
use crate::message::query::Parameters;

pub(crate) struct ApiRequest {
    pub node: Context,
    /// The placeholder in the path, if the route has one.
    pub name: String,
    pub query: Parameters,
    pub body: Vec<u8>,
    pub upload: Option<Upload>,
    /// The hash of a body that is not kept.
    pub sha256: Option<Digest>,
    /// The base URL of replay, for this client.
    pub replay: String,
    pub reader: Option<Reader>,
}

impl ApiRequest {
    /// Where this client can replay a capture.
    pub fn replay_url_of(&self, capture: &Cid) -> Result<String, Failure> {
        let key = self.reader.as_ref().map(|reader| reader.key_for(&self.node, capture)).transpose()?;
        let key = key.flatten().map(|key| key.to_string()).unwrap_or_default();
        Ok(format!("{}/_warchain/capture/{capture}{key}", self.replay))
    }

    /// For a request with `privileged`, the node that can read what it names, and that CID. The read is recorded.
    pub fn privileged(&self, command: &str) -> Result<Option<(Context, Cid)>, Failure> {
        let Some(reason) = self.query.optional::<String>("privileged")? else { return Ok(None) };
        Ok(Some(privileged_read(&self.node, self.target()?, command, &reason)?))
    }

    /// The node that reads what the path names, and that CID.
    pub fn resolved(&self, command: &str) -> Result<(Context, Cid), Failure> {
        self.privileged(command)?
            .map_or_else(|| Ok((self.node.clone(), self.target()?.resolve(&self.node)?)), Ok)
    }

    pub fn target(&self) -> Result<Target<'_>, Failure> {
        let at = self.query.one("at", warchain_replay::timestamp::period_of)?;
        Ok(Target { name: &self.name, at: at.map(|period| period.into_inner()) })
    }

    /// The captures that the parameters `from`, `to`, `status` and `type` choose.
    pub fn filter(&self) -> Result<CaptureFilter, Failure> {
        let [from, to] = ["from", "to"].map(|name| self.query.optional::<String>(name));
        let [statuses, types] = ["status", "type"].map(|name| self.query.all(name, str::parse::<String>));
        Ok(CaptureFilter::parse(from?.as_deref(), to?.as_deref(), &statuses?, &types?)?)
    }

    /// The body, which is one JSON object.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        serde_json::from_slice(&self.body).map_err(|cause| {
            Failure::bad_request(format!("the body is not the JSON that this route takes: {cause}"))
        })
    }

    /// The node, with the peers and the timeout that the request names.
    pub fn networked_node(&self) -> Result<Context, Failure> {
        let node = self.node.clone().with_peers(self.query.all("peer", parse_address)?);
        Ok(self.query.seconds("timeout")?.into_iter().fold(node, Context::with_timeout))
    }
}
