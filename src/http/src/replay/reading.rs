//! What the reading view loads into its frame: `/_warchain/read/CID[/VARIANT][?link=URL]`.
//!
//! Archived content is sent only if it is the capture that the address names. Where a link or a redirect
//! leads is told by a page of the archive's own, and the view then asks for that capture by its CID.

use askama::Template;
use axum::http::StatusCode;
use warchain_node::reading;
use warchain_replay::{Address, CapturePin, Choice, View, whole_url};
use warchain_store::{Cid, parse_cid};

use super::headers::{Sandbox, set_policy};
use super::login::Login;
use super::memento::{choose_capture, unavailable};
use super::path::{ALL_COLLECTIONS, CollectionSegment};
use super::request::{ReplayRequest, redirect};
use super::viewer::{Form, send_viewer};
use crate::auth::reader::PathKey;
use crate::failure::{Failure, Outcome};
use crate::message::query::Parameters;
use crate::message::reply::Reply;

/// As many as browsers follow.
const MAX_REDIRECTS: usize = 20;

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<!DOCTYPE html><html lang="en"><meta charset="utf-8"><title>Opening</title>
<script data-cid="{{ cid }}" data-variant="{{ variant }}" data-fragment="{{ fragment }}" data-interface="{{ interface }}">
const { dataset } = document.currentScript;
parent.postMessage({ warchain: "showing", ...dataset }, dataset.interface)</script>"#
)]
struct Pointer<'a> {
    cid: &'a Cid,
    variant: String,
    fragment: &'a str,
    interface: &'a str,
}

pub(super) fn answer(request: &ReplayRequest, segment: &str, variant: &str, reply: &mut Reply) -> Outcome {
    // Closed content is shown only on its own origin.
    if request.login == Login::Navigation {
        return answer(&request.without_login(), segment, variant, reply);
    }
    let (cid, key) = PathKey::split(segment);
    let (cid, collection) = (parse_cid(cid)?, format!("{ALL_COLLECTIONS}{key}"));
    let (collection, link) =
        (CollectionSegment(&collection), Parameters::of(&request.head.uri)?.optional::<String>("link")?);
    request.with_view(collection, |view| {
        let address = address_of_capture(request, view, &cid, variant)?;
        if let Some(link) = link {
            let choice = choose_anywhere(request, view, &address.leading_to(&whole_url(&link)?))?;
            return point_to(request, &choice, "", reply);
        }
        let choice = choose(request, view, &address)?;
        if choice.memento.row.cid != cid {
            return point_to(request, &choice, "", reply);
        }
        if let Some((end, fragment)) = end_of_redirects(request, view, &address, &choice)? {
            return point_to(request, &end, &fragment, reply);
        }
        match Form::of(view, &choice.memento)? {
            Some(form) => send_viewer(request, collection, &address, &choice, form, reply),
            None => redirect(reply, StatusCode::FOUND, &format!("{}/{address}", collection.path())),
        }
    })
}

/// The address of exactly this capture. `variant` is the one that the page's links will ask for.
pub(super) fn address_of_capture(
    request: &ReplayRequest,
    view: &View,
    cid: &Cid,
    variant: &str,
) -> Result<Address, Failure> {
    let is_listed = reading::is_on_ledger(&request.node, cid)?;
    let (row, capture) = (reading::row_by_cid(&request.node, view, cid))
        .map_err(|error| if is_listed { unavailable(error, &cid.to_string()) } else { error.into() })?;
    let mut address = Address::new(row.time, &capture.url);
    address.pin = Some(CapturePin::of(cid));
    variant.split('~').skip(1).try_for_each(|token| address.variant.read(token))?;
    Ok(address)
}

fn choose(request: &ReplayRequest, view: &View, address: &Address) -> Result<Choice, Failure> {
    choose_capture(request, view, address, address.time.unwrap_or_default())
}

/// Under a reader's key `view` has only closed crawls, and their pages may link to open ones.
fn choose_anywhere(request: &ReplayRequest, view: &View, address: &Address) -> Result<Choice, Failure> {
    let mut chosen = choose(request, view, address);
    if request.login.is_keyed() && chosen.as_ref().is_err_and(|it| it.status == StatusCode::NOT_FOUND) {
        let anonymous = &request.without_login();
        anonymous.with_view(CollectionSegment(ALL_COLLECTIONS), |open| {
            chosen = choose(anonymous, open, address);
            Ok(())
        })?;
    }
    chosen
}

/// The capture that `start` leads to, and the last fragment on the way. `None` if it is no redirect, or if
/// the redirects leave the archive or never end.
fn end_of_redirects(
    request: &ReplayRequest,
    view: &View,
    address: &Address,
    start: &Choice,
) -> Result<Option<(Choice, String)>, Failure> {
    let (mut next, mut variant, mut fragment) =
        (start.memento.redirect(), start.onward.clone(), String::new());
    for _ in 0..MAX_REDIRECTS {
        let Some(location) = next else { break };
        let (url, own_fragment) = location.split_at(location.find('#').unwrap_or(location.len()));
        if !own_fragment.is_empty() {
            fragment = own_fragment.to_owned();
        }
        let mut onward = address.leading_to(url);
        onward.variant = variant;
        let choice = match choose_anywhere(request, view, &onward) {
            Err(failure) if failure.status == StatusCode::NOT_FOUND => break,
            chosen => chosen?,
        };
        (next, variant) = (choice.memento.redirect(), choice.onward.clone());
        if next.is_none() {
            return Ok(Some((choice, fragment)));
        }
    }
    Ok(None)
}

fn point_to(request: &ReplayRequest, choice: &Choice, fragment: &str, reply: &mut Reply) -> Outcome {
    let (cid, variant) = (&choice.memento.row.cid, choice.onward.to_string());
    set_policy(request, reply, Sandbox::WithScripts);
    reply.set("content-type", "text/html; charset=utf-8");
    reply.set_body(Pointer { cid, variant, fragment, interface: &request.interface }.to_string());
    Ok(())
}
