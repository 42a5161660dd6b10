//! What the inventory keeps of one file: a line of digests, and then a copy of the content.

use std::path::Path;

use crate::{Error, Result, sha256, short_key};

pub(super) const FOLDER: &str = "inventory";
const TAG: &str = "warchain-inventory";
const VERSION: u64 = 1;
/// How many earlier contents of a file are recognised when one comes back.
const MAX_EARLIER: usize = 128;

#[derive(Default)]
pub(super) struct Record {
    /// `None` for a file that is secret or edited by hand, of which only its existence is recorded.
    pub copy: Option<Vec<u8>>,
    /// Short digests, the latest first.
    earlier: Vec<u64>,
}

fn digest(content: &[u8]) -> u64 {
    short_key(&sha256(content))
}

impl Record {
    /// The record of the file once it holds `content`.
    pub fn followed_by(self, content: &[u8]) -> Self {
        let earlier = self.copy.as_deref().map(digest).into_iter().chain(self.earlier);
        Self { copy: Some(content.to_vec()), earlier: earlier.take(MAX_EARLIER).collect() }
    }

    pub fn had_earlier(&self, content: &[u8]) -> bool {
        self.earlier.contains(&digest(content))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let digests = self.copy.as_deref().map(digest).into_iter().chain(self.earlier.iter().copied());
        let digests = digests.map(|digest| format!(" {digest:016x}")).collect::<Vec<_>>().concat();
        [format!("{TAG} {VERSION}{digests}\n").as_bytes(), self.copy.as_deref().unwrap_or_default()].concat()
    }

    /// `None` if the record is damaged.
    pub fn parse(bytes: &[u8], path: &Path) -> Result<Option<Self>> {
        let Some(end) = memchr::memchr(b'\n', bytes) else { return Ok(None) };
        let (line, content) = (String::from_utf8_lossy(&bytes[..end]), &bytes[end + 1..]);
        let mut words = line.split(' ');
        match (words.next(), words.next().map(str::parse)) {
            (Some(TAG), Some(Ok(VERSION))) => {}
            (Some(TAG), Some(Ok(version))) => {
                return Err(Error::Version { what: path.display().to_string(), version });
            }
            _ => return Ok(None),
        }
        let digests: Option<Vec<u64>> = words.map(|word| u64::from_str_radix(word, 16).ok()).collect();
        Ok(match digests.as_deref() {
            Some([]) if content.is_empty() => Some(Self::default()),
            Some([own, earlier @ ..]) if *own == digest(content) => {
                Some(Self { copy: Some(content.to_vec()), earlier: earlier.to_vec() })
            }
            _ => None,
        })
    }
}
