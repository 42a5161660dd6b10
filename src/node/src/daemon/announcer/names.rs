//! Keeping the records of the published names fresh, and in the network.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use warchain_common::{Result, Time};
use warchain_network::ipns::IpnsRecord;
use warchain_repository::handle::RootKind;
use warchain_store::Store;

use super::news::{News, RootName, root_names};
use crate::context::{Context, ServerState};
use crate::names::local::Publication;
use crate::names::publish::{is_for_any_peer, is_half_spent, renew_name};

#[derive(Default)]
pub(super) struct AnnouncedNames {
    /// What was last published under each label.
    published: HashMap<String, (Publication, IpnsRecord)>,
    /// The labels that are looked at in the next update, whatever has changed.
    due: BTreeSet<String>,
}

impl AnnouncedNames {
    /// The roots that there are, and those that there were.
    pub fn all_roots(&self, store: &Store) -> Result<BTreeSet<RootName>> {
        root_names(store, RootKind::Names, self.published.keys().cloned())
    }

    /// How long it is until the first record lapses.
    pub fn shortest_life(&self) -> Option<Duration> {
        let records = self.published.values().map(|(_, record)| record);
        records.filter(|it| it.is_current()).map(|it| it.expires.distance(Time::now())).min()
    }

    /// Has the next update see again which names point at what is withheld.
    pub fn reconsider(&mut self) {
        self.due.extend(self.published.keys().cloned());
    }

    /// Publishes the names that have changed, whose collections have, or whose records are growing old.
    pub fn update(&mut self, context: &Context, server: &ServerState, news: &News) -> Result<()> {
        let mut due = std::mem::take(&mut self.due);
        due.extend(
            news.roots.keys().filter(|(kind, _)| kind == RootKind::Names.name()).map(|it| it.1.clone()),
        );
        let has_moved =
            |name: &String| news.roots.contains_key(&(RootKind::Collections.name().into(), name.clone()));
        for (label, (publication, record)) in &self.published {
            if is_half_spent(publication, record) || publication.collection.as_ref().is_some_and(has_moved) {
                due.insert(label.clone());
            }
        }
        let mut outcome = Ok(());
        for label in due {
            if let Err(error) = self.publish(context, server, &label) {
                self.due.insert(label);
                outcome = outcome.and(Err(error));
            }
        }
        outcome
    }

    fn publish(&mut self, context: &Context, server: &ServerState, label: &str) -> Result<()> {
        let new = renew_name(context, &server.key, label)?;
        if let Some((_, record)) = &new {
            match is_for_any_peer(&context.reading_unfiltered()?, record)? {
                true => server.network.publish(record),
                false => server.network.unpublish(record.name),
            }
        } else if let Some((_, old)) = self.published.remove(label) {
            server.network.unpublish(old.name);
        }
        self.published.extend(new.map(|it| (label.to_owned(), it)));
        Ok(())
    }
}
