//! The table of commands, from which the modules, clap's definition and the groups in `--help` are made.

#[cfg(test)]
mod tests;

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches};

use crate::arguments::GeneralOptions;
use crate::command::Command;

/// Declares each `mod NAME;` of the table, and registers its `Arguments` as the command `NAME`.
macro_rules! cfg_if {
    (if #[cfg(true)] { $(#[doc = $heading:literal] mod $folder:ident { $(mod $name:ident;)* })* }) => {
        $(mod $folder { $(pub(crate) mod $name;)* })*

        const GROUPS: &[(&str, &[Entry])] = &[$(($heading, &[$(Entry {
            name: stringify!($name),
            define: $folder::$name::Arguments::command,
            parse: |matches| Ok(Box::new($folder::$name::Arguments::from_arg_matches(matches)?)),
        }),*])),*];
    };
}

// The macro has this name and form because rustfmt finds the files of modules in no other macro.
cfg_if! {
    if #[cfg(true)] {
        /// Store archives and files
        mod store {
            mod put;
            mod crawl;
            mod add;
            mod import;
            mod site;
        }
        /// Find and read
        mod read {
            mod ls;
            mod get;
            mod search;
            mod info;
            mod export;
            mod log;
            mod lookup;
            mod hints;
            mod bias;
        }
        /// Prove and verify
        mod prove {
            mod proof;
            mod verify;
        }
        /// Track changes
        mod track {
            mod watch;
            mod compare;
            mod diff;
            mod history;
            mod changes;
            mod duplicates;
            mod seen;
        }
        /// Share with peers
        mod share {
            mod serve;
            mod pin;
            mod name;
            mod peers;
        }
        /// Run a chain with others
        mod consortium {
            mod genesis;
            mod join;
            mod chain;
        }
        /// Check and preserve
        mod preserve {
            mod check;
            mod backup;
            mod audit;
            mod fixity;
            mod rebuild;
        }
        /// Manage the repository
        mod manage {
            mod collection;
            mod access;
            mod token;
            mod activity;
            mod gc;
            mod stats;
            mod id;
            mod key;
        }
        /// Set up your shell
        mod shell {
            mod completions;
            mod man;
        }
    }
}

const EXIT_CODES: &str = "\
Exit codes:
  0  done
  1  the answer is no: not verified, damage found, not found, withheld, too few copies
  2  could not run: usage, refused input, I/O error
  3  put stored everything, but the input is damaged or the commit is still pending";

struct Entry {
    name: &'static str,
    define: fn() -> clap::Command,
    parse: fn(&ArgMatches) -> Result<Box<dyn Command>, clap::Error>,
}

pub(crate) fn definition() -> clap::Command {
    let mut root = GeneralOptions::augment_args(clap::Command::new("warchain"))
        .about(
            "Stores web archives by content, commits them on a chain, and proves that a page was not altered",
        )
        .version(env!("CARGO_PKG_VERSION"))
        .after_help(EXIT_CODES)
        .max_term_width(100)
        .subcommand_required(true)
        .arg_required_else_help(true);
    // clap has no headings for commands, so their list is written here.
    let mut help = String::from("{about-with-newline}\n{usage-heading} {usage}\n");
    for (heading, entries) in GROUPS {
        help += &format!("\n{}:\n", heading.trim());
        for Entry { name, define, .. } in *entries {
            let command = define().name(name);
            help += &format!("  {name:<12} {}\n", command.get_about().unwrap_or_default());
            root = root.subcommand(command);
        }
    }
    help +=
        "\n`warchain COMMAND --help` explains a command, with examples.\n\nOptions:\n{options}{after-help}";
    root.help_template(help)
}

pub(crate) fn parse(
    words: impl IntoIterator<Item: Into<OsString> + Clone>,
) -> Result<(GeneralOptions, Box<dyn Command>), clap::Error> {
    let matches = definition().try_get_matches_from(words)?;
    let mut entries = GROUPS.iter().flat_map(|(_, entries)| *entries);
    let command = entries.find_map(|entry| matches.subcommand_matches(entry.name).map(entry.parse));
    let command = command.ok_or_else(|| clap::Error::new(ErrorKind::MissingSubcommand))??;
    Ok((GeneralOptions::from_arg_matches(&matches)?, command))
}
