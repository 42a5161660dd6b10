//! The `warchain` command: it parses the arguments, runs one command, and prints the result.
//!
//! Start with `command.rs`, which says what a command is. To add one, write a file in a folder of `commands/`
//! (`manage/gc.rs` is the smallest) and add its line to the table in `commands/mod.rs`.

mod advice;
mod arguments;
mod command;
mod commands;
mod error;
mod fetch_options;
mod input;
mod logging;
mod output;
mod passphrase;
mod prelude;
mod signals;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use warchain_common::{Code, Error};

use self::command::Invocation;
use self::error::without_credentials;
use self::output::{Exit, Output, Terminal};

pub use self::error::CliError;

/// Runs the `warchain` command with this process's arguments.
pub fn main() -> ExitCode {
    let (options, command) =
        commands::parse(std::env::args_os()).unwrap_or_else(|error| exit_with_usage(&error));
    let terminal = Arc::new(Terminal::new(options.quiet, command.log_format() == logging::LogFormat::Json));
    logging::start(options.verbose, command.log_format(), terminal.clone());
    hide_caught_panics();
    let mut output = Output::new(options.json, terminal.clone());
    let absent = options.repository_folder().map(|it| absent_folders(&it)).unwrap_or_default();
    let invocation = Invocation { options, terminal, command: &*command, definition: commands::definition };
    let outcome = command.run(&invocation, &mut output);
    if outcome.is_err() {
        // Removes only empty folders, so that a failed command leaves nothing at a mistyped path.
        absent.iter().for_each(|folder| _ = std::fs::remove_dir(folder));
    }
    let exit = match outcome.and_then(|()| output.finish()) {
        Ok(exit) => exit,
        // The reader closed the pipe, as `| head` does.
        Err(Error::Output(cause)) if cause.kind() == io::ErrorKind::BrokenPipe => Exit::Done,
        Err(error) => {
            let has_peers = !command.peer_options().peers.is_empty();
            let advice = command.advice(&error).or_else(|| advice::general(&error, has_peers));
            output.fail(&error, advice, command.is_verification())
        }
    };
    ExitCode::from(exit as u8)
}

/// Prints clap's help or error. A script that asked for JSON gets the error as JSON too.
fn exit_with_usage(error: &clap::Error) -> ! {
    let message = without_credentials(&error.to_string());
    if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") {
        let cause = message.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
        _ = writeln!(io::stdout(), "{}", serde_json::json!({"error": cause, "code": CliError::Usage.name()}));
    }
    if message == error.to_string() {
        error.exit()
    }
    _ = write!(io::stderr(), "{message}");
    std::process::exit(error.exit_code())
}

/// `folder` and its parents, up to the first that exists.
fn absent_folders(folder: &Path) -> Vec<PathBuf> {
    let is_absent = |it: &&Path| matches!(it.try_exists(), Ok(false)) && !it.as_os_str().is_empty();
    folder.ancestors().take_while(is_absent).map(Path::to_owned).collect()
}

/// redb panics on a damaged page. The store catches that and returns an error, so the panic is not printed.
/// A second panic while unwinding cannot be caught, so it is reported here.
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
