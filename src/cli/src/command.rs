//! What a command is, and what it gets to work with.

use std::path::Path;
use std::sync::Arc;

use warchain_common::{Error, Result};
use warchain_node::Node;

use crate::arguments::{GeneralOptions, PeerOptions};
use crate::logging::LogFormat;
use crate::output::{Output, Terminal};
use crate::passphrase;

/// Implemented by each command's `Arguments`, whose doc comments are the text of `--help`.
pub(crate) trait Command {
    fn run(&self, context: &Context, output: &mut Output) -> Result<()>;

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

pub(crate) struct Context<'a> {
    pub options: GeneralOptions,
    pub terminal: Arc<Terminal>,
    pub command: &'a dyn Command,
    /// Builds clap's definition of the whole command line.
    pub definition: fn() -> clap::Command,
}

impl Context<'_> {
    /// The node of the chosen repository. Call it once, since it may print a warning.
    pub fn node(&self) -> Result<Node> {
        let PeerOptions { peers, timeout } = self.command.peer_options();
        let node = Node::new(self.options.repository_folder()?);
        let node = node.with_observer(self.terminal.clone());
        let repository_use = match self.command.repository_use() {
            RepositoryUse::Reads if !peers.is_empty() => RepositoryUse::Creates,
            other => other,
        };
        if let Some((label, message)) = check_folder(&node, repository_use)? {
            self.terminal.say(label, &message);
        }
        let (file, key) = (self.options.passphrase_file.clone(), node.key_path());
        let node = node.with_passphrase(move || passphrase::current(file.as_deref(), &key));
        let node = node.with_peers(peers);
        Ok(if let Some(timeout) = timeout { node.with_patience(timeout) } else { node })
    }
}

/// Returns a label and a message if the folder may not be the one that the user meant.
fn check_folder(node: &Node, repository_use: RepositoryUse) -> Result<Option<(&'static str, String)>> {
    let (folder, path) = (node.folder(), node.folder().display());
    let has_entries = |folder: &Path| folder.read_dir().is_ok_and(|mut it| it.next().is_some());
    let is_prepared =
        ["config.toml", "key.json", "swarm.key", "lookup"].iter().any(|it| folder.join(it).exists());
    if matches!(repository_use, RepositoryUse::Requires | RepositoryUse::Checks) {
        node.require_repository()?;
    }
    let warning = match repository_use {
        RepositoryUse::Checks if !has_entries(&folder.join("packs")) => {
            format!("the repository at {path} has no packs")
        }
        _ if node.has_repository()? => return Ok(None),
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
