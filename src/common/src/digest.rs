//! SHA-256 values, and other fixed-size byte strings that are hex in JSON and bytes in dag-cbor.

use std::io::{self, Write};

use ring::digest::{Context, SHA256};
use warchain_store::{self, Cid};

use crate::{Code, CommonError};

/// Declares a fixed-size byte string.
#[macro_export]
macro_rules! byte_string {
    ($(#[$doc:meta])* $name:ident, $length:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub [u8; $length]);

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(&hex::encode(self.0))
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, formatter)
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Error;

            fn from_str(text: &str) -> $crate::Result<Self> {
                hex::FromHex::from_hex(text.trim())
                    .map(Self)
                    .map_err(|_| $crate::digest::not_hex(text, 2 * $length))
            }
        }

        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                $crate::text::string_schema("hex")
            }
        }

        impl utoipa::ToSchema for $name {}

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if serializer.is_human_readable() { serializer.collect_str(self) } else { serializer.serialize_bytes(&self.0) }
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                if deserializer.is_human_readable() {
                    $crate::text::deserialize(deserializer)
                } else {
                    serde_bytes::deserialize(deserializer).map(Self)
                }
            }
        }
    };
}

byte_string!(
    /// A 256-bit hash: SHA-256, unless it was taken from a CID of another function.
    Digest, 32
);

impl Digest {
    /// The SHA-256 of `data`.
    pub fn of(data: &[u8]) -> Self {
        Self(warchain_store::sha256(data))
    }

    pub fn of_reader(mut input: impl io::Read) -> io::Result<Self> {
        let mut hasher = Hasher::default();
        io::copy(&mut input, &mut io::BufWriter::with_capacity(256 << 10, &mut hasher))?;
        Ok(hasher.finish())
    }

    /// The digest inside a CID; all zeros if it is of another length.
    pub fn in_cid(cid: &Cid) -> Self {
        Self(cid.hash().digest().try_into().unwrap_or_default())
    }

    pub fn short_key(&self) -> u64 {
        warchain_store::short_key(&self.0)
    }
}

pub fn not_hex(text: &str, digits: usize) -> crate::Error {
    let hint = if text.trim().starts_with("12D3Koo") {
        "; that is a peer id, and `warchain id` shows its key too"
    } else {
        ""
    };
    CommonError::InvalidHex.because(format!("{text:?} is not {digits} hex digits{hint}"))
}

pub struct Hasher(Context);

impl Default for Hasher {
    fn default() -> Self {
        Self(Context::new(&SHA256))
    }
}

impl Hasher {
    pub fn update(&mut self, data: &[u8]) {
        self.0.update(data);
    }

    pub fn finish(self) -> Digest {
        let mut digest = [0; 32];
        digest.copy_from_slice(self.0.finish().as_ref());
        Digest(digest)
    }
}

impl Write for Hasher {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.update(data);
        Ok(data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
