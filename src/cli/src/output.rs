//! Where events go: bytes to a file or a pipe, reports to standard output, warnings to standard error.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use warchain_common::{Error, Result};
use warchain_node::{Duplicate, Event};
use warchain_store::IoContext;
use warchain_store::durable::Draft;

use crate::Exit;
use crate::json::Object;
use crate::progress::Terminal;
use crate::render::Report;

enum Destination {
    /// No bytes are expected.
    None,
    Stdout,
    /// A file, which appears only once it is whole.
    File(Draft, PathBuf),
    /// A device or a named pipe, which must not be replaced.
    Stream(File, PathBuf),
}

pub(crate) struct Output {
    is_json: bool,
    terminal: Arc<Terminal>,
    stdout: BufWriter<Stdout>,
    is_screen: bool,
    data: Destination,
    is_list_json: bool,
    object: Object,
    exit: Exit,
}

impl Output {
    pub fn new(is_json: bool, terminal: Arc<Terminal>) -> Self {
        let (stdout, is_screen) =
            (BufWriter::with_capacity(64 << 10, io::stdout()), io::stdout().is_terminal());
        Self {
            is_json,
            terminal,
            stdout,
            is_screen,
            data: Destination::None,
            is_list_json: is_json,
            object: Object::default(),
            exit: Exit::Done,
        }
    }

