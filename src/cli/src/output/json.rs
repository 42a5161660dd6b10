//! One JSON object whose first fields are arrays, written as their items come.

use std::io::{self, Write};

use serde::Serialize;

#[derive(Default)]
pub(crate) struct StreamedObject {
    /// The arrays that have not been opened.
    unopened: &'static [&'static str],
    /// The open array, and whether it has an item.
    open: Option<(&'static str, bool)>,
}

impl StreamedObject {
    pub fn with_arrays(unopened: &'static [&'static str]) -> Self {
        Self { unopened, open: None }
    }

    pub fn push(&mut self, array: &str, item: &impl Serialize, out: &mut impl Write) -> io::Result<()> {
        while self.open.is_none_or(|(name, _)| name != array) && self.open_next(out)? {}
        if let Some((_, has_item)) = &mut self.open
            && std::mem::replace(has_item, true)
        {
            out.write_all(b",")?;
        }
        Ok(serde_json::to_writer(out, item)?)
    }

    /// Writes the remaining arrays empty, then the fields of `rest`, which has at least one.
    pub fn close(&mut self, rest: &impl Serialize, out: &mut impl Write) -> io::Result<()> {
        while self.open_next(out)? {}
        self.close_early(rest, out)
    }

    /// As [`StreamedObject::close`], without the arrays that were never begun.
    pub fn close_early(&mut self, rest: &impl Serialize, out: &mut impl Write) -> io::Result<()> {
        let rest = serde_json::to_string(rest)?;
        match std::mem::take(self).open {
            Some(_) => writeln!(out, "],{}", &rest[1..]),
            None => writeln!(out, "{rest}"),
        }
    }

    fn open_next(&mut self, out: &mut impl Write) -> io::Result<bool> {
        let Some(name) = self.unopened.split_off_first() else { return Ok(false) };
        let before = if self.open.replace((name, false)).is_some() { "]," } else { "{" };
        write!(out, "{before}\"{name}\":[").map(|()| true)
    }
}
