//! The settings that say what an archive tells others of its holdings.

use serde::{Deserialize, Serialize};
use url::Url;
use warchain_common::text::excerpt;
use warchain_common::{Code, Result};

use crate::NetworkError::InvalidAddress;

/// Who may read the captures that a hint describes. The archive only states this; it is not enforced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Readers {
    /// Whoever asks.
    #[default]
    Anyone,
    /// Those who have an account.
    Registered,
    /// Those on the institution's premises.
    OnSite,
}

/// Refuses what a URL cannot safely be appended to.
pub fn check_base_url(text: &str) -> Result<Url> {
    let is_fit = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
            && url.fragment().is_none()
    };
    let url =
        Url::parse(text).ok().filter(|url| is_fit(url) && text.bytes().all(|byte| byte.is_ascii_graphic()));
    url.ok_or_else(|| {
        InvalidAddress.because(format!("{:?} is not an http or https URL without a password", excerpt(text)))
    })
}
