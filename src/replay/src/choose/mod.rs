//! Choosing the capture that answers a request.
//!
//! The requested variant matters more than nearness in time. Other preferences only break near ties.

pub(crate) mod fuzzy;
pub(crate) mod jsonp;
pub(crate) mod page_at;
pub(crate) mod profile;
pub(crate) mod sample;

use std::collections::BTreeMap;
use std::io::Read;

use axum::http::HeaderMap;
use axum::http::header::ACCEPT_LANGUAGE;
use warchain_common::{Digest, Error, Result, Time};
use warchain_formats::archive::Capture;
use warchain_formats::language::primary;
use warchain_formats::urlkey;
use warchain_repository::catalog::url_index::{self, UrlRow, key_of};
use warchain_store::dag::unixfs::FileReader;
use warchain_store::index::Order;

use self::fuzzy::{NormalizedBody, stable_parameters};
use self::jsonp::Callback;
use self::profile::{VariantProfile, profile_of};
use crate::memento::requested_range;
use crate::variants::input::normalized_value;
use crate::variants::variant::{preference_rank, preferences};
use crate::{Address, CapturePin, Input, Memento, Variant, View};

/// Captures further apart than this belong to different times.
const FAR_SECONDS: u64 = 30 * 24 * 3600;
/// How many of a URL's nearest captures are tried for the right method and body.
const MAX_TRIED: usize = 4096;
/// How many matching captures are ranked.
const MAX_RANKED: usize = 128;
/// How many are read only to learn which headers in Vary really change the page.
const MAX_RIVALS: usize = 16;

pub struct MementoQuery<'a> {
    pub address: &'a Address,
    pub time: Time,
    pub method: &'a str,
    pub body: &'a [u8],
    pub headers: &'a HeaderMap,
    /// The page that made the request, whose variant counts if the address names none.
    pub referrer: Option<&'a Address>,
}

/// A warning for the reader about the chosen capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caveat {
    /// Only another variant exists.
    OtherVariant,
    FarOff,
    /// The request matched only after cache-busters and the like were ignored.
    Approximate,
}

pub struct Choice {
    pub memento: Memento,
    /// The variant for its subresources.
    pub variant: Variant,
    /// The variant for its links. It stays the reader's choice, even if this page lacks it.
    pub onward: Variant,
    /// The cookies that affect content, as the page had them.
    pub cookies: Vec<(String, String)>,
    pub caveats: Vec<Caveat>,
}

/// Lower is better, and earlier fields matter more.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    language_conflict: u8,
    key_conflicts: usize,
    is_other_range: bool,
    is_not_cited: bool,
    is_far_behind: bool,
    is_unreliable: bool,
    is_of_other_url: bool,
    language_preference: usize,
    header_mismatches: usize,
    is_redirect_of_that_second: bool,
}

struct Candidate {
    memento: Memento,
    profile: VariantProfile,
    rank: Rank,
}

pub fn choose(view: &View, request: &MementoQuery) -> Result<Option<Choice>> {
    let (key, is_same) = (key_of(&request.address.url), request.same_body_test());
    if let Some(choice) = choose_among(view, request, view.by_distance(&key, request.time)?, &is_same)? {
        return Ok(Some(choice));
    }
    let normalized = NormalizedBody::of(request.body);
    let is_alike = |capture: &Capture| Ok(NormalizedBody::of(&request_body(view, capture)?) == normalized);
    let (similar, mut others) = fuzzy_matches(view, &key, request.time)?;
    let mut choice = choose_among(view, request, similar.into_iter().map(Ok), &is_alike)?;
    if choice.is_none() {
        others.retain(|row| Callback::between(&row.key, &key).is_some());
        let is_jsonp = |capture: &Capture| Ok(is_alike(capture)? && is_jsonp_for(view, capture, request)?);
        choice = choose_among(view, request, others.into_iter().map(Ok), &is_jsonp)?;
    }
    // What looks like a session id may name a page, so the captures with another come last.
    if choice.is_none() {
        let in_any_session = view.by_distance_in_any_session(&request.address.url, request.time)?;
        choice = choose_among(view, request, in_any_session, &is_alike)?;
    }
    choice.iter_mut().for_each(|choice| choice.caveats.push(Caveat::Approximate));
    Ok(choice)
}

