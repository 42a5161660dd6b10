//! Listing and changing collections.

use warchain_node::collections::{
    self, CollectionChanged, CollectionDetails, CollectionSummary, DescriptionEdit, Edit,
};

use crate::api::request::ApiRequest;
use crate::api::schemas::CollectionParam;
use crate::failure::{Failure, Outcome};
use crate::message::query::missing;
use crate::message::reply::Reply;

/// The collections: this repository's own, the copies that it keeps, and pinned versions
#[utoipa::path(
    get, path = "/collections", operation_id = "listCollections",
    params(
        ("deleted" = Option<bool>, Query, description = "List those that the caller can bring back instead"),
    ),
    responses((status = 200, content((CollectionSummary = "application/x-ndjson")), description = "One on each line")),
)]
pub(crate) fn list(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    let list = if request.query.flag("deleted")? {
        collections::deleted_collections
    } else {
        collections::collections
    };
    reply.set_json_lines();
    Ok(list(&request.node)?.iter().try_for_each(|it| reply.json(it))?)
}

/// One collection, with its description and its crawls
#[utoipa::path(
    get, path = "/collections/{collection}", operation_id = "showCollection",
    params(CollectionParam),
    responses((status = 200, body = CollectionDetails, description = "The collection")),
)]
pub(crate) fn show(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    Ok(reply.json(&collections::collection(&request.node, &request.name)?)?)
}

/// Add stored crawls or files, making the collection if it is new
#[utoipa::path(
    post, path = "/collections/{collection}/add", operation_id = "addToCollection", security(("token" = [])),
    params(
        CollectionParam,
        ("cid" = Vec<String>, Query, description = "A crawl or a file"),
    ),
    responses((status = 200, body = CollectionChanged, description = "What was done")),
)]
pub(crate) fn add(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    change(request, Edit::Add(cids_in(request)?), reply)
}

/// Take crawls or files out of a collection
#[utoipa::path(
    post, path = "/collections/{collection}/rm", operation_id = "removeFromCollection", security(("token" = [])),
    params(
        CollectionParam,
        ("cid" = Vec<String>, Query, description = "A crawl or a file"),
    ),
    responses((status = 200, body = CollectionChanged, description = "What was done")),
)]
pub(crate) fn remove(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    change(request, Edit::Remove(cids_in(request)?), reply)
}

/// Give a collection another name
#[utoipa::path(
    post, path = "/collections/{collection}/rename", operation_id = "renameCollection", security(("token" = [])),
    params(
        CollectionParam,
        ("to" = String, Query, description = "The new name"),
    ),
    responses((status = 200, body = CollectionChanged, description = "What was done")),
)]
pub(crate) fn rename(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    change(request, Edit::Rename(request.query.required("to")?), reply)
}

/// Change a collection's title, description, creator, rights, subjects or starting pages
#[utoipa::path(
    patch, path = "/collections/{collection}", operation_id = "describeCollection", security(("token" = [])),
    params(CollectionParam),
    request_body(content = DescriptionEdit, content_type = "application/json"),
    responses((status = 200, body = CollectionChanged, description = "What was done")),
)]
pub(crate) fn describe(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    change(request, Edit::Describe(request.json()?), reply)
}

/// Delete a collection, which can be undone for a time
#[utoipa::path(
    delete, path = "/collections/{collection}", operation_id = "deleteCollection", security(("token" = [])),
    params(
        CollectionParam,
        ("dry_run" = Option<bool>, Query, description = "Only tell what would follow"),
    ),
    responses((status = 200, body = CollectionChanged, description = "What was done")),
)]
pub(crate) fn delete(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    change(request, Edit::Delete { dry_run: request.query.flag("dry_run")? }, reply)
}

/// Take back a collection's latest change, or its deletion
#[utoipa::path(
    post, path = "/collections/{collection}/undo", operation_id = "undoCollection", security(("token" = [])),
    params(CollectionParam),
    responses((status = 200, body = CollectionChanged, description = "What was done")),
)]
pub(crate) fn undo(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    change(request, Edit::Undo, reply)
}

fn change(request: &ApiRequest, edit: Edit, reply: &mut Reply) -> Outcome {
    Ok(reply.json(&collections::change_collection(&request.node, &request.name, edit)?)?)
}

fn cids_in(request: &ApiRequest) -> Result<Vec<String>, Failure> {
    Some(request.query.all("cid", str::parse::<String>)?)
        .filter(|all| !all.is_empty())
        .ok_or_else(|| missing("cid"))
}
