//! The next step after an error that any command may meet.

use std::io::ErrorKind::{AddrInUse, InvalidData, PermissionDenied};

use warchain_common::Error;
use warchain_network::NetworkError;
use warchain_node::NodeError;
use warchain_store::Error as StoreError;

pub(crate) fn general(error: &Error, has_peers: bool) -> Option<&'static str> {
    Some(match error {
        _ if !has_peers && (error.is(NodeError::NoPeer) || error.is(NetworkError::NoPeerConnected)) => {
            "--peer names a node that may have it"
        }
        _ if is_unknown_collection(error) => "`warchain collection ls` lists this repository's collections",
        _ if error.is(NetworkError::AddressInUse) || error.io_kind() == Some(AddrInUse) => {
            "stop the program that has that port, or choose another"
        }
        Error::Store(StoreError::Io { cause, path, .. }) => match cause.kind() {
            // This is how `read_to_string` fails. A decoder's error has an inner cause.
            InvalidData if cause.get_ref().is_none() => "save it as UTF-8",
            PermissionDenied if path.ends_with("lock") => {
                "run this as the account that owns the repository's files, or chown them all"
            }
            _ => return None,
        },
        _ => return None,
    })
}

pub(crate) fn is_unknown_collection(error: &Error) -> bool {
    error.is(NodeError::NoSuchCollection)
}

pub(crate) fn is_web_address(text: &str) -> bool {
    ["http://", "https://"].iter().any(|scheme| warchain_common::text::starts_with(text, scheme))
}
