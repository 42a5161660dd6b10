use warchain_node::maintenance;

use crate::passphrase;
use crate::prelude::*;

/// Set or remove the key's passphrase, or change to a new key
#[derive(Parser)]
#[command(after_help = examples(&["warchain key protect"]))]
pub(crate) enum Arguments {
    /// Set or change the passphrase
    #[command(after_help = examples(&["warchain key protect --new-passphrase-file secret.txt"]))]
    Protect {
        /// Read the new passphrase from this file [default: ask]
        #[arg(long, value_name = "FILE")]
        new_passphrase_file: Option<PathBuf>,
    },
    /// Store the key without a passphrase
    #[command(after_help = examples(&["warchain key unprotect"]))]
    Unprotect,
    /// Make the key that is to follow the present one, and show it for the validators to vote on
    #[command(after_help = examples(&["warchain key next"]))]
    Next,
    /// Start using the next key; the peer id and the IPNS names change with it
    #[command(after_help = examples(&["warchain key switch"]))]
    Switch,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let new_passphrase = match self {
            Self::Protect { new_passphrase_file } => {
                Some(passphrase::choose(new_passphrase_file.as_deref())?)
            }
            _ => None,
        };
        let context = invocation.context()?;
        output.report(&match self {
            Self::Protect { .. } | Self::Unprotect => {
                maintenance::protect_key(&context, new_passphrase.as_deref())?
            }
            Self::Next => maintenance::next_key(&context)?,
            Self::Switch => maintenance::switch_key(&context)?,
        })
    }

    fn repository_use(&self) -> RepositoryUse {
        RepositoryUse::Creates
    }
}
