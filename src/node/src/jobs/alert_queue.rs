//! The alerts that are still to be delivered, one to a file. Each has its own recipient, so it outlives its watch.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use url::Url;
use warchain_common::{Digest, Result, Time, state_file};

pub(crate) const FOLDER: &str = "alerts";
/// Starts the name of an alert that is set aside while its page is withheld.
pub(crate) const HELD: &str = "held.";

/// Where an alert goes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Recipient {
    /// Only an address that the owner or an admin gave may be private.
    Webhook {
        url: String,
        may_be_private: bool,
    },
    Email(String),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Subject {
    /// The id of an entry in the feed. What is sent of it depends on the access rules of that moment.
    Change(String),
    Failing(Vec<FailingPage>),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FailingPage {
    pub url: String,
    pub since: Time,
    pub cause: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Alert {
    /// The same in each try, so that a receiver can tell a repeat. It sorts by time.
    pub id: String,
    pub to: Recipient,
    pub subject: Subject,
    pub queued: Time,
    /// Why it could not be delivered when that was last tried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

impl Recipient {
    /// Starts the names of its files.
    pub fn key(&self) -> String {
        let (Self::Webhook { url: address, .. } | Self::Email(address)) = self;
        format!("{:016x}", Digest::of(address.as_bytes()).short_key())
    }

    /// The rest of a webhook's URL is its secret, so it is never shown.
    pub fn label(&self) -> String {
        match self {
            Self::Webhook { url, .. } => {
                Url::parse(url).map(|it| it.origin().ascii_serialization()).unwrap_or_default()
            }
            Self::Email(address) => address.clone(),
        }
    }
}

pub(crate) fn path_of(repository: &Path, name: &str) -> PathBuf {
    repository.join(FOLDER).join(name)
}

pub(crate) fn enqueue(repository: &Path, to: &Recipient, id: &str, subject: Subject) -> Result<()> {
    let alert = Alert { id: id.to_owned(), to: to.clone(), subject, queued: Time::now(), failure: None };
    state_file::write(&path_of(repository, &format!("{}-{id}", to.key())), &alert)
}

/// The names of the files, in one list for each recipient, oldest first.
pub(crate) fn queues(repository: &Path) -> Result<Vec<Vec<String>>> {
    let mut names = state_file::names_in(&repository.join(FOLDER))?;
    names.retain(|name| !name.starts_with(HELD));
    names.sort();
    Ok(names.chunk_by(|a, b| recipient_key(a) == recipient_key(b)).map(<[_]>::to_vec).collect())
}

pub(crate) fn recipient_key(name: &str) -> &str {
    name.split('-').next().unwrap_or_default()
}

pub(crate) fn held_names(repository: &Path) -> Result<Vec<String>> {
    Ok(state_file::names_in(&repository.join(FOLDER))?
        .into_iter()
        .filter(|it| it.starts_with(HELD))
        .collect())
}
