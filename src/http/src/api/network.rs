//! Pins, IPNS names and peers.

use warchain_node::access::staff::require_no_limits;
use warchain_node::{
    Peers, Pin, Pinned, Publish, Published, Resolved, Unpinned, maintenance, names, pinning,
};

use super::request::ApiRequest;
use super::schemas::{NameParam, PeerParams};
use crate::failure::{Failure, Outcome};
use crate::message::reply::Reply;

/// What is pinned or wanted, and the repository's collections
#[utoipa::path(
    get, path = "/pins", operation_id = "listPins",
    responses((status = 200, content((Pin = "application/x-ndjson")), description = "One on each line")),
)]
pub(super) fn pins(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    reply.set_json_lines();
    Ok(pinning::pins(&request.node)?.iter().try_for_each(|pin| reply.json(pin))?)
}

/// Fetch and keep a CID, or follow a name
#[utoipa::path(
    post, path = "/pins/{name}", operation_id = "addPin", security(("token" = [])),
    params(
        ("name" = String, Path, description = "A CID, an IPNS name, or a domain with a DNSLink record"),
        PeerParams,
    ),
    responses((status = 200, body = Pinned, description = "All is durable")),
)]
pub(super) fn pin(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    require_no_limits(&request.node, "it cannot pin anything else")?;
    Ok(reply.json(&pinning::pin(&request.networked_node()?, &request.name)?)?)
}

/// Remove a pin, stop following a name, or drop a collection's history; refused while it has copies
#[utoipa::path(
    delete, path = "/pins/{name}", operation_id = "removePin", security(("token" = [])),
    params(NameParam),
    responses((status = 200, body = Unpinned, description = "What is no longer kept")),
)]
pub(super) fn unpin(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    Ok(reply.json(&maintenance::unpin(&request.node, &request.name)?)?)
}

/// Point a signed IPNS name at a collection or a CID
#[utoipa::path(
    post, path = "/names", operation_id = "publishName", security(("token" = [])),
    params(
        ("target" = String, Query, description = "A collection's name, or a CID"),
        ("key" = Option<String>, Query,
            description = "The label of the key that signs; by default the collection's name, or `self`"),
        ("lifetime" = Option<f64>, Query,
            description = "For how many seconds a record is valid; by default 30 days"),
        PeerParams,
    ),
    responses((status = 200, body = Published, description = "The record that was signed")),
)]
pub(super) fn publish(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    if request.query.fetches()? {
        require_no_limits(&request.node, "it cannot name peers")?;
    }
    let (key, lifetime) = (request.query.optional("key")?, request.query.seconds("lifetime")?);
    let (node, target) = (request.networked_node()?, request.query.required("target")?);
    Ok(reply.json(&names::publish(&node, &Publish { target, key, lifetime })?)?)
}

/// Look a name up
#[utoipa::path(
    get, path = "/names/{name}", operation_id = "resolveName", security(("token" = [])),
    params(
        ("name" = String, Path, description = "An IPNS name, or a domain with a DNSLink record"),
        PeerParams,
    ),
    responses((status = 200, body = Resolved, description = "What it points at")),
)]
pub(super) fn resolve_name(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    require_no_limits(&request.node, "it cannot have the server ask its peers")?;
    Ok(reply.json(&names::resolve_name(&request.networked_node()?, &request.name)?)?)
}

/// The connected and remembered peers
#[utoipa::path(
    get, path = "/peers",
    responses((status = 200, body = Peers, description = "The node's place in the network")),
)]
pub(super) fn peers(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    Ok(reply.json(&maintenance::peers(&request.node, None)?)?)
}

/// Drop all that is known of a peer
#[utoipa::path(
    delete, path = "/peers/{name}", operation_id = "forgetPeer", security(("token" = [])),
    params(("name" = String, Path, description = "Its id")),
    responses((status = 200, body = Peers, description = "The peers that remain")),
)]
pub(super) fn forget_peer(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    let peer = request.name.parse().map_err(|cause| {
        Failure::bad_request(format!("that is not a peer id: {cause}; /api/v1/peers lists them"))
    })?;
    Ok(reply.json(&maintenance::peers(&request.node, Some(peer))?)?)
}
