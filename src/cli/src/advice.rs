//! The next step after a newcomer's usual slips: the right thing given to the wrong command, or a wrong folder.

use std::path::{Path, PathBuf};

use warchain_common::{Error, Result};
use warchain_node::Node;

use crate::args::{Command, VerifyArguments};
use crate::args_access::AccessCommand;
use crate::args_chain::ChainCommand;
use crate::args_network::PinCommand;
use crate::site::SiteCommand;

fn is_web_address(text: &str) -> bool {
    ["http://", "https://"].iter().any(|scheme| warchain_common::text::starts_with(text, scheme))
}

fn is_office_document(path: &Path) -> bool {
    path.extension().is_some_and(|extension| {
        ["pdf", "docx", "odt", "xls", "xlsx", "ods"].iter().any(|it| extension.eq_ignore_ascii_case(it))
    })
}

/// A file's name would otherwise be looked up as a domain.
pub(crate) fn refuse_slips(command: &Command) -> Result<()> {
    Err(Error::Refused(match command {
        Command::Verify(VerifyArguments { cid: Some(name), proof: None, .. }) if name.contains('.') && Path::new(name).is_file() => {
            format!("{name} is a file; check a proof with `warchain verify --proof {name} --chain CHAIN`")
        }
        Command::Put(put) if put.paths.iter().any(|it| is_web_address(&it.to_string_lossy()) && !it.exists()) => {
            "put takes files; pipe a download into `warchain put -`, or capture a site with `warchain crawl URL`".into()
        }
        Command::Crawl(crawl) if crawl.seeds.iter().any(|it| it == "-" || Path::new(it).is_file()) => {
            "crawl takes URLs; for a list of them, run `xargs warchain crawl < FILE`".into()
        }
        Command::Compare(compare) if compare.output.as_deref().is_some_and(is_office_document) => {
            "compare writes .html, .csv, .jsonl or plain text; a browser prints the first, and a spreadsheet opens the second".into()
        }
        _ => return Ok(()),
    }))
}

/// What to add to the error of a command that has failed.
pub(crate) fn next_step(command: &Command, error: &Error) -> Option<&'static str> {
    let says = |words: &str| error.to_string().contains(words);
    Some(match command {
        Command::Get { cid, .. } | Command::Proof { cid, .. }
            if is_web_address(cid) && says("is not a CID") =>
        {
            "`warchain history URL` lists the CIDs of a URL's captures"
        }
        Command::Import { .. } if says("CAR header") => "`warchain put` takes WARC, ARC and WACZ files",
        Command::Diff { .. } if says("is a whole crawl") => {
            "`warchain compare` compares two of those, and `warchain site diff` two snapshots"
        }
        Command::Compare(_) if says("is a capture") => "`warchain diff` compares two captures",
        Command::Seen(_) if says("is not a whole URL") => {
            "a list of URLs is read from standard input: `warchain seen < FILE`"
        }
        Command::Join { .. } if says("genesis file") && says("line") => {
            "a member writes that file with `warchain chain genesis -o FILE`"
        }
        _ if command.peers().is_empty() && (says("no peer is connected") || says("no peer has a record")) => {
            "--peer names a node that may have it"
        }
        Command::Pin(_) if !command.peers().is_empty() && says("collection here") => {
            "a peer's collection goes by its root's CID, or by the name that `warchain name publish` gave it there"
        }
        _ if says("valid UTF-8") => "save it as UTF-8",
        _ if says("Address already in use") => "stop the program that has that port, or choose another",
        _ if says("/lock: Permission denied") => {
            "run this as the account that owns the repository's files, or chown them all"
        }
        _ if says("collection here") => "`warchain stats` lists this repository's collections",
        _ => return None,
    })
}

/// Whether a command vouches for a repository, or changes what is in one. Others answer as for an empty one.
fn needs_repository(command: &Command) -> bool {
    use ChainCommand::{Renew, Resume, Status};
    match command {
        Command::Check { .. } | Command::Audit(_) | Command::Fixity(_) | Command::Backup { .. } => true,
        Command::Chain(ChainCommand::Sync { .. } | ChainCommand::Commit { .. }) => true,
        _ if !command.peers().is_empty() => false,
        other => matches!(
            other,
            Command::Gc
                | Command::Pin(PinCommand::Rm { .. })
                | Command::Access(AccessCommand::Rm { .. } | AccessCommand::Erase(_))
                | Command::Chain(Status | Resume | Renew)
        ),
    }
}

/// Whether a command makes the repository if there is none. One that fetches from peers stores what it gets.
fn makes_repository(command: &Command) -> bool {
    if matches!(command, Command::Pin(PinCommand::Ls) | Command::Access(AccessCommand::Ls)) {
        return false;
    }
    !command.peers().is_empty()
        || matches!(
            command,
            Command::Put(_)
                | Command::Crawl(_)
                | Command::Add(_)
                | Command::Import { .. }
                | Command::Site(SiteCommand::Snapshot { .. })
                | Command::Serve(_)
                | Command::Join { .. }
                | Command::Pin(_)
                | Command::Access(_)
                | Command::Rebuild { .. }
                | Command::Id
                | Command::Key(_)
        )
}

/// `folder` and those above it, as far as they do not exist.
pub(crate) fn absent_folders(folder: &Path) -> Vec<PathBuf> {
    let is_absent = |it: &&Path| matches!(it.try_exists(), Ok(false)) && !it.as_os_str().is_empty();
    folder.ancestors().take_while(is_absent).map(Path::to_owned).collect()
}

/// Guards against a mistyped path or a disk that is not mounted. Gives a label and a message, or fails.
pub(crate) fn doubt_about(node: &Node, command: &Command) -> Result<Option<(&'static str, String)>> {
    let (folder, path) = (node.folder(), node.folder().display());
    let has_entries = |folder: &Path| folder.read_dir().is_ok_and(|mut it| it.next().is_some());
    let is_prepared =
        ["config.toml", "key.json", "swarm.key", "lookup"].iter().any(|it| folder.join(it).exists());
    if needs_repository(command) {
        node.require_repository()?;
    }
    Ok(match command {
        Command::Check { .. } | Command::Audit(_) if !has_entries(&folder.join("packs")) => {
            Some(("warning", format!("the repository at {path} has no packs")))
        }
        _ if node.has_repository()? => None,
        _ if !makes_repository(command) => Some(("warning", format!("there is no repository at {path}"))),
        Command::Access(_) => {
            Some(("warning", format!("there was no repository at {path}, so this one is new and empty")))
        }
        _ if has_entries(folder) && !is_prepared => {
            Some(("warning", format!("{path} has other files, and a repository is made among them")))
        }
        _ => Some(("note", format!("the repository at {path} is new"))),
    })
}
