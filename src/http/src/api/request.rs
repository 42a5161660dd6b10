//! What a handler gets: the node, and the parts of the request.

use warchain_common::{Digest, Result};
use warchain_network::parse_address;
use warchain_node::Context;
use warchain_store::Cid;

use super::upload::Upload;
use crate::auth::reader::Reader;
use crate::failure::Failure;
use crate::message::query::Parameters;

pub(crate) struct ApiRequest {
    pub node: Context,
    /// The `{name}` in the path, if the route has one.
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

    /// The node, with the peers and the timeout that the request names.
    pub fn networked_node(&self) -> Result<Context, Failure> {
        let node = self.node.clone().with_peers(self.query.all("peer", parse_address)?);
        Ok(self.query.seconds("timeout")?.into_iter().fold(node, Context::with_timeout))
    }
}
