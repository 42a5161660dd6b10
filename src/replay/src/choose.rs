//! Choosing the capture that answers a request.
//!
//! The variant that is wished for comes before nearness in time, and all that is only preferred
//! counts among the captures of about the same time.

use std::collections::BTreeMap;
use std::io::Read;

use axum::http::HeaderMap;
use warchain_common::{Digest, Error, Result, Time};
use warchain_formats::archive::Capture;
use warchain_formats::language::primary;
use warchain_formats::urlkey;
use warchain_repository::url_index::{self, Row, key_of};
use warchain_store::dag::unixfs::FileReader;
use warchain_store::index::Order;

use crate::loose::{Essence, lasting_parameters};
use crate::range::asked_range;
use crate::traits::{Traits, normal};
use crate::variant::{distaste, preferences};
use crate::{Address, Input, Memento, Pin, Variant, View};

/// Captures further apart than this are not of the same time.
const FAR_SECONDS: u64 = 30 * 24 * 3600;
/// How many of a URL's nearest captures are tried for the right method and body.
const MAX_TRIED: usize = 4096;
/// How many of those that fit are weighed against each other.
const MAX_WEIGHED: usize = 128;
/// How many are looked at only to learn which of the headers in Vary really tell pages apart.
const MAX_RIVALS: usize = 16;

pub struct Ask<'a> {
    pub address: &'a Address,
    pub time: Time,
    pub method: &'a str,
    pub body: &'a [u8],
    pub headers: &'a HeaderMap,
    /// The page that made the request, whose variant counts if the address names none.
    pub referrer: Option<&'a Address>,
}

/// What a reader should be told of a choice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caveat {
    /// Only another variant exists.
    OtherVariant,
    FarOff,
    /// The request differs from the recorded one in what is taken to carry no meaning.
    Approximate,
}

pub struct Choice {
    pub memento: Memento,
    /// The variant of its parts.
    pub variant: Variant,
    /// The variant of its links: the reader's, even after a page that lacks it.
    pub onward: Variant,
    /// The cookies that affect content, as the page had them.
    pub cookies: Vec<(String, String)>,
    pub caveats: Vec<Caveat>,
}

/// The least is the best.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    language_conflict: u8,
    key_conflicts: usize,
    is_other_range: bool,
    is_not_cited: bool,
    is_far_behind: bool,
    is_poor: bool,
    is_of_other_url: bool,
    language_distaste: usize,
    header_mismatches: usize,
    is_redirect_of_that_second: bool,
}

struct Candidate {
    memento: Memento,
    traits: Traits,
    rank: Rank,
}

