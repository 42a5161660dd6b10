//! The owner's bearer token, which lets a request write and reach peers.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use ring::hmac;
use warchain_common::{Code, Observer, Result};
use warchain_node::unless_unwritable;
use warchain_store::{IoContext, durable};

use super::session::secret;
use crate::error::HttpError;

pub(super) const FILE_NAME: &str = "http-token";
const MIN_LENGTH: usize = 16;

/// Kept as a MAC, so that it is compared in constant time.
pub(crate) struct Token {
    key: hmac::Key,
    tag: hmac::Tag,
    /// A new token and its file, until it has been saved.
    unsaved: Mutex<Option<(PathBuf, String)>>,
}

impl Token {
    /// Reads the repository's token, making one if there is none.
    pub fn open(repository: &Path, log: &dyn Observer) -> Result<Self> {
        let path = repository.join(FILE_NAME);
        if !path.try_exists().context("read", &path)? {
            let secret = secret()?;
            let token = Self::new(secret.as_bytes());
            *token.unsaved.lock() = Some((path, secret));
            return unless_unwritable(token.save()).map(|()| token);
        }
        if path.metadata().context("read", &path)?.permissions().mode() & 0o077 != 0 {
            log.notice(&format!("others can read or change the token; run chmod 600 {}", path.display()));
        }
        let content = fs::read(&path).context("read", &path)?;
        let secret = content.trim_ascii();
        if secret.len() < MIN_LENGTH || !secret.iter().all(u8::is_ascii_graphic) {
            return Err(HttpError::InvalidSettings.because(format!(
                "{} is not a token of at least {MIN_LENGTH} ASCII characters; delete it to get a new one",
                path.display()
            )));
        }
        warchain_common::state_file::truncation::require_whole(&path)?;
        Ok(Self::new(secret))
    }

    fn new(secret: &[u8]) -> Self {
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret);
        Self { tag: hmac::sign(&key, secret), key, unsaved: Mutex::default() }
    }

    /// Writes the token's file, if that is still to do.
    pub fn save(&self) -> Result<()> {
        let mut unsaved = self.unsaved.lock();
        if let Some((path, secret)) = &*unsaved {
            durable::replace_secret(path, format!("{secret}\n").as_bytes())?;
            warchain_common::state_file::truncation::remember_all(path.parent().unwrap_or(path));
        }
        *unsaved = None;
        Ok(())
    }

    pub fn is(&self, given: &str) -> bool {
        hmac::verify(&self.key, given.as_bytes(), self.tag.as_ref()).is_ok()
    }
}
