//! Which archived headers a browser may act on, and the policy that keeps a page in the archive.

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use warchain_formats::warc::Fields;

use super::path::{ALL_COLLECTIONS, CollectionSegment, INTERNAL_PATH, READING_PATH, key_in};
use super::request::ReplayRequest;
use super::script::script_path;
use crate::message::reply::Reply;

/// These describe the content, and cannot affect the origin or a proxy in front of it.
const PASSED_THROUGH: [&str; 2] = ["content-language", "content-disposition"];
const ARCHIVED_PREFIX: &[u8] = b"x-archive-orig-";
/// Clients and proxies refuse an answer with more.
const MAX_ARCHIVED_BYTES: usize = 8 << 10;
const MAX_ARCHIVED_HEADERS: usize = 64;

#[derive(Clone, Copy)]
pub(super) enum Sandbox {
    /// For what has our script in it, or is a script.
    WithScripts,
    /// For what was not rewritten: it can neither run nor redirect the browser.
    Inert,
    /// A browser shows no PDF in a sandbox, and runs its own viewer apart from the origin.
    None,
}

pub(super) fn set_policy(request: &ReplayRequest, reply: &mut Reply, sandbox: Sandbox) {
    let (sources, directives) = policy_parts(request);
    let sandbox = match sandbox {
        Sandbox::WithScripts => {
            "; sandbox allow-same-origin allow-scripts allow-forms allow-modals allow-downloads \
             allow-pointer-lock allow-top-navigation-by-user-activation"
        }
        Sandbox::Inert => "; sandbox allow-same-origin allow-downloads",
        Sandbox::None => "",
    };
    let policy = format!(
        "default-src {sources} 'unsafe-inline' 'unsafe-eval' data: blob:; base-uri 'self'; {directives}{sandbox}"
    );
    reply.set("content-security-policy", &policy);
}

/// Copies the archived headers under a prefix, and the harmless ones under their own names too.
pub(super) fn copy_archived(fields: &Fields, headers: &mut HeaderMap) {
    let mut free_bytes = MAX_ARCHIVED_BYTES;
    for (name, value) in fields.raw().take(MAX_ARCHIVED_HEADERS) {
        let prefixed = HeaderName::from_bytes(&[ARCHIVED_PREFIX, name].concat());
        let left = free_bytes.checked_sub(ARCHIVED_PREFIX.len() + name.len() + value.len());
        let (Ok(prefixed), Ok(value), Some(left)) = (prefixed, HeaderValue::from_bytes(value), left) else {
            continue;
        };
        if let Some(original) = PASSED_THROUGH.into_iter().find(|it| name.eq_ignore_ascii_case(it.as_bytes()))
        {
            headers.insert(original, value.clone());
        }
        headers.append(prefixed, value);
        free_bytes = left;
    }
}

/// The sources of a page's content security policy, and its directives about other pages.
pub(super) fn policy_parts(request: &ReplayRequest) -> (String, String) {
    let (origin, ancestors) = (&request.origin, format!("frame-ancestors 'self' {}", request.interface));
    if !request.login.is_keyed() {
        return ("'self'".into(), format!("form-action 'self'; {ancestors}"));
    }
    let path = request.head.uri.path();
    let own = match path.starts_with(READING_PATH) {
        true => format!("/{ALL_COLLECTIONS}{}", key_in(path)),
        false => CollectionSegment::split(request.target()).0.path().replace(';', "%3B").replace(',', "%2C"),
    };
    (
        format!("{origin}{own}/ {origin}{INTERNAL_PATH}status{own}/ {origin}{}", script_path()),
        // A worker would share its storage with the pages of other closed collections.
        format!("form-action 'self' {}; worker-src 'none'; {ancestors}", request.open_origin),
    )
}
