//! What a command's result must offer to be printed.

use std::io::{self, Write};

use serde::Serialize;

/// The exit codes that scripts rely on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    No = 1,
    CouldNotRun = 2,
    StoredWithTrouble = 3,
}

/// A result, printed as JSON with `--json`, and otherwise by `describe`.
pub(crate) trait Report: Serialize {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()>;

    fn warnings(&self) -> &[String] {
        &[]
    }

    fn exit(&self) -> Exit {
        Exit::Done
    }
}
