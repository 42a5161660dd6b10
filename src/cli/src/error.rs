//! The error codes of the command line.

warchain_common::error_codes! {
    /// Why the command line refused a command.
    CliError {
        /// The command, a flag or an argument is wrong.
        Usage = "usage": Refused,
        /// No repository is named, and the account has no data folder.
        NoDataFolder = "no-data-folder": Refused,
        /// The input of `seen` is not a list of URLs.
        InvalidUrlList = "invalid-url-list": Refused,
        /// The file given to `--db-file` does not hold exactly one URL.
        InvalidDbFile = "invalid-db-file": Refused,
        /// A new passphrase, an erasure or a delete was not confirmed.
        NotConfirmed = "not-confirmed": Refused,
        /// A proof, checkpoint or report is not for the capture, chain or key that was named.
        EvidenceMismatch = "evidence-mismatch": Unproven,
    }
}

/// Hides the password of a database URL that was given in the wrong place.
pub(crate) fn without_credentials(message: &str) -> String {
    let arguments = Vec::from_iter(std::env::args_os().map(|it| it.to_string_lossy().into_owned()));
    let credentials = arguments.iter().filter_map(|it| Some(it.split_once("://")?.1.rsplit_once('@')?.0));
    credentials
        .filter(|it| it.split('/').next().is_some_and(|start| start.contains(':')))
        .fold(message.to_owned(), |message, secret| message.replace(&format!("{secret}@"), "…@"))
}
