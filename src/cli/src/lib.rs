//! The command line: arguments in, one request to a node, and its events out.

mod access;
mod advice;
mod args;
mod args_access;
mod args_chain;
mod args_changes;
mod args_files;
mod args_network;
mod args_replay;
mod backup;
mod chain;
mod crawl;
mod json;
mod manual;
mod output;
mod passphrase;
mod preserve;
mod progress;
mod render;
mod render_chain;
mod render_changes;
mod render_files;
mod render_network;
mod render_replay;
mod render_site;
mod seen;
mod serve;
mod site;
mod verdict;
mod watch;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use clap::Parser;
use warchain_common::{Error, Result};
use warchain_node::{Event, Node, Rebuild, Request};

use self::args::{Arguments, Command, KeyCommand, VerifyArguments};
use self::args_changes::{HistoryArguments, ListFormat};
use self::output::Output;
use self::progress::Terminal;

/// The exit codes that scripts rely on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Done = 0,
    No = 1,
    CouldNotRun = 2,
    StoredWithTrouble = 3,
}

/// Runs the `warchain` command with this process's arguments.
pub fn main() -> ExitCode {
    let arguments = Arguments::try_parse().unwrap_or_else(|error| refuse_usage(&error));
    let terminal = Arc::new(Terminal::new(arguments.quiet));
    hide_caught_panics();
    let mut output = Output::new(arguments.json, terminal.clone());
    let absent = repository_folder(&arguments).map(|it| advice::absent_folders(&it)).unwrap_or_default();
    let outcome = run(&arguments, &terminal, &mut output);
    if outcome.is_err() {
        // Only empty folders go, so a command that stored nothing leaves nothing at a mistyped path.
        absent.iter().for_each(|folder| _ = std::fs::remove_dir(folder));
    }
    let exit = match outcome.and_then(|()| output.finish()) {
        Ok(exit) => exit,
        // The reader has seen enough, as with `| head`.
        Err(Error::Output(cause)) if cause.kind() == io::ErrorKind::BrokenPipe => Exit::Done,
        Err(error) => {
            let advice = advice::next_step(&arguments.command, &error);
            output.fail(&error, advice, matches!(arguments.command, Command::Verify(_)))
        }
    };
    ExitCode::from(exit as u8)
}