impl View<'_> {
    pub fn choose(&self, ask: &Ask) -> Result<Option<Choice>> {
        let (key, is_same) = (key_of(&ask.address.url), ask.same_body_test());
        if let Some(choice) = self.choose_among(ask, self.by_distance(&key, ask.time)?, &is_same)? {
            return Ok(Some(choice));
        }
        let essence = Essence::of(ask.body);
        let is_alike = |capture: &Capture| Ok(Essence::of(&self.sent_by(capture)?) == essence);
        let lookalikes = self.lookalikes(&key, ask.time)?.into_iter().map(Ok);
        let mut choice = self.choose_among(ask, lookalikes, &is_alike)?;
        choice.iter_mut().for_each(|choice| choice.caveats.push(Caveat::Approximate));
        Ok(choice)
    }

    /// `rows` come nearest first, and `fits` tells whether a capture's request had the right body.
    pub fn choose_among(
        &self,
        ask: &Ask,
        rows: impl Iterator<Item = Result<Row>>,
        fits: &dyn Fn(&Capture) -> Result<bool>,
    ) -> Result<Option<Choice>> {
        let (mut wish, mut weighed) = (ask.address.variant.clone(), Vec::<Candidate>::new());
        let mut unavailable = None;
        for row in rows.take(MAX_TRIED) {
            let row = row?;
            let (distance, is_pinned) =
                (row.seconds_from(ask.time), ask.address.pin == Some(Pin::of(&row.cid)));
            let is_far_behind =
                weighed.first().is_some_and(|it| distance > it.seconds_from(ask) + FAR_SECONDS);
            let may_be_pinned = ask.address.pin.is_some() && distance == 0;
            if !may_be_pinned
                && (weighed.len() >= MAX_WEIGHED || is_settled(&weighed, ask, distance, is_far_behind))
            {
                break;
            }
            let (memento, traits) = match self.fitting(ask, row, is_pinned, fits) {
                Ok(Some(found)) => found,
                Ok(None) => continue,
                // Another time must not stand in, unasked, for the one that is cited.
                Err(error) if error.is_negative_answer() && !(weighed.is_empty() && ask.cites(distance)) => {
                    unavailable.get_or_insert(error);
                    continue;
                }
                Err(error) => return Err(error),
            };
            if let Some(page) = ask.referrer.filter(|_| wish.is_empty() && traits.varies) {
                wish = self.variant_of_page(page, ask)?;
            }
            let rank = Rank { is_far_behind, ..self.rank(ask, &wish, &memento, &traits)? };
            if is_pinned {
                let pinned = Candidate { memento, traits, rank };
                return self.choice(ask, wish, pinned, &weighed).map(Some);
            }
            weighed.push(Candidate { memento, traits, rank });
        }
        let Some(best) = (0..weighed.len()).min_by_key(|at| weighed[*at].rank) else {
            return unavailable.map_or(Ok(None), Err);
        };
        let best = weighed.remove(best);
        self.choice(ask, wish, best, &weighed).map(Some)
    }

    fn fitting(
        &self,
        ask: &Ask,
        row: Row,
        is_pinned: bool,
        fits: &dyn Fn(&Capture) -> Result<bool>,
    ) -> Result<Option<(Memento, Traits)>> {
        let capture = self.capture_in(&row)?;
        if !(is_pinned || (capture.method() == ask.method && fits(&capture)?)) {
            return Ok(None);
        }
        let Some(memento) = self.memento(row, capture)? else { return Ok(None) };
        let leads_back = memento
            .redirect()
            .is_some_and(|to| urlkey::canonical(&to) == urlkey::canonical(&ask.address.url));
        // After a POST, a redirect to the same URL leads on to its GET.
        if leads_back && ask.method == "GET" && !is_pinned {
            return Ok(None);
        }
        self.traits(&memento).map(|traits| Some((memento, traits)))
    }

    fn rank(&self, ask: &Ask, wish: &Variant, memento: &Memento, traits: &Traits) -> Result<Rank> {
        let header = |name: &str| ask.headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
        let (wanted, is_cited) =
            (preferences(header("accept-language")), ask.cites(memento.row.seconds_from(ask.time)));
        let language = match wish.language.is_some() || (!wanted.is_empty() && (traits.varies || !is_cited)) {
            true => self.language(memento, traits)?,
            false => None,
        };
        let mismatches = |(input, value): (&Input, &String)| match input {
            Input::Header(name) if name == "accept" => {
                let is_named = memento.media_type().is_some_and(|it| header(name).contains(it));
                normal(header(name)) != *value && !is_named
            }
            Input::Header(name) => !input.is_preference() && normal(header(name)) != *value,
            Input::Cookie(_) => false,
        };
        let redirect = memento.redirect();
        Ok(Rank {
            language_conflict: match wish.language.as_ref().zip(language.as_ref()) {
                Some((wished, own)) if wished != own => 1 + u8::from(primary(wished) != primary(own)),
                _ => 0,
            },
            key_conflicts: traits.keys.iter().filter(|(input, value)| wish.contradicts(input, value)).count(),
            is_other_range: memento.captured_range().is_some_and(|(held, size)| {
                asked_range(header("range"), size.unwrap_or(held.end))
                    .is_some_and(|asked| !held.contains(&asked.start))
            }),
            is_not_cited: ask.address.is_precise && !ask.address.modifier().is_part() && !is_cited,
            is_far_behind: false,
            is_poor: matches!(memento.status, 206 | 408 | 429 | 500..)
                || memento.content.truncated
                || redirect.as_ref().is_some_and(|to| key_of(to) == memento.row.key),
            is_of_other_url: memento.row.url_mark != url_index::url_mark(&ask.address.url),
            language_distaste: language.map_or(0, |language| distaste(&wanted, &language)),
            header_mismatches: traits.keys.iter().filter(|key| mismatches(*key)).count(),
            is_redirect_of_that_second: is_cited && redirect.is_some(),
        })
    }

    fn choice(&self, ask: &Ask, wish: Variant, best: Candidate, others: &[Candidate]) -> Result<Choice> {
        let Candidate { memento, traits, rank } = best;
        let (mut caveats, is_part) = (Vec::new(), ask.address.modifier().is_part());
        // Keys that differ do no harm where the language is right, since no cookie means a default.
        let differs = match wish.language.is_some() && self.language(&memento, &traits)?.is_some() {
            true => rank.language_conflict > 1,
            false => rank.key_conflicts > 0,
        };
        let is_other = differs && !traits.switches && (traits.varies || !(is_part || wish.has_keys()));
        caveats.extend(is_other.then_some(Caveat::OtherVariant));
        let is_far = ask.address.time.is_some() && memento.row.seconds_from(ask.time) > FAR_SECONDS;
        caveats.extend(is_far.then_some(Caveat::FarOff));
        if is_part {
            return Ok(Choice { memento, variant: wish.clone(), onward: wish, cookies: Vec::new(), caveats });
        }
        let is_contested = |input: &Input, value: &str| {
            let mut rivals = others.iter().filter(|it| !it.rank.is_far_behind);
            rivals.any(|rival| rival.traits.keys.get(input).is_some_and(|its| its != value))
        };
        let mut variant =
            traits.variant(None, |input, value| input.is_preference() || is_contested(input, value));
        if variant.has_keys() {
            variant.language = self.language(&memento, &traits)?;
            variant = traits.complete(variant);
        } else {
            variant = wish.clone();
        }
        let onward = if is_other { wish } else { variant.clone() };
        Ok(Choice { memento, variant, onward, cookies: traits.cookies(), caveats })
    }

    fn language(&self, memento: &Memento, traits: &Traits) -> Result<Option<String>> {
        let implied = traits.implied_language.clone().filter(|_| traits.varies || traits.switches);
        // The body of a redirect is no page of the site's.
        let declared = if memento.redirect().is_some() { None } else { self.declared_language(memento)? };
        Ok(declared.or(implied))
    }

    /// The variant of a page that had no cause to name one.
    fn variant_of_page(&self, page: &Address, ask: &Ask) -> Result<Variant> {
        let headers = HeaderMap::from_iter(
            ask.headers
                .get_all("accept-language")
                .iter()
                .map(|it| (axum::http::header::ACCEPT_LANGUAGE, it.clone())),
        );
        let time = page.time.unwrap_or(ask.time);
        let ask = Ask { address: page, time, method: "GET", body: b"", headers: &headers, referrer: None };
        let Some(choice) = Error::if_available(self.choose(&ask))?.flatten() else {
            return Ok(Variant::default());
        };
        let traits = self.traits(&choice.memento)?;
        Ok(traits.complete(
            traits.variant(self.language(&choice.memento, &traits)?, |input, _| input.is_preference()),
        ))
    }

    /// The nearest capture in each language that a page has at about its time.
    pub fn translations(&self, page: &Row) -> Result<BTreeMap<String, Row>> {
        let mut found = BTreeMap::new();
        for row in self.by_distance(&page.key, page.time)?.take(MAX_WEIGHED) {
            let row = row?;
            if row.seconds_from(page.time) > FAR_SECONDS {
                break;
            }
            let read = || match self.memento(row.clone(), self.capture_in(&row)?)? {
                Some(it) if it.status == 200 && it.capture.method() == "GET" => {
                    self.language(&it, &self.traits(&it)?)
                }
                _ => Ok(None),
            };
            if let Some(language) = Error::if_available(read())?.flatten() {
                found.entry(language).or_insert(row);
            }
        }
        Ok(found)
    }

    /// The captures whose keys differ from `key` only in cache-busters, nearest first.
    fn lookalikes(&self, key: &str, time: Time) -> Result<Vec<Row>> {
        let query_of = |key: &str| lasting_parameters(key.split_once('?').map_or("", |it| it.1).as_bytes());
        let (path, wanted) = (key.split('?').next().unwrap_or(key), query_of(key));
        let with_query = self.rows(url_index::under(&format!("{path}?")), Order::Ascending)?.take(MAX_TRIED);
        let mut rows =
            self.by_distance(path, time)?.take(MAX_TRIED).chain(with_query).collect::<Result<Vec<_>>>()?;
        rows.retain(|row| query_of(&row.key) == wanted);
        rows.sort_by_key(|row| row.seconds_from(time));
        Ok(rows)
    }

    fn sent_by(&self, capture: &Capture) -> Result<Vec<u8>> {
        let (payload, mut body) = (capture.request.as_ref().and_then(|request| request.payload), Vec::new());
        if let Some(payload) = payload {
            let mut sent = FileReader::open(&self.blocks, &payload)?.take(Ask::MAX_BODY_BYTES as u64 + 1);
            sent.read_to_end(&mut body).map_err(Error::from_stream)?;
        }
        Ok(body)
    }
}

