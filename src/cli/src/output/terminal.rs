//! Standard error: a bar on a terminal, and a line now and then in a log.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use serde_json::json;
use warchain_common::text::printable;
use warchain_common::{Observer, Progress, Time};

/// Work that ends sooner shows nothing.
const BAR_AFTER: Duration = Duration::from_millis(500);
const LINE_EVERY: Duration = Duration::from_secs(5);

pub(crate) struct Terminal {
    is_quiet: bool,
    is_terminal: bool,
    /// Whether each line must be a JSON object, since a program reads the log.
    is_json: bool,
    state: Mutex<State>,
}

struct State {
    silent_since: Instant,
    bar: Option<ProgressBar>,
}

impl Terminal {
    pub fn new(is_quiet: bool, is_json: bool) -> Self {
        let state = Mutex::new(State { silent_since: Instant::now(), bar: None });
        Self { is_quiet: is_quiet || is_json, is_terminal: io::stderr().is_terminal(), is_json, state }
    }

    /// Removes the bar, before something else is written.
    pub fn clear(&self) {
        let mut state = self.state.lock();
        if let Some(bar) = state.bar.take() {
            bar.finish_and_clear();
            state.silent_since = Instant::now();
        }
    }

    /// Writes one line. A failure to write is ignored, since it could not be reported either.
    pub fn say(&self, label: &str, message: &str) {
        self.clear();
        let level = if label == "note" { "info" } else { label };
        _ = match self.is_json {
            true => {
                let line = json!({"time": Time::now(), "level": level, "event": label, "message": message});
                writeln!(io::stderr(), "{line}")
            }
            false => writeln!(io::stderr(), "{label}: {}", printable(message)),
        };
    }
}

impl Observer for Terminal {
    fn progress(&self, Progress { task, done, total }: Progress) {
        let mut state = self.state.lock();
        if self.is_quiet
            || state.silent_since.elapsed() < if self.is_terminal { BAR_AFTER } else { LINE_EVERY }
        {
            return;
        }
        if !self.is_terminal {
            state.silent_since = Instant::now();
            _ = writeln!(io::stderr(), "{task}: {}", amount_done(done, total));
            return;
        }
        let bar = state.bar.get_or_insert_with(|| ProgressBar::new(total));
        let template =
            if total == 0 { "{msg}: {human_pos}" } else { "{msg} {wide_bar} {percent}%, {eta} left" };
        bar.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
        // The text after a comma is a running count, so a change there is still the same task.
        if bar.message().split(',').next() != task.split(',').next() {
            bar.reset();
        }
        bar.set_message(task);
        bar.set_length(total);
        bar.set_position(done);
    }

    fn notice(&self, message: &str) {
        self.say("note", message);
    }
}

fn amount_done(done: u64, total: u64) -> String {
    match total {
        0 => HumanCount(done).to_string(),
        _ => format!("{}%", u128::from(done.min(total)) * 100 / u128::from(total)),
    }
}

#[cfg(test)]
mod tests {
    use super::amount_done;

    #[test]
    fn work_of_unknown_size_is_counted_and_not_called_done() {
        assert_eq!([amount_done(2048, 0), amount_done(1, 4), amount_done(5, 4)], ["2,048", "25%", "100%"]);
    }
}
