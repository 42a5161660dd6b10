//! Describing one capture, and finding captures by their body.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Error, Result, Time, text};
use warchain_formats::archive::document;
use warchain_repository::catalog::segments::joined;
use warchain_repository::handle::captures;
use warchain_store::Cid;

use super::withheld::{WithheldCaptures, Withholding, grounds_in_file, withheld_with_body};
use crate::context::Context;

const MAX_MATCHES: usize = 100;

/// A capture, with a revisit's content filled in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Described {
    /// Its CID.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub cid: Cid,
    /// Its URL.
    pub url: String,
    /// When its record says that it was captured.
    pub time: Option<Time>,
    /// Its HTTP status.
    pub status: Option<u16>,
    /// The method of its request, if that was recorded.
    pub method: Option<String>,
    /// Its declared media type.
    pub media_type: Option<String>,
    /// The size of its body.
    pub size: Option<u64>,
    /// The SHA-256 of its body.
    pub body_sha256: Option<Digest>,
    /// Whether its payload is known to be cut short.
    pub truncated: bool,
    /// Whether its content is another capture's.
    pub revisit: bool,
    /// That other capture, if it is here.
    #[serde(with = "text::optional")]
    #[schema(value_type = Option<text::CidSchema>)]
    pub original: Option<Cid>,
    /// A page's title.
    pub title: Option<String>,
    /// The language that it declares.
    pub language: Option<String>,
    /// Its HTTP headers, in order.
    pub headers: Vec<(String, String)>,
}

/// What is kept that has certain bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Matches {
    /// The SHA-256 of those bytes.
    pub sha256: Digest,
    /// Captures with that body: at most 100.
    pub captures: Vec<MatchingCapture>,
    /// Inputs that were those bytes; at most 100.
    pub files: Vec<MatchingFile>,
    /// If no capture is listed, those with that body that are openly withheld.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withheld_captures: Vec<WithheldCaptures>,
    /// Why inputs that were those bytes are not listed, where that may be said.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withheld_files: Vec<Withholding>,
}

/// A capture whose body was looked for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct MatchingCapture {
    /// Its CID.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub cid: Cid,
    /// Its URL.
    pub url: String,
    /// Its time.
    pub time: Option<Time>,
}

/// An input that was looked for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct MatchingFile {
    /// The CID of its content.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub cid: Cid,
    /// The name that it was put under.
    pub name: String,
    /// The crawl that holds it.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub crawl: Cid,
    /// Why parts of it are not given. If there is any such ground, the file cannot be had whole.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withheld: Vec<Withholding>,
}

pub fn describe(context: &Context, cid: &Cid) -> Result<Described> {
    let repository = context.reading()?;
    let (store, capture) = (
        &repository.store,
        joined(repository.catalog(), &captures::capture(&repository, cid)?)?.corrected(&repository.store)?,
    );
    let original = repository.catalog().original_of(&capture)?;
    let content = original.as_ref().map_or(&capture, |original| &original.capture);
    let content = &joined(repository.catalog(), content)?.corrected(store)?;
    let page = Error::if_available(document::page(content, store))?.flatten().unwrap_or_default();
    let fields = Error::if_available(capture.response_fields(store))?.unwrap_or_default();
    let as_text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ok(Described {
        cid: *cid,
        url: capture.url.clone(),
        time: capture.time,
        status: capture.status.or(content.status),
        method: capture.request.as_ref().map(|_| capture.method().to_owned()),
        media_type: content.media_type.clone(),
        size: content.body.as_ref().map(|body| body.size),
        body_sha256: content.body.as_ref().map(|body| body.sha256),
        truncated: content.truncated,
        revisit: capture.is_revisit(),
        original: original.as_ref().map(|original| original.cid),
        title: Some(text::excerpt(&page.title).into_owned()).filter(|title| !title.is_empty()),
        language: page.language.or_else(|| capture.language.clone()),
        headers: fields.raw().map(|(name, value)| (as_text(name), as_text(value))).collect(),
    })
}

/// Finds the kept captures and inputs that have the bytes with this SHA-256.
pub fn find(context: &Context, sha256: Digest) -> Result<Matches> {
    let repository = context.reading()?;
    let captures = repository.catalog().captures_with_body(&sha256, MAX_MATCHES)?;
    let withheld_captures =
        if captures.is_empty() { withheld_with_body(&repository, &sha256)? } else { Vec::new() };
    let (mut files, mut withheld_files) = (Vec::new(), BTreeSet::new());
    for (crawl, cid, name) in repository.catalog().inputs_with(&sha256)? {
        let Some(withheld) = grounds_in_file(&repository, &crawl, &cid)? else { continue };
        if repository.store.hides(&crawl)? || repository.store.hides(&cid)? {
            withheld_files.extend(withheld);
        } else {
            files.push(MatchingFile { cid, name, crawl, withheld: withheld.into_iter().collect() });
        }
        if files.len() == MAX_MATCHES {
            break;
        }
    }
    let captures = captures.into_iter().map(|(cid, it)| MatchingCapture { cid, url: it.url, time: it.time });
    let withheld_files = withheld_files.into_iter().collect();
    Ok(Matches { sha256, captures: captures.collect(), files, withheld_captures, withheld_files })
}
