//! Storing, listing and reading content.

use serde::Serialize;
use utoipa::ToSchema;
use warchain_common::Time;
use warchain_node::collections::as_manager_of;
use warchain_node::maintenance::inventory::{InputFile, list_files};
use warchain_node::reading::Listing;
use warchain_node::{Context, DirectoryEntry, ExportFormat, Listed, Stored, Version, names, reading};
use warchain_store::Cid;

use super::request::ApiRequest;
use super::schemas::{
    ExportFormatName, FetchParam, File, FilterParams, HashName, NameParam, PeerParams, ReadParams,
};
use crate::failure::{Failure, Outcome};
use crate::message::file_name::CaptureName;
use crate::message::query::{choice, missing};
use crate::message::reply::{BodyWriter, OCTET_STREAM, Reply};

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum ListEntry {
    Capture(Box<Listed>),
    Directory(Box<DirectoryEntry>),
    File(Box<InputFile>),
}

/// Store a WARC, ARC or WACZ of any size, or one document, and commit its captures
#[utoipa::path(
    post, path = "/put", security(("token" = [])),
    params(
        ("name" = Option<String>, Query,
            description = "The file name that the crawl keeps; by default `upload`, or the last part of `url`"),
        ("collection" = Option<String>, Query, description = "Add the crawl to this collection"),
        ("exact" = Option<bool>, Query, description = "Also keep the body as it was given"),
        ("hash" = inline(Option<HashName>), Query,
            description = "The hash in the CIDs; by default the first"),
        ("timeout" = Option<f64>, Query,
            description = "Wait this many seconds for the commit; by default 60"),
        ("url" = Option<String>, Query, description = "Store the body as the content of this URL"),
        ("time" = inline(Option<Time>), Query,
            description = "When that document was captured; by default now"),
        ("media_type" = Option<String>, Query,
            description = "Its media type; by default from Content-Type, its name or its content"),
    ),
    request_body(content = inline(File), content_type = "application/octet-stream"),
    responses(
        (status = 200, body = Stored, description = "All is durable. Look at `damaged` and `committed`."),
    ),
)]
pub(super) fn put(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    request.upload.iter().try_for_each(|upload| Ok(reply.json(&upload.store(&request.node)?)?))
}

/// List the captures of a crawl or collection, or the entries of a directory
#[utoipa::path(
    get, path = "/ls/{name}", operation_id = "ls",
    params(
        NameParam,
        ("files" = Option<bool>, Query, description = "List the files that were put, and not the captures"),
        ("no_titles" = Option<bool>, Query, description = "Leave out the titles of pages, which is faster"),
        FilterParams,
    ),
    responses(
        (status = 200, content((ListEntry = "application/x-ndjson")), description = "One on each line"),
    ),
)]
pub(super) fn list(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    reply.set_json_lines();
    if request.query.flag("files")? {
        if !request.filter()?.is_empty() {
            return Err(Failure::bad_request(
                "from, to, status and type choose captures, so leave them out with files",
            ));
        }
        let node = &as_manager_of(&request.node, &request.name)?;
        return Ok(list_files(node, &names::resolve(node, &request.name)?, |row| {
            reply.json(&ListEntry::File(row.into()))
        })?);
    }
    let (node, root) = (&request.node, names::resolve(&request.node, &request.name)?);
    let listing = Listing { filter: request.filter()?, without_titles: request.query.flag("no_titles")? };
    if reading::is_tree(node, &root)? {
        reading::list_directory(node, &root, |row| reply.json(&ListEntry::Directory(row.into())))?;
    } else {
        reading::list_as(node, &root, &listing, |row| reply.json(&ListEntry::Capture(row.into())))?;
    }
    Ok(())
}

/// A capture's body or a file's bytes
#[utoipa::path(
    get, path = "/get/{name}", security((), ("token" = [])),
    params(
        NameParam,
        ("text" = Option<bool>, Query, description = "Give a page's headline and article text"),
        ("committed" = Option<bool>, Query,
            description = "Give the very bytes that a capture's proof covers, even where they cannot be decoded"),
        ("save_as" = Option<String>, Query, description = "The name to save the file under; by default from the page's title or address"),
        ReadParams,
        FetchParam,
        PeerParams,
    ),
    responses(
        (status = 200, content((inline(File) = "application/octet-stream"), (String = "text/plain")),
            description = "An attachment, whatever type was captured"),
    ),
)]
pub(super) fn get(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    let (node, is_text) = (request.networked_node()?, request.query.flag("text")?);
    let (node, cid) = match request.privileged("get")? {
        Some(privileged) => privileged,
        None if request.query.fetches()? && !request.target()?.has_scheme() => {
            let cid = names::resolve(&node, &reading::obtain(&node, &request.name)?)?;
            (node, cid)
        }
        None => request.resolved("get")?,
    };
    let save_as = request.query.optional("save_as")?.unwrap_or_else(|| file_name(&node, &cid, is_text));
    if is_text {
        reply.attach("text/plain; charset=utf-8", &save_as);
        reading::get_text(&node, &cid, &mut BodyWriter(reply))?;
        return Ok(());
    }
    reply.attach(OCTET_STREAM, &save_as);
    if request.query.flag("committed")? {
        reading::get_committed(&node, &cid, &mut BodyWriter(reply))?;
    } else {
        reading::get(&node, &cid, &mut BodyWriter(reply))?;
    }
    Ok(())
}

/// Only a capture has a name of its own. If it cannot be read, sending it fails with the cause.
fn file_name(node: &Context, cid: &Cid, is_text: bool) -> String {
    let Ok(capture) = reading::describe(node, cid) else {
        return format!("{cid}.{}", if is_text { "txt" } else { "bin" });
    };
    let disposition = capture.headers.iter().find(|it| it.0.eq_ignore_ascii_case("content-disposition"));
    let name = CaptureName {
        url: &capture.url,
        media_type: capture.media_type.as_deref(),
        title: capture.title.as_deref(),
        disposition: disposition.map(|(_, value)| value.as_str()),
    };
    if is_text { name.with_extension("txt") } else { name.of_body() }
}

/// A crawl or collection in another tool's format, or one capture as a WARC
#[utoipa::path(
    get, path = "/export/{name}", security((), ("token" = [])),
    params(NameParam, ("format" = inline(ExportFormatName), Query, description = "The format"), ReadParams),
    responses((status = 200, content((inline(File) = "application/octet-stream")), description = "The file")),
)]
pub(super) fn export(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    let format = request.query.one("format", choice)?.ok_or_else(|| missing("format"))?;
    let (node, root) = request.resolved("export")?;
    if let withheld @ 1.. = reading::count_withheld(&node, &root)? {
        reply.set("warchain-withheld", &withheld.to_string());
    }
    let extension = match format {
        ExportFormat::Warc => "warc.gz",
        ExportFormat::Wacz => "wacz",
        ExportFormat::Car => "car",
        ExportFormat::Cdxj => "cdxj",
        ExportFormat::Csv => "csv",
        ExportFormat::Ledger => "ledger.car",
    };
    reply.attach(OCTET_STREAM, &format!("{root}.{extension}"));
    reading::export(&node, &root, format, &mut BodyWriter(reply))?;
    Ok(())
}

/// The versions of a collection, the latest first
#[utoipa::path(
    get, path = "/log/{name}",
    params(NameParam),
    responses((status = 200, content((Version = "application/x-ndjson")), description = "One on each line")),
)]
pub(super) fn log(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    reply.set_json_lines();
    let node = &as_manager_of(&request.node, &request.name)?;
    Ok(reading::log(node, &names::resolve(node, &request.name)?, |row| reply.json(&row))?)
}
