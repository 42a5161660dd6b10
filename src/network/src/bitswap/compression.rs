//! Sending blocks compressed to a peer that has asked for that.

use std::cell::RefCell;

use bytes::Bytes;
use prost::Message as _;
use zstd::bulk::{Compressor, Decompressor};

use crate::bitswap::message::Message;
use crate::swarm::framing::MAX_MESSAGE_BYTES;

/// On the size of one message, this does about as well as the packs do.
const LEVEL: i32 = 1;
const LEAST_BYTES: usize = 1024;
/// After a message that did not shrink, such as a part of a film, up to this many are not tried.
const LONGEST_PAUSE: u32 = 32;
/// How the field `compressed` starts.
const TAG: &[u8] = &[0xa2, 0x06];

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// Compresses the messages to one peer, for as long as that pays.
#[derive(Clone, Copy, Default)]
pub(super) struct Packer {
    pause: u32,
    skipped: u32,
}

impl Packer {
    pub fn frame_of(&mut self, message: &Message) -> Vec<u8> {
        if message.payload.is_empty() || message.encoded_len() < LEAST_BYTES {
            return message.to_frame();
        }
        if self.skipped < self.pause {
            self.skipped += 1;
            return message.to_frame();
        }
        let plain = message.encode_to_vec();
        let compressed = COMPRESSOR
            .with_borrow_mut(|zstd| zstd.set_compression_level(LEVEL).and_then(|()| zstd.compress(&plain)));
        let compressed = compressed.ok().filter(|it| it.len() < plain.len() - plain.len() / 16);
        *self = Self {
            pause: if compressed.is_some() { 0 } else { (2 * self.pause).clamp(1, LONGEST_PAUSE) },
            skipped: 0,
        };
        compressed.map_or_else(
            || message.to_frame(),
            |it| Message { compressed: it.into(), ..Message::default() }.to_frame(),
        )
    }
}

pub(super) fn is_compressed(body: &[u8]) -> bool {
    body.starts_with(TAG)
}

/// The blocks and presences in a field `compressed`. `None` unless it has blocks, and is no larger than any message.
pub(super) fn unpacked(compressed: &[u8]) -> Option<Message> {
    let length = zstd::zstd_safe::get_frame_content_size(compressed).ok()??;
    let length = usize::try_from(length).ok().filter(|it| *it <= MAX_MESSAGE_BYTES)?;
    let plain = DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(compressed, length)).ok()?;
    let Message { payload, presences, .. } = Message::decode(Bytes::from(plain)).ok()?;
    (!payload.is_empty()).then_some(Message { payload, presences, ..Message::default() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bitswap::message::Payload;

    fn with_block(data: Vec<u8>) -> Message {
        let payload = vec![Payload { prefix: vec![1, 0x55, 0x12, 32].into(), data: data.into() }];
        Message { payload, ..Message::default() }
    }

    fn sent(packer: &mut Packer, message: &Message) -> Message {
        Message::decode_length_delimited(&packer.frame_of(message)[..]).unwrap()
    }

    #[test]
    fn text_is_compressed_and_a_film_is_tried_less_and_less() {
        let (mut packer, text) = (Packer::default(), with_block(b"The council met. ".repeat(500)));
        let packed = sent(&mut packer, &text);
        assert!(is_compressed(&packed.encode_to_vec()) && packed.compressed.len() < 200);
        assert_eq!(unpacked(&packed.compressed), Some(text.clone()));

        let film = with_block((0..100u8).flat_map(|it| warchain_store::sha256(&[it])).collect());
        (0..200).for_each(|_| assert_eq!(sent(&mut packer, &film), film));
        assert_eq!(packer.pause, LONGEST_PAUSE);
        assert!((0..=LONGEST_PAUSE).any(|_| sent(&mut packer, &text) != text));
    }

    #[test]
    fn what_unpacks_to_more_than_a_message_or_to_no_block_is_refused() {
        for message in [with_block(vec![0; MAX_MESSAGE_BYTES]), Message::wanting(Vec::new())] {
            assert_eq!(unpacked(&zstd::bulk::compress(&message.encode_to_vec(), LEVEL).unwrap()), None);
        }
    }
}