    /// Opens the place for bytes, before any work is done.
    pub fn send_data_to(&mut self, path: Option<&Path>) -> Result<()> {
        self.data = match path.filter(|path| *path != "-") {
            None => Destination::Stdout,
            Some(path) if path.is_dir() => {
                return Err(Error::Refused(format!("{} is a folder; name a file to write", path.display())));
            }
            Some(path) if path.symlink_metadata().is_ok() && !path.is_file() || path.starts_with("/dev") => {
                Destination::Stream(File::create(path).context("write to", path)?, path.to_owned())
            }
            Some(path) => {
                let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
                Destination::File(Draft::beside(&path)?, path)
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

    /// Says in which form rows go to the place for bytes.
    pub fn list_as_json(&mut self, is_json: bool) {
        self.is_list_json = is_json;
    }

    /// Names the arrays that [`Output::item`] will fill, in order, before the last report.
    pub fn expect_arrays(&mut self, names: &'static [&'static str]) {
        self.object = Object::with_arrays(names);
    }

    /// Shows one item of an array that may be too long to hold.
    pub fn item(&mut self, array: &str, item: &impl Report) -> Result<()> {
        self.screen();
        let written = if self.is_json {
            self.object.push(array, item, &mut self.stdout)
        } else {
            item.describe(&mut self.stdout)
        };
        written.map_err(Error::Output)
    }

    fn row(&mut self, row: &impl Report) -> Result<()> {
        let mut line = Vec::new();
        let written =
            if self.is_list_json { Object::default().close(row, &mut line) } else { row.describe(&mut line) };
        written.map_err(Error::Output).and_then(|()| self.write_data(&line))
    }

    pub fn show(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Data(bytes) => self.write_data(&bytes),
            Event::Listed(report) => self.report(&report),
            Event::Stored(report) => self.report(&report),
            Event::Crawled(report) => self.report(&*report),
            Event::Changes(report) => self.report(&report),
            Event::SnapshotTaken(report) => self.report(&report),
            Event::Restored(report) => self.report(&report),
            Event::SiteExported(report) => self.report(&report),
            Event::SiteChange(change) => self.item("changes", &change),
            Event::SiteChanges(report) => self.report(&report),
            Event::SiteSummary(report) => self.report(&report),
            Event::SiteFile(report) => self.report(&report),
            Event::SiteRow(report) => self.report(&report),
            Event::Got(report) => self.report(&report),
            Event::Added(report) => self.report(&report),
            Event::DirectoryEntry(report) => self.report(&report),
            Event::GotTree(report) => self.report(&report),
            Event::Verified(report) => self.report(&crate::verdict::Yes::new(report)),
            Event::Proved(report) => self.report(&crate::verdict::Written(report)),
            Event::ChainStatus(report) => self.report(&report),
            Event::Charter(report) => self.report(&report),
            Event::Recommitted(report) => self.report(&report),
            Event::Voted(report) => self.report(&report),
            Event::Marked(report) => self.report(&report),
            Event::Agreement(report) => self.report(&report),
            Event::Exported(report) => self.report(&report),
            Event::Imported(report) => self.report(&report),
            Event::Pairing(row) => self.row(&row),
            Event::Compared(report) => self.report(&report),
            Event::Difference(report) => self.report(&report),
            Event::History(report) => self.report(&report),
            Event::Seen(answer) => self.item("urls", &answer),
            Event::Duplicate(Duplicate::Group(group)) => self.item("groups", &group),
            Event::Duplicate(Duplicate::Near(pair)) => self.item("near", &*pair),
            Event::Duplicates(report) => self.report(&report),
            Event::Found(report) => self.report(&report),
            Event::HostBias(host) => self.item("hosts", &host),
            Event::Bias(report) => self.report(&report),
            Event::Holders(report) => self.report(&report),
            Event::Mapped(report) => self.report(&report),
            Event::Looked(report) => self.report(&report),
            Event::Fetched(report) => self.report(&report),
            Event::Pinned(report) => self.report(&report),
            Event::Audited(report) => self.report(&report),
            Event::Fixity(report) => self.report(&report),
            Event::SignedFixity(file) => {
                self.write_data(file.text.as_bytes()).and_then(|()| self.report(&file.report))
            }
            Event::FixityHistory(report) => self.report(&report),
            Event::Ruled(report) => self.report(&report),
            Event::Erased(report) => self.report(&report),
            Event::Rules(report) => self.report(&report),
            Event::Pin(report) => self.report(&report),
            Event::Unpinned(report) => self.report(&report),
            Event::Published(report) => self.report(&report),
            Event::Resolved(report) => self.report(&report),
            Event::Version(report) => self.report(&*report),
            Event::Peers(report) => self.report(&report),
            Event::Checked(report) => self.report(&report),
            Event::Freed(report) => self.report(&report),
            Event::Stats(report) => self.report(&report),
            Event::Identity(report) => self.report(&report),
        }
    }

    pub fn finish(&mut self) -> Result<Exit> {
        self.terminal.clear();
        self.stdout.flush().map_err(Error::Output)?;
        Ok(self.exit)
    }

    /// Reports an error. A verification that says no is an answer, and goes where a yes would.
    pub fn fail(mut self, error: &Error, advice: Option<&str>, is_verifying: bool) -> Exit {
        let is_no = error.is_negative_answer();
        let reason = crate::without_credentials(&error.to_string());
        if self.is_json && !matches!(self.data, Destination::Stdout) {
            let answer = match is_verifying && is_no {
                true => {
                    json!({"verified": false, "reason": reason, "height": null, "chain": null, "signers": []})
                }
                false => json!({"error": reason}),
            };
            _ = self.object.abandon(&answer, &mut self.stdout);
        }
        _ = self.stdout.flush();
        let message = advice.map_or_else(|| reason.clone(), |step| format!("{reason}; {step}"));
        self.terminal.say(if is_verifying && is_no { "not verified" } else { "error" }, &message);
        if is_no { Exit::No } else { Exit::CouldNotRun }
    }

    fn write_data(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.data {
            Destination::File(draft, path) => Ok(draft.file().write_all(bytes).context("write to", path)?),
            Destination::Stream(file, path) => Ok(file.write_all(bytes).context("write to", path)?),
            Destination::Stdout | Destination::None => self.screen().write_all(bytes).map_err(Error::Output),
        }
    }

    pub fn report(&mut self, report: &impl Report) -> Result<()> {
        report.warnings().iter().for_each(|warning| self.terminal.say("warning", warning));
        self.exit = report.exit();
        match std::mem::replace(&mut self.data, Destination::None) {
            // Standard output holds the bytes, and so nothing else.
            Destination::Stdout => return Ok(()),
            Destination::File(draft, path) => draft.publish(&path)?,
            Destination::Stream(_, path) if path.ends_with("stdout") => return Ok(()),
            Destination::Stream(..) | Destination::None => {}
        }
        self.screen();
        let written = if self.is_json {
            self.object.close(report, &mut self.stdout)
        } else {
            report.describe(&mut self.stdout)
        };
        written.map_err(Error::Output)
    }

    fn screen(&mut self) -> &mut BufWriter<Stdout> {
        if self.is_screen {
            self.terminal.clear();
        }
        &mut self.stdout
    }
}
