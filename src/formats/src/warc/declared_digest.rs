//! The digests that a record declares of its own block and payload.

use std::fmt;
use std::io::{self, BufRead};

use data_encoding::{BASE32_NOPAD, BASE64_NOPAD, HEXLOWER_PERMISSIVE};
use sha1::Digest as _;
use warchain_common::Digest;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Algorithm {
    Md5,
    Sha1,
    Sha256,
    Sha384,
    Sha512,
}

const ALGORITHMS: [(Algorithm, &str, usize); 5] = [
    (Algorithm::Md5, "md5", 16),
    (Algorithm::Sha1, "sha1", 20),
    (Algorithm::Sha256, "sha256", 32),
    (Algorithm::Sha384, "sha384", 48),
    (Algorithm::Sha512, "sha512", 64),
];

/// A digest of a known algorithm. It displays as `sha1:BASE32`, however it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeclaredDigest {
    algorithm: Algorithm,
    name: &'static str,
    value: Vec<u8>,
}

impl DeclaredDigest {
    /// Reads `algorithm:value`, with the value in Base32, hex or either Base64.
    pub fn parse(text: &str) -> Option<Self> {
        // Which of a record's digests are read decides its capture's CID, so that set cannot grow.
        Self::labelled(text).filter(|digest| digest.algorithm != Algorithm::Sha384)
    }

    /// Reads a hash in a package's manifest, where some writers give bare hex.
    pub fn parse_listed(text: &str) -> Option<Self> {
        if text.contains(':') {
            return Self::labelled(text);
        }
        let by_length = ALGORITHMS.into_iter().find(|(.., length)| 2 * length == text.len());
        Self::labelled(&format!("{}:{text}", by_length.map_or("sha256", |(_, name, _)| name)))
    }

    fn labelled(text: &str) -> Option<Self> {
        let (label, value) = text.split_once(':')?;
        let label = label.trim_ascii().replace('-', "");
        let (algorithm, name, length) =
            ALGORITHMS.into_iter().find(|(_, name, _)| label.eq_ignore_ascii_case(name))?;
        let value = value.trim_ascii().trim_end_matches('=');
        let fitting = |decoded: Result<Vec<u8>, _>| decoded.ok().filter(|bytes| bytes.len() == length);
        let value = fitting(BASE32_NOPAD.decode(value.to_ascii_uppercase().as_bytes()))
            .or_else(|| fitting(HEXLOWER_PERMISSIVE.decode(value.as_bytes())))
            .or_else(|| fitting(BASE64_NOPAD.decode(value.replace('-', "+").replace('_', "/").as_bytes())))?;
        Some(Self { algorithm, name, value })
    }

    /// Whether both are of one algorithm, so that unequal values mean unequal content.
    pub fn is_comparable_with(&self, other: &Self) -> bool {
        self.algorithm == other.algorithm
    }

    /// As indexes usually have it: SHA-1 in bare Base32, and any other by name and in hex.
    pub fn as_in_cdx(&self) -> String {
        match self.algorithm {
            Algorithm::Sha1 => BASE32_NOPAD.encode(&self.value),
            _ => format!("{}:{}", self.name, hex::encode(&self.value)),
        }
    }

    pub fn is_of_sha256(&self) -> bool {
        self.algorithm == Algorithm::Sha256
    }

    pub fn is_sha256(&self, sha256: &Digest) -> bool {
        self.algorithm == Algorithm::Sha256 && self.value == sha256.0
    }

    pub fn matches(&self, content: impl BufRead) -> io::Result<bool> {
        let with_ring = |algorithm, content| -> io::Result<bool> {
            let mut context = ring::digest::Context::new(algorithm);
            for_each_chunk(content, |chunk| context.update(chunk))?;
            Ok(context.finish().as_ref() == self.value)
        };
        match self.algorithm {
            Algorithm::Sha256 => with_ring(&ring::digest::SHA256, content),
            Algorithm::Sha384 => with_ring(&ring::digest::SHA384, content),
            Algorithm::Sha512 => with_ring(&ring::digest::SHA512, content),
            Algorithm::Sha1 => self.matches_with(sha1::Sha1::new(), content),
            Algorithm::Md5 => self.matches_with(md5::Md5::new(), content),
        }
    }

    fn matches_with(&self, mut hasher: impl sha1::Digest, content: impl BufRead) -> io::Result<bool> {
        for_each_chunk(content, |chunk| hasher.update(chunk))?;
        Ok(hasher.finalize()[..] == self.value)
    }
}

pub(super) fn for_each_chunk(mut content: impl BufRead, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
    loop {
        let chunk = content.fill_buf()?;
        let length = chunk.len();
        if length == 0 {
            return Ok(());
        }
        visit(chunk);
        content.consume(length);
    }
}

impl fmt::Display for DeclaredDigest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.name, BASE32_NOPAD.encode(&self.value))
    }
}
