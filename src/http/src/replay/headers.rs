//! Which archived headers a browser gets to act on, and the policy that keeps a page in the archive.

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use warchain_formats::warc::Fields;

/// These describe the content, and cannot affect the origin or a proxy in front of it.
const OBEYED: [&str; 2] = ["content-language", "content-disposition"];
const ARCHIVED_PREFIX: &[u8] = b"x-archive-orig-";
/// Clients and proxies refuse an answer with more.
const MAX_ARCHIVED_BYTES: usize = 8 << 10;
const MAX_ARCHIVED_HEADERS: usize = 64;

#[derive(Clone, Copy)]
pub(super) enum Sandbox {
    /// For what has our script in it, or is a script.
    WithScripts,
    /// For what was not rewritten: it can neither run nor refresh itself away.
    Inert,
    /// A browser shows no PDF in a sandbox, and runs its own viewer apart from the origin.
    None,
}

pub(super) fn policy(sources: &str, directives: &str, sandbox: Sandbox) -> String {
    let sandbox = match sandbox {
        Sandbox::WithScripts => {
            "; sandbox allow-same-origin allow-scripts allow-forms allow-modals allow-downloads \
             allow-pointer-lock allow-top-navigation-by-user-activation"
        }
        Sandbox::Inert => "; sandbox allow-same-origin allow-downloads",
        Sandbox::None => "",
    };
    format!(
        "default-src {sources} 'unsafe-inline' 'unsafe-eval' data: blob:; base-uri 'self'; {directives}{sandbox}"
    )
}

/// Copies the archived headers under a prefix, and the harmless ones under their own names too.
pub(super) fn copy_archived(fields: &Fields, headers: &mut HeaderMap) {
    let mut room = MAX_ARCHIVED_BYTES;
    for (name, value) in fields.raw().take(MAX_ARCHIVED_HEADERS) {
        let prefixed = HeaderName::from_bytes(&[ARCHIVED_PREFIX, name].concat());
        let left = room.checked_sub(ARCHIVED_PREFIX.len() + name.len() + value.len());
        let (Ok(prefixed), Ok(value), Some(left)) = (prefixed, HeaderValue::from_bytes(value), left) else {
            continue;
        };
        if let Some(obeyed) = OBEYED.into_iter().find(|it| name.eq_ignore_ascii_case(it.as_bytes())) {
            headers.insert(obeyed, value.clone());
        }
        headers.append(prefixed, value);
        room = left;
    }
}