/// `rows` come nearest first, and `fits` returns whether a capture's request had the right body.
pub fn choose_among(
    view: &View,
    request: &MementoQuery,
    rows: impl Iterator<Item = Result<UrlRow>>,
    fits: &dyn Fn(&Capture) -> Result<bool>,
) -> Result<Option<Choice>> {
    let (mut wanted, mut ranked) = (request.address.variant.clone(), Vec::<Candidate>::new());
    let mut unavailable = None;
    for row in rows.take(MAX_TRIED) {
        let row = row?;
        let distance = row.seconds_from(request.time);
        let is_pinned = request.address.pin == Some(CapturePin::of(&row.cid));
        let is_far_behind = ranked
            .first()
            .is_some_and(|it| distance > it.memento.row.seconds_from(request.time) + FAR_SECONDS);
        let may_be_pinned = request.address.pin.is_some() && distance == 0;
        if !may_be_pinned
            && (ranked.len() >= MAX_RANKED || can_stop(&ranked, request, distance, is_far_behind))
        {
            break;
        }
        let (memento, profile) = match load_match(view, request, row, is_pinned, fits) {
            Ok(Some(found)) => found,
            Ok(None) => continue,
            // An exactly cited capture must not be silently replaced by one of another time.
            Err(error) if error.is_negative_answer() && !(ranked.is_empty() && request.cites(distance)) => {
                unavailable.get_or_insert(error);
                continue;
            }
            Err(error) => return Err(error),
        };
        if let Some(page) = request.referrer.filter(|_| wanted.is_empty() && profile.varies) {
            wanted = variant_of_page(view, page, request)?;
        }
        let rank = Rank { is_far_behind, ..rank_of(view, request, &wanted, &memento, &profile)? };
        if is_pinned {
            let pinned = Candidate { memento, profile, rank };
            return build_choice(view, request, wanted, pinned, &ranked).map(Some);
        }
        ranked.push(Candidate { memento, profile, rank });
    }
    let Some(best) = (0..ranked.len()).min_by_key(|at| ranked[*at].rank) else {
        return unavailable.map_or(Ok(None), Err);
    };
    let best = ranked.remove(best);
    build_choice(view, request, wanted, best, &ranked).map(Some)
}

fn load_match(
    view: &View,
    request: &MementoQuery,
    row: UrlRow,
    is_pinned: bool,
    fits: &dyn Fn(&Capture) -> Result<bool>,
) -> Result<Option<(Memento, VariantProfile)>> {
    let capture = view.capture_in(&row)?;
    if !(is_pinned || (capture.method() == request.method && fits(&capture)?)) {
        return Ok(None);
    }
    let revisit = capture.is_revisit().then(|| capture.clone());
    let Some(memento) = view.memento(row, capture)? else {
        let refusal = revisit.map_or(Ok(None), |revisit| view.refusal_of_original(&revisit))?;
        return refusal.map_or(Ok(None), |refusal| Err(refusal.into()));
    };
    let leads_back = memento
        .redirect()
        .is_some_and(|to| urlkey::canonical(&to) == urlkey::canonical(&request.address.url));
    // After a POST, a redirect to the same URL leads on to its GET.
    if leads_back && request.method == "GET" && !is_pinned {
        return Ok(None);
    }
    profile_of(view, &memento).map(|profile| Some((memento, profile)))
}

