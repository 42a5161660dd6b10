//! Paths into UnixFS directories, such as `/ipfs/CID/sub/file`.

use super::BlockSource;
use super::node::{UnixFsNode, quoted};
use crate::cids::without_ipfs_prefix;
use crate::{Cid, Error, Result, parse_cid};

/// Reads a CID as [`parse_cid`] does, and the path that follows it, which may be empty.
pub fn parse_path(text: &str) -> Result<(Cid, &str)> {
    let bare = without_ipfs_prefix(text.trim_start());
    let split = bare.split_once('/').filter(|(_, path)| !path.trim().is_empty());
    // Base64 has slashes of its own, so a text that does not split may still be one CID.
    match split.and_then(|(root, path)| Some((parse_cid(root).ok()?, path))) {
        Some(parsed) => Ok(parsed),
        None => Ok((parse_cid(text)?, "")),
    }
}

/// What `path` names under `root`, or [`Error::NoSuchPath`].
///
/// Reads only the directories and shards on the way, in order, and not the block that it returns.
/// Names are compared as bytes. Empty steps and `.` are skipped, `..` is refused, and symbolic links
/// are not followed.
pub fn resolve(source: &(impl BlockSource + ?Sized), root: &Cid, path: impl AsRef<[u8]>) -> Result<Cid> {
    let (mut cid, mut walked) = (*root, root.to_string().into_bytes());
    for name in path.as_ref().split(|byte| *byte == b'/').filter(|name| !matches!(*name, b"" | b".")) {
        if name == b".." {
            return Err(Error::Invalid(format!("the path {} climbs with \"..\"", quoted(path.as_ref()))));
        }
        let not_found = |cause: &str| Error::NoSuchPath(format!("{} {cause}", quoted(&walked)));
        let found = match UnixFsNode::decode(&source.block(&cid)?)? {
            UnixFsNode::Directory(entries) => {
                entries.iter().find(|entry| entry.name == name).map(|entry| entry.cid)
            }
            UnixFsNode::Shard(shard) => shard.find(source, name)?,
            UnixFsNode::File(_) => return Err(not_found("is a file, not a directory")),
            UnixFsNode::Symlink(target) => {
                return Err(not_found(&format!("is a link to {}, which is not followed", quoted(&target))));
            }
        };
        cid = found.ok_or_else(|| not_found(&format!("has no entry {}", quoted(name))))?;
        walked.push(b'/');
        walked.extend_from_slice(name);
    }
    Ok(cid)
}
