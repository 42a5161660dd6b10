//! What makes a capture one variant of its URL: the request inputs that matter, and its language.

use std::collections::BTreeMap;

use warchain_common::Result;
use warchain_repository::catalog::url_index::host_in;

use super::sample::influences;
use crate::request::{RecordedRequest, is_language};
use crate::variants::input::{Inputs, header_value};
use crate::variants::variant::Variant;
use crate::{Input, Memento, View};

/// Cookies are keyed one by one, and bodies are sent decoded.
const NEVER_KEYED: [&str; 3] = ["cookie", "accept-encoding", "*"];

const MAX_VARY_NAMES: usize = 16;

#[derive(Clone, Default)]
pub(crate) struct VariantProfile {
    /// The headers that Vary names and the inputs that affect the host's content. An absent one is empty.
    pub keys: BTreeMap<Input, String>,
    /// Whether content of its type is known to depend on one of those.
    pub varies: bool,
    /// Whether it sets a cookie that affects content, as a site's own language switch does.
    pub switches: bool,
    /// The language that goes with its keys on this host.
    pub implied_language: Option<String>,
    accept_language: Option<String>,
    /// Whether its request is withheld from this reader.
    is_withheld: bool,
}

pub(crate) fn profile_of(view: &View, memento: &Memento) -> Result<VariantProfile> {
    let Some(RecordedRequest { fields: request, is_withheld }) = view.request_of(&memento.capture)? else {
        return Ok(VariantProfile::default());
    };
    let inputs = Inputs::of(&request, &memento.fields);
    let accept_language = Some(inputs.value(&Input::accept_language()).to_owned());
    let mut profile = VariantProfile { accept_language, is_withheld, ..VariantProfile::default() };
    let named = memento.fields.list("Vary").into_iter().filter(|name| !NEVER_KEYED.contains(&name.as_str()));
    for name in named.take(MAX_VARY_NAMES) {
        let (value, input) = (header_value(&request, &name), Input::Header(name));
        profile.varies |= input == Input::accept_language();
        profile.keys.insert(input, value);
    }
    let Some(host) = host_in(&memento.row.key) else { return Ok(profile) };
    for influence in influences(view, host)?.iter() {
        let (input, value) = (&influence.input, inputs.value(&influence.input));
        profile.varies |= memento.media_type().is_some_and(|it| influence.media_types.contains(it));
        profile.switches |= inputs.set_by_response.contains(input);
        profile.implied_language =
            profile.implied_language.or_else(|| influence.languages.get(value).cloned());
        profile.keys.insert(input.clone(), value.to_owned());
    }
    Ok(profile)
}

impl VariantProfile {
    /// The page's variant, from the keys that `counts` accepts.
    pub fn variant(&self, language: Option<String>, counts: impl Fn(&Input, &str) -> bool) -> Variant {
        let mut variant = Variant::of_language(language);
        let keys = self.keys.iter().filter(|(input, value)| !input.is_per_request() && counts(input, value));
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

    /// Adds the page's Accept-Language, since its subresources may vary by it even if the page does not.
    pub fn complete(&self, mut variant: Variant) -> Variant {
        self.accept_language.iter().for_each(|value| variant.insert(&Input::accept_language(), value));
        variant
    }
}
