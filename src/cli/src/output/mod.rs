//! Where results go: data to a file or a pipe, reports to standard output, warnings to standard error.

mod json;
mod report;
mod terminal;
pub(crate) mod text;

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use warchain_common::{Code, Error, Result};
use warchain_store::IoContext;
use warchain_store::durable::PendingFile;

use self::json::StreamedObject;
use crate::error::{CliError, without_credentials};

pub(crate) use self::report::{Exit, Report};
pub(crate) use self::terminal::Terminal;

enum Destination {
    /// No data is expected.
    None,
    Stdout,
    /// A file, which appears only once it is whole.
    File(PendingFile, PathBuf),
    /// A device or a named pipe, which must not be replaced.
    Stream(File, PathBuf),
}

pub(crate) struct Output {
    is_json: bool,
    terminal: Arc<Terminal>,
    stdout: BufWriter<Stdout>,
    is_terminal: bool,
    data: Destination,
    object: StreamedObject,
    exit: Exit,
}

impl Output {
    pub fn new(is_json: bool, terminal: Arc<Terminal>) -> Self {
        let (stdout, is_terminal) =
            (BufWriter::with_capacity(64 << 10, io::stdout()), io::stdout().is_terminal());
        Self {
            is_json,
            terminal,
            stdout,
            is_terminal,
            data: Destination::None,
            object: StreamedObject::default(),
            exit: Exit::Done,
        }
    }

    /// Opens the destination for data. Call it first, so that a bad path fails before any work is done.
    pub fn send_data_to(&mut self, path: Option<&Path>) -> Result<()> {
        self.data = match path.filter(|path| *path != "-") {
            None => Destination::Stdout,
            Some(path) if path.is_dir() => {
                return Err(
                    CliError::Usage.because(format!("{} is a folder; name a file to write", path.display()))
                );
            }
            Some(path) if path.symlink_metadata().is_ok() && !path.is_file() || path.starts_with("/dev") => {
                Destination::Stream(File::create(path).context("write to", path)?, path.to_owned())
            }
            Some(path) => {
                let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
                Destination::File(PendingFile::beside(&path)?, path)
            }
        };
        Ok(())
    }

    /// As [`Output::send_data_to`], for a file that only its owner may read.
    pub fn send_secrets_to(&mut self, path: &Path) -> Result<()> {
        self.send_data_to(Some(path))?;
        if let Destination::File(draft, _) = &self.data {
            draft.file().set_permissions(PermissionsExt::from_mode(0o600)).context("write to", path)?;
        }
        Ok(())
    }

    /// Names the arrays that [`Output::item`] will fill, in order, before the last report.
    pub fn expect_arrays(&mut self, names: &'static [&'static str]) {
        self.object = StreamedObject::with_arrays(names);
    }

    /// Shows one item of an array that may be too long to hold.
    pub fn item(&mut self, array: &str, item: &impl Report) -> Result<()> {
        self.stdout();
        let written = if self.is_json {
            self.object.push(array, item, &mut self.stdout)
        } else {
            item.describe(&mut self.stdout)
        };
        written.map_err(Error::Output)
    }

    /// Writes one row as data.
    pub fn row(&mut self, row: &impl Report, as_json: bool) -> Result<()> {
        let mut line = Vec::new();
        let written =
            if as_json { StreamedObject::default().close(row, &mut line) } else { row.describe(&mut line) };
        written.map_err(Error::Output).and_then(|()| self.write_data(&line))
    }

    pub fn finish(&mut self) -> Result<Exit> {
        self.terminal.clear();
        self.stdout.flush().map_err(Error::Output)?;
        Ok(self.exit)
    }

    /// Reports an error. A failed verification is an answer, so its JSON has the shape of a successful one.
    pub fn fail(mut self, error: &Error, advice: Option<&str>, is_verifying: bool) -> Exit {
        let is_no = error.is_negative_answer();
        let reason = without_credentials(&error.to_string());
        if self.is_json && !matches!(self.data, Destination::Stdout) {
            let answer = match is_verifying && is_no {
                true => json!({
                    "verified": false, "reason": reason, "code": error.code(), "height": null, "chain": null, "signers": [],
                }),
                false => json!({"error": reason, "code": error.code()}),
            };
            _ = self.object.close_early(&answer, &mut self.stdout);
        }
        _ = self.stdout.flush();
        let message = advice.map_or_else(|| reason.clone(), |step| format!("{reason}; {step}"));
        self.terminal.say(if is_verifying && is_no { "not verified" } else { "error" }, &message);
        if is_no { Exit::No } else { Exit::CouldNotRun }
    }

    pub fn write_data(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.data {
            Destination::File(draft, path) => Ok(draft.file().write_all(bytes).context("write to", path)?),
            Destination::Stream(file, path) => Ok(file.write_all(bytes).context("write to", path)?),
            Destination::Stdout | Destination::None => self.stdout().write_all(bytes).map_err(Error::Output),
        }
    }

    /// Prints a result and its warnings, sets the exit code, and completes the data file if there is one.
    pub fn report(&mut self, report: &impl Report) -> Result<()> {
        report.warnings().iter().for_each(|warning| self.terminal.say("warning", warning));
        self.exit = report.exit();
        match std::mem::replace(&mut self.data, Destination::None) {
            // Standard output holds the data, so a report must not follow it.
            Destination::Stdout => return Ok(()),
            Destination::File(draft, path) => draft.publish(&path)?,
            Destination::Stream(_, path) if path.ends_with("stdout") => return Ok(()),
            Destination::Stream(..) | Destination::None => {}
        }
        self.stdout();
        let written = if self.is_json {
            self.object.close(report, &mut self.stdout)
        } else {
            report.describe(&mut self.stdout)
        };
        written.map_err(Error::Output)
    }

    /// Standard output, with the progress bar out of the way.
    fn stdout(&mut self) -> &mut BufWriter<Stdout> {
        if self.is_terminal {
            self.terminal.clear();
        }
        &mut self.stdout
    }
}

/// Writes data, as [`Output::write_data`] does.
impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_data(bytes)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
