//! The skippable frame before each frame that needs a dictionary. It says where in the pack that is.

use bytes::{Buf, BufMut};

const POINTER_START: [u8; 8] = [0x58, 0x2A, 0x4D, 0x18, 8, 0, 0, 0];
pub(super) const POINTER_BYTES: usize = 16;

pub(super) fn encode_pointer(offset: u32, length: u32) -> Vec<u8> {
    let mut pointer = POINTER_START.to_vec();
    pointer.put_u32_le(offset);
    pointer.put_u32_le(length);
    pointer
}

/// The offset and length of the dictionary, if `stored` starts with a pointer.
pub(super) fn decode_pointer(stored: &[u8]) -> Option<(u32, u32)> {
    let mut fields = stored.strip_prefix(&POINTER_START)?;
    Some((fields.try_get_u32_le().ok()?, fields.try_get_u32_le().ok()?))
}
