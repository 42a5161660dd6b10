//! Reading a CID from text or bytes.

use std::fmt::Display;

use crate::{Cid, Error, MAX_INLINE_BYTES, Result};

/// The multihash that is the block itself.
pub(crate) const IDENTITY_HASH: u64 = 0x00;

/// Reads a CID as people paste it: v0 or v1, any multibase, perhaps after `ipfs://` or `/ipfs/`.
pub fn parse_cid(text: &str) -> Result<Cid> {
    let cid = parse_exact_cid(without_ipfs_prefix(text.trim()).trim_end_matches('/'), text)?;
    Ok(Cid::new_v1(cid.codec(), *cid.hash()))
}

/// Reads a CID and keeps its version. An error quotes `shown`.
pub fn parse_exact_cid(text: &str, shown: &str) -> Result<Cid> {
    text.parse().map_err(|cause| {
        // A path may follow it, but Base64 has slashes of its own.
        [text, text.split('/').next().unwrap_or(text)]
            .into_iter()
            .find_map(|text| over_limit(&cid::multibase::decode(text).ok()?.1))
            .unwrap_or_else(|| Error::Invalid(format!("{shown:?} is not a CID: {cause}")))
    })
}

/// Takes a CID from the start of `bytes`.
pub(crate) fn take_cid(bytes: &mut &[u8]) -> Result<Cid> {
    let start = *bytes;
    Cid::read_bytes(bytes).map_err(|cause| over_limit(start).unwrap_or_else(|| malformed(cause)))
}

fn malformed(cause: impl Display) -> Error {
    Error::Invalid(format!("a CID is malformed: {cause}"))
}

/// The error for a CID that is well formed but too long, which the `cid` crate calls a bad multihash.
fn over_limit(mut bytes: &[u8]) -> Option<Error> {
    let mut number = || unsigned_varint::io::read_u64(&mut bytes).ok();
    let (version, _codec, hash, size) = (number()?, number()?, number()?, number()?);
    let what = if hash == IDENTITY_HASH { "an identity CID holds" } else { "a CID has a hash of" };
    (version == 1 && size > MAX_INLINE_BYTES as u64 && size <= bytes.len() as u64).then(|| {
        Error::Invalid(format!("{what} {size} bytes, which is over the limit of {MAX_INLINE_BYTES}"))
    })
}

pub(crate) fn without_ipfs_prefix(text: &str) -> &str {
    text.strip_prefix("ipfs://").or_else(|| text.strip_prefix("/ipfs/")).unwrap_or(text)
}
