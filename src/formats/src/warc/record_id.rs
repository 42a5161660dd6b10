//! Record ids for records that warchain writes.

use warchain_common::Digest;

/// A WARC-Record-ID that follows from `seed`: a UUID of version 8.
pub fn record_id(seed: &[u8]) -> String {
    let mut id = Digest::of(seed).0;
    id[6] = id[6] & 0x0f | 0x80;
    id[8] = id[8] & 0x3f | 0x80;
    let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&id[group]));
    format!("<urn:uuid:{}>", groups.join("-"))
}
