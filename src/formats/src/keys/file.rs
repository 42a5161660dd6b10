//! The owner-only file that holds a repository's key.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use data_encoding::BASE64;
use serde::{Deserialize, Serialize};
use warchain_common::{Code, Result, state_file};
use warchain_store::IoContext;

use super::{PublicKey, SecretKey};
use crate::FormatError;

/// scrypt then takes 128 MiB, which keeps an unlocking `put` within its memory bound.
const SCRYPT_LOG_N: u8 = 17;

/// A key as it is stored. The public half is in the clear, so that reading needs no passphrase.
#[derive(Serialize, Deserialize)]
pub struct KeyFile {
    public: PublicKey,
    /// Whether `secret` is an age file under a passphrase, and not the bare seed.
    encrypted: bool,
    /// In Base64.
    secret: String,
}

impl KeyFile {
    /// Wraps `key`, under `passphrase` if there is one.
    pub fn new(key: &SecretKey, passphrase: Option<&str>) -> Result<Self> {
        let secret = match passphrase {
            None => key.0.to_bytes().to_vec(),
            Some("") => return Err(FormatError::InvalidPassphrase.because("the passphrase is empty")),
            Some(passphrase) => {
                let mut recipient = age::scrypt::Recipient::new(passphrase.into());
                recipient.set_work_factor(SCRYPT_LOG_N);
                age::encrypt(&recipient, key.0.as_bytes()).map_err(|cause| {
                    FormatError::CryptographyFailed.because(format!("cannot encrypt the key: {cause}"))
                })?
            }
        };
        let secret = BASE64.encode(&secret);
        Ok(Self { public: key.public(), encrypted: passphrase.is_some(), secret })
    }

    pub fn read(path: &Path) -> Result<Option<Self>> {
        state_file::read(path)
    }

    /// Whether anyone but its owner may read or write the file at `path`, as after a careless copy.
    pub fn is_exposed(path: &Path) -> Result<bool> {
        Ok(path.metadata().context("read", path)?.permissions().mode() & 0o077 != 0)
    }

    /// Writes the file so that only its owner can read it.
    pub fn write(&self, path: &Path) -> Result<()> {
        state_file::write_secret(path, &state_file::encode(path, self)?)
    }

    pub fn public(&self) -> PublicKey {
        self.public
    }

    pub fn is_encrypted(&self) -> bool {
        self.encrypted
    }

    pub fn unlock(&self, passphrase: Option<&str>) -> Result<SecretKey> {
        let damaged =
            || FormatError::KeyFileDamaged.because("the key file is damaged; restore it from a backup");
        let mut seed = BASE64.decode(self.secret.as_bytes()).map_err(|_| damaged())?;
        if self.encrypted {
            let passphrase = passphrase.ok_or_else(|| {
                FormatError::InvalidPassphrase.because(
                    "the key is under a passphrase; set WARCHAIN_PASSPHRASE or use --passphrase-file",
                )
            })?;
            let mut identity = age::scrypt::Identity::new(passphrase.into());
            identity.set_max_work_factor(SCRYPT_LOG_N + 3);
            seed = age::decrypt(&identity, &seed).map_err(|_| {
                FormatError::InvalidPassphrase.because("the passphrase does not unlock the key")
            })?;
        }
        let key = SecretKey::from_seed(seed.try_into().map_err(|_| damaged())?);
        if key.public() == self.public { Ok(key) } else { Err(damaged()) }
    }
}
