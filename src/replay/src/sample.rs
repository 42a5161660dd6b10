//! A sample of a host's captures, from which its influences are inferred.

use std::collections::BTreeMap;

use warchain_common::{Error, Result};
use warchain_formats::archive::document;
use warchain_repository::url_index::{self, Row};
use warchain_store::index::Order;

use crate::influence::{self, Influence, Observation};
use crate::traits::Inputs;
use crate::{Memento, View};

/// How many captures of one URL are compared with each other.
const MAX_GROUP: usize = 32;

/// How much of a host is looked at.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    rows: usize,
    /// Captures of URLs that have several, and as many of those that have one.
    captures: usize,
}

/// A reader is waiting.
pub(crate) const FOR_REPLAY: Sample = Sample { rows: 100_000, captures: 600 };
pub(crate) const FOR_REPORT: Sample = Sample { rows: usize::MAX, captures: 10_000 };

impl View<'_> {
    pub(crate) fn infer(&self, host: &str, sample: Sample) -> Result<Vec<Influence>> {
        let mut asked = Vec::new();
        for row in self.sample(host, sample)? {
            asked.extend(Error::if_available(self.with_inputs(row))?.flatten());
        }
        let suspects = influence::suspects(asked.iter().map(|(_, inputs)| inputs));
        if suspects.is_empty() {
            return Ok(Vec::new());
        }
        let (mut groups, mut observations) = (BTreeMap::new(), Vec::new());
        for (memento, inputs) in asked {
            let (Memento { row, capture, .. }, next) = (&memento, groups.len());
            let group = *groups.entry((row.key.clone(), row.url_mark, capture.request_key())).or_insert(next);
            observations.extend(Error::if_available(self.observe(&memento, inputs, group))?.flatten());
        }
        observations.sort_by_key(|it| it.group);
        Ok(influence::infer(&observations, &suspects))
    }

    /// Spread evenly over the host's URLs, in bounded memory.
    fn sample(&self, host: &str, sample: Sample) -> Result<Vec<Row>> {
        let (mut once, mut repeated) = (Thinned::new(sample.captures), Thinned::new(sample.captures));
        let mut close =
            |group: Vec<Row>| if group.len() > 1 { repeated.offer(group) } else { once.offer(group) };
        let mut group = Vec::<Row>::new();
        for row in self.rows(url_index::under(host), Order::Ascending)?.take(sample.rows) {
            let row = row?;
            if group.first().is_some_and(|first| first.key != row.key) {
                close(std::mem::take(&mut group));
            }
            group.extend((group.len() < MAX_GROUP).then_some(row));
        }
        close(group);
        Ok([repeated.groups, once.groups].concat().concat())
    }

    fn with_inputs(&self, row: Row) -> Result<Option<(Memento, Inputs)>> {
        let capture = self.capture_in(&row)?;
        let Some(request) = self.request_of(&capture)? else { return Ok(None) };
        let memento = match self.memento(row, capture) {
            Err(Error::Unproven(_)) => None,
            memento => memento?.filter(|it| it.status == 200),
        };
        let Some(memento) = memento else { return Ok(None) };
        let inputs = Inputs::of(&request.fields, &memento.fields);
        Ok(Some((memento, inputs)))
    }

    fn observe(&self, memento: &Memento, inputs: Inputs, group: usize) -> Result<Option<Observation>> {
        let hashes =
            document::hash_stored(&memento.content, &self.blocks)?.zip(memento.content.body.as_ref());
        let Some((document, body)) = hashes else { return Ok(None) };
        Ok(Some(Observation {
            group,
            time: memento.row.time,
            inputs,
            media_type: memento.media_type().unwrap_or_default().to_owned(),
            language: self.declared_language(memento)?,
            document,
            body: body.sha256,
        }))
    }
}

/// Keeps every nth group, and doubles n whenever it holds too many rows.
struct Thinned {
    groups: Vec<Vec<Row>>,
    rows: usize,
    most_rows: usize,
    offered: usize,
    stride: usize,
}

impl Thinned {
    fn new(most_rows: usize) -> Self {
        Self { groups: Vec::new(), rows: 0, most_rows, offered: 0, stride: 1 }
    }

    fn offer(&mut self, group: Vec<Row>) {
        if self.offered.is_multiple_of(self.stride) {
            self.rows += group.len();
            self.groups.push(group);
        }
        self.offered += 1;
        if self.rows > self.most_rows {
            self.groups = std::mem::take(&mut self.groups).into_iter().step_by(2).collect();
            (self.rows, self.stride) = (self.groups.iter().map(Vec::len).sum(), 2 * self.stride);
        }
    }
}
