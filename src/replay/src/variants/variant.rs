//! A reader's variant of a site, in a form short enough for an address: `~fr~k01a2b3c4d5`.

use std::collections::BTreeMap;
use std::fmt;

use warchain_common::text::excerpt;
use warchain_common::{Code, Digest, Result};
use warchain_formats::language::{language_tag, primary};

use crate::Input;
use crate::ReplayError::InvalidReplayAddress;

const MAX_KEYS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Variant {
    pub language: Option<String>,
    /// A hash of each input's name, and of its value. Cookies thus stay out of addresses.
    keys: BTreeMap<[u8; 2], [u8; 3]>,
}

impl Variant {
    pub fn of_language(language: Option<String>) -> Self {
        Self { language, keys: BTreeMap::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.language.is_none() && self.keys.is_empty()
    }

    pub(crate) fn has_keys(&self) -> bool {
        !self.keys.is_empty()
    }

    pub(crate) fn insert(&mut self, input: &Input, value: &str) {
        if self.keys.len() < MAX_KEYS {
            self.keys.insert(hash(&input.to_string()), hash(value));
        }
    }

    /// Whether it has another value for `input`.
    pub(crate) fn contradicts(&self, input: &Input, value: &str) -> bool {
        self.has_keys() && self.keys.get(&hash(&input.to_string())).is_some_and(|own| *own != hash(value))
    }

    /// Parses the text after one `~`.
    pub fn read(&mut self, token: &str) -> Result<()> {
        let key: Option<[u8; 5]> = token.strip_prefix('k').and_then(|it| hex::FromHex::from_hex(it).ok());
        match (key, language_tag(token)) {
            (Some([a, b, value @ ..]), _) if self.keys.len() < MAX_KEYS => {
                _ = self.keys.insert([a, b], value)
            }
            (None, Some(language)) => self.language = Some(language),
            _ => {
                let token = excerpt(token);
                return Err(InvalidReplayAddress
                    .because(format!("~{token} is not a language, such as ~fr or ~pt-br")));
            }
        }
        Ok(())
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.language.iter().try_for_each(|language| write!(formatter, "~{language}"))?;
        self.keys
            .iter()
            .try_for_each(|(name, value)| write!(formatter, "~k{}{}", hex::encode(name), hex::encode(value)))
    }
}

fn hash<const N: usize>(text: &str) -> [u8; N] {
    let digest = Digest::of(text.as_bytes());
    std::array::from_fn(|at| digest.0[at])
}

/// The languages of an Accept-Language header, most wanted first.
pub(crate) fn preferences(header: &str) -> Vec<String> {
    let weigh = |item: &str| {
        let (language, weight) = item.split_once(';').unwrap_or((item, "q=1"));
        let weight: f32 = weight.trim().trim_start_matches(['q', 'Q', '=']).parse().ok()?;
        (weight > 0.0).then_some((language_tag(language)?, weight))
    };
    let mut ranked = Vec::from_iter(header.split(',').take(32).filter_map(weigh));
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranked.into_iter().map(|(language, _)| language).collect()
}

/// 0 for the preferred language, higher for a later one or another region, and highest for an unlisted one.
pub(crate) fn preference_rank(preferences: &[String], language: &str) -> usize {
    let place = preferences.iter().position(|wanted| primary(wanted) == primary(language));
    place.map_or(2 * preferences.len(), |place| 2 * place + usize::from(preferences[place] != language))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn languages_are_ranked_by_weight_and_then_region() {
        let wanted = preferences("de;q=0.5, pt-BR , *;q=0.1, it;q=0, en;q=0.8, x;;");
        assert_eq!(wanted, ["pt-br", "en", "de"]);
        assert_eq!(
            ["pt-br", "pt-pt", "en", "de-at", "it"].map(|it| preference_rank(&wanted, it)),
            [0, 1, 2, 5, 6]
        );
    }
}
