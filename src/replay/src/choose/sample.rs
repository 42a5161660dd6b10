//! A sample of a host's captures, from which its influences are inferred.

use std::collections::BTreeMap;
use std::sync::Arc;

use warchain_common::{Error, ErrorKind, Result, Time};
use warchain_formats::archive::document;
use warchain_repository::catalog::url_index::{self, UrlRow};
use warchain_store::index::Order;

use crate::variants::influence::{self, Influence, Observation};
use crate::variants::input::Inputs;
use crate::{FetchingBlocks, Memento, View};

/// How many captures of one URL are compared with each other.
const MAX_GROUP: usize = 32;

#[derive(Clone, Copy)]
pub(crate) struct Sample {
    rows: usize,
    /// The limit for URLs with several captures, and again for URLs with one.
    captures: usize,
}

/// Small, since a reader is waiting.
pub(crate) const FOR_REPLAY: Sample = Sample { rows: 100_000, captures: 600 };
pub(crate) const FOR_REPORT: Sample = Sample { rows: usize::MAX, captures: 10_000 };

/// The inputs that affect a host's content, inferred from all kept crawls and not only this view's.
pub fn influences(view: &View, host: &str) -> Result<Arc<[Influence]>> {
    let mut key = (host.to_owned(), 0, Time::default());
    view.catalog.for_each_host(host, None, |_, sum| {
        (key.1, key.2) = (sum.captures, sum.latest);
        Ok(())
    })?;
    view.cache.influences.get_or_insert_with(&key, || {
        let whole = View { crawls: None, blocks: FetchingBlocks::new(view.catalog.store, None), ..*view };
        Ok(sample_influences(&whole, host, FOR_REPLAY)?.into())
    })
}

pub(crate) fn sample_influences(view: &View, host: &str, sample: Sample) -> Result<Vec<Influence>> {
    let mut asked = Vec::new();
    for row in sample_rows(view, host, sample)? {
        asked.extend(Error::if_available(with_inputs(view, row))?.flatten());
    }
    let candidates = influence::candidates(asked.iter().map(|(_, inputs)| inputs));
    if candidates.is_empty() {
        return Ok(Vec::new());
    }
    let (mut groups, mut observations) = (BTreeMap::new(), Vec::new());
    for (memento, inputs) in asked {
        let (Memento { row, capture, .. }, next) = (&memento, groups.len());
        let group = *groups.entry((row.key.clone(), row.url_mark, capture.request_key())).or_insert(next);
        observations.extend(Error::if_available(observe(view, &memento, inputs, group))?.flatten());
    }
    observations.sort_by_key(|it| it.group);
    Ok(influence::infer(&observations, &candidates))
}

/// Spread evenly over the host's URLs, in bounded memory.
fn sample_rows(view: &View, host: &str, sample: Sample) -> Result<Vec<UrlRow>> {
    let (mut once, mut repeated) = (Downsampler::new(sample.captures), Downsampler::new(sample.captures));
    let mut close =
        |group: Vec<UrlRow>| if group.len() > 1 { repeated.offer(group) } else { once.offer(group) };
    let mut group = Vec::<UrlRow>::new();
    for row in view.rows(url_index::under(host), Order::Ascending)?.take(sample.rows) {
        let row = row?;
        if group.first().is_some_and(|first| first.key != row.key) {
            close(std::mem::take(&mut group));
        }
        group.extend((group.len() < MAX_GROUP).then_some(row));
    }
    close(group);
    Ok([repeated.groups, once.groups].concat().concat())
}

fn with_inputs(view: &View, row: UrlRow) -> Result<Option<(Memento, Inputs)>> {
    let capture = view.capture_in(&row)?;
    let Some(request) = view.request_of(&capture)? else { return Ok(None) };
    let memento = match view.memento(row, capture) {
        Err(error) if error.kind() == Some(ErrorKind::Unproven) => None,
        memento => memento?.filter(|it| it.status == 200),
    };
    let Some(memento) = memento else { return Ok(None) };
    let inputs = Inputs::of(&request.fields, &memento.fields);
    Ok(Some((memento, inputs)))
}

fn observe(view: &View, memento: &Memento, inputs: Inputs, group: usize) -> Result<Option<Observation>> {
    let hashes = document::hash_stored(&memento.content, &view.blocks)?.zip(memento.content.body.as_ref());
    let Some((document, body)) = hashes else { return Ok(None) };
    Ok(Some(Observation {
        group,
        time: memento.row.time,
        inputs,
        media_type: memento.media_type().unwrap_or_default().to_owned(),
        language: view.declared_language(memento)?,
        document,
        body: body.sha256,
    }))
}

/// Keeps every nth group, and doubles n whenever it holds too many rows.
struct Downsampler {
    groups: Vec<Vec<UrlRow>>,
    rows: usize,
    most_rows: usize,
    offered: usize,
    stride: usize,
}

impl Downsampler {
    fn new(most_rows: usize) -> Self {
        Self { groups: Vec::new(), rows: 0, most_rows, offered: 0, stride: 1 }
    }

    fn offer(&mut self, group: Vec<UrlRow>) {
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
