//! Keeping the records of the published names fresh, and in the network.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use warchain_common::{Result, Time};
use warchain_network::ipns::IpnsRecord;
use warchain_repository::handle::RootKind;
use warchain_store::Store;

use super::content::{RootNames, root_names};
use crate::context::{Context, ServerState};
use crate::names::local::Publication;
use crate::names::publish::{is_half_spent, renew_name};

#[derive(Default)]
pub(super) struct AnnouncedNames {
    /// What was last published under each label.
    published: HashMap<String, (Publication, IpnsRecord)>,
    /// The labels that are tried again at the next turn.
    failed: BTreeSet<String>,
}

impl AnnouncedNames {
    /// The roots that there are, and those that there were.
    pub fn all_roots(&self, store: &Store) -> Result<RootNames> {
        root_names(store, RootKind::Names, self.published.keys().cloned())
    }

    /// How long it is until the first record lapses.
    pub fn shortest_life(&self) -> Option<Duration> {
        let records = self.published.values().map(|(_, record)| record);
        records.filter(|it| it.is_current()).map(|it| it.expires.distance(Time::now())).min()
    }

    /// Publishes the names that have changed, whose collections have, or whose records are growing old.
    pub fn update(&mut self, context: &Context, server: &ServerState, changed: &RootNames) -> Result<()> {
        let mut due = std::mem::take(&mut self.failed);
        due.extend(changed.iter().filter(|(kind, _)| kind == RootKind::Names.name()).map(|it| it.1.clone()));
        let has_moved =
            |name: &String| changed.contains(&(RootKind::Collections.name().into(), name.clone()));
        for (label, (publication, record)) in &self.published {
            if is_half_spent(publication, record) || publication.collection.as_ref().is_some_and(has_moved) {
                due.insert(label.clone());
            }
        }
        let mut outcome = Ok(());
        for label in due {
            if let Err(error) = self.publish(context, server, &label) {
                self.failed.insert(label);
                outcome = outcome.and(Err(error));
            }
        }
        outcome
    }

    fn publish(&mut self, context: &Context, server: &ServerState, label: &str) -> Result<()> {
        let new = renew_name(context, &server.key, label)?;
        match (self.published.remove(label), &new) {
            (Some((_, old)), Some((_, record))) if old == *record => {}
            (_, Some((_, record))) => server.network.publish(record),
            (Some((_, old)), None) => server.network.unpublish(old.name),
            (None, None) => {}
        }
        self.published.extend(new.map(|it| (label.to_owned(), it)));
        Ok(())
    }
}
