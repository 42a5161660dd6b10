//! Where a passphrase comes from: a file, the environment or the terminal.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::{env, fs};

use warchain_common::{Error, Result};
use warchain_store::IoContext;

pub(crate) struct Source {
    file: Option<PathBuf>,
    key: PathBuf,
}

impl Source {
    pub fn new(file: Option<PathBuf>, key: PathBuf) -> Self {
        Self { file, key }
    }

    /// The passphrase of the key. Nobody is asked about a key that is still to be made.
    pub fn current(&self) -> Result<Option<String>> {
        if let Some(file) = &self.file {
            return first_line(file).map(Some);
        }
        match env::var("WARCHAIN_PASSPHRASE").ok().filter(|passphrase| !passphrase.is_empty()) {
            None if self.key.exists() && io::stdin().is_terminal() => {
                ask("Passphrase of the key: ").map(Some)
            }
            given => Ok(given),
        }
    }
}

/// A new passphrase.
pub(crate) fn choose(file: Option<&Path>) -> Result<String> {
    if let Some(file) = file {
        return first_line(file);
    }
    if !io::stdin().is_terminal() {
        return Err(Error::Refused("there is no terminal to ask on; use --new-passphrase-file".into()));
    }
    let passphrase = ask("New passphrase: ")?;
    if passphrase != ask("The same again: ")? {
        return Err(Error::Refused("the two passphrases differ, so nothing is changed; try again".into()));
    }
    Ok(passphrase)
}

fn first_line(file: &Path) -> Result<String> {
    let text = fs::read_to_string(file).context("read", file)?;
    Ok(text.trim_start_matches('\u{feff}').lines().next().unwrap_or_default().to_owned())
}

fn ask(prompt: &str) -> Result<String> {
    Ok(rpassword::prompt_password(prompt).context("read from", "the terminal")?)
}