fn run(arguments: &Arguments, terminal: &Arc<Terminal>, output: &mut Output) -> Result<()> {
    advice::refuse_slips(&arguments.command)?;
    let has_doubted = AtomicBool::new(false);
    let node = || -> Result<Node> {
        let node = Node::new(repository_folder(arguments)?).with_observer(terminal.clone());
        if !has_doubted.swap(true, Relaxed)
            && let Some((label, doubt)) = advice::doubt_about(&node, &arguments.command)?
        {
            terminal.say(label, &doubt);
        }
        let source = passphrase::Source::new(arguments.passphrase_file.clone(), node.key_path());
        let node = node.with_passphrase(move || source.current()).with_peers(arguments.command.peers());
        Ok(arguments.command.timeout().into_iter().fold(node, Node::with_patience))
    };
    let request = match &arguments.command {
        Command::Put(put) => match put.watching.to_request(put.to_request()) {
            Some(watch) => return watch::run(&node()?, &watch, output),
            None => Request::Put(put.to_request()),
        },
        Command::Crawl(crawl) => return crawl::run(node()?, crawl, output),
        Command::Changes { before, limit } => Request::Changes { before: before.clone(), limit: *limit },
        Command::Site(command) => match site::to_request(command, &**terminal, output)? {
            Some(request) => request,
            None => return Ok(()),
        },
        Command::Add(add) => Request::Add(add.to_request()),
        Command::Ls { root } => Request::List { name: root.clone() },
        Command::Get { cid, output: path, text, committed, no_limit, .. } => {
            let (node, file) = (node()?, path.as_ref().filter(|path| *path != "-" && !text));
            let name = node.obtain(cid)?;
            match file {
                Some(path) if *no_limit || node.is_tree(&node.resolve(&name)?)? => {
                    Request::GetTree { name, path: path.clone(), trusted: *no_limit }
                }
                _ => {
                    output.send_data_to(path.as_deref())?;
                    match (text, committed) {
                        (true, _) => Request::GetText { name },
                        (_, true) => Request::GetCommitted { name },
                        _ => Request::Get { name },
                    }
                }
            }
        }
        Command::Verify(verify @ VerifyArguments { proof: Some(proof), .. }) => {
            return output.show(Event::Verified(chain::verify_proof(proof, verify)?));
        }
        Command::Verify(VerifyArguments { cid, chain, .. }) => {
            Request::Verify { name: cid.clone().unwrap_or_default(), chain: *chain }
        }
        Command::Proof { cid, output: path, chain, checkpoint, .. } => {
            let checkpoint =
                checkpoint.as_ref().map(|it| chain::read_checkpoint(it, *chain)?.to_bytes()).transpose()?;
            output.send_data_to(Some(path))?;
            let name = node()?.obtain_commit(cid, *chain)?;
            match checkpoint {
                Some(bytes) => Request::ProveFrom { name, checkpoint: bytes.into() },
                None => Request::Prove { name, chain: *chain },
            }
        }
        Command::Genesis(genesis) => return chain::write_genesis(genesis, &**terminal, output),
        Command::Join { file, .. } => Request::Join(chain::read_genesis(file)?),
        Command::Chain(command) => match chain::to_request(command, output)? {
            Some(request) => request,
            None => return Ok(()),
        },
        Command::Export { root, format, output: path } => {
            let node = node()?;
            let has_snapshot =
                node.resolve(root).and_then(|root| node.find_snapshot(&root)).is_ok_and(|it| it.is_some());
            if has_snapshot {
                output.send_secrets_to(path)?
            } else {
                output.send_data_to(Some(path))?
            }
            Request::Export { name: root.clone(), format: *format }
        }
        Command::Import { file } => Request::Import { path: file.clone() },
        Command::Compare(compare) => {
            let (request, format) = (compare.to_request(), compare.list_format(arguments.json));
            if let Some(format) = format {
                output.send_data_to(compare.output.as_deref())?;
                output.list_as_json(format == ListFormat::Jsonl);
            }
            match format {
                Some(ListFormat::Csv) => Request::CompareToCsv(request),
                Some(ListFormat::Html) => Request::CompareToHtml { request, limit: compare.limit },
                format => Request::Compare { request, list: format.is_some() },
            }
        }
        Command::History(HistoryArguments { url, within, trusted }) => {
            Request::History { url: url.clone(), within: *within, chains: trusted.chains.clone() }
        }
        Command::Diff { before, after } => Request::Diff { before: before.clone(), after: after.clone() },
        Command::Duplicates(duplicates) => {
            let request = duplicates.to_request();
            output.expect_arrays(if request.near.is_some() { &["groups", "near"] } else { &["groups"] });
            Request::Duplicates(request)
        }
        Command::Seen(seen) => return seen::run(&node()?, seen, output),
        Command::Search(search) => search.to_request(),
        Command::Bias { root } => {
            output.expect_arrays(&["hosts"]);
            Request::Bias { name: root.clone() }
        }
        Command::Lookup(lookup) => lookup.to_request(),
        Command::Hints(hints) => {
            hints.output.iter().try_for_each(|path| output.send_data_to(Some(path)))?;
            hints.to_request()
        }
        Command::Serve(serve) => return serve::run(node()?, serve, output),
        Command::Pin(pin) => pin.to_request(),
        Command::Name(name) => name.to_request(),
        Command::Log { collection } => Request::Log { name: collection.clone(), changes: true },
        Command::Peers { forget } => Request::Peers { forget: *forget },
        Command::Backup { folder } => return backup::run(&node()?, folder, output),
        Command::Check { accept_loss, .. } if !accept_loss.is_empty() => {
            return backup::accept_losses(&node()?, accept_loss, output);
        }
        Command::Check { repair: false, .. } => Request::Check,
        Command::Check { repair: true, .. } => Request::Repair,
        Command::Audit(audit) => audit.to_request(),
        Command::Fixity(fixity) => return preserve::fixity(&node, fixity, output),
        // Not a request, since no server can run meanwhile.
        Command::Rebuild { key, .. } => {
            return output.report(&node()?.rebuild(&Rebuild { key: key.clone() })?);
        }
        Command::Access(command) => access::to_request(&node()?, command)?,
        Command::Completions { shell } => {
            return output.show(Event::Data(manual::completions(*shell).into()));
        }
        Command::Man { folder } => return manual::write_pages(folder),
        Command::Gc => Request::Gc,
        Command::Stats => Request::Stats,
        Command::Id => Request::Identity,
        // Not a request: a passphrase never leaves the process that it was typed into.
        Command::Key(command) => {
            let identity = match command {
                KeyCommand::Protect { new_passphrase_file } => {
                    let new = passphrase::choose(new_passphrase_file.as_deref())?;
                    node()?.protect_key(Some(&new))
                }
                KeyCommand::Unprotect => node()?.protect_key(None),
                KeyCommand::Next => node()?.next_key(),
                KeyCommand::Switch => node()?.switch_key(),
            };
            return output.show(Event::Identity(identity?));
        }
    };
    node()?.run(&request, &mut |event| output.show(event))
}

/// A script that asked for JSON gets its error as JSON too.
fn refuse_usage(error: &clap::Error) -> ! {
    let message = without_credentials(&error.to_string());
    if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") {
        let cause = message.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
        _ = writeln!(io::stdout(), "{}", serde_json::json!({ "error": cause }));
    }
    if message == error.to_string() {
        error.exit()
    }
    _ = write!(io::stderr(), "{message}");
    std::process::exit(error.exit_code())
}

/// A database's URL that is given in the wrong place must not have its password repeated.
fn without_credentials(message: &str) -> String {
    let arguments = Vec::from_iter(std::env::args_os().map(|it| it.to_string_lossy().into_owned()));
    let credentials = arguments.iter().filter_map(|it| Some(it.split_once("://")?.1.rsplit_once('@')?.0));
    credentials
        .filter(|it| it.split('/').next().is_some_and(|start| start.contains(':')))
        .fold(message.to_owned(), |message, secret| message.replace(&format!("{secret}@"), "…@"))
}

fn repository_folder(arguments: &Arguments) -> Result<PathBuf> {
    let default = || Some(dirs::data_dir()?.join("warchain"));
    let unknown = || Error::Refused("this account has no data folder; name a repository with --repo".into());
    arguments.repo.clone().or_else(default).ok_or_else(unknown)
}

/// redb panics on a damaged page. The store turns that into an error, which is message enough,
/// unless redb panics again while unwinding: nothing can catch that.
fn hide_caught_panics() {
    let (report, index_has_panicked) = (std::panic::take_hook(), AtomicBool::new(false));
    std::panic::set_hook(Box::new(move |panic| {
        let is_fatal = panic.payload_as_str().is_some_and(|message| message.contains("in a destructor"));
        if panic.location().is_some_and(|location| location.file().contains("redb")) && !is_fatal {
            index_has_panicked.store(true, Relaxed);
        } else if is_fatal && index_has_panicked.load(Relaxed) {
            _ = writeln!(io::stderr(), "error: an index is damaged; `warchain check --repair` rebuilds it");
            std::process::exit(Exit::CouldNotRun as i32);
        } else {
            report(panic);
        }
    }));
}
