//! The record of who did what and when. Entries are only added, and each has the hash of the one before.
//!
//! It is kept in small files that the inventory knows, so the loss of its end shows too. It has its own lock,
//! since a command that only reads may have to add to it.

use std::fmt;
use std::fs::File;
use std::path::Path;

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Result, Time, state_file};
use warchain_store::dag::cbor;
use warchain_store::{Inventory, IoContext, durable};

const FOLDER: &str = "activity";
/// A file is written whole for each new entry.
const ENTRIES_PER_FILE: usize = 64;
const NO_HASH: Digest = Digest([0; 32]);
/// The action that says that a file of the record is gone for good.
pub const ACCEPT_LOSS: &str = "accept-loss";

/// One act.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Activity {
    /// Its number, from 1.
    pub sequence: u64,
    /// When it was done.
    pub time: Time,
    /// A name from `token add`, `owner` for the repository's token, `user:NAME` for a command, `watch` or `server`.
    pub actor: String,
    /// What was done, such as `put` or `collection-rm`.
    pub action: String,
    /// What it was done to.
    pub target: String,
    /// More about it, such as a reason. It may be empty.
    pub detail: String,
    /// The hash of the entry before.
    pub previous: Digest,
    /// The hash of the fields above.
    pub hash: Digest,
    /// Set if its hash does not hold, or is not the one that the next entry has. It cannot be trusted then.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub altered: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct ActivityFile {
    entries: Vec<Activity>,
}

/// A place where the hashes do not follow from each other.
pub struct Break {
    /// The file's path in the repository.
    pub file: String,
    sequence: u64,
}

impl fmt::Display for Break {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, sequence } = self;
        write!(
            formatter,
            "the activity record was changed or cut at entry {sequence}, in {file}; restore it from a backup, or run `warchain check --repair --accept-loss {file}`"
        )
    }
}

impl Activity {
    fn computed_hash(&self) -> Result<Digest> {
        let Self { sequence, time, actor, action, target, detail, previous, .. } = self;
        Ok(Digest::of(&cbor::encode(&(sequence, time, actor, action, target, detail, previous))?))
    }
}

fn file_numbers(repository: &Path) -> Result<Vec<u64>> {
    let mut numbers = Vec::from_iter(
        state_file::names_in(&repository.join(FOLDER))?.iter().filter_map(|it| it.parse().ok()),
    );
    numbers.sort_unstable();
    Ok(numbers)
}

fn file_name(number: u64) -> String {
    format!("{FOLDER}/{number:08}")
}

fn read_file(repository: &Path, number: u64) -> Result<Vec<Activity>> {
    Ok(state_file::read::<ActivityFile>(&repository.join(file_name(number)))?.unwrap_or_default().entries)
}

/// `None` if the file is lost or damaged.
fn read_if_intact(repository: &Path, number: u64) -> Result<Option<Vec<Activity>>> {
    match read_file(repository, number) {
        Err(error) if error.is_io_failure() => Err(error),
        entries => Ok(entries.ok()),
    }
}

/// Adds an entry, and returns its number once it is durable.
pub fn append(repository: &Path, actor: &str, action: &str, target: &str, detail: &str) -> Result<u64> {
    let folder = repository.join(FOLDER);
    durable::create_dir(&folder)?;
    let lock = File::open(&folder).context("open", &folder)?;
    lock.lock().context("lock", &folder)?;
    let last_file = file_numbers(repository)?.pop();
    let mut number = last_file.unwrap_or_default();
    let mut read = read_if_intact(repository, number)?;
    if read.is_none() && Inventory::new(repository).restore(&file_name(number))? {
        read = read_if_intact(repository, number)?;
    }
    // A loss that cannot be mended must not stop all work. `check` goes on reporting it.
    let mut entries = read.unwrap_or_default();
    let (sequence, previous) = match entries.last() {
        Some(last) => (last.sequence + 1, last.hash),
        None => (last_file.map_or(0, |number| (number + 1) * ENTRIES_PER_FILE as u64) + 1, NO_HASH),
    };
    if last_file.is_some() && !(1..ENTRIES_PER_FILE).contains(&entries.len()) {
        (number, entries) = (number + 1, Vec::new());
    }
    let [actor, action, target, detail] = [actor, action, target, detail].map(str::to_owned);
    let entry = Activity {
        sequence,
        time: Time::now(),
        actor,
        action,
        target,
        detail,
        previous,
        hash: NO_HASH,
        altered: false,
    };
    entries.push(Activity { hash: entry.computed_hash()?, ..entry });
    state_file::write(&repository.join(file_name(number)), &ActivityFile { entries })?;
    Ok(sequence)
}

/// Every entry, oldest first. A file that is lost gives one error in place of its entries.
pub fn entries(repository: &Path) -> Result<impl DoubleEndedIterator<Item = Result<Activity>>> {
    Ok(file_numbers(repository)?.into_iter().flat_map(|number| match read_file(repository, number) {
        Ok(entries) => {
            let expected = Vec::from_iter(entries.iter().skip(1).map(|it| Some(it.previous)).chain([None]));
            let mark = |(entry, expected): (Activity, Option<Digest>)| {
                let altered =
                    entry.computed_hash()? != entry.hash || expected.is_some_and(|it| it != entry.hash);
                Ok(Activity { altered, ..entry })
            };
            entries.into_iter().zip(expected).map(mark).collect()
        }
        Err(error) => vec![Err(error)],
    }))
}

/// The first break in each file, except where a later entry accepts it. The inventory reports the lost files.
pub fn breaks(repository: &Path) -> Result<Vec<Break>> {
    let (mut found, mut expected) = (Vec::<(u64, Break)>::new(), Some(NO_HASH));
    for number in file_numbers(repository)? {
        let Some(entries) = read_if_intact(repository, number)? else {
            expected = None;
            continue;
        };
        for entry in entries {
            let is_broken =
                expected.is_some_and(|it| it != entry.previous) || entry.computed_hash()? != entry.hash;
            if is_broken && found.last().is_none_or(|(last, _)| *last != number) {
                found.push((number, Break { file: file_name(number), sequence: entry.sequence }));
            }
            // The loss of a whole file shows in the next one.
            let names = |number: u64| [number, number.saturating_sub(1)].map(file_name);
            found
                .retain(|(number, _)| entry.action != ACCEPT_LOSS || !names(*number).contains(&entry.target));
            expected = Some(entry.hash);
        }
    }
    Ok(found.into_iter().map(|(_, it)| it).collect())
}
