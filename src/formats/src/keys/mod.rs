//! Ed25519 keys.

mod file;

use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use libp2p_identity::PeerId;
use warchain_common::{Code, Result, byte_string};

use crate::FormatError;

pub use self::file::KeyFile;

byte_string!(PublicKey, 32);
byte_string!(Signature, 64);

impl PublicKey {
    /// Whether this key signed `message`. Verification is strict, so no signature has a second form.
    pub fn verifies(&self, message: &[u8], signature: &Signature) -> bool {
        let signature = ed25519_dalek::Signature::from_bytes(&signature.0);
        VerifyingKey::from_bytes(&self.0).is_ok_and(|key| key.verify_strict(message, &signature).is_ok())
    }

    /// Whether a signature by this key could ever verify.
    pub fn is_usable(&self) -> bool {
        VerifyingKey::from_bytes(&self.0).is_ok_and(|key| !key.is_weak())
    }

    /// The key, and its holder's name if it has one.
    pub fn named(&self, name: &str) -> String {
        if name.is_empty() { self.to_string() } else { format!("{self} ({name})") }
    }

    /// The key of a peer, if that is an ed25519 key.
    pub fn of_peer(peer: &PeerId) -> Option<Self> {
        let key = libp2p_identity::PublicKey::try_decode_protobuf(peer.as_ref().digest()).ok()?;
        Some(Self(key.try_into_ed25519().ok()?.to_bytes()))
    }

    /// Reads a key in hex, a peer id, or an address that ends in one.
    pub fn of_key_or_peer(text: &str) -> Result<Self> {
        let id = text.trim().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let key = id.parse().ok().or_else(|| Self::of_peer(&id.parse().ok()?));
        key.ok_or_else(|| {
            FormatError::InvalidPublicKey
                .because(format!("{text:?} is neither a key nor a peer id; `warchain id` shows both"))
        })
    }

    pub fn to_peer(self) -> Option<PeerId> {
        self.peer_id().ok()?.parse().ok()
    }

    /// The libp2p peer id of this key, in base58.
    pub fn peer_id(&self) -> Result<String> {
        let key = libp2p_identity::ed25519::PublicKey::try_from_bytes(&self.0)
            .map_err(|_| FormatError::InvalidPublicKey.because(format!("{self} is not an ed25519 key")))?;
        Ok(libp2p_identity::PublicKey::from(key).to_peer_id().to_base58())
    }
}

/// Cryptographically secure random bytes.
pub fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|cause| {
        FormatError::CryptographyFailed.because(format!("the system gives no randomness: {cause}"))
    })?;
    Ok(bytes)
}

#[derive(Clone)]
pub struct SecretKey(SigningKey);

impl SecretKey {
    pub fn generate() -> Result<Self> {
        random().map(Self::from_seed)
    }

    pub fn from_seed(seed: [u8; 32]) -> Self {
        Self(SigningKey::from_bytes(&seed))
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    /// A further key that follows from this one and `purpose`, so that one backup holds them all.
    pub fn derive(&self, purpose: &str) -> Self {
        let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, self.0.as_bytes());
        let mut seed = [0; 32];
        seed.copy_from_slice(ring::hmac::sign(&key, purpose.as_bytes()).as_ref());
        Self::from_seed(seed)
    }

    /// A secret that follows from this key and `purpose`, and tells nothing of the key.
    pub fn secret_for(&self, purpose: &str) -> [u8; 32] {
        self.derive(purpose).0.to_bytes()
    }

    pub fn to_libp2p(&self) -> libp2p_identity::Keypair {
        libp2p_identity::Keypair::ed25519_from_bytes(self.0.to_bytes()).expect("a seed has 32 bytes")
    }

    /// Signs `message`. The same message always gives the same signature.
    pub fn sign(&self, message: &[u8]) -> Signature {
        Signature(self.0.sign(message).to_bytes())
    }
}
