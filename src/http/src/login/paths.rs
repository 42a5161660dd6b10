//! The paths that the origins share. No collection's name starts with an underscore.

/// The collection name that stands for everything in the repository.
pub(crate) const ALL_COLLECTIONS: &str = "web";

/// On every origin. On the interface it begins a session or passes one on, and elsewhere it takes a ticket.
pub(crate) const LOGIN_PATH: &str = "/_login";
/// On every origin. It leads to [`SIGNED_OUT_PATH`] on the interface.
pub(crate) const LOGOUT_PATH: &str = "/_logout";
/// On every origin, as one stop of the round that makes a browser forget a password.
pub(crate) const FORGET_PATH: &str = "/_forget";
/// On every origin. It leads to the interface, which has the page.
pub(crate) const SIGNED_OUT_PATH: &str = "/_signed-out";
/// On the interface. It redirects to the rest of its path on the closed origin, with the reader's key.
pub(crate) const ENTRY_PATH: &str = "/_closed";
/// On the interface, for its own pages.
pub(crate) const SESSION_PATH: &str = "/_session";
/// The interface's page with the form.
pub(crate) const FORM_PATH: &str = "/sign-in";
