//! What follows a collection's name in a memento's URL: `TIMESTAMP[MODIFIER][~VARIANT]/URL`.

use std::fmt;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use warchain_common::text::{excerpt, starts_with};
use warchain_common::{Code, Digest, Result, Time};
use warchain_store::Cid;

use crate::ReplayError::InvalidReplayAddress;
use crate::{Variant, timestamp, whole_url};

/// Characters that must be escaped in a header or between angle brackets.
const UNSAFE_IN_URL: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'\\');

const MODIFIERS: [(&str, Modifier); 13] = [
    ("", Modifier::Page),
    ("mp_", Modifier::Frame),
    ("if_", Modifier::Frame),
    ("fr_", Modifier::Frame),
    ("bn_", Modifier::BannerOnly),
    ("id_", Modifier::Identity),
    ("oe_", Modifier::Part),
    ("im_", Modifier::Part),
    ("cs_", Modifier::Style),
    ("js_", Modifier::Script),
    ("esm_", Modifier::Script),
    ("wkr_", Modifier::Script),
    ("sw_", Modifier::Script),
];

/// How a memento is to be served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Modifier {
    /// Rewritten, with the banner.
    Page,
    /// Rewritten, without it.
    Frame,
    /// With the banner, and its markup not rewritten.
    BannerOnly,
    /// The body as it was.
    Identity,
    /// A subresource, such as an image. HTML is not rewritten.
    Part,
    Style,
    Script,
}

impl Modifier {
    pub fn is_part(self) -> bool {
        matches!(self, Self::Part | Self::Style | Self::Script)
    }
}

/// The start of a capture's digest, which tells it from others of the same second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CapturePin([u8; 6]);

impl CapturePin {
    pub fn of(capture: &Cid) -> Self {
        Self(std::array::from_fn(|at| Digest::in_cid(capture).0[at]))
    }

    fn parse(token: &str) -> Option<Self> {
        hex::FromHex::from_hex(token.strip_prefix('c')?).ok().map(Self)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// `None` for a TimeGate request.
    pub time: Option<Time>,
    /// Whether the timestamp has all its digits.
    pub is_precise: bool,
    modifier: &'static (&'static str, Modifier),
    pub variant: Variant,
    pub pin: Option<CapturePin>,
    pub url: String,
}

impl Address {
    pub fn new(time: Time, url: &str) -> Self {
        let (time, variant) = (Some(time.whole_seconds()), Variant::default());
        Self { time, is_precise: true, modifier: &MODIFIERS[0], variant, pin: None, url: url.to_owned() }
    }

    pub fn parse(text: &str) -> Result<Self> {
        let Some((stamp, url)) = split_stamp(text) else {
            return Ok(Self {
                time: None,
                is_precise: false,
                ..Self::new(Time::default(), &whole_url(text)?)
            });
        };
        let mut tokens = stamp.split('~');
        let first = tokens.next().unwrap_or_default();
        let modifier = MODIFIERS[1..].iter().find(|it| first.ends_with(it.0)).unwrap_or(&MODIFIERS[0]);
        let digits = &first[..first.len() - modifier.0.len()];
        if digits.ends_with('_') {
            let known = Vec::from_iter(MODIFIERS[1..].iter().map(|it| it.0)).join(", ");
            return Err(InvalidReplayAddress
                .because(format!("{:?} ends in none of the modifiers {known}", excerpt(first))));
        }
        // Some archives write milliseconds.
        let digits = digits.get(..14).filter(|_| digits.len() == 17).unwrap_or(digits);
        let time = (!digits.is_empty()).then(|| timestamp::target(digits)).transpose()?;
        let (mut variant, mut pin) = (Variant::default(), None);
        for token in tokens {
            match CapturePin::parse(token) {
                None => variant.read(token)?,
                found => pin = found,
            }
        }
        Ok(Self { time, is_precise: digits.len() == 14, modifier, variant, pin, url: whole_url(url)? })
    }

    pub fn modifier(&self) -> Modifier {
        self.modifier.1
    }

    /// The address of another URL, with the same time, modifier and variant.
    pub fn leading_to(&self, url: &str) -> Self {
        Self { url: url.to_owned(), pin: None, ..self.clone() }
    }

    pub fn with_modifier(self, modifier: Modifier) -> Self {
        Self { modifier: MODIFIERS.iter().find(|it| it.1 == modifier).unwrap_or(self.modifier), ..self }
    }
}

/// Splits off the first path segment if it looks like a timestamp, even a malformed one.
fn split_stamp(text: &str) -> Option<(&str, &str)> {
    let (first, rest) = text.split_once('/').unwrap_or((text, ""));
    let date = first.split('~').next().unwrap_or_default();
    let is_scheme = first.ends_with(':') || starts_with(first, "urn:");
    let precedes_url = ["http:/", "https:/"].iter().any(|start| starts_with(rest, start));
    let is_stamp_like =
        date.is_empty() || date.starts_with(|c: char| c.is_ascii_digit()) || date.ends_with('_');
    let is_host = date.contains('.') || date.starts_with('[');
    (!first.is_empty() && !is_scheme && !is_host && (precedes_url || is_stamp_like)).then_some((first, rest))
}

/// `url`, escaped for use in a header.
pub fn escaped(url: &str) -> impl fmt::Display {
    utf8_percent_encode(url, UNSAFE_IN_URL)
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = self.time.map(Time::to_digits).unwrap_or_default();
        let pin = self.pin.map(|pin| format!("~c{}", hex::encode(pin.0))).unwrap_or_default();
        let stamp = format!("{digits}{}{}{pin}", self.modifier.0, self.variant);
        write!(formatter, "{stamp}{}{}", if stamp.is_empty() { "" } else { "/" }, escaped(&self.url))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_and_written() {
        for (written, again) in [
            ("20240301100000/https://a.example/?x=1/2", "20240301100000/https://a.example/?x=1/2"),
            ("2024id_/a.example", "20241231235959id_/http://a.example"),
            ("20240301100000123im_/http:/a.example/", "20240301100000im_/http://a.example/"),
            ("id_/http://a.example/", "id_/http://a.example/"),
            ("https://a.example/http://b.example/", "https://a.example/http://b.example/"),
            ("192.0.2.1/http://b.example/", "http://192.0.2.1/http://b.example/"),
            ("~FR/a.example/~me", "~fr/http://a.example/~me"),
            (
                "2024~c0123456789ab~k0102030405~pt-br/a.example/<",
                "20241231235959~pt-br~k0102030405~c0123456789ab/http://a.example/%3C",
            ),
        ] {
            assert_eq!(Address::parse(written).unwrap().to_string(), again);
        }
    }

    #[test]
    fn odd_addresses_name_their_fault() {
        for (odd, cause) in [
            ("2024-03-01/http://a.example/", "not a timestamp"),
            ("yesterday/http://a.example/", "not a timestamp"),
            ("20241/a.example", "not a timestamp"),
            ("2024xx_/http://a.example/", "modifiers"),
            ("2024~%3Cb%3E/http://a.example/", "language"),
            ("2024/", "no host"),
            ("2024", "no host"),
        ] {
            assert!(Address::parse(odd).unwrap_err().to_string().contains(cause), "{odd}");
        }
    }
}