fn rank_of(
    view: &View,
    request: &MementoQuery,
    wanted: &Variant,
    memento: &Memento,
    profile: &VariantProfile,
) -> Result<Rank> {
    let header = |name: &str| request.headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let (accepted, is_cited) =
        (preferences(header("accept-language")), request.cites(memento.row.seconds_from(request.time)));
    let language = match wanted.language.is_some() || (!accepted.is_empty() && (profile.varies || !is_cited))
    {
        true => language_of(view, memento, profile)?,
        false => None,
    };
    let mismatches = |(input, value): (&Input, &String)| match input {
        Input::Header(name) if name == "accept" => {
            let is_named = memento.media_type().is_some_and(|it| header(name).contains(it));
            normalized_value(header(name)) != *value && !is_named
        }
        Input::Header(name) => !input.is_preference() && normalized_value(header(name)) != *value,
        Input::Cookie(_) => false,
    };
    let redirect = memento.redirect();
    Ok(Rank {
        language_conflict: match wanted.language.as_ref().zip(language.as_ref()) {
            Some((asked, own)) if asked != own => 1 + u8::from(primary(asked) != primary(own)),
            _ => 0,
        },
        key_conflicts: profile.keys.iter().filter(|(input, value)| wanted.contradicts(input, value)).count(),
        is_other_range: memento.captured_range().is_some_and(|(held, size)| {
            requested_range(header("range"), size.unwrap_or(held.end))
                .is_some_and(|asked| !held.contains(&asked.start))
        }),
        is_not_cited: request.address.is_precise && !request.address.modifier().is_part() && !is_cited,
        is_far_behind: false,
        is_unreliable: matches!(memento.status, 206 | 408 | 429 | 500..)
            || memento.content.truncated
            || redirect.as_ref().is_some_and(|to| key_of(to) == memento.row.key),
        is_of_other_url: memento.row.url_mark != url_index::url_mark(&request.address.url),
        language_preference: language.map_or(0, |language| preference_rank(&accepted, &language)),
        header_mismatches: profile.keys.iter().filter(|key| mismatches(*key)).count(),
        is_redirect_of_that_second: is_cited && redirect.is_some(),
    })
}

fn build_choice(
    view: &View,
    request: &MementoQuery,
    wanted: Variant,
    best: Candidate,
    others: &[Candidate],
) -> Result<Choice> {
    let Candidate { memento, profile, rank } = best;
    let (mut caveats, is_part) = (Vec::new(), request.address.modifier().is_part());
    // Other keys do not matter if the language is right, since a missing cookie means the default.
    let differs = match wanted.language.is_some() && language_of(view, &memento, &profile)?.is_some() {
        true => rank.language_conflict > 1,
        false => rank.key_conflicts > 0,
    };
    let is_other = differs && !profile.switches && (profile.varies || !(is_part || wanted.has_keys()));
    caveats.extend(is_other.then_some(Caveat::OtherVariant));
    let is_far = request.address.time.is_some() && memento.row.seconds_from(request.time) > FAR_SECONDS;
    caveats.extend(is_far.then_some(Caveat::FarOff));
    if is_part {
        return Ok(Choice { memento, variant: wanted.clone(), onward: wanted, cookies: Vec::new(), caveats });
    }
    let is_contested = |input: &Input, value: &str| {
        let mut rivals = others.iter().filter(|it| !it.rank.is_far_behind);
        rivals.any(|rival| rival.profile.keys.get(input).is_some_and(|its| its != value))
    };
    let mut variant =
        profile.variant(None, |input, value| input.is_preference() || is_contested(input, value));
    if variant.has_keys() {
        variant.language = language_of(view, &memento, &profile)?;
        variant = profile.complete(variant);
    } else {
        variant = wanted.clone();
    }
    let onward = if is_other { wanted } else { variant.clone() };
    Ok(Choice { memento, variant, onward, cookies: profile.cookies(), caveats })
}

fn language_of(view: &View, memento: &Memento, profile: &VariantProfile) -> Result<Option<String>> {
    let implied = profile.implied_language.clone().filter(|_| profile.varies || profile.switches);
    // The language of a redirect's body says nothing about the site.
    let declared = if memento.redirect().is_some() { None } else { view.declared_language(memento)? };
    Ok(declared.or(implied))
}

/// The variant of a referring page whose address names none.
fn variant_of_page(view: &View, page: &Address, request: &MementoQuery) -> Result<Variant> {
    let languages = request.headers.get_all(ACCEPT_LANGUAGE).iter();
    let headers = HeaderMap::from_iter(languages.map(|it| (ACCEPT_LANGUAGE, it.clone())));
    let time = page.time.unwrap_or(request.time);
    let request =
        MementoQuery { address: page, time, method: "GET", body: b"", headers: &headers, referrer: None };
    let Some(choice) = Error::if_available(choose(view, &request))?.flatten() else {
        return Ok(Variant::default());
    };
    let profile = profile_of(view, &choice.memento)?;
    let language = language_of(view, &choice.memento, &profile)?;
    Ok(profile.complete(profile.variant(language, |input, _| input.is_preference())))
}

