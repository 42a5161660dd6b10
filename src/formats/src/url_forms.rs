//! The forms of a page's address: http or https, and with or without `www.`.
//!
//! The ledger has only the hash of each URL, so a page has few enough forms to try them all. Nothing here is
//! part of the stored format.

use warchain_common::Result;
use warchain_store::dag::BlockSource;

use crate::archive::Capture;
use crate::urlkey::{self, without_www};

/// Which form an address has: a sum of [`HTTP`] and [`WWW`].
pub type Form = u8;

pub const HTTP: Form = 1;
pub const WWW: Form = 2;
/// The most forms that a page has.
pub const FORMS: usize = 4;

/// A URL, divided into the page that it names and the form in which it does so.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PageUrl {
    /// The canonical URL with https and without `www.`.
    pub page: String,
    pub form: Form,
}

/// The parts of a canonical http or https URL.
struct WebUrl<'a> {
    scheme: Form,
    user: &'a str,
    /// With its port.
    host: &'a str,
    rest: &'a str,
}

impl<'a> WebUrl<'a> {
    fn parse(url: &'a str) -> Option<Self> {
        let (scheme, rest) = match url.split_once("://")? {
            ("https", rest) => (0, rest),
            ("http", rest) => (HTTP, rest),
            _ => return None,
        };
        let (authority, rest) = rest.split_at(rest.find('/')?);
        let (user, host) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        Some(Self { scheme, user, host, rest })
    }

    /// With the other scheme's own port, a change of scheme would name a different server.
    fn has_forms(&self) -> bool {
        !self.host.ends_with(":80") && !self.host.ends_with(":443")
    }
}

impl PageUrl {
    pub fn of(url: &str) -> Self {
        let url = urlkey::canonical(url);
        let Some(WebUrl { scheme, user, host, rest }) = WebUrl::parse(&url).filter(WebUrl::has_forms) else {
            return Self { page: url, form: 0 };
        };
        // A SURT drops one such label only, and all forms must share their SURT.
        let bare = host.strip_prefix("www.").filter(|bare| without_www(bare) == *bare);
        let page = format!("https://{user}{}{rest}", bare.unwrap_or(host));
        Self { page, form: scheme | bare.map_or(0, |_| WWW) }
    }

    /// Every form of this page, with its canonical URL.
    pub fn forms(&self) -> Vec<(Form, String)> {
        let Some(WebUrl { user, host, rest, .. }) = WebUrl::parse(&self.page).filter(WebUrl::has_forms)
        else {
            return vec![(0, self.page.clone())];
        };
        let mut forms = vec![(0, "https", ""), (HTTP, "http", "")];
        if without_www(host) == host {
            forms.extend([(WWW, "https", "www."), (HTTP | WWW, "http", "www.")]);
        }
        let spell = |(form, scheme, www)| (form, format!("{scheme}://{user}{www}{host}{rest}"));
        forms.into_iter().map(spell).collect()
    }
}

/// Whether two URLs are different forms of one page.
pub fn are_other_forms(one: &str, other: &str) -> bool {
    let (one, other) = (PageUrl::of(one), PageUrl::of(other));
    one.page == other.page && one.form != other.form
}

/// Whether a capture only redirects to another form of its own address.
pub fn is_forwarding(capture: &Capture, source: &impl BlockSource) -> Result<bool> {
    if !matches!(capture.status, Some(300..=303 | 305..400)) {
        return Ok(false);
    }
    let target = capture.header(source, "Location")?.map(|it| urlkey::resolve(&capture.url, &it));
    Ok(target.is_some_and(|target| are_other_forms(&capture.url, &target)))
}

/// A web URL's host and port as a person starts to type them: in Unicode, and without `www.`.
pub fn host_name(url: &str) -> Option<String> {
    let url = urlkey::canonical(url);
    let host = WebUrl::parse(&url)?.host;
    let readable = |label: &str| {
        let decoded = label.strip_prefix("xn--").and_then(idna::punycode::decode_to_string);
        decoded.map_or_else(|| label.to_owned(), |label| label.to_lowercase())
    };
    Some(Vec::from_iter(without_www(host).split('.').map(readable)).join("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_a_page_leads_to_all_the_others() {
        for (url, page, count) in [
            ("HTTP://WWW.Example.org:80/A/?b#c", "https://example.org/A/?b", 4),
            ("http://ann@example.org:8080", "https://ann@example.org:8080/", 4),
            ("http://www2.example.org/", "https://www2.example.org/", 2),
            ("http://www.www.example.org/", "https://www.www.example.org/", 2),
            ("http://example.org:443/", "http://example.org:443/", 1),
            ("ftp://www.example.org/", "ftp://www.example.org/", 1),
            ("dns:www.example.org", "dns:www.example.org", 1),
        ] {
            let forms = PageUrl::of(url).forms();
            assert_eq!(forms.len(), count, "{url}");
            assert!(forms.iter().any(|(_, spelled)| *spelled == urlkey::canonical(url)), "{url}");
            for (form, spelled) in forms {
                assert_eq!(PageUrl::of(&spelled), PageUrl { page: page.into(), form });
                assert_eq!(urlkey::surt(&spelled), urlkey::surt(url));
            }
        }
    }

    #[test]
    fn a_host_is_named_as_it_is_typed() {
        assert_eq!(host_name("https://WWW2.xn--bcher-kva.example:81/a").unwrap(), "bücher.example:81");
        assert_eq!(host_name("http://BÜCH").unwrap(), "büch");
        assert_eq!(host_name("dns:example.org"), None);
    }
}
