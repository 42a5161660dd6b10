//! What tells a capture from other forms of its URL: the request's inputs that count, and its language.

use std::collections::BTreeMap;

use warchain_common::Result;
use warchain_formats::warc::Fields;
use warchain_repository::url_index::host_in;

use crate::request::{Request, is_language};
use crate::variant::Variant;
use crate::{Input, Memento, View};

/// Cookies are keyed one by one, and bodies are sent decoded.
const NEVER_KEYED: [&str; 3] = ["cookie", "accept-encoding", "*"];
/// Headers that differ between a page's request and its parts', so that a part is matched by what
/// the browser now sends for it.
const OF_ONE_REQUEST: [&str; 6] = ["accept", "origin", "referer", "range", "x-requested-with", "sec-fetch-"];
const MAX_VARY_NAMES: usize = 16;

#[derive(Clone, Default)]
pub(crate) struct Traits {
    /// The headers that Vary names and the inputs that affect the host's content. An absent one is empty.
    pub keys: BTreeMap<Input, String>,
    /// Whether content of its type is known to depend on one of those.
    pub varies: bool,
    /// Whether it sets a cookie that affects content, as a site's own language switch does.
    pub switches: bool,
    /// The language that goes with its keys on this host.
    pub implied_language: Option<String>,
    accept_language: Option<String>,
    /// Whether the reader may not have its request.
    is_withheld: bool,
}

/// What a request sent, with the cookies that its answer then set.
pub(crate) struct Inputs {
    pub values: BTreeMap<Input, String>,
    set_by_answer: Vec<Input>,
}

impl Inputs {
    pub fn of(request: &Fields, response: &Fields) -> Self {
        let cookie = |pair: &str| {
            let (name, value) = pair.split_once('=')?;
            Some((Input::Cookie(name.trim().to_owned()), value.trim().trim_matches('"').to_owned()))
        };
        let sent = request.all("Cookie").flat_map(|line| Vec::from_iter(line.split(';').filter_map(cookie)));
        let set =
            Vec::from_iter(response.all("Set-Cookie").filter_map(|line| cookie(line.split(';').next()?)));
        let language = (Input::accept_language(), header_value(request, "accept-language"));
        let set_by_answer = set.iter().map(|(input, _)| input.clone()).collect();
        Self { values: sent.chain(set).chain([language]).collect(), set_by_answer }
    }

    pub fn value(&self, input: &Input) -> &str {
        self.values.get(input).map_or("", String::as_str)
    }
}

fn header_value(request: &Fields, name: &str) -> String {
    normal(&request.list(name).join(","))
}

/// A header's value without the differences that carry no meaning.
pub(crate) fn normal(value: &str) -> String {
    value.to_ascii_lowercase().replace(' ', "")
}

impl View<'_> {
    pub(crate) fn traits(&self, memento: &Memento) -> Result<Traits> {
        let Some(Request { fields: request, is_withheld }) = self.request_of(&memento.capture)? else {
            return Ok(Traits::default());
        };
        let inputs = Inputs::of(&request, &memento.fields);
        let accept_language = Some(inputs.value(&Input::accept_language()).to_owned());
        let mut traits = Traits { accept_language, is_withheld, ..Traits::default() };
        let named =
            memento.fields.list("Vary").into_iter().filter(|name| !NEVER_KEYED.contains(&name.as_str()));
        for name in named.take(MAX_VARY_NAMES) {
            let (value, input) = (header_value(&request, &name), Input::Header(name));
            traits.varies |= input == Input::accept_language();
            traits.keys.insert(input, value);
        }
        let Some(host) = host_in(&memento.row.key) else { return Ok(traits) };
        for influence in self.influences(host)?.iter() {
            let (input, value) = (&influence.input, inputs.value(&influence.input));
            traits.varies |= memento.media_type().is_some_and(|it| influence.media_types.contains(it));
            traits.switches |= inputs.set_by_answer.contains(input);
            traits.implied_language =
                traits.implied_language.or_else(|| influence.languages.get(value).cloned());
            traits.keys.insert(input.clone(), value.to_owned());
        }
        Ok(traits)
    }
}

impl Input {
    pub(crate) fn is_of_one_request(&self) -> bool {
        let is_listed = |name: &str| {
            OF_ONE_REQUEST.iter().any(|it| name == *it || (it.ends_with('-') && name.starts_with(it)))
        };
        matches!(self, Self::Header(name) if is_listed(name))
    }

    /// Whether it stays with a reader, even where the page has only one form.
    pub(crate) fn is_preference(&self) -> bool {
        matches!(self, Self::Cookie(_)) || *self == Self::accept_language()
    }
}

impl Traits {
    /// The variant of a page, made of the keys that `counts`.
    pub fn variant(&self, language: Option<String>, counts: impl Fn(&Input, &str) -> bool) -> Variant {
        let mut variant = Variant::of_language(language);
        let keys =
            self.keys.iter().filter(|(input, value)| !input.is_of_one_request() && counts(input, value));
        keys.for_each(|(input, value)| variant.insert(input, value));
        variant
    }

    pub fn cookies(&self) -> Vec<(String, String)> {
        let cookie = |(input, value): (&Input, &String)| match input {
            Input::Cookie(_) if self.is_withheld && !is_language(value) => None,
            Input::Cookie(name) if !value.is_empty() => Some((name.clone(), value.clone())),
            _ => None,
        };
        self.keys.iter().filter_map(cookie).collect()
    }

    /// Adds the page's Accept-Language, by which its parts may vary though it does not.
    pub fn complete(&self, mut variant: Variant) -> Variant {
        self.accept_language.iter().for_each(|value| variant.insert(&Input::accept_language(), value));
        variant
    }
}
