//! The flags for plain files and folders. The comments here are the text of `--help`.

use std::path::PathBuf;

use clap::Args;
use warchain_node::{Add, Profile};

#[derive(Args)]
pub(crate) struct AddArguments {
    /// A file or folder; - is standard input
    path: PathBuf,
    /// Give the CID that other IPFS software gives [default: cut files by content, so versions share blocks]
    #[arg(long, value_name = "NAME", ignore_case = true)]
    profile: Option<Profile>,
    /// Take names that start with a dot under a profile too
    #[arg(long)]
    hidden: bool,
}

impl AddArguments {
    pub fn to_request(&self) -> Add {
        Add { path: self.path.clone(), profile: self.profile, hidden: self.hidden }
    }
}
