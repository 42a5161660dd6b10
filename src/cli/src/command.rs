//! What a command is, and what it gets to work with.

use std::path::Path;
use std::sync::Arc;

use warchain_common::{Error, Result};
use warchain_node::Context;

use crate::arguments::{GeneralOptions, PeerOptions};
use crate::logging::LogFormat;
use crate::output::{Output, Terminal};
use crate::passphrase;

/// Implemented by each command's `Arguments`, whose doc comments are the text of `--help`.
pub(crate) trait Command {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()>;

    fn repository_use(&self) -> RepositoryUse {
        RepositoryUse::Reads
    }

    /// The peers that its node asks, and how long it waits.
    fn peer_options(&self) -> PeerOptions {
        PeerOptions::default()
    }

    /// The next step to suggest after this error. `advice.rs` has those for every command.
    fn advice(&self, _error: &Error) -> Option<&'static str> {
        None
    }

    /// Whether a negative answer is shown as "not verified", and not as an error.
    fn is_verification(&self) -> bool {
        false
    }

    fn log_format(&self) -> LogFormat {
        LogFormat::Text
    }
}

/// What a command does if there is no repository, as with a mistyped path or a disk that is not mounted.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RepositoryUse {
    /// Warns, and answers as for an empty one. With `--peer` it creates one for what it fetches.
    Reads,
    Creates,
    /// Creates one and warns, since a rule in the wrong repository protects nothing.
    CreatesWithWarning,
    /// Fails.
    Requires,
    /// Fails, and also warns of one without packs, since checking that shows nothing.
    Checks,
}

pub(crate) struct Invocation<'a> {
    pub options: GeneralOptions,
    pub terminal: Arc<Terminal>,
    pub command: &'a dyn Command,
    /// Builds clap's definition of the whole command line.
    pub definition: fn() -> clap::Command,
}

impl Invocation<'_> {
    /// The context for work on the chosen repository. Call it once, since it may print a warning.
    pub fn context(&self) -> Result<Context> {
        let PeerOptions { peers, timeout } = self.command.peer_options();
        let context = Context::new(self.options.repository_folder()?);
        tracing::debug!(folder = %context.folder().display(), "using a repository");
        let context = context.with_observer(self.terminal.clone());
        let repository_use = match self.command.repository_use() {
            RepositoryUse::Reads if !peers.is_empty() => RepositoryUse::Creates,
            other => other,
        };
        if let Some((label, message)) = check_folder(&context, repository_use)? {
            self.terminal.say(label, &message);
        }
        let (file, key) = (self.options.passphrase_file.clone(), context.key_path());
        let context = context.with_passphrase(move || passphrase::current(file.as_deref(), &key));
        let context = context.with_peers(peers);
        Ok(if let Some(timeout) = timeout { context.with_timeout(timeout) } else { context })
    }
}

/// Returns a label and a message if the folder may not be the one that the user meant.
fn check_folder(context: &Context, repository_use: RepositoryUse) -> Result<Option<(&'static str, String)>> {
    let (folder, path) = (context.folder(), context.folder().display());
    let has_entries = |folder: &Path| folder.read_dir().is_ok_and(|mut it| it.next().is_some());
    let is_prepared =
        ["config.toml", "key.json", "swarm.key", "lookup"].iter().any(|it| folder.join(it).exists());
    if matches!(repository_use, RepositoryUse::Requires | RepositoryUse::Checks) {
        context.require_repository()?;
    }
    let warning = match repository_use {
        RepositoryUse::Checks if !has_entries(&folder.join("packs")) => {
            format!("the repository at {path} has no packs")
        }
        _ if context.has_repository()? => return Ok(None),
        RepositoryUse::Creates if has_entries(folder) && !is_prepared => {
            format!("{path} has other files, and a repository is made among them")
        }
        RepositoryUse::Creates => return Ok(Some(("note", format!("the repository at {path} is new")))),
        RepositoryUse::CreatesWithWarning => {
            format!("there was no repository at {path}, so this one is new and empty")
        }
        _ => format!("there is no repository at {path}"),
    };
    Ok(Some(("warning", warning)))
}
