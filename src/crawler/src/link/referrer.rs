//! The Referer header, as a browser sends it under the W3C Referrer Policy.

use serde::{Deserialize, Serialize};
use url::Url;
use warchain_common::text;
use warchain_formats::warc::Fields;

/// A longer URL is cut down to its origin.
const MAX_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ReferrerPolicy {
    NoReferrer,
    NoReferrerWhenDowngrade,
    SameOrigin,
    Origin,
    StrictOrigin,
    OriginWhenCrossOrigin,
    #[default]
    StrictOriginWhenCrossOrigin,
    UnsafeUrl,
}

impl ReferrerPolicy {
    /// Reads one name, as a `referrerpolicy` attribute has it.
    pub fn named(name: &str) -> Option<Self> {
        serde_json::from_value(name.trim_ascii().to_ascii_lowercase().into()).ok()
    }

    /// The last name that is known counts.
    pub fn of_header(fields: &Fields) -> Option<Self> {
        fields.list("Referrer-Policy").iter().rev().find_map(|name| Self::named(name))
    }

    /// Reads a `<meta name="referrer">`, which also takes some older names.
    pub fn of_meta(content: &str) -> Option<Self> {
        content.rsplit(',').find_map(|name| match &name.trim_ascii().to_ascii_lowercase()[..] {
            "never" | "none" => Some(Self::NoReferrer),
            "default" => Some(Self::default()),
            "always" => Some(Self::UnsafeUrl),
            "origin-when-crossorigin" => Some(Self::OriginWhenCrossOrigin),
            name => Self::named(name),
        })
    }

    /// The policy of a style sheet or script that declares none. Browsers differ in whether it takes its
    /// page's, so it does only where that sends less than the default.
    pub fn inherited(self) -> Self {
        match self {
            Self::NoReferrer | Self::SameOrigin | Self::StrictOrigin => self,
            Self::Origin => Self::StrictOrigin,
            _ => Self::default(),
        }
    }
}

/// The source of a request. The default sends no header.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Referrer {
    #[serde(with = "text::optional")]
    pub url: Option<Url>,
    pub policy: ReferrerPolicy,
}

impl Referrer {
    /// The referrer to send to `target`. What is removed for one request stays removed after a redirect.
    pub fn towards(&self, target: &Url) -> Self {
        Self { url: self.url.as_ref().and_then(|url| self.reduce(url, target)), policy: self.policy }
    }

    fn reduce(&self, url: &Url, target: &Url) -> Option<Url> {
        let is_same_origin = url.origin() == target.origin();
        let is_downgrade = url.scheme() == "https" && target.scheme() != "https";
        let is_whole = match self.policy {
            _ if !matches!(url.scheme(), "http" | "https") => return None,
            ReferrerPolicy::NoReferrer => return None,
            ReferrerPolicy::SameOrigin if !is_same_origin => return None,
            ReferrerPolicy::NoReferrerWhenDowngrade
            | ReferrerPolicy::StrictOrigin
            | ReferrerPolicy::StrictOriginWhenCrossOrigin
                if is_downgrade =>
            {
                return None;
            }
            ReferrerPolicy::Origin | ReferrerPolicy::StrictOrigin => false,
            ReferrerPolicy::OriginWhenCrossOrigin | ReferrerPolicy::StrictOriginWhenCrossOrigin => {
                is_same_origin
            }
            ReferrerPolicy::SameOrigin
            | ReferrerPolicy::NoReferrerWhenDowngrade
            | ReferrerPolicy::UnsafeUrl => true,
        };
        if is_whole && url.as_str().len() <= MAX_BYTES { Some(url.clone()) } else { url.join("/").ok() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_policy_sends_its_part_to_the_same_origin_to_another_and_to_plain_http() {
        const WHOLE: &str = "https://a.example/page?draft=7";
        const ORIGIN: &str = "https://a.example/";
        for (name, expected) in [
            ("no-referrer", ["", "", ""]),
            ("no-referrer-when-downgrade", [WHOLE, WHOLE, ""]),
            ("same-origin", [WHOLE, "", ""]),
            ("origin", [ORIGIN, ORIGIN, ORIGIN]),
            ("strict-origin", [ORIGIN, ORIGIN, ""]),
            ("origin-when-cross-origin", [WHOLE, ORIGIN, ORIGIN]),
            ("strict-origin-when-cross-origin", [WHOLE, ORIGIN, ""]),
            ("Unsafe-URL", [WHOLE, WHOLE, WHOLE]),
        ] {
            let referrer = Referrer { url: WHOLE.parse().ok(), policy: ReferrerPolicy::named(name).unwrap() };
            let sent = ["https://a.example/x", "https://a.example:8443/", "http://a.example/"]
                .map(|to| referrer.towards(&to.parse().unwrap()).url.map(String::from).unwrap_or_default());
            assert_eq!(sent, expected, "{name}");
        }
    }
}