/// Whether no capture that is further off could be chosen, or change what is said of the choice.
fn is_settled(weighed: &[Candidate], ask: &Ask, next_distance: u64, is_next_far_behind: bool) -> bool {
    let Some(best) = weighed.iter().min_by_key(|it| it.rank) else { return false };
    let is_right_variant =
        (best.rank.language_conflict, best.rank.key_conflicts, best.rank.is_other_range) == (0, 0, false);
    if is_next_far_behind {
        return is_right_variant;
    }
    let lasts = |input: &Input| !input.is_preference() && !input.is_of_one_request();
    let needs_rivals = !ask.address.modifier().is_part() && best.traits.keys.keys().any(lasts);
    let is_cited = is_right_variant && ask.cites(best.seconds_from(ask)) && !ask.address.modifier().is_part();
    let is_unbeatable =
        (is_cited && next_distance > 0) || Rank { is_not_cited: false, ..best.rank } == Rank::default();
    is_unbeatable && (!needs_rivals || weighed.len() >= MAX_RIVALS)
}

impl Ask<'_> {
    pub const MAX_BODY_BYTES: usize = 4 << 20;

    /// Tells whether a capture's request had this very body, which is hashed only once.
    pub fn same_body_test(&self) -> impl Fn(&Capture) -> Result<bool> {
        let sent = (!self.body.is_empty()).then(|| Digest::of(self.body));
        move |capture| Ok(capture.request.as_ref().and_then(|it| it.sha256) == sent)
    }

    /// Whether the address names the very second of a capture that is this many seconds off.
    fn cites(&self, distance: u64) -> bool {
        distance == 0 && self.address.is_precise
    }
}

impl Candidate {
    fn seconds_from(&self, ask: &Ask) -> u64 {
        self.memento.row.seconds_from(ask.time)
    }
}
