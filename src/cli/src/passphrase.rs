//! Where a passphrase comes from: a file, the environment or the terminal.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::{env, fs};

use warchain_common::{Code, Result};
use warchain_store::IoContext;

use crate::error::CliError;

/// The passphrase of the key file `key`. It does not ask if that file does not exist yet.
pub(crate) fn current(file: Option<&Path>, key: &Path) -> Result<Option<String>> {
    if let Some(file) = file {
        return first_line(file).map(Some);
    }
    match env::var("WARCHAIN_PASSPHRASE").ok().filter(|passphrase| !passphrase.is_empty()) {
        None if key.exists() && io::stdin().is_terminal() => ask("Passphrase of the key: ").map(Some),
        given => Ok(given),
    }
}

/// A new passphrase.
pub(crate) fn choose(file: Option<&Path>) -> Result<String> {
    if let Some(file) = file {
        return first_line(file);
    }
    let has_terminal = io::stdin().is_terminal();
    CliError::Usage.unless(has_terminal, "there is no terminal to ask on; use --new-passphrase-file")?;
    let passphrase = ask("New passphrase: ")?;
    let is_same = passphrase == ask("The same again: ")?;
    CliError::NotConfirmed.unless(is_same, "the two passphrases differ, so nothing is changed; try again")?;
    Ok(passphrase)
}

fn first_line(file: &Path) -> Result<String> {
    let text = fs::read_to_string(file).context("read", file)?;
    Ok(text.trim_start_matches('\u{feff}').lines().next().unwrap_or_default().to_owned())
}

fn ask(prompt: &str) -> Result<String> {
    Ok(rpassword::prompt_password(prompt).context("read from", "the terminal")?)
}