/// The nearest capture in each language that a page has at about its time.
pub fn translations(view: &View, page: &UrlRow) -> Result<BTreeMap<String, UrlRow>> {
    let mut found = BTreeMap::new();
    for row in view.by_distance(&page.key, page.time)?.take(MAX_RANKED) {
        let row = row?;
        if row.seconds_from(page.time) > FAR_SECONDS {
            break;
        }
        let read = || match view.memento(row.clone(), view.capture_in(&row)?)? {
            Some(it) if it.status == 200 && it.capture.method() == "GET" => {
                language_of(view, &it, &profile_of(view, &it)?)
            }
            _ => Ok(None),
        };
        if let Some(language) = Error::if_available(read())?.flatten() {
            found.entry(language).or_insert(row);
        }
    }
    Ok(found)
}

/// Whether a capture answers the request once it calls another function.
fn is_jsonp_for(view: &View, capture: &Capture, request: &MementoQuery) -> Result<bool> {
    let Some(callback) = Callback::between(&capture.url, &request.address.url) else { return Ok(false) };
    let original = view.catalog.original_of(capture)?;
    let content = original.as_ref().map_or(capture, |it| &it.capture).corrected(&view.blocks)?;
    Ok(callback.is_called_in(&content.read_body(&view.blocks, Callback::SEARCHED_BYTES)?))
}

/// The captures whose keys differ from `key` only in cache-busters, and the others of its path, nearest first.
fn fuzzy_matches(view: &View, key: &str, time: Time) -> Result<(Vec<UrlRow>, Vec<UrlRow>)> {
    let query_of = |key: &str| stable_parameters(key.split_once('?').map_or("", |it| it.1).as_bytes());
    let (path, wanted) = (key.split('?').next().unwrap_or(key), query_of(key));
    let with_query = view.rows(url_index::under(&format!("{path}?")), Order::Ascending)?.take(MAX_TRIED);
    let mut rows =
        view.by_distance(path, time)?.take(MAX_TRIED).chain(with_query).collect::<Result<Vec<_>>>()?;
    rows.sort_by_key(|row| row.seconds_from(time));
    Ok(rows.into_iter().partition(|row| query_of(&row.key) == wanted))
}

fn request_body(view: &View, capture: &Capture) -> Result<Vec<u8>> {
    let (payload, mut body) = (capture.request.as_ref().and_then(|request| request.payload), Vec::new());
    if let Some(payload) = payload {
        let mut sent =
            FileReader::open(&view.blocks, &payload)?.take(MementoQuery::MAX_BODY_BYTES as u64 + 1);
        sent.read_to_end(&mut body).map_err(Error::from_stream)?;
    }
    Ok(body)
}

/// Whether no capture further away in time could change the choice or its caveats.
fn can_stop(ranked: &[Candidate], request: &MementoQuery, next_distance: u64, is_far_behind: bool) -> bool {
    let is_part = request.address.modifier().is_part();
    let Some(best) = ranked.iter().min_by_key(|it| it.rank) else { return false };
    let is_right_variant =
        (best.rank.language_conflict, best.rank.key_conflicts, best.rank.is_other_range) == (0, 0, false);
    if is_far_behind {
        return is_right_variant;
    }
    let lasts = |input: &Input| !input.is_preference() && !input.is_per_request();
    let needs_rivals = !is_part && best.profile.keys.keys().any(lasts);
    let is_cited = is_right_variant && request.cites(best.memento.row.seconds_from(request.time)) && !is_part;
    let is_unbeatable =
        (is_cited && next_distance > 0) || Rank { is_not_cited: false, ..best.rank } == Rank::default();
    is_unbeatable && (!needs_rivals || ranked.len() >= MAX_RIVALS)
}

impl MementoQuery<'_> {
    pub const MAX_BODY_BYTES: usize = 4 << 20;

    /// A test for captures whose request had exactly this body. The body is hashed only once.
    pub fn same_body_test(&self) -> impl Fn(&Capture) -> Result<bool> {
        let sent = (!self.body.is_empty()).then(|| Digest::of(self.body));
        move |capture| Ok(capture.request.as_ref().and_then(|it| it.sha256) == sent)
    }

    /// Whether the address names the exact second of a capture at this distance.
    fn cites(&self, distance: u64) -> bool {
        distance == 0 && self.address.is_precise
    }
}
