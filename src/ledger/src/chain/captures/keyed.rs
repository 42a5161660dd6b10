//! Keyed entries, which show nothing of a URL or a document to one who guesses it.

use ring::hmac;
use warchain_common::{Digest, byte_string};
use warchain_formats::archive::Capture;
use warchain_store::{Cid, typed_node};

use crate::chain::Entry;

byte_string!(
    /// The secret behind a closed collection's entries. A proof holds one salt, and never this.
    EntryKey,
    32
);

typed_node!(
    "seal",
    1,
    /// The key of one batch, as given to a reader who may see its content.
    pub struct BatchKey {
        /// The digest of the batch's block of entries.
        pub entries: Digest,
        pub key: EntryKey,
    }
);

impl EntryKey {
    /// The salt of the entry for the capture with this digest.
    pub fn salt(&self, capture: &Digest) -> Digest {
        let mut salt = [0; 32];
        salt.copy_from_slice(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.0), &capture.0).as_ref());
        Digest(salt)
    }
}

/// Hides a document hash, or reveals a hidden one. The keyed URL hash commits to the salt, so the result cannot be
/// altered.
pub fn masked(document: Digest, salt: &Digest) -> Digest {
    let pad = Digest::of(&[b"warchain document 1\0", &salt.0[..]].concat());
    Digest(std::array::from_fn(|at| document.0[at] ^ pad.0[at]))
}

impl Entry {
    /// The entry as a closed collection commits it.
    pub fn keyed(self, salt: &Digest) -> Self {
        let url = Digest::of(&[b"warchain url 1\0", &salt.0[..], &self.url.0].concat());
        Self {
            url,
            document: self.document.map(|it| masked(it, salt)),
            request: [0; 2],
            variant: [0; 3],
            ..self
        }
    }

    /// The plain form of a keyed entry, if it is one for `capture` under `salt`.
    pub fn opened(&self, salt: &Digest, cid: &Cid, capture: &Capture) -> Option<Self> {
        let plain = Self::new(cid, capture, self.document.map(|it| masked(it, salt)));
        let plain = Self { time: self.time.and(plain.time), ..plain };
        (plain.keyed(salt) == *self).then_some(plain)
    }
}
